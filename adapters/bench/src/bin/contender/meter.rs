//! What this process has used, by the kernel's count.

use std::fs;
use std::hint::black_box;
use std::time::{Duration, Instant};

use keelwatch_bench::{Figure, Report};
use rustix::time::{ClockId, clock_gettime};

pub(crate) struct Meter {
    pub(crate) report: Report,
    cpu_before: f64,
    began: Instant,
}

impl Meter {
    pub(crate) fn new() -> Self {
        let mut meter = Self { report: Report::default(), cpu_before: 0.0, began: Instant::now() };
        meter.note_rss(Figure::Empty);
        meter
    }

    pub(crate) fn note(&mut self, figure: Figure, value: f64) {
        self.report.figures.insert(figure, value);
    }

    pub(crate) fn note_rss(&mut self, figure: Figure) {
        self.note(figure, memory("VmRSS:"));
    }

    pub(crate) fn note_synced(&mut self) {
        self.note(Figure::Synced, self.began.elapsed().as_secs_f64());
    }

    /// Leaves out all that came before.
    pub(crate) fn restart(&mut self) {
        self.note_rss(Figure::Steady);
        fs::write("/proc/self/clear_refs", "5").expect("the peak of RSS can be reset");
        (self.cpu_before, self.began) = (cpu(), Instant::now());
    }

    pub(crate) fn stop(&mut self) {
        self.note(Figure::Cpu, cpu() - self.cpu_before);
        self.note(Figure::Wall, self.began.elapsed().as_secs_f64());
        self.note(Figure::Peak, memory("VmHWM:"));
    }

    /// Notes the CPU time of one call, from a batch that takes at least `span`. Each call is given
    /// the next number. Before that, two `cycle`s of calls warm the caches.
    pub(crate) fn time<T>(
        &mut self,
        figure: Figure,
        (span, cycle): (Duration, usize),
        call: impl Fn(usize) -> T,
    ) {
        (0..2 * cycle).for_each(|number| drop(call(number)));
        for calls in (0..).map(|power| 1usize << power) {
            let before = cpu();
            (calls..2 * calls).for_each(|number| drop(black_box(call(black_box(number)))));
            let spent = cpu() - before;
            if calls > 1 && spent >= span.as_secs_f64() {
                return self.note(figure, spent / calls as f64);
            }
        }
    }

    /// Measures the first scan, and then repeated ones. Each counts the Pods of one node.
    pub(crate) fn scans(&mut self, span: Duration, count_on: impl Fn(&str) -> usize) {
        const NODE: &str = "node-7";
        self.note_rss(Figure::Steady);
        let before = cpu();
        let expected = count_on(NODE);
        self.note(Figure::FirstScan, cpu() - before);
        self.note_rss(Figure::Scanned);
        self.time(Figure::Scan, (span, 1), |_| assert_eq!(count_on(black_box(NODE)), expected));
        self.stop();
    }
}

fn cpu() -> f64 {
    Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap().as_secs_f64()
}

fn memory(field: &str) -> f64 {
    let status = fs::read_to_string("/proc/self/status").expect("this is Linux");
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() * 1024.0
}
