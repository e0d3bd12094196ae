//! `journal.jsonl`: one synced line for each settled call, written after the files that it names.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use super::digest::Digest;
use super::record::Agent;
use super::replay::Repository;
use super::results::Stored;
use crate::error::{FileContext, Result};

pub const FILE: &str = "journal.jsonl";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    #[serde(flatten)]
    pub agent: Agent,
    /// `None` for a call that can never be replayed.
    pub key: Option<Digest>,
    /// The content of each input, in the order of the handoff's refs.
    pub input_digests: Vec<Option<Digest>>,
    pub can_write: bool,
    /// Where the child worked, as last seen when the call settled. `None` outside git.
    pub repository: Option<Repository>,
    /// Only for a call that succeeded.
    pub stored: Option<Stored>,
}

impl Entry {
    pub fn new(agent: Agent) -> Self {
        Self { agent, key: None, input_digests: Vec::new(), can_write: false, repository: None, stored: None }
    }
}

pub struct Journal {
    path: PathBuf,
    file: Mutex<File>,
}

impl Journal {
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE);
        let file = File::options().append(true).open(&path).during("open", &path)?;
        Ok(Self { path, file: Mutex::new(file) })
    }

    pub fn append(&self, entry: &Entry) -> Result<()> {
        let write = || {
            let mut line = serde_json::to_vec(entry)?;
            line.push(b'\n');
            let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
            file.write_all(&line)?;
            file.sync_data()
        };
        write().during("write", &self.path)
    }
}

/// The entries in the order in which they settled. A torn line is left out, so its call runs again.
pub fn read(folder: &Path) -> Result<Vec<Entry>> {
    let path = folder.join(FILE);
    let lines = BufReader::new(File::open(&path).during("read", &path)?).split(b'\n');
    let entries = lines.filter_map(|line| line.map(|line| serde_json::from_slice(&line).ok()).transpose());
    entries.collect::<std::io::Result<_>>().during("read", &path)
}
