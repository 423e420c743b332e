use std::time::SystemTime;

use keelwatch_core::Printable;
use serde::Deserialize;

use super::Line;

type Row = [String; 6];

const HEADER: [&str; 6] = ["EVENT", "KIND", "NAMESPACE", "NAME", "STATUS", "AGE"];
/// One odd value must not push every later row off the screen.
const MAX_WIDTH: usize = 64;

/// Rows cannot be taken back, so a column widens when it has to and stays wide.
pub(super) struct Table {
    widths: [usize; 6],
    header: Option<Row>,
}

impl Default for Table {
    fn default() -> Self {
        Self { widths: ["MODIFIED".len(), 0, 0, 0, 0, 0], header: Some(HEADER.map(Into::into)) }
    }
}

impl Table {
    pub(super) fn render(&mut self, lines: impl Iterator<Item = Line>) -> String {
        let mut rows: Vec<Row> = lines.filter_map(|line| row(&line)).collect();
        if let Some(header) = self.header.take_if(|_| !rows.is_empty()) {
            rows.insert(0, header);
        }
        for row in &rows {
            for (width, cell) in self.widths.iter_mut().zip(row) {
                *width = cell.chars().count().min(MAX_WIDTH).max(*width);
            }
        }
        let pad = |row: &Row| {
            let cells =
                row.iter().zip(self.widths).map(|(cell, width)| format!("{cell:width$}   "));
            cells.collect::<String>().trim_end().to_owned() + "\n"
        };
        rows.iter().map(pad).collect()
    }
}

fn row(line: &Line) -> Option<Row> {
    let (kind, key, object) = match line {
        Line::Change(kind, change) => (kind, change.object()?.metadata().key(), change.object()),
        Line::Leftover(kind, key) => (kind, key, None),
        Line::Synced(..) => return None,
    };
    let status = if line.is_tombstone() {
        Some("(stale)".into())
    } else if object.is_some_and(|it| it.metadata().deletion_timestamp().is_some()) {
        Some("Terminating".into())
    } else if line.lacks_body() {
        Some("(body left out)".into())
    } else if line.is_incomplete() {
        Some("(incomplete)".into())
    } else {
        object.and_then(|it| it.decode::<WithStatus>().ok()?.status.summary())
    };
    let age = object.and_then(|it| {
        let it: WithCreation = serde_json::from_str(&it.json()).ok()?;
        let created = humantime::parse_rfc3339(&it.metadata.creation_timestamp).ok()?;
        Some(short(SystemTime::now().duration_since(created).unwrap_or_default().as_secs()))
    });
    let cells = [
        Some(line.event()),
        Some(kind.kind()),
        key.namespace(),
        Some(key.name()),
        status.as_deref(),
        age.as_deref(),
    ];
    Some(cells.map(|cell| Printable::new(cell.unwrap_or("-")).to_string()))
}

fn short(seconds: u64) -> String {
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= 2 * size).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / size)
}

#[derive(Deserialize)]
struct WithCreation {
    metadata: Creation,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Creation {
    creation_timestamp: String,
}

#[derive(Deserialize)]
struct WithStatus {
    status: Status,
}

/// The two conventions that most kinds follow.
#[derive(Deserialize)]
struct Status {
    phase: Option<String>,
    conditions: Option<Vec<Condition>>,
}

#[derive(Deserialize)]
struct Condition {
    r#type: String,
    status: String,
}

impl Status {
    fn summary(self) -> Option<String> {
        let mut conditions = self.conditions.into_iter().flatten();
        let main =
            conditions.find(|it| matches!(&*it.r#type, "Ready" | "Available" | "Established"));
        let condition = main
            .map(|it| if it.status == "True" { it.r#type } else { format!("Not{}", it.r#type) });
        self.phase.or(condition).map(|summary| summary.chars().take(MAX_WIDTH).collect())
    }
}
