//! Private folders, and files that are replaced whole or not at all.

use std::fs::{DirBuilder, File, Metadata};
use std::io::{self, Read};
use std::path::Path;
use std::thread;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use tempfile::NamedTempFile;

use crate::error::{FileContext, Result};

/// Windows refuses to replace a file while an editor or a virus scanner has it open.
const RENAME_RETRIES: u32 = if cfg!(windows) { 40 } else { 0 };
const RENAME_PAUSE: Duration = Duration::from_millis(50);

pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// Refuses a pipe, since to open one would wait for a writer.
pub fn open_file(path: &Path) -> io::Result<File> {
    #[cfg(unix)]
    if std::os::unix::fs::FileTypeExt::is_fifo(&path.metadata()?.file_type()) {
        return Err(io::Error::other("it is a pipe, and not a file"));
    }
    File::open(path)
}

/// When a file last changed. On Unix, unlike its time of modification, no program can set this back.
pub fn changed_at(metadata: &Metadata) -> io::Result<SystemTime> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        let seconds = metadata.ctime().try_into().map_err(io::Error::other)?;
        let nanoseconds = metadata.ctime_nsec().try_into().map_err(io::Error::other)?;
        Ok(SystemTime::UNIX_EPOCH + Duration::new(seconds, nanoseconds))
    }
    #[cfg(not(unix))]
    metadata.modified()
}

pub fn create_private_dir(path: &Path) -> Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path).during("create the folder", path)
}

/// The file is private, as every temporary file is.
pub fn write_atomic(path: &Path, content: impl Read) -> Result<()> {
    replace(path, content, File::sync_all).during("write", path)
}

/// Does not wait for the disk, so it is for what a power cut may lose.
pub fn write_unsynced(path: &Path, content: impl Read) -> Result<()> {
    replace(path, content, |_| Ok(())).during("write", path)
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let mut json = serde_json::to_vec_pretty(value).map_err(io::Error::from).during("write", path)?;
    json.push(b'\n');
    write_atomic(path, json.as_slice())
}

fn replace(path: &Path, mut content: impl Read, finish: fn(&File) -> io::Result<()>) -> io::Result<()> {
    let mut draft = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    io::copy(&mut content, &mut draft)?;
    finish(draft.as_file())?;
    let mut retries = 0..RENAME_RETRIES;
    while let Err(failure) = draft.persist(path) {
        if retries.next().is_none() {
            return Err(failure.error);
        }
        draft = failure.file;
        thread::sleep(RENAME_PAUSE);
    }
    Ok(())
}
