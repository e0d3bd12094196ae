//! Looks at a dependency: what it holds, and when its parts last changed. `None` means that it cannot be told.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use walkdir::WalkDir;

use super::repository::{self, content, git_in};
use crate::runs::millis;
use crate::store::{AgentDir, blocking, changed_at, is_absent};
use crate::workflow::folder::{Awaited, Dependency, Digest};
use crate::worktree::bulk;

/// Of a searched folder that git does not list.
const MAX_WALKED_PATHS: usize = 200_000;

/// With its links resolved, as far as it exists. Blocks.
pub fn real(path: &Path) -> PathBuf {
    let resolve = |above: &Path| {
        let rest = path.strip_prefix(above).ok()?.components();
        Some(dunce::canonicalize(above).ok()?.components().chain(rest).collect())
    };
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.to_owned())
}

/// Sees all but our own files, and those that applying the run's work changes. The latter are judged one by one.
#[derive(Clone)]
pub struct Lens {
    agent_dir: PathBuf,
    pub awaited: Arc<Awaited>,
}

impl Lens {
    pub async fn new(agent_dir: &AgentDir, awaited: Awaited) -> Self {
        let agent_dir = agent_dir.path().to_owned();
        Self { agent_dir: blocking(move || real(&agent_dir)).await, awaited: Arc::new(awaited) }
    }

    /// Sessions and run folders change all the time, and may lie inside `scope`.
    pub fn own_folder(&self, scope: &Path) -> Option<&Path> {
        (!scope.starts_with(&self.agent_dir)).then_some(&self.agent_dir)
    }

    /// The awaited files at or below `path`.
    pub fn awaited_in(&self, path: &Path) -> impl Iterator<Item = &PathBuf> {
        self.awaited.range(path.to_owned()..).map(|(file, _)| file).take_while(move |file| file.starts_with(path))
    }

    /// The folders of an awaited file come and go with it.
    fn hides(&self, scope: &Path, path: &Path) -> bool {
        self.own_folder(scope).is_some_and(|own| path.starts_with(own)) || self.awaited_in(path).next().is_some()
    }

    /// Run folders keep these, so how one is computed is part of their format.
    pub async fn state(&self, dependency: &Dependency) -> Option<String> {
        let digest = match dependency {
            Dependency::Head(root) | Dependency::Base(root, _) => return repository::head(root).await,
            Dependency::Refs(root) => repository::refs(root).await?,
            Dependency::Uncommitted(root) => {
                Digest::of(&repository::uncommitted(root, &|path| self.hides(root, path)).await?)
            }
            _ => self.digest_of_parts(dependency).await?,
        };
        Some(digest.to_string())
    }

    async fn digest_of_parts(&self, dependency: &Dependency) -> Option<Digest> {
        let (scope, parts) = self.parts(dependency).await?;
        let has_content = matches!(dependency, Dependency::File(_) | Dependency::Contents(_));
        let (lens, abandoned) = (self.clone(), CancellationToken::new());
        let _on_drop = abandoned.clone().drop_guard();
        bulk(move || {
            let describe = |path: &PathBuf| {
                let is_folder = path.symlink_metadata().ok()?.is_dir();
                let name = path.strip_prefix(&scope).ok()?.to_string_lossy().into_owned();
                (!has_content || !is_folder).then(|| (name, is_folder, has_content.then(|| content(path))))
            };
            let shown = parts.iter().take_while(|_| !abandoned.is_cancelled()).filter(|path| !lens.hides(&scope, path));
            Some(Digest::of(&shown.filter_map(describe).collect::<Vec<_>>()))
        })
        .await
    }

    /// The parts that have changed after `time`, each with when it last did.
    pub async fn changes_after(&self, dependency: &Dependency, time: u64) -> Option<Vec<(PathBuf, u64)>> {
        let (scope, parts) = self.parts(dependency).await?;
        let (lens, dependency) = (self.clone(), dependency.clone());
        bulk(move || {
            let mut changes = Vec::new();
            let is_of_names = matches!(dependency, Dependency::Names(_));
            let is_of_git = matches!(dependency, Dependency::Head(_) | Dependency::Base(..) | Dependency::Refs(_));
            let parts = match dependency {
                Dependency::Listing(_) => [scope.clone()].into(),
                _ => parts,
            };
            for path in parts.into_iter().filter(|path| is_of_git || !lens.hides(&scope, path)) {
                let found = match path.symlink_metadata() {
                    Ok(found) if is_of_names && !found.is_dir() => continue,
                    Ok(found) => found,
                    Err(error) if !is_absent(&error) => return None,
                    Err(_) if path != scope || matches!(dependency, Dependency::Absence(_)) => continue,
                    // What was deleted shows in the time of its folder.
                    Err(_) => path.ancestors().find_map(|above| above.metadata().ok())?,
                };
                changes.push((path, millis(changed_at(&found).ok()?)));
            }
            changes.retain(|&(_, changed)| changed > time);
            Some(changes)
        })
        .await
    }

    /// Its real path, and the paths that it consists of. Some may not exist.
    async fn parts(&self, dependency: &Dependency) -> Option<(PathBuf, BTreeSet<PathBuf>)> {
        let path = dependency.path().to_owned();
        let (scope, is_folder) = blocking(move || (real(&path), path.is_dir())).await;
        let (git, own_folder) = (git_in(&scope), self.own_folder(&scope));
        let parts = match dependency {
            Dependency::Head(_) | Dependency::Base(..) | Dependency::Refs(_) => {
                git.head_records().await.ok()?.into_iter().collect()
            }
            Dependency::Uncommitted(_) => git.unignored_paths(own_folder).await.ok()?,
            Dependency::Listing(_) if is_folder => list(scope.clone()).await?,
            // A search that starts in an ignored folder sees all that is in it.
            Dependency::Names(_) | Dependency::Contents(_) if is_folder => {
                match git.ask(&["check-ignore", "--quiet", "--no-index", "."]).await {
                    Ok(false) => git.unignored_paths(own_folder).await.ok()?,
                    Ok(true) | Err(_) => walk(scope.clone(), own_folder.map(Path::to_owned)).await?,
                }
            }
            _ => [scope.clone()].into(),
        };
        Some((scope, parts))
    }
}

async fn list(folder: PathBuf) -> Option<BTreeSet<PathBuf>> {
    bulk(move || fs::read_dir(&folder).ok()?.map(|entry| Some(entry.ok()?.path())).chain([Some(folder)]).collect())
        .await
}

/// A search passes over a folder that it may not read, and so does this.
async fn walk(folder: PathBuf, left_out: Option<PathBuf>) -> Option<BTreeSet<PathBuf>> {
    bulk(move || {
        let entries = WalkDir::new(folder).into_iter();
        let entries =
            entries.filter_entry(|entry| entry.file_name() != ".git" && Some(entry.path()) != left_out.as_deref());
        let paths: BTreeSet<_> = entries.flatten().map(|entry| entry.into_path()).take(MAX_WALKED_PATHS + 1).collect();
        (paths.len() <= MAX_WALKED_PATHS).then_some(paths)
    })
    .await
}
