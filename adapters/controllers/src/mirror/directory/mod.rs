//! A sink that keeps one JSON file per object.

mod files;
mod journal;
pub(super) mod layout;
mod store;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use keelwatch_kube::registrar::{Held, Sink, Write, async_trait};
use keelwatch_kube::{Errors, Failure, FailureKind};
use tokio::sync::Mutex;

use store::Store;

/// A folder with one JSON file per object, such as `Deployment.v1.apps/shop/cart.json`. It needs
/// a Unix system.
///
/// Files are replaced atomically, only when they differ, and can be read only by their owner. A
/// journal named `.keelwatch-mirror` lists them, and no other file is ever replaced or deleted.
///
/// ```
/// use keelwatch_controllers::mirror::Directory;
///
/// let folder = tempfile::tempdir()?;
/// let first = Directory::open(folder.path())?;
/// assert!(Directory::open(folder.path()).unwrap_err().to_string().contains("in use"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Directory(Arc<Mutex<Store>>);

impl Directory {
    /// Takes over a folder that is missing, is empty, or was made by an earlier mirror, and locks it
    /// until this is dropped. This blocks while it reads the journal.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, OpenError> {
        let path = path.as_ref();
        let store = Store::open(path).map_err(|cause| OpenError { path: path.into(), cause })?;
        Ok(Self(Arc::new(Mutex::new(store))))
    }
}

#[async_trait]
impl Sink for Directory {
    async fn write(&self, writes: &[Write]) -> Result<(), Errors<usize>> {
        // The lock goes to the thread, so a batch that has timed out still ends before the next.
        let (mut store, writes) = (self.0.clone().lock_owned().await, writes.to_vec());
        let written = tokio::task::spawn_blocking(move || store.write(&writes)).await;
        written.map_err(|error| Failure::new(FailureKind::Internal, error.to_string()))?
    }

    async fn inventory(&self) -> Result<Vec<Held>, Failure> {
        Ok(self.0.lock().await.inventory())
    }
}

/// A folder cannot be used for a mirror. It displays the path and the cause.
#[derive(Debug, thiserror::Error)]
#[error("cannot use {}: {cause}", path.display())]
pub struct OpenError {
    path: PathBuf,
    cause: io::Error,
}

impl OpenError {
    /// The class of the cause: `ResourceBusy` if another mirror has the folder, `DirectoryNotEmpty`
    /// if it is someone else's, `InvalidData` for a journal that cannot be read, or the system's.
    pub fn kind(&self) -> io::ErrorKind {
        self.cause.kind()
    }
}
