//! Running contenders in turns, each as a process, and checking what they ended with.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use keelwatch_bench::{Contender, Contents, Figure, Job, Report};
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
    /// With the size of the objects' JSON.
    Real(PathBuf, usize),
    Replay(Arc<Script>),
}

impl Stage {
    pub(crate) fn real(
        kubeconfig: PathBuf,
        job: Job,
        items: &[String],
        expected: Contents,
    ) -> Self {
        Self {
            server: Server::Real(kubeconfig, items.iter().map(String::len).sum()),
            job,
            expected,
        }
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
                    Server::Real(kubeconfig, _) => {
                        self.once(contender, stage.job, kubeconfig).await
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

fn check(contender: Contender, Stage { server, expected, .. }: &Stage, report: &Report) {
    let mut contents = report.contents;
    match (contender, server) {
        (Contender::Floor, &Server::Real(_, bytes)) => {
            return assert!(
                report.figures[&Figure::Bytes] > bytes as f64,
                "the floor read too little"
            );
        }
        (Contender::KubeRsLean, _) => {
            assert_ne!(contents.managed_fields, expected.managed_fields, "nothing was dropped");
            contents.managed_fields = expected.managed_fields;
        }
        _ => {}
    }
    assert_eq!(contents, *expected, "{contender:?} ended with other contents than the server's");
}
