//! Where a worker listens: a socket in a folder that only the user can enter, or a pipe with a random name.

use std::io;
use std::path::PathBuf;

pub struct Address {
    pub path: PathBuf,
    #[cfg(unix)]
    _folder: tempfile::TempDir,
}

impl Address {
    #[cfg(unix)]
    pub fn new() -> io::Result<Self> {
        use std::os::unix::fs::PermissionsExt;
        /// The shortest limit among systems, less room for our own part of the path.
        const FOLDER_BYTES: usize = 104 - 32;
        let usual = std::env::temp_dir();
        let parent = if usual.as_os_str().len() <= FOLDER_BYTES && usual.is_absolute() { usual } else { "/tmp".into() };
        let private = std::fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("pi-worker-").permissions(private).tempdir_in(parent)?;
        Ok(Self { path: folder.path().join("socket"), _folder: folder })
    }

    #[cfg(windows)]
    pub fn new() -> io::Result<Self> {
        Ok(Self { path: format!(r"\\.\pipe\pi-worker-{}", uuid::Uuid::new_v4().simple()).into() })
    }
}
