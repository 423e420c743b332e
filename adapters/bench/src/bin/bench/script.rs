//! What a replaying server is to say, made from recorded objects.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use keelwatch_bench::{Contents, END, Job, PODS_EACH, TENTH, is_sampled, protobuf};
use kube::Resource;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::pods::uid;

/// Above any that the real server gave out.
pub(crate) const FIRST_VERSION: usize = 10_000_000;

// The numbers of a Pod's fields.
const METADATA: u32 = 1;
const NAME: u32 = 1;
const UID: u32 = 5;
const VERSION: u32 = 6;
const RESTARTS: [u32; 3] = [3, 8, 5];

/// One state of one object. Its JSON is made on demand, as all of them would take gigabytes.
#[derive(Clone, Copy)]
pub(crate) struct State {
    name: Name,
    /// `None` for the state that was recorded.
    change: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Name {
    /// Numbers past the recording stand for copies under other names.
    Numbered(usize),
    Marker(&'static str),
}

pub(crate) struct Script {
    pub(crate) kind: &'static str,
    recorded: Arc<[String]>,
    /// The same objects in protobuf. Without them, the replay answers only in JSON.
    pub(crate) messages: Option<Arc<[Vec<u8>]>>,
    pub(crate) list: Vec<State>,
    /// If there is one, the first watch expires.
    pub(crate) second_list: Option<Vec<State>>,
    pub(crate) events: Vec<(&'static str, State)>,
    /// How many events each request for `GO` lets through.
    pub(crate) batch: usize,
    /// What requests for ConfigMaps get instead.
    pub(crate) owners: Option<Arc<Script>>,
}

impl Script {
    /// Copies lie side by side, as more replicas of the same apps would in a list.
    pub(crate) fn pods(recorded: &Arc<[String]>, copies: usize) -> Self {
        let count = recorded.len();
        let numbers = (0..count * copies).map(|at| at / copies + at % copies * count);
        let list = numbers.map(|number| State { name: Name::Numbered(number), change: None });
        let (recorded, list) = (recorded.clone(), list.collect());
        let (messages, second_list, events, owners) = Default::default();
        Self {
            kind: "Pod",
            recorded,
            messages,
            list,
            second_list,
            events,
            batch: usize::MAX,
            owners,
        }
    }

    pub(crate) fn config_maps(recorded: &Arc<[String]>, copies: usize) -> Self {
        Self { kind: "ConfigMap", ..Self::pods(recorded, copies) }
    }

    pub(crate) fn with_messages(self, messages: Arc<[Vec<u8>]>) -> Self {
        Self { messages: Some(messages), ..self }
    }

    pub(crate) fn orphaned(self) -> Self {
        let recorded = self.recorded.iter().map(|pod| with_owners(pod, "")).collect();
        Self { recorded, messages: None, ..self }
    }

    /// Hands neighbouring Pods to each of the first `count` of `owners`, in its namespace.
    pub(crate) fn owned_by(self, mut owners: Self, count: usize) -> Self {
        owners.list.truncate(count);
        let adopted =
            self.recorded.chunks(PODS_EACH).zip(&owners.list).flat_map(|(pods, state)| {
                let owner: ConfigMap = serde_json::from_str(&owners.json(*state)).unwrap();
                let references = serde_json::to_string(&owner.controller_owner_ref(&())).unwrap();
                pods.iter().map(move |pod| {
                    let mut pod =
                        with_owners(pod, &format!(r#""ownerReferences":[{references}],"#));
                    edit(&mut pod, r#""namespace":""#, |_| owner.meta().namespace.clone().unwrap());
                    pod
                })
            });
        let recorded = adopted.collect();
        Self { recorded, messages: None, owners: Some(Arc::new(owners)), ..self }
    }

    /// In each batch, the same owners have one of their Pods updated.
    pub(crate) fn in_batches(mut self, batches: usize, batch: usize) -> Self {
        let (mut random, stride) = (Rng::with_seed(1), self.list.len() / PODS_EACH / batch);
        for owner in (0..batches).flat_map(|_| 0..batch) {
            let pod = owner * stride * PODS_EACH + random.usize(..PODS_EACH);
            self.push("MODIFIED", self.list[pod].name);
        }
        Self { batch, ..self }
    }

    pub(crate) fn updated(mut self, events: usize) -> Self {
        let mut random = Rng::with_seed(1);
        for _ in 0..events {
            self.push("MODIFIED", self.list[random.usize(..self.list.len())].name);
        }
        self.ended()
    }

    pub(crate) fn relisted(mut self, changed: usize) -> Self {
        let mut list = self.list.clone();
        let spread = list.iter_mut().step_by(self.list.len() / changed).take(changed);
        spread.for_each(|state| state.change = Some(0));
        self.second_list = Some(list);
        self.ended()
    }

    /// Starts empty, and has the same objects created in random order or in that of the list.
    pub(crate) fn filled_by_watch(mut self, shuffled: bool) -> Self {
        let mut states = std::mem::take(&mut self.list);
        if shuffled {
            Rng::with_seed(1).shuffle(&mut states);
        }
        states.into_iter().for_each(|state| self.push("ADDED", state.name));
        self.ended()
    }

    /// Half of the events are updates. The others replace an object by one of a new name, which a
    /// subscriber that keeps a note per name could not bear.
    pub(crate) fn churned(mut self, events: usize) -> Self {
        let (mut random, mut live) = (Rng::with_seed(1), self.list.clone());
        for round in 0..events / 4 {
            let [replaced, first, second] = [(); 3].map(|()| random.usize(..live.len()));
            self.push("DELETED", live[replaced].name);
            live[replaced].name = Name::Numbered(live.len() + round);
            self.push("ADDED", live[replaced].name);
            self.push("MODIFIED", live[first].name);
            self.push("MODIFIED", live[second].name);
            if round == events / 40 {
                self.push("ADDED", Name::Marker(TENTH));
            }
        }
        self.ended()
    }

    fn ended(mut self) -> Self {
        self.push("ADDED", Name::Marker(END));
        self
    }

    fn push(&mut self, verb: &'static str, name: Name) {
        self.events.push((verb, State { name, change: Some(self.events.len() + 1) }));
    }

    /// As an item of a list, and so without its type.
    pub(crate) fn json(&self, state: State) -> String {
        let count = self.recorded.len();
        let number = if let Name::Numbered(number) = state.name { number } else { usize::MAX };
        let mut json = self.recorded[number % count].clone();
        if number >= count {
            edit(&mut json, r#""uid":""#, |_| uid(&mut Rng::with_seed(number as u64)));
            edit(&mut json, r#""name":""#, |name| match state.name {
                Name::Marker(marker) => marker.into(),
                Name::Numbered(_) => format!("{name}-{}", number / count),
            });
        }
        if let Some(change) = state.change {
            edit(&mut json, r#""resourceVersion":""#, |_| (FIRST_VERSION + change).to_string());
            json = json.replacen(r#""restartCount":0"#, &format!(r#""restartCount":{change}"#), 1);
        }
        json
    }

    /// The same Pod as [`json`](Self::json) gives.
    pub(crate) fn message(&self, state: State) -> Vec<u8> {
        let messages = self.messages.as_ref().unwrap();
        let number = if let Name::Numbered(number) = state.name { number } else { usize::MAX };
        let mut pod = messages[number % messages.len()].clone();
        let with = |pod: &[u8], field: u32, text: String| {
            protobuf::replaced(pod, &[METADATA, field], &protobuf::field(field, text))
        };
        if number >= messages.len() {
            let Name::Marker(marker) = state.name else { unreachable!("no copies are replayed") };
            pod = with(
                &with(&pod, NAME, marker.into()),
                UID,
                uid(&mut Rng::with_seed(number as u64)),
            );
        }
        if let Some(change) = state.change {
            pod = with(&pod, VERSION, (FIRST_VERSION + change).to_string());
            pod = protobuf::replaced(&pod, &RESTARTS, &protobuf::number(RESTARTS[2], change));
        }
        pod
    }

    /// What a store must hold in the end.
    pub(crate) fn outcome(&self, job: Job) -> Contents {
        let listed = self.second_list.as_ref().unwrap_or(&self.list);
        let mut store = BTreeMap::from_iter(listed.iter().map(|state| (state.name, *state)));
        for &(verb, state) in &self.events {
            match verb {
                "DELETED" => store.remove(&state.name),
                _ => store.insert(state.name, state),
            };
        }
        let objects = store.into_values().map(|state| self.json(state)).filter(|json| {
            !matches!(job, Job::SyncManyPods(_)) || is_sampled(&json[find(json, r#""uid":""#)])
        });
        if self.kind == "Pod" { contents::<Pod>(objects) } else { contents::<ConfigMap>(objects) }
    }
}

pub(crate) fn contents<K: Resource + Clone + Serialize + DeserializeOwned>(
    objects: impl IntoIterator<Item: AsRef<str>>,
) -> Contents {
    let mut contents = Contents::default();
    let decoded = objects.into_iter().map(|json| serde_json::from_str::<K>(json.as_ref()).unwrap());
    contents.add::<K>(decoded);
    contents
}

/// Replaces the string after the first `opening`. The server writes an object's own name, UID and
/// version before any other.
fn edit(json: &mut String, opening: &str, new: impl FnOnce(&str) -> String) {
    let value = find(json, opening);
    json.replace_range(value.clone(), &new(&json[value]));
}

fn find(json: &str, opening: &str) -> Range<usize> {
    let start = json.find(opening).unwrap() + opening.len();
    start..start + json[start..].find('"').unwrap()
}

fn with_owners(pod: &str, member: &str) -> String {
    let (before, rest) = pod.split_once(r#""ownerReferences":["#).unwrap();
    [before, member, rest.split_once("],").unwrap().1].concat()
}
