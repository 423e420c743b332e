//! The hub in `/status` and `/readyz`.

use keelwatch_kube::Failure;
use keelwatch_kube::ops::Report;
use serde_json::{Value, json};

use super::Hub;

/// Ready once its views have synced, and on a standby.
impl Report for Hub {
    fn report(&self) -> Value {
        let status = self.status().unwrap_or_default();
        let imports = status.clusters.first().map(
            |it| json!({ "present": it.copies, "pending": it.pending, "failing": it.failing }),
        );
        let exports = status.sources.iter().map(|it| {
            let problems = Value::from_iter(it.problems.iter().map(ToString::to_string));
            json!({ "export": it.key.to_string(), "problems": problems, "waitingFor": it.awaited })
        });
        json!({
            "working": status.synced && status.clusters.iter().all(|it| it.synced),
            "waitingFor": self.waiting_for(),
            "imports": imports,
            "exports": Value::from_iter(exports),
        })
    }

    fn waiting_for(&self) -> Vec<String> {
        let Some(status) = self.status() else { return Vec::from_iter(self.task.obstacle()) };
        let line = |view: &str, synced: bool, failure: Option<Failure>| {
            (!synced).then(|| {
                format!("{view}: {}", failure.map_or("not listed yet".into(), |it| it.to_string()))
            })
        };
        let imports =
            status.clusters.into_iter().filter_map(|it| line("imports", it.synced, it.failure));
        line("exports and ServiceImports", status.synced, status.failure)
            .into_iter()
            .chain(imports)
            .collect()
    }
}
