//! Child sessions: Pi's transcript, and the files that we keep beside it.

use std::cmp::Reverse;
use std::convert::Infallible;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::{AgentDir, Lock, Metadata, blocking, create_private_dir, new_id, write_json};
use crate::error::{Result, refusal};

/// Ours, which is also feather's, and then that of `pi-subagent`.
const ROOTS: [&str; 2] = ["subagent-lite", "subagent"];
/// Longer than it takes to end a child that has answered and will not exit.
const EXIT_PATIENCE: Duration = Duration::from_secs(10);
const FIRST_LOOK: Duration = Duration::from_millis(20);

/// Where each new session gets a folder.
pub fn root(agent_dir: &AgentDir) -> PathBuf {
    agent_dir.path().join("sessions").join(ROOTS[0])
}

#[derive(Clone, Debug)]
pub struct Session(PathBuf);

impl Session {
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    /// A path that nothing uses yet. No file is made.
    pub fn fresh(agent_dir: &AgentDir) -> Self {
        Self(root(agent_dir).join(new_id()).join("session.jsonl"))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    fn folder(&self) -> &Path {
        self.0.parent().unwrap_or(&self.0)
    }

    pub fn create_folder(&self) -> Result<()> {
        create_private_dir(self.folder())
    }

    /// Takes back what we made for a session that never got a transcript.
    pub fn remove_unused(&self) {
        if !self.exists() {
            let _ = fs::remove_file(self.metadata_path());
            let _ = fs::remove_file(self.last_run_path());
            let _ = fs::remove_file(self.lock_path());
            let _ = fs::remove_dir(self.folder());
        }
    }

    /// Whether Pi has written the transcript, which it does with the first task.
    pub fn exists(&self) -> bool {
        self.0.is_file()
    }

    /// Pi creates the transcript readable by all. Until this call, the private folder protects it.
    /// False while there is none.
    pub fn make_private(&self) -> bool {
        let exists = self.exists();
        #[cfg(unix)]
        let _ = fs::set_permissions(&self.0, std::os::unix::fs::PermissionsExt::from_mode(0o600));
        exists
    }

    /// Makes the transcript private soon after Pi has created it, and never returns.
    pub async fn keep_private(&self) -> Infallible {
        let mut pause = FIRST_LOOK;
        loop {
            tokio::time::sleep(pause).await;
            let session = self.clone();
            if blocking(move || session.make_private()).await {
                return std::future::pending().await;
            }
            pause = (pause * 2).min(EXIT_PATIENCE);
        }
    }

    pub fn metadata_path(&self) -> PathBuf {
        Metadata::path_beside(&self.0)
    }

    pub fn metadata(&self) -> Result<Metadata> {
        Metadata::read(&self.metadata_path())
    }

    pub fn save_metadata(&self, metadata: &Metadata) -> Result<()> {
        write_json(&self.metadata_path(), metadata)
    }

    pub fn last_run_path(&self) -> PathBuf {
        self.0.with_added_extension("run.json")
    }

    /// Whether a call is running it, or its child has yet to exit.
    pub fn is_locked(&self) -> Result<bool> {
        Lock::is_held(&self.lock_path())
    }

    /// A name that no earlier or later answer of this session has.
    pub fn new_answer_path(&self) -> PathBuf {
        self.folder().join(format!("answer-{}.txt", new_id()))
    }

    fn lock_path(&self) -> PathBuf {
        self.0.with_added_extension("lock")
    }

    pub fn try_lock(&self) -> Result<Option<Lock>> {
        Lock::try_take(&self.lock_path())
    }

    /// Pi has no lock of its own, and two writers would fork the session without a word.
    pub async fn lock(&self) -> Result<Lock> {
        Lock::take_within(&self.lock_path(), EXIT_PATIENCE, Lock::release_is_announced).await?.ok_or_else(|| {
            refusal!(Busy, "Another call is running {}. Wait for its receipt, then resume.", self.0.display())
        })
    }
}

#[derive(Debug)]
pub struct FoundSession {
    pub path: PathBuf,
    pub modified: SystemTime,
}

/// Every child session, newest first. No file is opened, and what cannot be listed is passed over.
pub fn all(agent_dir: &AgentDir) -> Vec<FoundSession> {
    let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found: Vec<FoundSession> = ROOTS
        .iter()
        .flat_map(|root| entries(agent_dir.path().join("sessions").join(root)))
        .flat_map(|run| entries(run.path()))
        .filter(|entry| entry.file_name().as_encoded_bytes().ends_with(b".jsonl"))
        .filter_map(|entry| {
            let file = entry.metadata().ok().filter(fs::Metadata::is_file)?;
            Some(FoundSession { path: entry.path(), modified: file.modified().ok()? })
        })
        .collect();
    found.sort_by_key(|session| Reverse(session.modified));
    found
}
