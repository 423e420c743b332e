//! Objects as the real server sends them, kept on disk because Pods take minutes to create.

use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::PathBuf;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use keelwatch_testbed::ControlPlane;

use crate::cluster;

pub(crate) struct Recordings {
    pub(crate) folder: PathBuf,
    /// What every size is divided by.
    pub(crate) shrink: usize,
}

impl Recordings {
    pub(crate) fn shrunk(&self, size: usize) -> usize {
        size.div_ceil(self.shrink)
    }

    pub(crate) async fn cluster_of_pods(&self, apps: usize) -> (ControlPlane, Arc<[String]>) {
        let plane = cluster::start().await;
        cluster::create_pods(&plane.admin(), self.shrunk(20_000), self.shrunk(apps)).await;
        let pods = cluster::record(&plane.admin(), "/api/v1/pods").await;
        let messages = cluster::record_protobuf(&plane.admin(), "/api/v1/pods").await;
        let lines = messages.iter().map(|message| BASE64_STANDARD.encode(message));
        self.keep(&format!("messages-of-{apps}"), lines.collect());
        (plane, self.keep(&format!("pods-of-{apps}"), pods))
    }

    pub(crate) async fn pods(&self, apps: usize) -> Arc<[String]> {
        match self.kept(&format!("pods-of-{apps}")) {
            Some(pods) => pods,
            None => self.cluster_of_pods(apps).await.1,
        }
    }

    /// The protobuf of the same Pods, which were recorded together.
    pub(crate) fn messages_of_pods(&self, apps: usize) -> Arc<[Vec<u8>]> {
        let lines = self.kept(&format!("messages-of-{apps}")).unwrap();
        lines.iter().map(|line| BASE64_STANDARD.decode(line).unwrap()).collect()
    }

    pub(crate) async fn config_maps(&self) -> Arc<[String]> {
        if let Some(maps) = self.kept("configmaps") {
            return maps;
        }
        let plane = cluster::start().await;
        let path = cluster::create_config_maps(&plane.admin(), self.shrunk(1000)).await;
        self.keep("configmaps", cluster::record(&plane.admin(), &path).await)
    }

    fn kept(&self, name: &str) -> Option<Arc<[String]>> {
        Some(fs::read_to_string(self.path(name)).ok()?.lines().map(Into::into).collect())
    }

    fn keep(&self, name: &str, items: Vec<String>) -> Arc<[String]> {
        let (lines, unfinished) = (items.join("\n"), self.folder.join("unfinished"));
        eprintln!(
            "  recorded {} {name}, averaging {} bytes",
            items.len(),
            lines.len() / items.len()
        );
        fs::create_dir_all(&self.folder).unwrap();
        fs::write(&unfinished, lines).unwrap();
        fs::rename(unfinished, self.path(name)).unwrap();
        items.into()
    }

    fn path(&self, name: &str) -> PathBuf {
        // A change to the generators outdates what they made.
        let recipe = (include_str!("pods.rs"), include_str!("cluster.rs"), self.shrink);
        let digest = BuildHasherDefault::<DefaultHasher>::new().hash_one(recipe);
        self.folder.join(format!("{name}-{digest:016x}.jsonl"))
    }
}
