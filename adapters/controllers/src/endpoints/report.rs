//! The controller in `/status` and `/readyz`.

use keelwatch_kube::ops::Report;
use serde_json::{Value, json};

use super::{Endpoints, GroupStatus};

/// Ready once its views have synced, and on a standby. A failing load balancer does not change that.
impl Report for Endpoints {
    fn report(&self) -> Value {
        let status = self.status();
        let services = status.iter().flat_map(|status| &status.services).map(|service| {
            json!({
                "service": service.key.to_string(),
                "groups": Value::from_iter(service.groups.iter().map(group)),
                "warnings": Value::from_iter(service.warnings.iter().map(ToString::to_string)),
            })
        });
        json!({
            "working": status.as_ref().is_some_and(|status| status.awaited.is_empty()),
            "waitingFor": self.waiting_for(),
            "services": Value::from_iter(services),
            "closedGates": status.as_ref().map_or(0, |status| status.closed_gates),
        })
    }

    fn waiting_for(&self) -> Vec<String> {
        self.waiting_for()
    }
}

fn group(GroupStatus { claim, state, zones, endpoints, .. }: &GroupStatus) -> Value {
    json!({
        "name": claim.group().as_str(),
        "port": claim.port(),
        "state": state.to_string(),
        "zones": Value::from_iter(zones.iter().map(|zone| zone.as_str())),
        "endpoints": {
            "attached": endpoints.attached,
            "attaching": endpoints.attaching,
            "leaving": endpoints.leaving,
            "invalid": endpoints.invalid,
        },
    })
}
