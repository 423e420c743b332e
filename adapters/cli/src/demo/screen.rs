//! Laying out what was seen. Colours are always written, and left to the output to strip.

use std::time::Duration;

use anstyle::{AnsiColor, Style};
use keelwatch_sim::{FaultKind, Report};

use super::act::Account;
use super::sweep::Totals;
use super::words::{count, list, tally};

/// What is left of 100 columns after the time and the speaker.
const TEXT_WIDTH: usize = 78;

const HEADING: Style = Style::new().bold();
const FAINT: Style = Style::new().dimmed();
const CONTROLLER: Style = AnsiColor::Cyan.on_default();
const FAULT: Style = AnsiColor::Yellow.on_default();
const PASSED: Style = AnsiColor::Green.on_default();
const FAILED: Style = AnsiColor::Red.on_default().bold();

/// One seed, told in full.
pub(super) fn story(seed: u64, accounts: &[Account], verbose: bool) -> String {
    let mut screen = format!(
        "Seed {seed}: real controllers, simulated cluster. Try another --seed, or --seeds 100.\n"
    );
    for account in accounts {
        screen += &format!("\n{HEADING}{}{HEADING:#} {}\n", account.command, account.purpose);
        screen += &events(account);
        screen += &row("", FAULT, "faults", &faults(account));
        if account.violation().is_some() {
            screen += &row(&seconds(account.run().simulated()), FAILED, "FAILED", "");
        }
        if verbose {
            screen += &format!("\n{}", account.run().timeline());
        }
    }
    if accounts.iter().all(|account| account.violation().is_none()) {
        let mut totals = Totals::default();
        totals.add(accounts);
        screen += &format!("\n{}", checks(&totals));
    }
    screen
}

/// The verdict, the history and the faults with which the simulator's report begins, or with `verbose` all of it.
pub(super) fn finding(report: &Report, verbose: bool) -> String {
    let report = report.to_string();
    let paragraphs = report.split("\n\n").take(if verbose { usize::MAX } else { 3 });
    let purpose =
        "gives each App a Secret. The simulator has no check written for it, and reports:";
    let mut screen = format!("\n{HEADING}A buggy operator{HEADING:#} {purpose}\n");
    screen.extend(paragraphs.flat_map(str::lines).map(|line| format!("  {line}\n")));
    screen
}

/// Many seeds that passed.
pub(super) fn totals(first: u64, totals: &Totals) -> String {
    format!("Ran {}, from seed {first} on.\n{}", count(totals.seeds, "seed"), checks(totals))
}

fn events(Account { story, command, .. }: &Account) -> String {
    let notes = story.notes.iter().map(|note| {
        let style = if note.who == *command { CONTROLLER } else { Style::new() };
        (note.at, row(&seconds(note.at), style, note.who, &note.text))
    });
    let crashes = story.crashes.split_first().map(|(&first, later)| {
        let text = match later {
            [] => format!("{command} crashes"),
            _ if later.len() > 5 => format!("{command} crashes, and {} times more", later.len()),
            _ => format!(
                "{command} crashes, and again at {}",
                list(later.iter().map(|it| seconds(*it)))
            ),
        };
        (first, row(&seconds(first), FAULT, "fault", &text))
    });
    let mut rows = Vec::from_iter(notes.chain(crashes));
    rows.sort_by_key(|&(at, _)| at);
    rows.into_iter().map(|(_, row)| row).collect()
}

/// As many sorts of fault as fit on a line, and the number of the rest.
fn faults(account: &Account) -> String {
    let simulated = account.run().injected().map(|fault| noun(fault.kind()));
    let tally = tally(simulated.chain(account.story.faults.iter().copied()));
    let naming = |sorts| {
        let (named, rest) = tally.split_at(sorts);
        let rest = rest.iter().map(|(number, _)| number).sum();
        let named = named.iter().map(|&(number, noun)| count(number, noun));
        list(named.chain((rest > 0).then(|| count(rest, "other"))))
    };
    (0..=tally.len()).rev().map(naming).find(|line| line.len() <= TEXT_WIDTH).unwrap_or_default()
}

fn noun(kind: FaultKind) -> &'static str {
    match kind {
        FaultKind::CutWatch => "cut watch",
        FaultKind::StalledWatch => "stalled watch",
        FaultKind::ExpiredHistory => "expired history",
        FaultKind::SlowRequest => "slow request",
        FaultKind::LaggingReads => "lagging cache",
        FaultKind::Throttled => "throttled request",
        FaultKind::ServerError => "server error",
        FaultKind::LostReply => "lost reply",
        FaultKind::ServerRestart => "server restart",
        FaultKind::Crash => "crash",
        FaultKind::ShortPages => "short page size",
        FaultKind::NoStreamingLists => "streaming outage",
        _ => "odd fault",
    }
}

fn checks(totals: &Totals) -> String {
    let mut screen = format!(
        "{HEADING}Every check passed{HEADING:#}, through {} and {} in {}\n",
        count(totals.faults, "fault"),
        count(totals.requests, "request"),
        count(totals.simulated.as_secs() / 60, "simulated minute"),
    );
    let quiet = ("each", "nothing is written once the work is done", totals.quiet_runs);
    for &(command, name, times) in totals.checks.iter().chain([&quiet]) {
        let times = count(times, "time");
        screen += &format!(
            "{PASSED}{:>8}{PASSED:#}  {command:<10}  {name} {FAINT}(held {times}){FAINT:#}\n",
            "ok"
        );
    }
    screen
}

fn row(time: &str, style: Style, who: &str, text: &str) -> String {
    format!("{FAINT}{time:>8}{FAINT:#}  {style}{who:<10}{style:#}  {text}\n")
}

fn seconds(time: Duration) -> String {
    format!("{:.1}s", time.as_secs_f64())
}
