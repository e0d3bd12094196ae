//! Git's lists of file names, and work on many files at once.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use walkdir::WalkDir;

use crate::store::is_absent;
use crate::text::{one_line, some_of};

const NAMES_IN_A_LIST: usize = 12;
const NAME_BYTES: usize = 120;

/// File names for a sentence. A child chose them, so they may hold anything.
pub fn listed<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    some_of(names.into_iter().map(|name| one_line(name, NAME_BYTES)), NAMES_IN_A_LIST)
}

/// [`listed`], for paths below the top of a repository.
pub fn listed_paths(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> String {
    listed(&paths.into_iter().map(|path| name_of(path.as_ref())).collect::<Vec<_>>())
}

/// Like `store::blocking`, for work that can take seconds. It has its own workers, so that no journal waits for it.
pub async fn bulk<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    static WORKERS: Semaphore = Semaphore::const_new(4);
    let _worker = WORKERS.acquire().await;
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

/// The fields of what git prints with `-z`.
pub fn fields(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|byte| *byte == 0).filter(|field| !field.is_empty())
}

pub fn paths_in(list: &[u8]) -> Vec<PathBuf> {
    fields(list).map(path_from).collect()
}

/// What git reads with `-z --stdin`.
pub fn list_of<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| [&*bytes_of(path), b"\0"].concat()).collect()
}

/// The opposite of [`path_from`].
pub fn bytes_of(path: &Path) -> Vec<u8> {
    if cfg!(unix) { path.as_os_str().as_encoded_bytes().to_vec() } else { name_of(path).into_bytes() }
}

pub fn path_from(name: &[u8]) -> PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(name).into();
    #[cfg(not(unix))]
    return String::from_utf8_lossy(name).into_owned().into();
}

/// A path below the top of a repository, as git would print it.
pub fn name_of(path: &Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

/// A dangling link exists too.
pub fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// A file or a link that stands where one of the folders of `name` would be.
pub fn non_folder_above<'a>(top: &Path, name: &'a Path) -> Option<&'a Path> {
    let is_non_folder = |above: &&Path| top.join(above).symlink_metadata().is_ok_and(|found| !found.is_dir());
    name.ancestors().skip(1).filter(|above| !above.as_os_str().is_empty()).filter(is_non_folder).last()
}

/// Whether a file or a link is at `name`, and not merely reached through a link.
pub fn has_file(top: &Path, name: &Path) -> bool {
    non_folder_above(top, name).is_none() && top.join(name).symlink_metadata().is_ok_and(|found| !found.is_dir())
}

/// Copies a file, by reflink where the file system can, or a link as a link. Sockets and the like are passed over.
pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let original = from.symlink_metadata()?;
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    if original.is_symlink() {
        make_link(&from.read_link()?, to, from.is_dir())?;
    } else if original.is_file() {
        reflink_copy::reflink_or_copy(from, to)?;
        fs::set_permissions(to, original.permissions())?;
    }
    Ok(())
}

/// Copies a file, or a folder with all that it holds.
pub fn copy_all(from: &Path, to: &Path, cancel: &CancellationToken) -> io::Result<()> {
    for entry in WalkDir::new(from).follow_root_links(false) {
        if cancel.is_cancelled() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        let entry = entry?;
        let inside = entry.path().strip_prefix(from).map_err(io::Error::other)?;
        let target: PathBuf = to.components().chain(inside.components()).collect();
        if entry.file_type().is_dir() { fs::create_dir_all(target) } else { copy(entry.path(), &target) }?;
    }
    Ok(())
}

pub fn unless_absent(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if is_absent(&error) { Ok(()) } else { Err(error) })
}

#[cfg(unix)]
pub fn make_link(destination: &Path, link: &Path, _is_to_folder: bool) -> io::Result<()> {
    std::os::unix::fs::symlink(destination, link)
}

#[cfg(windows)]
pub fn make_link(destination: &Path, link: &Path, is_to_folder: bool) -> io::Result<()> {
    use std::os::windows::fs::{symlink_dir, symlink_file};
    if is_to_folder { symlink_dir(destination, link) } else { symlink_file(destination, link) }
}
