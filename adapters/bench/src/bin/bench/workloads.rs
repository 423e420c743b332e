//! Each workload: its data, who runs it, and the rows that come of it.

use std::path::PathBuf;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Pod, Secret};
use keelwatch_bench::Contender::*;
use keelwatch_bench::Figure::{self, *};
use keelwatch_bench::{Gadget, Job};
use keelwatch_testbed::{ControlPlane, User};

use crate::cluster;
use crate::recordings::Recordings;
use crate::rounds::{Figures, Runner, Stage};
use crate::sample::Sample;
use crate::script::{Script, contents};
use crate::table::Section::{self, *};
use crate::table::Target::{self, AtLeast, AtMost};
use crate::table::{Row, Unit, grouped};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum Workload {
    /// First sync of Pods, from the real server
    Pods,
    /// First sync of random Secrets, from the real server
    Secrets,
    /// First sync of many small kinds, from the real server
    Kinds,
    /// Updates of Pods on a watch
    Events,
    /// A relist in which few Pods have changed
    Relist,
    /// Gets, look-ups and scans
    Reads,
    /// Reconciliations that do nothing
    Reconciles,
    /// Ten times the Pods
    Tenfold,
    /// Pods that arrive by watch
    Fill,
    /// A subscriber that never reads
    Stall,
}

pub(crate) struct Bench {
    pub(crate) runner: Runner,
    pub(crate) recordings: Recordings,
    pub(crate) rows: Vec<Row>,
}

impl Bench {
    pub(crate) async fn measure(&mut self, workload: Workload) {
        match workload {
            Workload::Pods => self.pods().await,
            Workload::Secrets => self.secrets().await,
            Workload::Kinds => self.kinds().await,
            Workload::Events => self.events().await,
            Workload::Relist => self.relist().await,
            Workload::Reads => self.reads().await,
            Workload::Reconciles => self.reconciles().await,
            Workload::Tenfold => self.tenfold().await,
            Workload::Fill => self.fill().await,
            Workload::Stall => self.stall().await,
        }
    }

    async fn pods(&mut self) {
        let (plane, pods) = self.recordings.cluster_of_pods().await;
        let stage = Stage::real(kubeconfig(&plane), Job::SyncPods, &pods, contents::<Pod>(&*pods));
        let field =
            [Keelwatch, KubeRs, Indexed, KubeRsLean, Decoding, Floor].map(|it| (it, &stage));
        let [ours, theirs, indexed, lean, decoding, floor] = self.runner.run(field).await;

        let work = format!("First sync of {} Pods", count(pods.len()));
        let mut add = |section, work: &str, figures, figure, target| {
            self.compare(section, work, (figures, &theirs), figure, target);
        };
        add(BesideKubeRs, &work, &ours, Peak, AtMost(0.04));
        add(BesideKubeRs, &work, &ours, Cpu, AtMost(0.35));
        add(BesideKubeRs, "The same, with an index on `spec.nodeName`", &indexed, Cpu, AtMost(0.5));
        add(BesideKubeRs, "The same, then every Pod decoded once", &decoding, Cpu, AtMost(1.0));
        add(FloorBesideKubeRs, "First sync of the Pods", &floor, Peak, Target::None);
        add(FloorBesideKubeRs, "First sync of the Pods", &floor, Cpu, Target::None);
        self.beside_lean(&work, (&ours, &lean));
    }

    async fn secrets(&mut self) {
        let (plane, size) = (cluster::start().await, self.recordings.shrunk(10_000));
        cluster::create_secrets(&plane.admin(), size).await;
        let items = cluster::record(&plane.admin(), "/api/v1/secrets").await;
        let expected = contents::<Secret>(&items);
        let stage = Stage::real(kubeconfig(&plane), Job::SyncSecrets, &items, expected);
        self.no_worse(&format!("First sync of {} random Secrets", count(size)), &stage).await;
    }

    async fn kinds(&mut self) {
        let (plane, kinds) = (cluster::start().await, self.recordings.shrunk(200));
        cluster::create_gadgets(&plane.admin(), kinds).await;
        let mut items = Vec::new();
        for kind in 0..kinds {
            items.extend(cluster::record(&plane.admin(), &cluster::gadgets_path(kind)).await);
        }
        let expected = contents::<Gadget>(&items);
        let stage = Stage::real(kubeconfig(&plane), Job::SyncGadgets(kinds), &items, expected);
        self.no_worse(&format!("First sync of {kinds} small kinds"), &stage).await;
    }

