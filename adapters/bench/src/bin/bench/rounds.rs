//! Running contenders in turns, each as a process, and checking what they ended with.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use keelwatch_bench::{Contender, Contents, Figure, Job, Report};
use keelwatch_testbed::{ControlPlane, User};
use tokio::process::Command;

use crate::replay::Replay;
use crate::sample::Sample;
use crate::script::Script;

const LONGEST_RUN: Duration = Duration::from_secs(900);

#[derive(Clone)]
pub(crate) struct Stage {
    server: Server,
    job: Job,
    expected: Contents,
}

#[derive(Clone)]
enum Server {
    Real { kubeconfig: PathBuf, process: u32, json_bytes: usize },
    Replay(Arc<Script>),
}

impl Stage {
    pub(crate) fn real(
        plane: &ControlPlane,
        job: Job,
        items: &[String],
        expected: Contents,
    ) -> Self {
        let (kubeconfig, process) = (plane.kubeconfig(&User::admin()), plane.api_server_id());
        let json_bytes = items.iter().map(String::len).sum();
        Self { server: Server::Real { kubeconfig, process, json_bytes }, job, expected }
    }

    pub(crate) fn replay(script: Script, job: Job) -> Self {
        Self { expected: script.outcome(job), server: Server::Replay(Arc::new(script)), job }
    }
}

/// One contender's figures, a value for each round.
#[derive(Default)]
pub(crate) struct Figures(BTreeMap<Figure, Sample>);

impl std::ops::Index<Figure> for Figures {
    type Output = Sample;

    fn index(&self, figure: Figure) -> &Sample {
        &self.0[&figure]
    }
}

pub(crate) struct Runner {
    pub(crate) rounds: usize,
    /// A command to run each contender under.
    pub(crate) wrapper: Vec<String>,
}

impl Runner {
    /// The order is shuffled for each round, so that no entrant always follows the same.
    pub(crate) async fn run<const N: usize>(
        &self,
        field: [(Contender, &Stage); N],
    ) -> [Figures; N] {
        let mut all = [(); N].map(|()| Figures::default());
        for round in 0..self.rounds {
            let mut turns: [usize; N] = std::array::from_fn(|turn| turn);
            fastrand::Rng::with_seed(round as u64).shuffle(&mut turns);
            for turn in turns {
                let (contender, stage) = field[turn];
                eprintln!("  round {}: {contender:?}, {:?}", round + 1, stage.job);
                let report = match &stage.server {
                    Server::Real { kubeconfig, process, .. } => {
                        let before = cpu_of(*process);
                        let mut report = self.once(contender, stage.job, kubeconfig).await;
                        report.figures.insert(Figure::ServerCpu, cpu_of(*process) - before);
                        report
                    }
                    Server::Replay(script) => {
                        let replay = Replay::start(script.clone()).await;
                        self.once(contender, stage.job, replay.kubeconfig.path()).await
                    }
                };
                check(contender, stage, &report);
                for (figure, value) in report.figures {
                    all[turn].0.entry(figure).or_default().push(value);
                }
            }
        }
        all
    }

    async fn once(&self, contender: Contender, job: Job, kubeconfig: &Path) -> Report {
        let name = if matches!(job, Job::RestAfterScans(_)) { "weighed" } else { "contender" };
        let program = std::env::current_exe().unwrap().with_file_name(name);
        let mut words = self.wrapper.iter().map(PathBuf::from).chain([program]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words).arg(serde_json::to_string(&(contender, job)).unwrap());
        // Without a proxy or settings for the allocator.
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("KUBECONFIG", kubeconfig).stdout(Stdio::piped()).kill_on_drop(true);
        let output = tokio::time::timeout(LONGEST_RUN, command.spawn().unwrap().wait_with_output());
        let output = output.await.expect("a contender finishes").unwrap();
        assert!(output.status.success(), "{contender:?} failed at {job:?}");
        let mut lines = output.stdout.split(|&byte| byte == b'\n');
        lines.find_map(|line| serde_json::from_slice(line).ok()).expect("a report")
    }
}

fn cpu_of(process: u32) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let user_and_system = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
    let ticks: f64 = user_and_system.map(|ticks| ticks.parse::<f64>().unwrap()).sum();
    ticks / rustix::param::clock_ticks_per_second() as f64
}

fn check(contender: Contender, Stage { server, expected, .. }: &Stage, report: &Report) {
    let mut contents = report.contents;
    match (contender, server) {
        (Contender::Floor | Contender::ProtobufFloor, &Server::Real { json_bytes, .. }) => {
            let share = report.figures[&Figure::Bytes] / json_bytes as f64;
            let expected = if contender == Contender::Floor { 1.0..1.1 } else { 0.5..0.9 };
            return assert!(expected.contains(&share), "{contender:?} read {share} of the JSON");
        }
        (Contender::KubeRsLean, _) => {
            assert_ne!(contents.managed_fields, expected.managed_fields, "nothing was dropped");
            contents.managed_fields = expected.managed_fields;
        }
        _ => {}
    }
    assert_eq!(contents, *expected, "{contender:?} ended with other contents than the server's");
}
