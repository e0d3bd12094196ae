//! Where a shared worker works and listens.
//!
//! It works in an empty folder, so that a relative path that escapes its session never lands in the user's checkout.

use std::path::PathBuf;
use std::{fs, io};

use crate::store::AgentDir;

pub struct WorkerFolder {
    pub cwd: PathBuf,
    /// A socket in a folder that only the user can enter, or a pipe with a random name.
    pub address: PathBuf,
    #[cfg(unix)]
    pub temporary: tempfile::TempDir,
}

impl WorkerFolder {
    #[cfg(unix)]
    pub fn new(_agent_dir: &AgentDir) -> io::Result<Self> {
        use std::os::unix::fs::PermissionsExt;
        /// The shortest limit among systems, less room for our own part of the path.
        const FOLDER_BYTES: usize = 104 - 32;
        let usual = std::env::temp_dir();
        let parent = if usual.as_os_str().len() <= FOLDER_BYTES && usual.is_absolute() { usual } else { "/tmp".into() };
        let private = fs::Permissions::from_mode(0o700);
        let temporary = tempfile::Builder::new().prefix("pi-worker-").permissions(private).tempdir_in(parent)?;
        let cwd = temporary.path().join("empty");
        fs::create_dir(&cwd)?;
        Ok(Self { cwd, address: temporary.path().join("socket"), temporary })
    }

    /// No keeper could remove a temporary folder here, so all workers have the same one.
    #[cfg(windows)]
    pub fn new(agent_dir: &AgentDir) -> io::Result<Self> {
        let cwd = agent_dir.own().join("empty");
        fs::create_dir_all(&cwd)?;
        Ok(Self { cwd, address: format!(r"\\.\pipe\pi-worker-{}", uuid::Uuid::new_v4().simple()).into() })
    }
}
