//! The two files that grow while a run lasts, each by one synced line at a time.
//!
//! `journal.jsonl` gets a line when a call settles, after the files that the line names.
//! `started.jsonl` gets one before a child starts, so that a crash hides no session or worktree.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use super::basis::Basis;
use super::call::CallRecord;
use super::digest::Digest;
use super::record::Repository;
use super::results::StoredOutput;
use crate::error::{Error, FileContext, Result};
use crate::store::{is_absent, read_json_lines};

pub const SETTLED_FILE: &str = "journal.jsonl";
pub const STARTED_FILE: &str = "started.jsonl";

/// A settled call, with what a replay needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JournalLine {
    #[serde(flatten)]
    pub call: CallRecord,
    /// `None` for a call that can never be replayed.
    pub key: Option<Digest>,
    /// The content of each input, in the order of the handoff's refs.
    pub input_digests: Vec<Option<Digest>>,
    /// Whether the result stands for a state of the files: the child could write, or a gate checked them.
    pub can_write: bool,
    /// Where the child worked. `None` outside git.
    pub repository: Option<Repository>,
    /// `None` for a call that started no child, and in the lines of releases that recorded none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub basis: Option<Basis>,
    /// Only for a call that succeeded, or that is partial.
    pub stored: Option<StoredOutput>,
}

impl JournalLine {
    pub fn new(call: CallRecord) -> Self {
        Self {
            call,
            key: None,
            input_digests: Vec::new(),
            can_write: false,
            repository: None,
            basis: None,
            stored: None,
        }
    }
}

pub struct Journal {
    settled: LineFile,
    started: LineFile,
}

impl Journal {
    pub(super) fn open(folder: &Path) -> Result<Self> {
        let open = |name| LineFile::open(folder.join(name));
        Ok(Self { settled: open(SETTLED_FILE)?, started: open(STARTED_FILE)? })
    }

    pub fn note_start(&self, child: &CallRecord) -> Result<()> {
        self.started.append(child)
    }

    pub fn settle(&self, line: &JournalLine) -> Result<()> {
        self.settled.append(line)
    }
}

struct LineFile {
    path: PathBuf,
    file: Mutex<File>,
}

impl LineFile {
    fn open(path: PathBuf) -> Result<Self> {
        let file = File::options().append(true).open(&path).during("open", &path)?;
        Ok(Self { path, file: Mutex::new(file) })
    }

    fn append(&self, value: &impl Serialize) -> Result<()> {
        let write = || {
            let mut line = serde_json::to_vec(value)?;
            line.push(b'\n');
            let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
            file.write_all(&line)?;
            file.sync_data()
        };
        write().during("write", &self.path)
    }
}

/// In the order in which the calls settled. A torn line is left out, so its call runs again.
pub(super) fn settled(folder: &Path) -> Result<Vec<JournalLine>> {
    read_json_lines(&folder.join(SETTLED_FILE))
}

/// Runs of the first release have no such file.
pub(super) fn started(folder: &Path) -> Result<Vec<CallRecord>> {
    match read_json_lines(&folder.join(STARTED_FILE)) {
        Err(Error::File { source, .. }) if is_absent(&source) => Ok(Vec::new()),
        read => read,
    }
}
