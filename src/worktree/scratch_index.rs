//! A throwaway copy of a repository's index, for turning its files into a tree without staging anything.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::command::Git;
use super::files::{bulk, exists, fields, list_of, path_from};
use crate::error::{FileContext, Result};
use crate::store::is_absent;

/// Turns off each shortcut by which git could overlook a file, and the check by which it could reject one.
const SETTINGS: [&str; 6] = [
    "core.fsmonitor=false",
    "core.untrackedCache=false",
    "core.ignoreStat=false",
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "core.safecrlf=false",
];
pub const SUBMODULE_MODE: &[u8] = b"160000";

pub struct ScratchIndex {
    /// Works on the copy.
    pub git: Git,
    pub submodules: Vec<PathBuf>,
    _folder: TempDir,
}

/// What is neither tracked nor ignored.
#[derive(Default)]
pub struct Untracked {
    pub files: Vec<PathBuf>,
    /// Other repositories inside this one. A tree cannot hold their files.
    pub repositories: Vec<PathBuf>,
}

impl ScratchIndex {
    /// Starts with no file.
    pub async fn empty(git: &Git) -> Result<Self> {
        let folder = bulk(new_folder).await.during("make", Path::new("a temporary folder"))?;
        Ok(Self { git: on_index_in(&folder, git), submodules: Vec::new(), _folder: folder })
    }

    /// Starts with every tracked file as it is on disk.
    pub async fn open(git: &Git) -> Result<Self> {
        let index = git.path(&["rev-parse", "--git-path", "index"]).await?;
        let folder = bulk(move || copy_index(&index).during("copy", &index)).await?;
        let git = on_index_in(&folder, git);
        let entries = git.run(&["ls-files", "-v", "--stage", "-z"]).await?;
        let top = git.folder().to_owned();
        let Special { submodules, overlooked } = bulk(move || Special::among(&entries, &top)).await;

        let index = Self { git, submodules, _folder: folder };
        index.update(&["--no-assume-unchanged"], &overlooked).await?;
        index.update(&["--no-skip-worktree"], &overlooked).await?;
        index.git.run(&["add", "--update"]).await?;
        Ok(index)
    }

    pub async fn untracked(&self) -> Result<Untracked> {
        let mut untracked = Untracked::default();
        for name in fields(&self.git.run(&["ls-files", "--others", "--exclude-standard", "-z"]).await?) {
            let list = if name.ends_with(b"/") { &mut untracked.repositories } else { &mut untracked.files };
            list.push(path_from(name));
        }
        Ok(untracked)
    }

    pub async fn add(&self, files: &[PathBuf]) -> Result<()> {
        self.update(&["--add", "--remove", "--replace"], files).await
    }

    /// Each of `entries` is "mode object", a tab, the path and a zero byte. The mode 0 removes a path.
    pub async fn set(&self, entries: &[u8]) -> Result<()> {
        self.git.feed(&["update-index", "-z", "--index-info"], entries).await.map(drop)
    }

    pub async fn tree(&self) -> Result<String> {
        self.git.line(&["write-tree"]).await
    }

    async fn update(&self, options: &[&str], paths: &[PathBuf]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        self.git.feed(&[&["update-index"], options, &["-z", "--stdin"]].concat(), &list_of(paths)).await.map(drop)
    }
}

fn new_folder() -> io::Result<TempDir> {
    TempDir::with_prefix("pi-subagent-index-")
}

fn on_index_in(folder: &TempDir, git: &Git) -> Git {
    git.clone().with_settings(&SETTINGS).with_variable("GIT_INDEX_FILE", folder.path().join("index"))
}

/// Git compares each file's time with the index's own to catch quick edits, so the copy keeps that time.
fn copy_index(index: &Path) -> io::Result<TempDir> {
    let folder = new_folder()?;
    let mut original = match File::open(index) {
        Err(error) if is_absent(&error) => return Ok(folder),
        opened => opened?,
    };
    let mut copy = File::create(folder.path().join("index"))?;
    io::copy(&mut original, &mut copy)?;
    copy.set_modified(original.metadata()?.modified()?)?;
    Ok(folder)
}

#[derive(Default)]
struct Special {
    submodules: Vec<PathBuf>,
    /// Files that git was told not to look at. Those that a sparse checkout leaves out are not among them.
    overlooked: Vec<PathBuf>,
}

impl Special {
    /// Each of `entries` is "tag mode object stage", a tab, and the path.
    fn among(entries: &[u8], top: &Path) -> Self {
        let mut special = Self::default();
        for entry in fields(entries) {
            let Some(tab) = memchr::memchr(b'\t', entry) else { continue };
            let path = || path_from(&entry[tab + 1..]);
            match entry {
                [_, b' ', rest @ ..] if rest.starts_with(SUBMODULE_MODE) => special.submodules.push(path()),
                [b'h', ..] => special.overlooked.push(path()),
                [b'S' | b's', ..] if exists(&top.join(path())) => special.overlooked.push(path()),
                _ => {}
            }
        }
        special.submodules.dedup();
        special
    }
}

/// Each submodule's folder, and the commit that the index gives it.
pub async fn submodules(git: &Git) -> Result<Vec<(PathBuf, String)>> {
    let entries = git.run(&["ls-files", "--stage", "-z"]).await?;
    let parse = |entry: &[u8]| {
        let rest = entry.strip_prefix(SUBMODULE_MODE)?;
        let tab = memchr::memchr(b'\t', rest)?;
        let commit = str::from_utf8(&rest[..tab]).ok()?.split_whitespace().next()?;
        Some((path_from(&rest[tab + 1..]), commit.to_owned()))
    };
    Ok(fields(&entries).filter_map(parse).collect())
}

pub struct Snapshot {
    /// HEAD itself when nothing differs from it.
    pub commit: String,
    /// See [`Untracked::repositories`].
    pub left_out: Vec<PathBuf>,
}

/// Commits the files as they are, but for those in `private`.
pub async fn snapshot(git: &Git, private: &Path) -> Result<Snapshot> {
    let index = ScratchIndex::open(git).await?;
    let Untracked { mut files, mut repositories } = index.untracked().await?;
    for paths in [&mut files, &mut repositories] {
        paths.retain(|path| !git.folder().join(path).starts_with(private));
    }
    index.add(&files).await?;
    let (commit, _) =
        commit_on_head(git, &index.tree().await?, "Uncommitted changes, as a subagent was given them").await?;
    Ok(Snapshot { commit, left_out: repositories })
}

/// A commit of `tree`, which is HEAD itself if that has it, and then HEAD.
pub async fn commit_on_head(git: &Git, tree: &str, message: &str) -> Result<(String, String)> {
    let printed = git.line(&["rev-parse", "HEAD", "HEAD^{tree}"]).await?;
    let (head, head_tree) = printed.split_once('\n').unwrap_or_default();
    let commit = if head_tree == tree { head.to_owned() } else { git.commit(tree, &[head], message).await? };
    Ok((commit, head.to_owned()))
}

/// An ignored folder, such as a build's output, is one name.
pub async fn ignored(git: &Git) -> Result<Vec<PathBuf>> {
    let list = git.run(&["ls-files", "--others", "--ignored", "--exclude-standard", "--directory", "-z"]).await?;
    let mut paths: Vec<_> = fields(&list).map(path_from).collect();
    // Git also lists a folder that merely holds nothing but ignored files, before those files.
    paths.dedup_by(|later, earlier| later.starts_with(earlier));
    Ok(paths)
}
