//! What tells whether a repository has been left alone: the paths whose times show it, and what `apply` wrote there.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tokio_util::sync::CancellationToken;
use walkdir::WalkDir;

use super::apply::ApplyHistory;
use super::command::Git;
use super::files::{bulk, exists, paths_in};
use super::version::Version;
use super::work::Work;
use crate::error::{FileContext, Result};
use crate::store::{changed_at, is_absent};

/// Whether HEAD and all files that are neither ignored nor in `left_out` are as they were at `time`.
pub async fn is_untouched_since(top: &Path, time: SystemTime, left_out: Option<PathBuf>) -> Result<bool> {
    let git = Git::at_top(top, &CancellationToken::new());
    let mut paths = git.unignored_paths(left_out.as_deref()).await?;
    paths.extend(git.head_records().await?);
    let is_untouched = move || {
        for path in paths {
            match path.symlink_metadata() {
                Err(error) if is_absent(&error) => {}
                found => {
                    if changed_at(&found?)? > time {
                        return Ok(false);
                    }
                }
            }
        }
        Ok(true)
    };
    bulk(is_untouched).await.during("read", top)
}

impl Git {
    /// Git's folder, and each file and folder below it that is neither ignored nor in `left_out`, also in nested
    /// repositories. A deleted file shows in the time of its folder, and is itself listed while git tracks it.
    pub async fn unignored_paths(&self, left_out: Option<&Path>) -> Result<BTreeSet<PathBuf>> {
        let mut paths = BTreeSet::new();
        let mut unlisted = vec![self.clone()];
        while let Some(git) = unlisted.pop() {
            let listing = Listing::of(&git, left_out).await?;
            let (found, nested) = bulk(move || (listing.paths(), listing.nested_repositories())).await;
            paths.extend(found.during("read", git.folder())?);
            unlisted.extend(nested.iter().map(|top| Git::at_top(top, &CancellationToken::new())));
        }
        Ok(paths)
    }

    /// The files that git writes when HEAD moves. Some do not exist.
    pub async fn head_records(&self) -> Result<Vec<PathBuf>> {
        let branch = self.output(&["symbolic-ref", "--quiet", "HEAD"], &[]).await?.stdout;
        let branch = String::from_utf8_lossy(&branch);
        let mut records = Vec::new();
        for record in ["HEAD", "logs/HEAD", "reftable/tables.list"].into_iter().chain(branch.lines()) {
            records.push(self.path(&["rev-parse", "--git-path", record]).await?);
        }
        Ok(records)
    }
}

impl Work {
    /// Each file below the top of the checkout that applying this has replaced, oldest first, with the SHA-256 of its
    /// bytes before and after. `None` stands for no file. Blocks.
    pub fn replacements(&self) -> Result<Vec<(PathBuf, [Option<String>; 2])>> {
        let hash = |version: Option<Version>| version.map(|it| it.hash.trim_start_matches("file-").to_owned());
        let replacements = ApplyHistory::read(&self.path)?.applies.into_iter().flat_map(|applied| applied.replacements);
        Ok(replacements.map(|file| (file.path.into(), [file.before, file.after].map(hash))).collect())
    }
}

/// All paths are whole.
struct Listing {
    top: PathBuf,
    left_out: Option<PathBuf>,
    files: Vec<PathBuf>,
    /// Git lists none of the folders within these, and an empty one may have lost a file.
    untracked_folders: Vec<PathBuf>,
}

impl Listing {
    async fn of(git: &Git, left_out: Option<&Path>) -> Result<Self> {
        let list = async |option| {
            let paths = paths_in(&git.run(&["ls-files", "-z", "--others", "--exclude-standard", option]).await?);
            Result::<Vec<_>>::Ok(paths.iter().map(|path| git.folder().join(path)).collect())
        };
        let files = list("--cached").await?;
        let untracked_folders = list("--directory").await?;
        Ok(Self { top: git.folder().to_owned(), left_out: left_out.map(Path::to_owned), files, untracked_folders })
    }

    fn counts(&self, path: &Path) -> bool {
        path.starts_with(&self.top) && self.left_out.as_ref().is_none_or(|left_out| !path.starts_with(left_out))
    }

    fn paths(&self) -> io::Result<BTreeSet<PathBuf>> {
        let files = self.files.iter().filter(|file| self.counts(file));
        let paths: BTreeSet<_> = files.flat_map(|file| file.ancestors()).filter(|path| self.counts(path)).collect();
        let mut paths: BTreeSet<_> = paths.into_iter().chain([self.top.as_path()]).map(Path::to_owned).collect();
        for folder in &self.untracked_folders {
            let walk = WalkDir::new(folder).follow_root_links(false).into_iter();
            for entry in walk.filter_entry(|entry| {
                entry.file_type().is_dir() && entry.file_name() != ".git" && self.counts(entry.path())
            }) {
                paths.insert(entry?.into_path());
            }
        }
        Ok(paths)
    }

    fn nested_repositories(&self) -> Vec<PathBuf> {
        let is_repository = |path: &&PathBuf| {
            **path != self.top && self.counts(path) && exists(&path.join(".git")) && !path.is_symlink()
        };
        self.files.iter().filter(is_repository).cloned().collect()
    }
}
