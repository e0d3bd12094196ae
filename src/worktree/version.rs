//! Files as the bytes on disk. Git's filters and line-end rules can hide bytes, so only these are merged and compared.

use std::collections::{HashMap, HashSet};
use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::command::Git;
use super::files::{bulk, fields, has_file, path_from};
use super::scratch_index::{SUBMODULE_MODE, ScratchIndex};
use crate::error::{FileContext, Result};

const EXECUTABLE: u32 = 0o100;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    /// Of the bytes, or of where a link leads.
    pub hash: String,
    /// `None` for a link.
    pub permissions: Option<u32>,
}

/// A version, and a file that has its bytes.
#[derive(Clone)]
pub struct VersionFile {
    pub version: Version,
    pub file: PathBuf,
}

impl Version {
    pub fn is_executable(&self) -> bool {
        self.permissions.is_some_and(|bits| bits & EXECUTABLE != 0)
    }

    /// The same as far as git tracks files: other permissions differ with the umask.
    pub fn is_like(one: Option<&Self>, other: Option<&Self>) -> bool {
        let [one, other] = [one, other].map(|version| version.map(|it| (&it.hash, it.is_executable())));
        one == other
    }
}

impl VersionFile {
    /// `None` where there is a folder or nothing. Blocks.
    pub fn at(top: &Path, path: &Path) -> Result<Option<Self>> {
        let file = top.join(path);
        has_file(top, path).then(|| Self::read(file.clone()).during("read", &file)).transpose()
    }

    pub fn read(file: PathBuf) -> io::Result<Self> {
        let (metadata, mut hasher) = (file.symlink_metadata()?, Sha256::new());
        let (kind, permissions) = if metadata.is_symlink() {
            hasher.update(file.read_link()?.as_os_str().as_encoded_bytes());
            ("link", None)
        } else if metadata.is_file() {
            io::copy(&mut File::open(&file)?, &mut hasher)?;
            ("file", Some(permissions_of(&metadata)))
        } else {
            return Err(io::Error::other("it is a pipe, a socket or a device"));
        };
        Ok(Self { version: Version { hash: format!("{kind}-{:x}", hasher.finalize()), permissions }, file })
    }
}

pub fn version_of(source: &Option<VersionFile>) -> Option<&Version> {
    source.as_ref().map(|source| &source.version)
}

#[cfg(unix)]
fn permissions_of(metadata: &Metadata) -> u32 {
    std::os::unix::fs::PermissionsExt::mode(&metadata.permissions()) & 0o7777
}

#[cfg(not(unix))]
fn permissions_of(_metadata: &Metadata) -> u32 {
    0o644
}

/// Some files of a tree in a temporary folder, as git would check them out.
pub struct Export {
    folder: TempDir,
    blobs: HashMap<PathBuf, String>,
}

impl Export {
    /// Paths that `tree` lacks are passed over. `near` is a folder on the file system of the worktrees.
    pub async fn of(git: &Git, tree: &str, paths: &HashSet<&Path>, near: &Path) -> Result<Self> {
        let home = near.to_owned();
        let folder = bulk(move || TempDir::with_prefix_in(".export-", home)).await.during("write in", near)?;
        let mut export = Self { folder, blobs: HashMap::new() };
        if paths.is_empty() {
            return Ok(export);
        }
        let mut entries = Vec::new();
        // Each entry is "mode type object", a tab, and the path.
        for entry in fields(&git.run(&["ls-tree", "-r", "-z", tree]).await?) {
            let Some(tab) = memchr::memchr(b'\t', entry).filter(|_| !entry.starts_with(SUBMODULE_MODE)) else {
                continue;
            };
            let path = path_from(&entry[tab + 1..]);
            if paths.contains(path.as_path()) || path.ends_with(".gitattributes") {
                entries.extend([entry, b"\0"].concat());
                let blob = entry[..tab].rsplit(|byte| *byte == b' ').next().unwrap_or_default();
                export.blobs.insert(path, String::from_utf8_lossy(blob).into_owned());
            }
        }
        let index = ScratchIndex::empty(git).await?;
        index.set(&entries).await?;
        let prefix = format!("--prefix={}/", export.folder.path().display());
        index.git.run(&["checkout-index", "--all", "--force", &prefix]).await?;
        Ok(export)
    }

    /// Blocks.
    pub fn source(&self, path: &Path) -> Result<Option<VersionFile>> {
        VersionFile::at(self.folder.path(), path)
    }

    /// Git's name for the file's content in the tree.
    pub fn blob(&self, path: &Path) -> Option<&String> {
        self.blobs.get(path)
    }
}

/// Those of `paths` whose bytes on disk are not what `tree` would give back.
pub async fn not_held_by(git: &Git, tree: &str, paths: Vec<PathBuf>, near: &Path) -> Result<Vec<PathBuf>> {
    if paths.is_empty() {
        return Ok(paths);
    }
    let export = Export::of(git, tree, &paths.iter().map(PathBuf::as_path).collect(), near).await?;
    let top = git.folder().to_owned();
    bulk(move || {
        let mut differing = Vec::new();
        for path in paths {
            let Some(on_disk) = VersionFile::at(&top, &path)? else { continue };
            if !Version::is_like(Some(&on_disk.version), version_of(&export.source(&path)?)) {
                differing.push(path);
            }
        }
        Ok(differing)
    })
    .await
}
