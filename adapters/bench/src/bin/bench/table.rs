//! The results, as Markdown.

use std::fmt;

use crate::sample::Sample;

#[derive(Clone, Copy)]
pub(crate) enum Unit {
    Bytes,
    Seconds,
    Count,
    /// More is better.
    Rate,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Section {
    BesideKubeRs,
    BesideItself,
    BesideLean,
    BesideJson,
    FloorBesideKubeRs,
}

pub(crate) struct Row {
    pub(crate) section: Section,
    pub(crate) work: String,
    pub(crate) unit: Unit,
    pub(crate) measured: Sample,
    pub(crate) base: Sample,
}

impl Row {
    pub(crate) fn ratio(&self) -> Sample {
        &self.measured / &self.base
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [measured, base] =
            [&self.measured, &self.base].map(|it| amount(it.median(), self.unit));
        let [lowest, median, highest] = self.ratio().spread().map(digits);
        write!(f, "| {} | {measured} | {base} | {median} | {lowest}–{highest} |", self.work)
    }
}

pub(crate) fn print(rows: &[Row]) {
    for (section, measured, base) in [
        (Section::BesideKubeRs, "keelwatch", "kube-rs"),
        (Section::BesideItself, "keelwatch", "Compared with"),
        (Section::BesideLean, "keelwatch", "kube-rs without `managedFields`"),
        (Section::BesideJson, "Protobuf", "JSON"),
        (Section::FloorBesideKubeRs, "The floor", "kube-rs"),
    ] {
        let mut rows = rows.iter().filter(|row| row.section == section).peekable();
        if rows.peek().is_some() {
            println!("| Work | {measured} | {base} | Ratio | Spread |");
            println!("|---|---|---|---|---|");
            rows.for_each(|row| println!("{row}"));
            println!();
        }
    }
}

fn amount(value: f64, unit: Unit) -> String {
    let scales: &[_] = match unit {
        Unit::Bytes => &[(1024.0 * 1024.0, " MiB"), (1024.0, " KiB"), (1.0, " B")],
        Unit::Seconds => &[(1.0, " s"), (1e-3, " ms"), (1e-6, " µs"), (1e-9, " ns")],
        Unit::Count | Unit::Rate => return grouped(value),
    };
    let (scale, name) = scales.iter().find(|it| value >= it.0).unwrap_or(&scales[scales.len() - 1]);
    digits(value / scale) + name
}

/// Three significant digits, two below 1, and all of a larger whole number.
pub(crate) fn digits(value: f64) -> String {
    let wanted = if value < 1.0 { 1.0 } else { 2.0 };
    let decimals = (wanted - value.log10().floor()).clamp(0.0, 5.0) as usize;
    if decimals == 0 { grouped(value) } else { format!("{value:.decimals$}") }
}

/// The nearest whole number, with commas.
pub(crate) fn grouped(value: f64) -> String {
    let mut text = format!("{value:.0}");
    (1..text.len()).rev().skip(2).step_by(3).for_each(|at| text.insert(at, ','));
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_shows_medians_and_the_spread_of_the_ratios() {
        let mut row = Row {
            section: Section::BesideKubeRs,
            work: "Work".into(),
            unit: Unit::Seconds,
            measured: Sample::default(),
            base: Sample::default(),
        };
        for (measured, base) in [(0.004, 2.0), (0.06, 2.0), (0.05, 1.0)] {
            row.measured.push(measured);
            row.base.push(base);
        }
        assert_eq!(row.to_string(), "| Work | 50.0 ms | 2.00 s | 0.030 | 0.0020–0.050 |");
        assert_eq!(digits(1_234_567.8), "1,234,568");
    }
}
