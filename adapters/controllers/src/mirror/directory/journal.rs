//! The list of the files that a mirror has written, which also marks its folder.
//!
//! The first line is a [`Header`]. Each other is a [`Record`]. An object is claimed before its file
//! is made and released after it is gone, so a crash never leaves a file that is not claimed.

use std::collections::BTreeSet;
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use keelwatch_kube::registrar::Held;
use keelwatch_kube::{Gvk, Key};
use serde::{Deserialize, Serialize};

use super::files;

pub(super) const NAME: &str = ".keelwatch-mirror";
const FORMAT: &str = "keelwatch-mirror";
const VERSION: u64 = 1;
/// A server stores no object this large, so no name either.
const MAX_LINE_BYTES: u64 = 16 << 20;
/// It is rewritten when it has this many lines more than twice what it needs.
const SLACK_LINES: usize = 1000;

#[derive(Deserialize, Serialize)]
struct Header {
    format: String,
    version: u64,
}

/// A sign, then the group, version, kind, namespace and name.
#[derive(Deserialize, Serialize)]
struct Record<Text>(Sign, Text, Text, Text, Text, Text);

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
pub(super) enum Sign {
    #[serde(rename = "+")]
    Claim,
    #[serde(rename = "-")]
    Release,
}

#[derive(Debug)]
pub(super) struct Journal {
    root: PathBuf,
    claimed: BTreeSet<Held>,
    records: usize,
}

impl Journal {
    pub(super) fn create(root: &Path) -> io::Result<Self> {
        let mut journal = Self { root: root.into(), claimed: BTreeSet::new(), records: 0 };
        journal.rewrite()?;
        Ok(journal)
    }

    pub(super) fn load(root: &Path) -> io::Result<Self> {
        let mut journal = Self { root: root.into(), claimed: BTreeSet::new(), records: 0 };
        let (mut file, mut line) = (BufReader::new(journal.open()?), Vec::new());
        let mut next_line = |line: &mut Vec<u8>| {
            line.clear();
            file.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', line)
        };
        next_line(&mut line)?;
        match serde_json::from_slice(&line) {
            Ok(Header { format, version: VERSION })
                if format == FORMAT && line.ends_with(b"\n") => {}
            Ok(Header { format, version }) if format == FORMAT && version > VERSION => {
                return Err(invalid(format!(
                    "it has format {version}, and this keelwatch knows only {VERSION}; upgrade it"
                )));
            }
            _ => return Err(invalid(format!("{NAME} is not the journal of a mirror"))),
        }
        while next_line(&mut line)? > 0 {
            // An append that was cut short, so nothing relies on it.
            if !line.ends_with(b"\n") && (line.len() as u64) < MAX_LINE_BYTES {
                break;
            }
            let Record::<String>(sign, group, version, kind, namespace, name) =
                serde_json::from_slice(&line).map_err(|_| {
                    invalid(format!(
                        "line {} of {NAME} is damaged; correct it, or use an empty folder",
                        journal.records + 2
                    ))
                })?;
            journal.apply(
                sign,
                Held::new(Gvk::new(&group, &version, &kind), Key::namespaced(namespace, name)),
            );
        }
        Ok(journal)
    }

    pub(super) fn claimed(&self) -> &BTreeSet<Held> {
        &self.claimed
    }

    /// Returns once the records are on disk. After an error, nothing counts as recorded.
    pub(super) fn record(&mut self, sign: Sign, objects: Vec<Held>) -> io::Result<()> {
        if objects.is_empty() {
            return Ok(());
        }
        let mut file = self.open()?;
        let length = whole_lines(&mut file)?;
        let lines: String = objects.iter().map(|object| line(sign, object)).collect();
        let appended = file
            .set_len(length)
            .and_then(|()| file.write_all(lines.as_bytes()))
            .and_then(|()| file.sync_data());
        appended.inspect_err(|_| _ = file.set_len(length))?;
        objects.into_iter().for_each(|object| self.apply(sign, object));
        if self.records > 2 * self.claimed.len() + SLACK_LINES {
            // It only saves space, and is tried again with the next record.
            _ = self.rewrite();
        }
        Ok(())
    }

    /// By name each time, since a checkout of the folder may have replaced the file.
    fn open(&self) -> io::Result<File> {
        let path = self.root.join(NAME);
        if files::inspect(&path)?.is_some_and(|found| !found.is_file()) {
            return Err(invalid(format!("{NAME} is not a plain file")));
        }
        OpenOptions::new().read(true).append(true).open(path)
    }

    fn apply(&mut self, sign: Sign, object: Held) {
        self.records += 1;
        _ = if sign == Sign::Claim {
            self.claimed.insert(object)
        } else {
            self.claimed.remove(&object)
        };
    }

    fn rewrite(&mut self) -> io::Result<()> {
        let mut text =
            serde_json::to_string(&Header { format: FORMAT.into(), version: VERSION })? + "\n";
        text.extend(self.claimed.iter().map(|object| line(Sign::Claim, object)));
        files::replace(&self.root, &self.root.join(NAME), text.as_bytes(), File::sync_data)?;
        self.records = self.claimed.len();
        files::sync_folder(&self.root)
    }
}

/// The length of the file up to its last line break.
fn whole_lines(file: &mut File) -> io::Result<u64> {
    let (mut length, mut byte) = (file.metadata()?.len(), [0]);
    while length > 0 {
        file.seek(SeekFrom::Start(length - 1))?;
        file.read_exact(&mut byte)?;
        if byte == *b"\n" {
            break;
        }
        length -= 1;
    }
    Ok(length)
}

fn line(sign: Sign, object: &Held) -> String {
    let (kind, key) = (object.kind(), object.key());
    let record = Record(
        sign,
        kind.group(),
        kind.version(),
        kind.kind(),
        key.namespace().unwrap_or_default(),
        key.name(),
    );
    serde_json::to_string(&record).expect("a record is only text") + "\n"
}

fn invalid(message: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, message)
}
