//! Finds all that has changed in a worktree since its start, committed or not, and says what `apply` cannot bring.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::base::{Moves, Walk};
use super::command::Git;
use super::contents::{Contents, below};
use super::edits::{Edits, PartNow, Provided};
use super::environment::stashed;
use super::files::{listed, listed_paths, name_of, path_from};
use super::identity::{BranchTip, Worktree};
use super::record::{RepositoryPart, WorktreeRecord, stamps};
use crate::error::{Result, refuse};

const SHORT_COMMIT: usize = 12;

pub struct Changes {
    pub record: WorktreeRecord,
    pub branch: Option<BranchTip>,
    /// The worktree itself, then its submodules.
    pub parts: Vec<PartChanges>,
    /// New or changed things that no tree holds: see [`Contents::unversioned`].
    pub unversioned: Vec<PathBuf>,
}

pub struct PartChanges {
    pub now: PartNow,
    pub edits: Edits,
    /// `None` on a branch that has no commit yet.
    pub head: Option<String>,
    /// The child's own commits that are not in the history of `head`.
    pub switched_from: Vec<String>,
    pub stashed: Vec<String>,
    /// The submodules within it that are parts of their own, below its top.
    inner: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub files: usize,
    /// In lines, as is `removed`.
    pub added: u64,
    pub removed: u64,
}

impl Changes {
    pub async fn find(worktree: &Worktree, cancel: &CancellationToken) -> Result<Self> {
        let (record, branch) = (WorktreeRecord::load(worktree).await?, worktree.find_branch(cancel).await?);
        let mut changes = Self { record, branch, parts: Vec::new(), unversioned: Vec::new() };
        let has_files = worktree.has_folder().await;
        let mut trees = match &changes.branch {
            _ if has_files => changes.read_folder(worktree, cancel).await?,
            // Someone removed the folder. What the child committed is still on its branch.
            Some(branch) => BTreeMap::from([(PathBuf::new(), format!("{}^{{tree}}", branch.commit))]),
            None => {
                refuse!(NotFound, "This child has no work left: its worktree was untouched, or has been discarded.")
            }
        };
        for part in changes.record.parts.clone() {
            let Some(tree) = trees.remove(&part.folder) else { continue };
            let top = if has_files { below(&worktree.path, &part.folder) } else { worktree.repository.clone() };
            let found = changes.of_part(worktree, part, Git::at_top(&top, cancel), has_files, tree).await?;
            changes.parts.push(found);
        }
        Ok(changes)
    }

    /// Returns the tree of each repository.
    async fn read_folder(
        &mut self,
        worktree: &Worktree,
        cancel: &CancellationToken,
    ) -> Result<BTreeMap<PathBuf, String>> {
        let WorktreeRecord { parts, unversioned: at_start, .. } = &self.record;
        let starts = parts.iter().map(|part| (part.folder.as_path(), part.commit.as_str())).collect();
        let Contents { trees, mut unversioned } = Contents::since(&worktree.path, &starts, cancel).await?;
        let known = unversioned.iter().filter(|path| at_start.contains_key(&name_of(path))).cloned().collect();
        let stamps = stamps(worktree, known, cancel).await?;
        unversioned
            .retain(|path| stamps.get(&name_of(path)).is_none_or(|now| at_start.get(&name_of(path)) != Some(now)));
        self.unversioned = BTreeSet::from_iter(unversioned).into_iter().collect();
        Ok(trees)
    }

    async fn of_part(
        &self,
        worktree: &Worktree,
        part: RepositoryPart,
        git: Git,
        has_files: bool,
        tree: String,
    ) -> Result<PartChanges> {
        let (record, is_top) = (&self.record, part.folder.as_os_str().is_empty());
        let branch = self.branch.as_ref().filter(|_| is_top);
        let branch_ref = branch.map(|branch| format!("refs/heads/{}", branch.name));
        let logs: Vec<_> = has_files.then_some("HEAD").into_iter().chain(branch_ref.as_deref()).collect();
        let head = git.find_commit(logs.first().unwrap_or(&"HEAD")).await?;

        let start = part.head.clone().unwrap_or_else(|| if is_top { &record.base } else { &part.commit }.clone());
        let own: HashMap<_, _> = record.discarded.iter().map(|it| (it.commit.clone(), it.base.clone())).collect();
        let Moves { base, mut left } = Walk { git: &git, start: &start, own }.to(head.as_deref(), &logs).await?;
        left.extend(branch.map(|branch| branch.commit.clone()).filter(|tip| *tip != start));
        let switched_from = not_in_history(&git, left, head.as_deref()).await?;
        let stashed = if has_files { stashed(&git).await? } else { Vec::new() };

        let inside = |path: &Path| Some(path.strip_prefix(&part.folder).ok()?.to_owned());
        let others = record.parts.iter().filter(|other| other.folder != part.folder);
        let inner: Vec<_> = others.filter_map(|other| inside(&other.folder)).collect();
        let given = Provided {
            entered: &inner,
            unversioned: record.unversioned.keys().filter_map(|name| inside(Path::new(name))).collect(),
            started_at: record.started_at,
            home: worktree.home(),
        };
        let now = PartNow { part, git, has_files, tree, has_moved: base.commit != start, base };
        Ok(PartChanges { edits: now.edits(&given).await?, now, head, switched_from, stashed, inner })
    }

