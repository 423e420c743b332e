//! Carries out a batch of writes in a locked folder. Everything here blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use keelwatch_kube::registrar::{Held, Write};
use keelwatch_kube::{Errors, Failure, FailureKind, Object};

use super::journal::{self, Journal, Sign};
use super::{files, layout};

#[derive(Debug)]
pub(super) struct Store {
    root: PathBuf,
    journal: Journal,
    /// The folder itself.
    lock: File,
}

/// One write of a batch.
struct Job<'a> {
    position: usize,
    id: Held,
    path: PathBuf,
    object: Option<&'a Object>,
}

impl Job<'_> {
    /// Made when needed, so that a batch of large objects is not in memory all at once.
    fn contents(&self) -> Vec<u8> {
        self.object.map(layout::contents_of).unwrap_or_default().into_bytes()
    }
}

/// The failures of single files, by their positions in the batch.
#[derive(Default)]
struct Rejections(BTreeMap<usize, Failure>);

impl Rejections {
    /// Says whether a step succeeded. Trouble that would meet every file ends the batch.
    fn passed(&mut self, job: &Job<'_>, step: io::Result<()>) -> Result<bool, Failure> {
        let Err(error) = step else { return Ok(true) };
        let failure = storage_failure(&job.path, &error);
        if matches!(
            error.kind(),
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::ReadOnlyFilesystem
        ) {
            return Err(failure);
        }
        self.0.insert(job.position, failure);
        Ok(false)
    }
}

impl Store {
    pub(super) fn open(root: &Path) -> io::Result<Self> {
        if root.exists() && !root.is_dir() {
            return Err(io::Error::new(ErrorKind::NotADirectory, "it is not a folder"));
        }
        files::private_folders().recursive(true).create(root)?;
        let root = root.canonicalize()?;
        let lock = File::open(&root)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                io::Error::new(ErrorKind::ResourceBusy, "it is in use by another mirror")
            }
            TryLockError::Error(error) => error,
        })?;
        let journal = if files::inspect(&root.join(journal::NAME))?.is_some() {
            Journal::load(&root)?
        } else {
            for entry in fs::read_dir(&root)? {
                // A new volume has the second.
                if ![files::SCRATCH, "lost+found"].map(OsString::from).contains(&entry?.file_name())
                {
                    let message =
                        "it is not empty, and no mirror made it; use an empty or a new folder";
                    return Err(io::Error::new(ErrorKind::DirectoryNotEmpty, message));
                }
            }
            Journal::create(&root)?
        };
        files::try_to_make_private(&root);
        files::remove(&root.join(files::SCRATCH))?;
        Ok(Self { root, journal, lock })
    }

    pub(super) fn inventory(&self) -> Vec<Held> {
        self.journal.claimed().iter().cloned().collect()
    }

    pub(super) fn write(&mut self, writes: &[Write]) -> Result<(), Errors<usize>> {
        if !files::is_at(&self.lock, &self.root) || !self.root.join(journal::NAME).exists() {
            let cause =
                io::Error::other("it has been removed, replaced or emptied; restart the mirror");
            return Err(storage_failure(&self.root, &cause).into());
        }
        let jobs = writes.iter().enumerate().map(|(position, write)| {
            let id = Held::new(write.kind().clone(), write.key().clone());
            Job { position, path: self.root.join(layout::path_of(&id)), id, object: write.object() }
        });
        let (puts, removals) = jobs.partition(|job| job.object.is_some());
        let mut rejections = Rejections::default();
        // Removals come first, as they may free the space that the others need.
        self.remove_all(removals, &mut rejections)?;
        self.put_all(puts, &mut rejections)?;
        Errors::each(rejections.0)
    }

    fn remove_all(
        &mut self,
        jobs: Vec<Job<'_>>,
        rejections: &mut Rejections,
    ) -> Result<(), Failure> {
        let (mut removed, mut folders) = (Vec::new(), BTreeSet::new());
        for job in jobs.into_iter().filter(|job| self.journal.claimed().contains(&job.id)) {
            if rejections.passed(&job, self.remove(&job.path))? {
                folders.extend(self.folders_above(&job.path).into_iter().map(Path::to_owned));
                removed.push(job.id);
            }
        }
        for folder in folders.iter().rev() {
            files::sync_folder(folder).map_err(|error| storage_failure(folder, &error))?;
            // This fails unless it is empty.
            _ = fs::remove_dir(folder);
        }
        self.record(Sign::Release, removed)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.check_folders_above(path)?;
        // Anything but a plain file was put there by someone else.
        match files::inspect(path)? {
            Some(found) if found.is_file() => files::remove(path),
            _ => Ok(()),
        }
    }

    fn put_all(&mut self, jobs: Vec<Job<'_>>, rejections: &mut Rejections) -> Result<(), Failure> {
        let mut cleared = Vec::new();
        for job in jobs {
            if rejections.passed(&job, self.check_way(&job))? {
                cleared.push(job);
            }
        }
        let new =
            cleared.iter().map(|job| &job.id).filter(|id| !self.journal.claimed().contains(id));
        self.record(Sign::Claim, new.cloned().collect())?;
        for job in cleared {
            rejections.passed(&job, self.put(&job.path, &job.contents()))?;
        }
        Ok(())
    }

    fn check_way(&self, job: &Job<'_>) -> io::Result<()> {
        self.check_folders_above(&job.path)?;
        // An unclaimed file with the very bytes is ours, from before its journal was reverted.
        let is_ours =
            || self.journal.claimed().contains(&job.id) || files::has(&job.path, &job.contents());
        match files::inspect(&job.path)? {
            Some(found) if !found.is_file() || !is_ours() => Err(io::Error::other(
                "the mirror's journal does not list what is there; move it away",
            )),
            _ => Ok(()),
        }
    }

    fn put(&self, path: &Path, contents: &[u8]) -> io::Result<()> {
        if files::has(path, contents) {
            return Ok(());
        }
        for folder in self.folders_above(path) {
            if files::inspect(folder)?.is_none() {
                files::private_folders().create(folder)?;
            }
        }
        // Not synced: a file that a power cut damages is claimed, so the next run repairs it.
        files::replace(&self.root, path, contents, |_| Ok(()))
    }

    /// A link on the way could lead out of the folder.
    fn check_folders_above(&self, path: &Path) -> io::Result<()> {
        for folder in self.folders_above(path) {
            if files::inspect(folder)?.is_some_and(|found| !found.is_dir()) {
                return Err(io::Error::other(format!(
                    "{} is not a folder; move it away",
                    folder.display()
                )));
            }
        }
        Ok(())
    }

    /// Outermost first, without the root.
    fn folders_above<'a>(&self, path: &'a Path) -> Vec<&'a Path> {
        let mut folders: Vec<_> =
            path.ancestors().skip(1).take_while(|it| *it != self.root).collect();
        folders.reverse();
        folders
    }

    fn record(&mut self, sign: Sign, objects: Vec<Held>) -> Result<(), Failure> {
        let recorded = self.journal.record(sign, objects);
        recorded.map_err(|error| storage_failure(&self.root.join(journal::NAME), &error))
    }
}

fn storage_failure(path: &Path, error: &io::Error) -> Failure {
    Failure::new(FailureKind::Storage, format!("{}: {error}", path.display()))
}