    async fn no_worse(&mut self, work: &str, stage: &Stage) {
        let field = [Keelwatch, KubeRs, KubeRsLean].map(|it| (it, stage));
        let [ours, theirs, lean] = self.runner.run(field).await;
        self.beside_lean(work, (&ours, &lean));
        self.compare(BesideKubeRs, work, (&ours, &theirs), Peak, AtMost(1.0));
        self.compare(BesideKubeRs, work, (&ours, &theirs), Cpu, AtMost(1.0));
    }

    async fn events(&mut self) {
        let events = self.recordings.shrunk(200_000);
        let stage = Stage::replay(self.listed_pods().await.updated(events), Job::FollowPods);
        let field = [Keelwatch, KubeRs, Decoding, KubeRsLean].map(|it| (it, &stage));
        let all = self.runner.run(field).await;
        all.iter().for_each(|it| assert_all(&it[Notified], events));
        let ([ours, theirs, decoding, lean], work) =
            (all, format!("{} watch events", count(events)));
        self.compare(BesideKubeRs, &work, (&ours, &theirs), Cpu, AtMost(0.35));
        self.compare(
            BesideKubeRs,
            "The same, decoding each",
            (&decoding, &theirs),
            Cpu,
            Target::None,
        );
        self.beside_lean(&work, (&ours, &lean));
    }

    async fn relist(&mut self) {
        let pods = self.listed_pods().await;
        let changed = pods.list.len() / 100;
        let stage = Stage::replay(pods.relisted(changed), Job::FollowPods);
        let field = [Keelwatch, KubeRs, KubeRsLean].map(|it| (it, &stage));
        let [ours, theirs, lean] = self.runner.run(field).await;
        assert_all(&ours[Notified], changed);
        let work = "Relist with 1% changed";
        self.beside_lean(work, (&ours, &lean));
        for figure in [Peak, Cpu, Notified] {
            self.compare(BesideKubeRs, work, (&ours, &theirs), figure, Target::None);
        }
        let (work, pair) =
            (format!("{work}: peak RSS, to RSS before"), (&ours[Peak], &ours[Steady]));
        self.add(BesideItself, work, Unit::Bytes, pair, AtMost(1.25));
    }

    async fn reads(&mut self) {
        let job = Job::ReadPods(self.recordings.shrunk(300) as u64);
        let stage = Stage::replay(self.listed_pods().await, job);
        let [ours, theirs] = self.runner.run([(Keelwatch, &stage), (KubeRs, &stage)]).await;
        for (work, own, base, target) in [
            ("`get` of the same Pod again", HotGet, HotGet, AtMost(1.5)),
            ("Pods of the same node again, by index", HotNode, Scan, AtMost(0.02)),
            ("Pods of each node in turn, by index", ColdNode, Scan, AtMost(0.02)),
            ("The same, with `keep_decoded`", KeptNode, Scan, AtMost(0.02)),
            ("`get` of each Pod in turn", ColdGet, ColdGet, Target::None),
            ("Scan of all Pods", Scan, Scan, Target::None),
            ("The same, through a narrow view", ViewScan, Scan, Target::None),
            ("The same, with `keep_decoded`", KeptScan, Scan, Target::None),
        ] {
            self.add(BesideKubeRs, work.into(), Unit::Seconds, (&ours[own], &theirs[base]), target);
        }
    }

    async fn reconciles(&mut self) {
        let (maps, rounds) = (self.recordings.config_maps().await, self.recordings.shrunk(500));
        let job = Job::Reconcile { objects: maps.len(), rounds };
        let stage = Stage::replay(Script::config_maps(&maps), job);
        let both = self.runner.run([(Keelwatch, &stage), (KubeRs, &stage)]).await;
        let [ours, theirs] = both.map(|it| it[Cpu].map(|cpu| (maps.len() * rounds) as f64 / cpu));
        let work = "No-op reconciles per CPU-second".into();
        self.add(BesideKubeRs, work, Unit::Count, (&ours, &theirs), AtLeast(1.5));
    }