    /// The files that the child changed, and their size. A renamed one is there under both names.
    pub async fn measure(&self) -> Result<(Vec<String>, Size)> {
        let (mut names, mut size) = (Vec::new(), Size::default());
        for part in self.parts.iter().filter(|part| !part.edits.paths.is_empty()) {
            let list = part.now.show(&part.edits, &["--numstat", "-z"]).await?;
            let paths = size.count(&list).into_iter().map(path_from).chain(part.edits.hidden.clone());
            names.extend(paths.map(|path| name_of(&part.in_worktree(&path))));
            size.files += part.edits.hidden.len();
        }
        Ok((names, size))
    }

    pub async fn patch(&self) -> Result<String> {
        let mut patch = String::new();
        for part in &self.parts {
            let folder = name_of(&part.in_worktree(Path::new("")));
            let options = ["--patch", &format!("--src-prefix=a/{folder}"), &format!("--dst-prefix=b/{folder}")];
            patch.push_str(&String::from_utf8_lossy(&part.now.show(&part.edits, &options).await?));
        }
        Ok(patch)
    }

    /// The paths of one kind in all repositories, below the top of the worktree.
    pub fn paths(&self, kind: impl Fn(&Edits) -> &Vec<PathBuf>) -> Vec<PathBuf> {
        self.parts.iter().flat_map(|part| kind(&part.edits).iter().map(|path| part.in_worktree(path))).collect()
    }

    /// A sentence for each kind of change that `apply` leaves in the worktree.
    pub fn beyond_apply(&self, worktree: &Worktree) -> Vec<String> {
        let mut sentences = Vec::new();
        if !self.unversioned.is_empty() {
            let (path, names) = (worktree.path.display(), listed_paths(&self.unversioned));
            sentences.push(format!("Only in {path}, because git ignores or cannot merge them: {names}"));
        }
        let submodules = self.paths(|edits| &edits.submodules);
        if !submodules.is_empty() {
            sentences.push(format!("The child added, removed or moved submodules: {}", listed_paths(submodules)));
        }
        sentences.extend(self.parts.iter().flat_map(PartChanges::beyond_apply));
        if !self.record.shared_changes.is_empty() {
            let names = listed(&self.record.shared_changes);
            sentences.push(format!("Changed for all worktrees while the child worked, and still in force: {names}"));
        }
        sentences
    }
}

impl PartChanges {
    pub fn in_worktree(&self, path: &Path) -> PathBuf {
        self.now.part.folder.join(path)
    }

    /// Whether a path below the top of the worktree is one of this repository's.
    pub fn holds(&self, path: &Path) -> bool {
        let is_in_a_submodule = |path: &Path| self.inner.iter().any(|inner| path.starts_with(inner));
        path.strip_prefix(&self.now.part.folder).is_ok_and(|path| !is_in_a_submodule(path))
    }

    pub fn is_untouched(&self) -> bool {
        let is_at_start = self.head.as_ref().is_some_and(|head| *head == self.now.base.commit) && !self.now.has_moved;
        is_at_start && self.edits.paths.is_empty() && self.edits.submodules.is_empty() && self.beyond_apply().is_empty()
    }

    fn beyond_apply(&self) -> Vec<String> {
        let folder = &self.now.part.folder;
        let place = if folder.as_os_str().is_empty() {
            String::new()
        } else {
            format!(" in the submodule {}", listed_paths([folder]))
        };
        let short = |commits: &[String]| {
            listed(&commits.iter().map(|it| it.chars().take(SHORT_COMMIT).collect()).collect::<Vec<_>>())
        };
        let mut sentences = Vec::new();
        if !self.edits.from_new_base.is_empty() || self.now.has_moved && !place.is_empty() {
            let names = listed_paths(self.edits.from_new_base.iter().map(|path| self.in_worktree(path)));
            let head = self.head.as_ref().map_or_else(|| "an empty branch".to_owned(), |_| short(self.head.as_slice()));
            sentences.push(format!(
                "The child moved to other commits{place}, and is at {head}. What only that changed: {names}"
            ));
        }
        if !self.switched_from.is_empty() {
            let commits = short(&self.switched_from);
            sentences.push(format!("Commits that the child made{place} and then switched away from: {commits}"));
        }
        if !self.stashed.is_empty() {
            sentences.push(format!("Changes that the child left in its stash{place}: {}", short(&self.stashed)));
        }
        sentences
    }
}

async fn not_in_history(git: &Git, commits: Vec<String>, head: Option<&str>) -> Result<Vec<String>> {
    let mut outside = Vec::new();
    for commit in BTreeSet::from_iter(commits) {
        let is_in_history = match head {
            Some(head) => head == commit || git.ask(&["merge-base", "--is-ancestor", &commit, head]).await?,
            None => false,
        };
        outside.extend((!is_in_history).then_some(commit));
    }
    Ok(outside)
}

impl Size {
    /// Adds the files of a `--numstat -z` list, and returns their names.
    fn count<'a>(&mut self, list: &'a [u8]) -> Vec<&'a [u8]> {
        let number = |digits: &[u8]| String::from_utf8_lossy(digits).parse::<u64>().unwrap_or_default();
        let mut names = Vec::new();
        let mut fields = list.split(|byte| *byte == 0);
        while let Some(field) = fields.next() {
            let [added, removed, name] = field.splitn(3, |byte| *byte == b'\t').collect::<Vec<_>>()[..] else { break };
            self.files += 1;
            self.added += number(added);
            self.removed += number(removed);
            // A rename has no name here, and its two names follow.
            if name.is_empty() { names.extend(fields.by_ref().take(2)) } else { names.push(name) }
        }
        names
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.files == 1 { "" } else { "s" };
        write!(f, "{} file{plural}, +{} -{}", self.files, self.added, self.removed)
    }
}
