//! Fingerprints of the git repositories that a run's children work in.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use crate::git;
use crate::store::AgentDir;
use crate::store::blocking;
use crate::workflow::digest::Digest;

/// A larger changed file is told by its size and time, so that a data set is not read after every call.
const HASHED_FILE_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Repository {
    pub root: PathBuf,
    /// Of HEAD and of every file that differs from it. `None` when git could not tell.
    pub fingerprint: Option<Digest>,
}

impl Repository {
    async fn look_at(root: PathBuf, agent_dir: &AgentDir) -> Self {
        // Sessions and run folders change all the time, and may lie inside the repository.
        let own = dunce::canonicalize(agent_dir.path()).ok().filter(|own| !root.starts_with(own));
        Self { fingerprint: fingerprint(&root, own.as_deref()).await, root }
    }

    pub async fn is_unchanged(&self, agent_dir: &AgentDir) -> bool {
        self.fingerprint.is_some() && Self::look_at(self.root.clone(), agent_dir).await.fingerprint == self.fingerprint
    }
}

/// The latest look at each repository. One look at a time, so that the latest is also the newest.
pub struct Repositories {
    agent_dir: AgentDir,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    root_of: HashMap<PathBuf, Option<PathBuf>>,
    by_root: BTreeMap<PathBuf, Repository>,
}

impl Repositories {
    pub fn new(agent_dir: AgentDir) -> Self {
        Self { agent_dir, seen: Mutex::default() }
    }

    /// The repository around `cwd`. Git is asked only the first time, or if `may_have_changed`.
    pub async fn around(&self, cwd: &Path, may_have_changed: bool) -> Option<Repository> {
        let mut seen = self.seen.lock().await;
        if may_have_changed || !seen.root_of.contains_key(cwd) {
            let root = root_of(cwd).await;
            seen.root_of.insert(cwd.to_owned(), root);
        }
        let root = seen.root_of[cwd].clone()?;
        if may_have_changed || !seen.by_root.contains_key(&root) {
            let repository = Repository::look_at(root.clone(), &self.agent_dir).await;
            seen.by_root.insert(root.clone(), repository);
        }
        seen.by_root.get(&root).cloned()
    }

    pub async fn look_again(&self) -> Vec<Repository> {
        let mut repositories = Vec::new();
        for root in self.seen.lock().await.by_root.keys() {
            repositories.push(Repository::look_at(root.clone(), &self.agent_dir).await);
        }
        repositories
    }
}

async fn root_of(cwd: &Path) -> Option<PathBuf> {
    let root = git::run(cwd, &["rev-parse", "--show-toplevel"]).await.ok()?;
    dunce::canonicalize(String::from_utf8_lossy(&root).trim_end_matches('\n')).ok()
}

async fn fingerprint(root: &Path, left_out: Option<&Path>) -> Option<Digest> {
    // Fails before the first commit, which is a state like any other.
    let head = git::run(root, &["rev-parse", "HEAD"]).await.ok();
    let status =
        git::run(root, &["status", "--porcelain", "-z", "--untracked-files=all", "--no-renames"]).await.ok()?;
    // Each entry is two letters of status, a space and the path.
    let names = status.split(|&byte| byte == 0).filter_map(|entry| entry.get(3..));
    let paths = names.map(|name| root.join(&*String::from_utf8_lossy(name)));
    let paths: Vec<_> = paths.filter(|path| left_out.is_none_or(|own| !path.starts_with(own))).collect();

    let describe = |path: PathBuf| (path.to_string_lossy().into_owned(), content(&path));
    let contents: BTreeMap<_, _> = blocking(move || paths.into_iter().map(describe).collect()).await;
    let mut states = Vec::new();
    for (path, content) in contents {
        states.push(match content {
            Content::File(state) => (path, state),
            Content::Nested => (path.clone(), Box::pin(fingerprint(Path::new(&path), left_out)).await),
        });
    }
    Some(Digest::of(&(head, states)))
}

enum Content {
    /// `None` for one that is gone or cannot be read.
    File(Option<Digest>),
    /// A submodule, or another repository inside this one.
    Nested,
}

fn content(path: &Path) -> Content {
    Content::File(match fs::symlink_metadata(path) {
        Ok(meta) if meta.is_dir() && path.join(".git").exists() => return Content::Nested,
        Ok(meta) if meta.is_file() && meta.len() <= HASHED_FILE_BYTES => File::open(path).and_then(Digest::read).ok(),
        Ok(meta) => Some(Digest::of(&format!("{} {:?}", meta.len(), meta.modified().ok()))),
        Err(_) => None,
    })
}
