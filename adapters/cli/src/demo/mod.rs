//! `keelwatch demo`: the real controllers on the simulator, one act each, and then a bug.
//!
//! The tests compile this module too, to plant bugs in it, so it uses nothing else of the crate.

pub(crate) mod act;
pub(crate) mod endpoints;
pub(crate) mod hub;
pub(crate) mod hunt;
mod journal;
pub(crate) mod mirror;
mod screen;
mod stand_ins;
mod sweep;
mod user;
mod words;

use std::num::NonZeroU64;

use act::{Account, perform};

const EXAMPLES: &str = "\
Examples:
  keelwatch demo
  keelwatch demo --seed 7
  keelwatch demo --seed 7 -v | less    # with every request, stored change and fault
  keelwatch demo --seeds 1000

Exit codes:
  0  every check passed, and the planted bug was found
  1  a check failed, or the bug was missed
  2  bad arguments";

/// Run the controllers on a simulated cluster under faults, then catch a buggy one
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// What decides the faults and the timing. The same seed gives the same run
    #[arg(long, value_name = "NUMBER", default_value = "1")]
    pub(crate) seed: u64,

    /// Check this many seeds, from --seed on, on all cores, and print only the totals
    #[arg(long, value_name = "COUNT")]
    pub(crate) seeds: Option<NonZeroU64>,
}

/// At least the number of acts. With this one, the default seed has a crash that cuts no story short.
const SEED_STRIDE: u64 = 9;

/// Runs one act with a seed.
pub(crate) type Performer = fn(u64) -> Account;

pub(crate) const ACTS: [Performer; 3] =
    [perform::<mirror::Purge>, perform::<endpoints::PortChange>, perform::<hub::Distribution>];

/// The text for stdout, with its colours, and the error to end with if a check failed.
pub(crate) fn run(
    &Arguments { seed, seeds }: &Arguments,
    acts: &[Performer],
    verbose: bool,
) -> (String, Result<(), String>) {
    let play = |seed| play(acts, seed);
    let seed = match seeds.map(|count| sweep::run(seed, count.get(), play)) {
        Some(Ok(totals)) => return (screen::totals(seed, &totals), Ok(())),
        Some(Err(failing)) => failing,
        None => seed,
    };
    let accounts = play(seed);
    let repeat = format!("repeat it with: keelwatch demo --seed {seed}");
    let verdict = match accounts.iter().find_map(Account::violation) {
        Some(violation) => Err(format!("seed {seed}: {violation}\n{repeat}")),
        None if seeds.is_some() => Err(format!("seed {seed} failed once, and then passed")),
        None => Ok(()),
    };
    (screen::story(seed, &accounts, verbose), verdict)
}

/// Each act gets a seed of its own, or all would meet the same faults.
fn play(acts: &[Performer], seed: u64) -> Vec<Account> {
    let first = seed.wrapping_mul(SEED_STRIDE);
    acts.iter().zip(0..).map(|(perform, nth)| perform(first.wrapping_add(nth))).collect()
}
