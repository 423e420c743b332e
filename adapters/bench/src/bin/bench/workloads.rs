//! Each workload: its data, who runs it, and the rows that come of it.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Pod, Secret};
use keelwatch_bench::Contender::*;
use keelwatch_bench::Figure::{self, *};
use keelwatch_bench::{Gadget, Job, PODS_EACH};

use crate::cluster;
use crate::recordings::Recordings;
use crate::rounds::{Figures, Runner, Stage};
use crate::sample::Sample;
use crate::script::{Script, contents};
use crate::table::Section::{self, *};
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
    /// First sync of Pods with many owners, and with none
    Owners,
    /// Gets and look-ups
    Reads,
    /// Scans of all Pods
    Scans,
    /// What is left ten minutes after scans
    Rest,
    /// An operator that reads the Pods of its objects
    Operator,
    /// Reconciliations that do nothing
    Reconciles,
    /// Fifty times the Pods
    Million,
    /// Pods that arrive by watch
    Fill,
    /// A subscriber that never reads
    Stall,
}

const APPS: usize = 200;
const MANY_APPS: usize = 5000;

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
            Workload::Owners => self.owners().await,
            Workload::Reads => self.reads().await,
            Workload::Scans => self.scans().await,
            Workload::Rest => self.rest().await,
            Workload::Operator => self.operator().await,
            Workload::Reconciles => self.reconciles().await,
            Workload::Million => self.million().await,
            Workload::Fill => self.fill().await,
            Workload::Stall => self.stall().await,
        }
    }

    async fn pods(&mut self) {
        let (plane, pods) = self.recordings.cluster_of_pods(APPS).await;
        let stage = Stage::real(&plane, Job::SyncPods, &pods, contents::<Pod>(&*pods));
        let field = [Keelwatch, KubeRs, Indexed, KubeRsLean, Decoding, Json, Floor, ProtobufFloor];
        let [ours, theirs, indexed, lean, decoding, json, floor, protobuf_floor] =
            self.runner.run(field.map(|it| (it, &stage))).await;

        let work = format!("First sync of {} Pods", count(pods.len()));
        let mut add = |section, work: &str, figures, figure| {
            self.compare(section, work, (figures, &theirs), figure);
        };
        for figure in [Peak, Cpu, Synced, ServerCpu] {
            add(BesideKubeRs, &work, &ours, figure);
        }
        add(BesideKubeRs, "The same, with an index on `spec.nodeName`", &indexed, Cpu);
        add(BesideKubeRs, "The same, then every Pod decoded once", &decoding, Cpu);
        add(FloorBesideKubeRs, "Reading JSON", &floor, Peak);
        for (work, floor) in [("Reading JSON", &floor), ("Reading protobuf", &protobuf_floor)] {
            for figure in [Cpu, Synced, ServerCpu] {
                add(FloorBesideKubeRs, work, floor, figure);
            }
        }
        for figure in [Cpu, Synced, ServerCpu] {
            self.compare(BesideJson, &work, (&ours, &json), figure);
        }
        self.beside_lean(&work, (&ours, &lean));
    }

    async fn secrets(&mut self) {
        let (plane, size) = (cluster::start().await, self.recordings.shrunk(10_000));
        cluster::create_secrets(&plane.admin(), size).await;
        let items = cluster::record(&plane.admin(), "/api/v1/secrets").await;
        let expected = contents::<Secret>(&items);
        let stage = Stage::real(&plane, Job::SyncSecrets, &items, expected);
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
        let stage = Stage::real(&plane, Job::SyncGadgets(kinds), &items, expected);
        self.no_worse(&format!("First sync of {kinds} small kinds"), &stage).await;
    }

    async fn no_worse(&mut self, work: &str, stage: &Stage) {
        let field = [Keelwatch, KubeRs, KubeRsLean].map(|it| (it, stage));
        let [ours, theirs, lean] = self.runner.run(field).await;
        self.beside_lean(work, (&ours, &lean));
        self.compare(BesideKubeRs, work, (&ours, &theirs), Peak);
        self.compare(BesideKubeRs, work, (&ours, &theirs), Cpu);
    }

    async fn events(&mut self) {
        let events = self.recordings.shrunk(200_000);
        let stage = Stage::replay(self.listed_pods().await.updated(events), Job::FollowPods);
        let field = [Keelwatch, KubeRs, Decoding, KubeRsLean, Json].map(|it| (it, &stage));
        let all = self.runner.run(field).await;
        all.iter().for_each(|it| assert_all(&it[Notified], events));
        let ([ours, theirs, decoding, lean, json], work) =
            (all, format!("{} watch events", count(events)));
        self.compare(BesideKubeRs, &work, (&ours, &theirs), Cpu);
        self.compare(BesideJson, &work, (&ours, &json), Cpu);
        self.compare(BesideKubeRs, "The same, decoding each", (&decoding, &theirs), Cpu);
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
            self.compare(BesideKubeRs, work, (&ours, &theirs), figure);
        }
        let (work, pair) =
            (format!("{work}: peak RSS, to RSS before"), (&ours[Peak], &ours[Steady]));
        self.add(BesideItself, work, Unit::Bytes, pair);
    }

    async fn owners(&mut self) {
        let (many, few) = (self.recordings.pods(MANY_APPS).await, self.recordings.pods(APPS).await);
        let owners = format!("{} owners", count(self.recordings.shrunk(MANY_APPS)));
        for (owners, script) in
            [(&*owners, Script::pods(&many, 1)), ("no owners", Script::pods(&few, 1).orphaned())]
        {
            let work = format!("First sync of {} Pods with {owners}", count(script.list.len()));
            let stage = Stage::replay(script, Job::SyncPods);
            let [ours, theirs] = self.runner.run([(Keelwatch, &stage), (KubeRs, &stage)]).await;
            self.compare(BesideKubeRs, &work, (&ours, &theirs), Peak);
        }
    }

    async fn reads(&mut self) {
        let job = Job::ReadPods(self.recordings.shrunk(300) as u64);
        let stage = Stage::replay(self.listed_pods().await, job);
        let [ours, theirs] = self.runner.run([(Keelwatch, &stage), (KubeRs, &stage)]).await;
        for (work, own, base) in [
            ("`get` of the same Pod again", HotGet, HotGet),
            ("`get` of each Pod in turn", EachGet, EachGet),
            ("Pods of each node in turn, by index", EachNode, Scan),
        ] {
            self.add(BesideKubeRs, work.into(), Unit::Seconds, (&ours[own], &theirs[base]));
        }
    }

    async fn scans(&mut self) {
        let job = Job::ScanPods(self.recordings.shrunk(300) as u64);
        let stage = Stage::replay(self.listed_pods().await, job);
        let tight = Budgeted(self.recordings.shrunk(1 << 30));
        let field = [Keelwatch, Narrow, tight, KubeRs].map(|it| (it, &stage));
        let [typed, narrow, tight, theirs] = self.runner.run(field).await;
        for (work, ours) in
            [("Repeated scans of all Pods", &typed), ("The same, through a narrow view", &narrow)]
        {
            self.compare(BesideKubeRs, work, (ours, &theirs), Scan);
            self.compare(BesideKubeRs, work, (ours, &theirs), Peak);
        }
        for (work, unit, pair) in [
            ("RSS after one scan, to RSS before", Unit::Bytes, (&typed[Scanned], &typed[Steady])),
            (
                "A scan that overflows a budget of 1 GiB, to the first scan",
                Unit::Seconds,
                (&tight[Scan], &tight[FirstScan]),
            ),
            (
                "The same: peak RSS, to that with room for all",
                Unit::Bytes,
                (&tight[Peak], &typed[Peak]),
            ),
        ] {
            self.add(BesideItself, work.into(), unit, pair);
        }
    }

    async fn rest(&mut self) {
        let seconds = self.recordings.shrunk(600);
        let stage = Stage::replay(self.listed_pods().await, Job::RestAfterScans(seconds as u64));
        // It takes long, and sizes do not vary.
        let once = Runner { rounds: 1, wrapper: self.runner.wrapper.clone() };
        let [ours] = once.run([(Keelwatch, &stage)]).await;
        let work = format!("Heap in use {seconds} s after scans stop, to that before them");
        self.add(BesideItself, work, Unit::Bytes, (&ours[HeapAfter], &ours[HeapBefore]));
    }

    async fn operator(&mut self) {
        let (pods, maps) = (self.listed_pods().await, self.recordings.config_maps().await);
        let objects = pods.list.len() / PODS_EACH;
        let (rounds, changes) = (50, objects.div_ceil(20));
        let script =
            pods.owned_by(Script::config_maps(&maps, 2), objects).in_batches(rounds, changes);
        let stage = Stage::replay(script, Job::Operate { objects, rounds, changes });
        let [ours, theirs] = self.runner.run([(Keelwatch, &stage), (KubeRs, &stage)]).await;
        let work = format!("An operator with {} objects of ten Pods each", count(objects));
        self.compare(BesideKubeRs, &work, (&ours, &theirs), Peak);
        self.compare(BesideKubeRs, &work, (&ours, &theirs), Cpu);
    }

    async fn reconciles(&mut self) {
        let (maps, rounds) = (self.recordings.config_maps().await, self.recordings.shrunk(500));
        let job = Job::Reconcile { objects: maps.len(), rounds };
        let stage = Stage::replay(Script::config_maps(&maps, 1), job);
        let both = self.runner.run([(Keelwatch, &stage), (KubeRs, &stage)]).await;
        let [ours, theirs] = both.map(|it| it[Cpu].map(|cpu| (maps.len() * rounds) as f64 / cpu));
        let work = "No-op reconciles per CPU-second".into();
        self.add(BesideKubeRs, work, Unit::Rate, (&ours, &theirs));
    }

    async fn million(&mut self) {
        let pods: Arc<_> = self.recordings.pods(APPS).await;
        let stages = [50, 1].map(|copies| {
            Stage::replay(Script::pods(&pods, copies), Job::SyncManyPods(copies * pods.len()))
        });
        let [large, small] = self.runner.run(stages.each_ref().map(|it| (Keelwatch, it))).await;
        let sizes = [50 * pods.len(), pods.len()];
        let work = format!("{} Pods, to {}", count(sizes[0]), count(sizes[1]));
        for (what, unit, totals) in [
            ("RSS", Unit::Bytes, [growth(&large), growth(&small)]),
            ("CPU", Unit::Seconds, [large[Cpu].clone(), small[Cpu].clone()]),
        ] {
            let [large, small] = [0, 1].map(|at| totals[at].map(|total| total / sizes[at] as f64));
            let work = format!("{work}: {what} per Pod");
            self.add(BesideItself, work, unit, (&large, &small));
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
            self.add(BesideItself, work, Unit::Bytes, pair);
        }
    }

    async fn stall(&mut self) {
        let (maps, events) =
            (self.recordings.config_maps().await, self.recordings.shrunk(1_000_000));
        let stage =
            Stage::replay(Script::config_maps(&maps, 1).churned(events), Job::FollowConfigMaps);
        let [stalled, alone] = self.runner.run([(Stalled, &stage), (Keelwatch, &stage)]).await;
        assert_all(&stalled[Notified], events / 4 * 4);
        let work =
            format!("A stalled subscriber, {} events: peak RSS, to RSS at a tenth", count(events));
        self.add(BesideItself, work, Unit::Bytes, (&stalled[Peak], &stalled[Early]));
        let work = "The same: time for another to get them all, to its time alone".into();
        self.add(BesideItself, work, Unit::Seconds, (&stalled[Wall], &alone[Wall]));
    }

    fn beside_lean(&mut self, work: &str, pair: (&Figures, &Figures)) {
        self.compare(BesideLean, work, pair, Peak);
        self.compare(BesideLean, work, pair, Cpu);
    }

    async fn listed_pods(&mut self) -> Script {
        let pods = self.recordings.pods(APPS).await;
        Script::pods(&pods, 1).with_messages(self.recordings.messages_of_pods(APPS))
    }

    fn compare(
        &mut self,
        section: Section,
        work: &str,
        (measured, base): (&Figures, &Figures),
        figure: Figure,
    ) {
        let (what, unit) = match figure {
            Peak => ("peak RSS", Unit::Bytes),
            Notified => ("objects notified", Unit::Count),
            Synced => ("time until synced", Unit::Seconds),
            ServerCpu => ("the server's CPU", Unit::Seconds),
            Scan => ("CPU for one", Unit::Seconds),
            _ => ("CPU", Unit::Seconds),
        };
        self.add(section, format!("{work}: {what}"), unit, (&measured[figure], &base[figure]));
    }

    fn add(&mut self, section: Section, work: String, unit: Unit, pair: (&Sample, &Sample)) {
        let row = Row { section, work, unit, measured: pair.0.clone(), base: pair.1.clone() };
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
