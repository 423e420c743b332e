//! Durations in flags.

use std::ops::RangeInclusive;
use std::time::Duration;

use humantime::format_duration;

/// Only the units of Kubernetes are taken, as humantime would read `1M` as a month.
pub(crate) fn any(text: &str) -> Result<Duration, String> {
    let mut units = text.split(|c: char| c.is_ascii_digit() || c == '.');
    let is_plain = units.all(|unit| matches!(unit, "" | "ms" | "s" | "m" | "h"));
    let duration = humantime::parse_duration(text).ok().filter(|_| is_plain);
    duration.ok_or_else(|| "give a number and a unit (ms, s, m or h), as in 30s or 1m30s".into())
}

/// Refuses what the library would quietly bring into `range`.
pub(crate) fn within(
    range: RangeInclusive<Duration>,
) -> impl Fn(&str) -> Result<Duration, String> + Clone {
    move |text| match any(text)? {
        it if it < *range.start() => {
            Err(format!("the least is {}", format_duration(*range.start())))
        }
        it if it > *range.end() => Err(format!("the most is {}", format_duration(*range.end()))),
        it => Ok(it),
    }
}
