//! Tells from file times whether a repository has been left alone.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tokio_util::sync::CancellationToken;
use walkdir::WalkDir;

use super::command::Git;
use super::files::{bulk, exists, paths_in};
use super::stamp::changed_at;
use crate::error::{FileContext, Result};
use crate::store::is_absent;

/// Whether HEAD and all files that are neither ignored nor in `left_out` are as they were at `time`.
pub async fn is_untouched_since(top: &Path, time: SystemTime, left_out: Option<PathBuf>) -> Result<bool> {
    let mut repositories = vec![top.to_owned()];
    while let Some(top) = repositories.pop() {
        let listing = Listing::of(top.clone(), left_out.clone()).await?;
        let (latest, nested) = bulk(move || (listing.latest_change(), listing.nested_repositories())).await;
        if latest.during("read", &top)? > time {
            return Ok(false);
        }
        repositories.extend(nested);
    }
    Ok(true)
}

/// All paths are whole.
struct Listing {
    top: PathBuf,
    left_out: Option<PathBuf>,
    files: Vec<PathBuf>,
    /// Git lists none of the folders within these, and an empty one may have lost a file.
    untracked_folders: Vec<PathBuf>,
    /// The files that git writes when HEAD moves.
    head_records: Vec<PathBuf>,
}

impl Listing {
    async fn of(top: PathBuf, left_out: Option<PathBuf>) -> Result<Self> {
        let git = Git::at_top(&top, &CancellationToken::new());
        let list = async |option| {
            let paths = paths_in(&git.run(&["ls-files", "-z", "--others", "--exclude-standard", option]).await?);
            Result::<Vec<_>>::Ok(paths.iter().map(|path| top.join(path)).collect())
        };
        let files = list("--cached").await?;
        let untracked_folders = list("--directory").await?;
        let branch = git.output(&["symbolic-ref", "--quiet", "HEAD"], &[]).await?.stdout;
        let branch = String::from_utf8_lossy(&branch);
        let mut head_records = Vec::new();
        for record in ["HEAD", "logs/HEAD", "reftable/tables.list"].into_iter().chain(branch.lines()) {
            head_records.push(git.path(&["rev-parse", "--git-path", record]).await?);
        }
        Ok(Self { top, left_out, files, untracked_folders, head_records })
    }

    fn counts(&self, path: &Path) -> bool {
        path.starts_with(&self.top) && self.left_out.as_ref().is_none_or(|left_out| !path.starts_with(left_out))
    }

    /// A deleted file shows in the time of its folder.
    fn latest_change(&self) -> io::Result<SystemTime> {
        let files = self.files.iter().filter(|file| self.counts(file));
        let mut paths: HashSet<&Path> =
            files.flat_map(|file| file.ancestors()).filter(|path| self.counts(path)).collect();
        paths.extend(self.head_records.iter().chain([&self.top]).map(PathBuf::as_path));
        let mut latest = SystemTime::UNIX_EPOCH;
        for path in paths {
            match path.symlink_metadata() {
                Err(error) if is_absent(&error) => {}
                found => latest = latest.max(changed_at(&found?)?),
            }
        }
        for folder in &self.untracked_folders {
            let walk = WalkDir::new(folder).follow_root_links(false).into_iter();
            for entry in walk.filter_entry(|entry| {
                entry.file_type().is_dir() && entry.file_name() != ".git" && self.counts(entry.path())
            }) {
                latest = latest.max(changed_at(&entry?.path().symlink_metadata()?)?);
            }
        }
        Ok(latest)
    }

    fn nested_repositories(&self) -> Vec<PathBuf> {
        let is_repository = |path: &&PathBuf| self.counts(path) && exists(&path.join(".git")) && !path.is_symlink();
        self.files.iter().filter(is_repository).cloned().collect()
    }
}
