//! Performs the requests of the shards machine, and gives it the changes of the Leases.

use std::collections::BTreeMap;
use std::future::ready;
use std::sync::Arc;

use futures_util::{FutureExt, StreamExt, stream};
use keelwatch_core::Printable;
use keelwatch_core::lease::{Record, Write};
use keelwatch_core::shards::{Input, Name, Output};
use keelwatch_tokio::internal::{Driver, unhandled};
use kube::core::DynamicObject;
use metrics::{Gauge, gauge};
use serde_json::json;
use tokio::sync::Mutex;
use tracing::{info, warn};

use super::{LABEL, Machine};
use crate::leader::ask;
use crate::leader::record::{LeaseObject, blank, record_of};
use crate::{Cached, Change, Failure, Subscription};

/// On the same Leases as the label, with the format's version and the settings.
const ANNOTATION: &str = "keelwatch.dev/shards-layout";

/// Where the requests go.
struct Leases {
    /// These two are written with all that they were read with. The set's may have fields that are
    /// not ours, and the UID keeps a late renewal from bringing the member's back after a deletion.
    set: Mutex<LeaseObject>,
    member: Mutex<LeaseObject>,
    template: LeaseObject,
}

impl Leases {
    fn new(set: LeaseObject, layout: &str) -> Self {
        let marks = json!({ "labels": { LABEL: set.name }, "annotations": { ANNOTATION: layout } });
        let template = LeaseObject { latest: blank(marks), ..set.clone() };
        Self { set: Mutex::new(set), member: Mutex::new(template.clone()), template }
    }

    fn fresh(&self, name: Name) -> LeaseObject {
        LeaseObject { name: name.within(&self.template.name), ..self.template.clone() }
    }

    async fn read_or_write(
        &self,
        name: Name,
        write: Option<Write>,
    ) -> Result<Option<Record>, Failure> {
        let (mut kept, mut fresh);
        let lease = if let Name::Bucket(_) = name {
            fresh = self.fresh(name);
            &mut fresh
        } else {
            kept = if name == Name::Set { &self.set } else { &self.member }.lock().await;
            kept.name = name.within(&self.template.name);
            &mut *kept
        };
        match write {
            Some(write) => lease.write(&write).await.map(Some),
            None => lease.read().await,
        }
    }
}

#[deny(clippy::wildcard_enum_match_arm)]
pub(super) async fn drive(
    machine: Arc<Machine>,
    layout: String,
    own: LeaseObject,
    changes: Subscription<DynamicObject>,
) {
    let (set, leases) = (own.name.clone(), &Leases::new(own, &layout));
    let (shards, mut meters) = (tracing::field::display(Printable::new(&set)), Meters::new(&set));
    let news = changes.filter_map(|change| ready(translate(change, &set)));
    let (mut news, mut driver) = (news.chain(stream::pending()), Driver::new(&machine));
    loop {
        for output in driver.outputs() {
            match output {
                Output::Read(ticket, name) => {
                    driver.request(
                        ticket,
                        ask(ticket, leases.read_or_write(name, None)).map(Input::Reply),
                    );
                }
                Output::Write(ticket, name, write) => {
                    let write = leases.read_or_write(name, Some(write));
                    driver.request(ticket, ask(ticket, write).map(Input::Reply));
                }
                Output::Delete(ticket, name, version) => {
                    let delete = async move {
                        leases.fresh(name).delete(version.as_deref()).await.map(|()| None)
                    };
                    driver.request(ticket, ask(ticket, delete).map(Input::Reply));
                }
                Output::Cancel(ticket) => driver.cancel(ticket),
                Output::Acquired(bucket) => {
                    info!(shards, "holding bucket {bucket}");
                    meters.held(bucket).set(1);
                }
                Output::Lost(bucket) => {
                    info!(shards, "no longer holding bucket {bucket}");
                    meters.held(bucket).set(0);
                }
                Output::Members(count) => meters.members.set(count as f64),
                Output::Refused(holder) => {
                    meters.refused.set(u8::from(holder.is_some()));
                    if let Some(holder) = holder {
                        warn!(
                            shards,
                            "doing nothing while {holder:?} holds the Lease; this replica wants {layout:?}"
                        );
                    }
                }
                Output::Failing(failure) => warn!(shards, "{failure}"),
                Output::Finished => return,
                other => unhandled(other),
            }
        }
        driver.wait_with(&mut news).await;
    }
}

fn translate(change: Change<Cached<DynamicObject>>, set: &str) -> Option<Input> {
    let Some(lease) = change.object() else {
        return matches!(change, Change::Synced).then_some(Input::Synced);
    };
    let name = Name::parse(lease.metadata().name(), set)?;
    Some(match change {
        Change::Deleted { .. } => Input::Gone(name),
        _ => Input::Seen(name, record_of(&lease.object().to_value().ok()?)?),
    })
}

struct Meters {
    set: String,
    held: BTreeMap<u32, Gauge>,
    members: Gauge,
    refused: Gauge,
}

impl Meters {
    fn new(set: &str) -> Self {
        let labels = [("name", set.to_owned())];
        Self {
            set: set.into(),
            held: Default::default(),
            members: gauge!("keelwatch_shards_members", &labels),
            refused: gauge!("keelwatch_shards_refused", &labels),
        }
    }

    fn held(&mut self, bucket: u32) -> &Gauge {
        let labels = [("name", self.set.clone()), ("bucket", bucket.to_string())];
        self.held.entry(bucket).or_insert_with(|| gauge!("keelwatch_shards_held", &labels))
    }
}

impl Drop for Meters {
    fn drop(&mut self) {
        self.held.values().for_each(|gauge| gauge.set(0));
    }
}
