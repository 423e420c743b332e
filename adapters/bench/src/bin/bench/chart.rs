//! The comparison with kube-rs, as bars in SVG.

use std::fmt::Write;

use crate::table::{Row, Section, Unit, digits};

const LABELS: f64 = 400.0;
/// The length of kube-rs's bar.
const FULL: f64 = 260.0;
/// A longer bar is cut off, and shows its length only by its label.
const CUT_AT: f64 = 1.6;
const LINE: f64 = 26.0;
const TOP: f64 = 56.0;

pub(crate) fn draw(rows: &[Row]) -> Result<String, std::fmt::Error> {
    let rows = Vec::from_iter(rows.iter().filter(|row| row.section == Section::BesideKubeRs));
    // Each bar is a cost, so a rate is turned over.
    let cost = |row: &Row, ratio: f64| match row.unit {
        Unit::Rate => ratio.recip(),
        _ => ratio,
    };
    let (width, bottom) = (LABELS + FULL * CUT_AT + 70.0, TOP + LINE * rows.len() as f64);
    let (height, theirs) = (bottom + 12.0, LABELS + FULL);

    let mut svg = String::new();
    writeln!(
        svg,
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0}" height="{height}" font-family="sans-serif" font-size="13" fill="#222">"##
    )?;
    writeln!(svg, r##"<rect width="100%" height="100%" fill="#fff"/>"##)?;
    writeln!(
        svg,
        r#"<text x="12" y="24" font-size="15" font-weight="bold">What keelwatch costs, where typed kube-rs costs 1 (shorter is better)</text>"#
    )?;
    writeln!(svg, r#"<text x="{theirs}" y="{}" text-anchor="middle">kube-rs</text>"#, TOP - 8.0)?;
    for (position, row) in rows.iter().enumerate() {
        let (top, ratio) = (TOP + LINE * position as f64, cost(row, row.ratio().median()));
        let (baseline, length) = (top + 14.0, FULL * ratio.min(CUT_AT));
        let colour = if ratio <= 1.0 { "#1f6f9f" } else { "#c8641e" };
        let cut = if ratio > CUT_AT { "» " } else { "" };
        let work =
            row.work.replace('`', "").replace("reconciles per CPU-second", "reconciles: CPU");
        writeln!(
            svg,
            r#"<text x="{}" y="{baseline}" text-anchor="end">{work}</text>"#,
            LABELS - 8.0
        )?;
        writeln!(
            svg,
            r##"<rect x="{LABELS}" y="{top}" width="{FULL}" height="18" fill="#e4e4e4"/>"##
        )?;
        writeln!(
            svg,
            r##"<rect x="{LABELS}" y="{top}" width="{length:.1}" height="18" fill="{colour}"/>"##
        )?;
        writeln!(
            svg,
            r#"<text x="{:.1}" y="{baseline}">{cut}{}</text>"#,
            LABELS + length + 5.0,
            digits(ratio)
        )?;
    }
    Ok(svg + "</svg>\n")
}
