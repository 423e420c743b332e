//! Runs keelwatch and kube-rs in turns on the same data, and prints the ratios of their figures.

mod chart;
mod cluster;
mod pods;
mod recordings;
mod replay;
mod rounds;
mod sample;
mod script;
mod table;
mod workloads;

use std::path::PathBuf;

use clap::builder::RangedU64ValueParser;
use clap::{Parser, ValueEnum};

use recordings::Recordings;
use rounds::Runner;
use workloads::{Bench, Workload};

/// Measure keelwatch beside kube-rs. Tables go to stdout, and progress to stderr
#[derive(Parser)]
#[command(name = "scripts/bench")]
struct Arguments {
    /// What to measure [default: everything]
    workloads: Vec<Workload>,

    /// How often each contender runs
    #[arg(long, default_value_t = 5, value_parser = RangedU64ValueParser::<usize>::from(1..=100))]
    rounds: usize,

    /// Divide every size by this, to try the benchmark out
    #[arg(long, default_value_t = 1, value_parser = RangedU64ValueParser::<usize>::from(1..=200))]
    shrink: usize,

    /// Draw the comparison with kube-rs into this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,

    /// Run each contender under this command, such as "perf record --timestamp-filename"
    #[arg(long, value_name = "COMMAND", default_value = "")]
    under: String,

    /// Where recorded objects are kept from run to run
    #[arg(long, value_name = "FOLDER", default_value = "target/bench")]
    recordings: PathBuf,
}

#[tokio::main]
async fn main() {
    let Arguments { mut workloads, rounds, shrink, chart, under, recordings } = Arguments::parse();
    if workloads.is_empty() {
        workloads = Workload::value_variants().into();
    }
    let mut bench = Bench {
        runner: Runner { rounds, wrapper: under.split_whitespace().map(Into::into).collect() },
        recordings: Recordings { folder: recordings, shrink },
        rows: Vec::new(),
    };
    for workload in workloads {
        eprintln!("{workload:?}");
        bench.measure(workload).await;
    }
    table::print(&bench.rows);
    if let Some(path) = chart {
        std::fs::write(path, chart::draw(&bench.rows).unwrap()).expect("the chart can be written");
    }
}
