//! Small files that our children's commands need, such as scripts.

use std::fs;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::{create_private_dir, write_atomic};
#[cfg(unix)]
use crate::error::FileContext;
use crate::error::Result;

/// Returns the file's folder, which is named by its text, so that two versions of the host can share an agent folder.
pub fn install(home: &Path, name: &str, text: &str) -> Result<PathBuf> {
    let folder = home.join(".support").join(format!("{:.12x}", Sha256::digest(text)));
    let file = folder.join(name);
    if !fs::read(&file).is_ok_and(|found| found == text.as_bytes()) {
        create_private_dir(&folder)?;
        write_atomic(&file, text.as_bytes())?;
    }
    #[cfg(unix)]
    fs::set_permissions(&file, std::os::unix::fs::PermissionsExt::from_mode(0o700)).during("write", &file)?;
    Ok(folder)
}