    async fn tenfold(&mut self) {
        let pods: Arc<_> = self.recordings.pods().await;
        let stages =
            [10, 1].map(|copies| Stage::replay(Script::pods(&pods, copies), Job::SyncPods));
        let [large, small] = self.runner.run(stages.each_ref().map(|it| (Keelwatch, it))).await;
        let sizes = [10 * pods.len(), pods.len()];
        let work = format!("{} Pods, to {}", count(sizes[0]), count(sizes[1]));
        for (what, unit, totals) in [
            ("RSS", Unit::Bytes, [growth(&large), growth(&small)]),
            ("CPU", Unit::Seconds, [large[Cpu].clone(), small[Cpu].clone()]),
        ] {
            let [large, small] = [0, 1].map(|at| totals[at].map(|total| total / sizes[at] as f64));
            let work = format!("{work}: {what} per Pod");
            self.add(BesideItself, work, unit, (&large, &small), AtMost(1.2));
        }
    }

    async fn fill(&mut self) {
        let stages = [
            Stage::replay(self.listed_pods().await, Job::SyncPods),
            Stage::replay(self.listed_pods().await.filled_by_watch(true), Job::FollowPods),
            Stage::replay(self.listed_pods().await.filled_by_watch(false), Job::FollowPods),
        ];
        let [listed, shuffled, sorted] =
            self.runner.run(stages.each_ref().map(|it| (Keelwatch, it))).await;
        for (order, filled) in [("in random order", shuffled), ("app by app", sorted)] {
            let work = format!("Filled by watch {order}, to listed: growth of RSS");
            let pair = (&growth(&filled), &growth(&listed));
            self.add(BesideItself, work, Unit::Bytes, pair, AtMost(1.1));
        }
    }

    async fn stall(&mut self) {
        let (maps, events) =
            (self.recordings.config_maps().await, self.recordings.shrunk(1_000_000));
        let stage =
            Stage::replay(Script::config_maps(&maps).churned(events), Job::FollowConfigMaps);
        let [stalled, alone] = self.runner.run([(Stalled, &stage), (Keelwatch, &stage)]).await;
        assert_all(&stalled[Notified], events / 4 * 4);
        let work =
            format!("A stalled subscriber, {} events: peak RSS, to RSS at a tenth", count(events));
        self.add(BesideItself, work, Unit::Bytes, (&stalled[Peak], &stalled[Early]), AtMost(1.1));
        let work = "The same: time for another to get them all, to its time alone".into();
        self.add(BesideItself, work, Unit::Seconds, (&stalled[Wall], &alone[Wall]), AtMost(1.1));
    }

    fn beside_lean(&mut self, work: &str, pair: (&Figures, &Figures)) {
        self.compare(BesideLean, work, pair, Peak, Target::None);
        self.compare(BesideLean, work, pair, Cpu, Target::None);
    }

    async fn listed_pods(&mut self) -> Script {
        Script::pods(&self.recordings.pods().await, 1)
    }

    fn compare(
        &mut self,
        section: Section,
        work: &str,
        (measured, base): (&Figures, &Figures),
        figure: Figure,
        target: Target,
    ) {
        let (what, unit) = match figure {
            Peak => ("peak RSS", Unit::Bytes),
            Notified => ("objects notified", Unit::Count),
            _ => ("CPU", Unit::Seconds),
        };
        self.add(
            section,
            format!("{work}: {what}"),
            unit,
            (&measured[figure], &base[figure]),
            target,
        );
    }

    fn add(
        &mut self,
        section: Section,
        work: String,
        unit: Unit,
        pair: (&Sample, &Sample),
        target: Target,
    ) {
        let row =
            Row { section, work, unit, measured: pair.0.clone(), base: pair.1.clone(), target };
        eprintln!("{row}");
        self.rows.push(row);
    }
}

/// Leaves out what the process takes before it has any object, which would flatter a large store.
fn growth(figures: &Figures) -> Sample {
    &figures[Peak] - &figures[Empty]
}

fn assert_all(notified: &Sample, expected: usize) {
    assert_eq!(notified.spread(), [expected as f64; 3], "the number of notifications is wrong");
}

fn count(number: usize) -> String {
    grouped(number as f64)
}

fn kubeconfig(plane: &ControlPlane) -> PathBuf {
    plane.kubeconfig(&User::admin())
}
