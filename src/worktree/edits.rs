//! What a child itself changed in one repository of a worktree: the files that differ both from those that it
//! started with and from those of the commit that it stands on.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::base::Base;
use super::command::Git;
use super::files::{bulk, bytes_of, fields, path_from, paths_in};
use super::record::RepositoryPart;
use super::scratch_index::{SUBMODULE_MODE, ScratchIndex};
use super::version::not_held_by;
use crate::error::Result;
use crate::store::changed_at;

/// A larger file counts as binary, so that a log or a data set is not compared line by line.
const DIFF_SETTINGS: [&str; 2] = ["core.bigFileThreshold=8m", "core.quotePath=false"];
const SUBMODULE_LIST: &str = ".gitmodules";

/// One repository as it is now. All paths lie below its own top.
pub struct PartNow {
    pub part: RepositoryPart,
    /// A repository that has the part's commits.
    pub git: Git,
    /// Whether the folder of `git` has the files. Otherwise only `tree` has.
    pub has_files: bool,
    pub tree: String,
    pub base: Base,
    /// Whether `base` is another commit than the one that the child started on.
    pub has_moved: bool,
}

#[derive(Default)]
pub struct Edits {
    /// The commit that they are measured from, and its tree with the edits in it.
    pub from: String,
    pub to: String,
    /// Edited, new and deleted files.
    pub paths: Vec<PathBuf>,
    /// Those of `paths` whose change git does not show, because a filter or its line-end rules hide it.
    pub hidden: Vec<PathBuf>,
    /// Those of `paths` whose change may have come from a change of base.
    pub doubtful: Vec<PathBuf>,
    /// Files that differ from the start only because the base does.
    pub from_new_base: Vec<PathBuf>,
    /// Submodules that were added, removed or given another commit, with the list of them if that changed too.
    pub submodules: Vec<PathBuf>,
}

/// What tells the child's files from those that were put there for it.
pub struct Provided<'a> {
    /// The submodules whose files are followed as parts of their own.
    pub entered: &'a [PathBuf],
    /// What no tree held at the start.
    pub unversioned: Vec<PathBuf>,
    pub started_at: Option<SystemTime>,
    /// The folder of all worktrees.
    pub home: &'a Path,
}

struct Difference {
    path: PathBuf,
    /// Before and after.
    is_submodule: [bool; 2],
    /// The path's entry afterwards, as [`ScratchIndex::set`] takes it.
    entry: Vec<u8>,
}

impl PartNow {
    pub async fn edits(&self, given: &Provided<'_>) -> Result<Edits> {
        let from = if self.has_moved { &self.base.commit } else { &self.part.commit };
        let mut edits = Edits { from: from.clone(), to: self.tree.clone(), ..Edits::default() };
        let mut own = self.differences(from, &self.tree).await?;
        let count = own.len();
        let mut since_start = paths_of(&own);
        if self.has_moved {
            since_start = paths_of(&self.differences(&self.part.commit, &self.tree).await?);
            let since_base = paths_of(&own);
            edits.from_new_base = since_start.difference(&since_base).cloned().collect();
            edits.from_new_base.sort();
            own.retain(|difference| since_start.contains(&difference.path));
        }
        edits.submodules = set_submodules_aside(&mut own, given.entered);

        if let Some(written) = self.written_since(given.started_at).await? {
            // Such a file shows as new once the child stops ignoring it.
            let was_given = |path: &Path| given.unversioned.iter().any(|unversioned| path.starts_with(unversioned));
            own.retain(|Difference { path, .. }| written.contains(path) || !was_given(path));
            let unchanged = written.into_iter().filter(|path| !since_start.contains(path)).collect();
            edits.hidden = not_held_by(&self.git, &self.part.commit, unchanged, given.home).await?;
            edits.hidden.sort();
        }
        if own.len() < count {
            let index = ScratchIndex::empty(&self.git).await?;
            index.git.run(&["read-tree", from]).await?;
            index.set(&own.iter().flat_map(|difference| difference.entry.clone()).collect::<Vec<_>>()).await?;
            edits.to = index.tree().await?;
        }
        edits.paths = own.into_iter().map(|difference| difference.path).chain(edits.hidden.clone()).collect();

        let mut in_doubt = HashSet::new();
        for earlier in &self.base.doubtful {
            in_doubt.extend(paths_of(&self.differences(earlier, from).await?));
        }
        edits.doubtful = edits.paths.iter().filter(|path| in_doubt.contains(*path)).cloned().collect();
        Ok(edits)
    }

    /// What `git diff-tree` prints of the edits with `options`.
    pub async fn show(&self, edits: &Edits, options: &[&str]) -> Result<Vec<u8>> {
        let command = ["diff-tree", "-r", "--find-renames", "--ignore-submodules"];
        let git = self.git.clone().with_settings(&DIFF_SETTINGS);
        git.run(&[&command, options, &[&edits.from, &edits.to]].concat()).await
    }

    async fn differences(&self, from: &str, to: &str) -> Result<Vec<Difference>> {
        let list = ["diff-tree", "-r", "--raw", "--no-renames", "--ignore-submodules=none", "-z", from, to];
        let list = self.git.run(&list).await?;
        let (mut fields, mut differences) = (fields(&list), Vec::new());
        // Each is ":mode mode object object status", and then the path.
        while let (Some(header), Some(name)) = (fields.next(), fields.next()) {
            let words: Vec<_> = header[1..].split(|byte| *byte == b' ').collect();
            let [old_mode, mode, _, object, _] = words[..] else { continue };
            let path = path_from(name);
            let entry = [mode, b" ", object, b"\t", &bytes_of(&path), b"\0"].concat();
            differences.push(Difference { path, is_submodule: [old_mode, mode].map(|it| it == SUBMODULE_MODE), entry });
        }
        Ok(differences)
    }

    /// The files of `tree` that the file system says were written since then. `None` where it cannot say.
    async fn written_since(&self, time: Option<SystemTime>) -> Result<Option<HashSet<PathBuf>>> {
        let Some(time) = time.filter(|_| self.has_files) else { return Ok(None) };
        let paths = paths_in(&self.git.run(&["ls-tree", "-r", "--name-only", "-z", &self.tree]).await?);
        let top = self.git.folder().to_owned();
        let is_written = move |path: &PathBuf| {
            let file = top.join(path).symlink_metadata().ok().filter(|found| !found.is_dir());
            file.is_some_and(|file| !changed_at(&file).is_ok_and(|changed| changed < time))
        };
        Ok(Some(bulk(move || paths.into_iter().filter(is_written).collect()).await))
    }
}

fn paths_of(differences: &[Difference]) -> HashSet<PathBuf> {
    differences.iter().map(|difference| difference.path.clone()).collect()
}

/// Half of a change to the submodules would break the checkout, so all that belongs to it is taken out.
fn set_submodules_aside(differences: &mut Vec<Difference>, entered: &[PathBuf]) -> Vec<PathBuf> {
    differences.retain(|it| !(it.is_submodule == [true, true] && entered.contains(&it.path)));
    let submodules: Vec<_> = differences.iter().filter(|it| it.is_submodule.contains(&true)).collect();
    let has_list_changed = submodules.iter().any(|it| it.is_submodule.contains(&false))
        && differences.iter().any(|it| it.path == Path::new(SUBMODULE_LIST));
    let mut aside: Vec<_> = submodules.into_iter().map(|it| it.path.clone()).collect();
    aside.extend(has_list_changed.then(|| SUBMODULE_LIST.into()));
    differences.retain(|it| !aside.iter().any(|path| it.path.starts_with(path)));
    aside
}
