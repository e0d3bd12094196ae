//! Tells from the file system alone whether anything in a folder has changed.
//!
//! Git cannot: it does not look at ignored files, empty folders, the folder of a submodule that is
//! not checked out, or a file that it was told to assume unchanged.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::UNIX_EPOCH;

use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;
use walkdir::{DirEntry, WalkDir};

use super::files::exists;
use crate::store::changed_at;

/// A hash that differs once a file at or below `path` is written, added, removed or given another mode.
pub fn stamp(path: &Path, cancel: &CancellationToken) -> io::Result<String> {
    let mut hasher = Sha256::new();
    if exists(path) {
        for entry in WalkDir::new(path).follow_root_links(false).sort_by_file_name() {
            if cancel.is_cancelled() {
                return Err(io::ErrorKind::Interrupted.into());
            }
            add(&entry?, &mut hasher)?;
        }
    }
    Ok(format!("{:x}", hasher.finalize()))
}

fn add(entry: &DirEntry, hasher: &mut Sha256) -> io::Result<()> {
    // A mere `git status` writes a submodule's index again.
    if entry.path().ends_with(".git/index") {
        return Ok(());
    }
    let metadata = entry.path().symlink_metadata()?;
    hasher.update(entry.file_name().as_encoded_bytes());
    hasher.update(format!("\0{} {:?}\0", entry.depth(), metadata.permissions()));
    // A folder's own time also moves for a temporary file that is gone again.
    if metadata.is_dir() {
        return Ok(());
    }
    let changed = changed_at(&metadata)?.duration_since(UNIX_EPOCH).unwrap_or_default();
    hasher.update(format!("{} {}\0", metadata.len(), changed.as_nanos()));
    // A file system that counts whole seconds can miss a quick edit.
    if changed.subsec_nanos() == 0 && metadata.is_file() {
        io::copy(&mut File::open(entry.path())?, hasher)?;
    }
    Ok(())
}
