//! Finds all that a child has changed since its worktree's start, committed or not.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::command::Git;
use super::files::{listed, name_of, path_from};
use super::record::{Branch, Worktree};
use super::start::{Part, Start, stamps};
use super::survey::{Survey, Trees, below};
use crate::error::{Result, refuse};
use crate::store::blocking;

/// A larger file counts as binary, so that a log or a data set is not compared line by line.
const DIFF_SETTINGS: [&str; 2] = ["core.bigFileThreshold=8m", "core.quotePath=false"];

pub struct Changes {
    pub start: Start,
    pub branch: Option<Branch>,
    /// The worktree itself, then its submodules.
    pub parts: Vec<PartNow>,
    /// New or changed things that no tree holds: see [`Survey::unversioned`].
    pub unversioned: Vec<String>,
    /// The commit that the files stand on.
    pub head: String,
}

pub struct PartNow {
    pub part: Part,
    /// A repository that has both the part's commit and its trees.
    pub git: Git,
    pub trees: Trees,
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
        let start = Start::load(worktree).await?;
        let branch = worktree.find_branch(cancel).await?;
        let path = worktree.path.clone();
        if blocking(move || path.is_dir()).await {
            return Self::in_folder(worktree, start, branch, cancel).await;
        }
        let Some(branch) = branch else {
            refuse!("This child has no work left: its worktree was untouched, or has been discarded.");
        };
        // Someone removed the folder. What the child committed is still on its branch.
        let git = Git::at_top(&worktree.repository, cancel);
        let tree = git.line(&["rev-parse", &format!("{}^{{tree}}", branch.tip)]).await?;
        let start = Start::at(&start.base, &branch.name);
        let parts =
            vec![PartNow { part: start.parts[0].clone(), git, trees: Trees { whole: tree.clone(), files: tree } }];
        Ok(Self { start, head: branch.tip.clone(), branch: Some(branch), parts, unversioned: Vec::new() })
    }

    async fn in_folder(
        worktree: &Worktree,
        start: Start,
        branch: Option<Branch>,
        cancel: &CancellationToken,
    ) -> Result<Self> {
        let is_part = |folder: &Path| start.parts.iter().any(|part| part.folder == folder);
        let mut survey = Survey::of(&worktree.path, is_part, cancel).await?;
        let (known, new) =
            survey.unversioned.into_iter().partition(|path| start.unversioned.contains_key(&name_of(path)));
        let mut stamps = stamps(worktree, known, cancel).await?;
        stamps.retain(|name, stamp| start.unversioned.get(name) != Some(stamp));
        let mut unversioned: BTreeSet<_> = new.iter().map(|path| name_of(path)).chain(stamps.into_keys()).collect();

        let mut parts = Vec::new();
        for part in &start.parts {
            let git = Git::at_top(&below(&worktree.path, &part.folder), cancel);
            match survey.trees.remove(&part.folder) {
                Some(trees) => parts.push(PartNow { part: part.clone(), git, trees }),
                None => drop(unversioned.insert(name_of(&part.folder))),
            }
        }
        let head = Git::at_top(&worktree.path, cancel).line(&["rev-parse", "HEAD"]).await?;
        Ok(Self { start, branch, parts, unversioned: unversioned.into_iter().collect(), head })
    }

    /// The changed files that trees hold. A renamed one is there under both names.
    pub async fn measure(&self) -> Result<(Vec<String>, Size)> {
        let mut names = Vec::new();
        let mut size = Size::default();
        for now in &self.parts {
            let list = now.compare(&["--numstat", "-z"]).await?;
            names.extend(size.count(&list).into_iter().map(|name| name_of(&now.part.folder.join(path_from(name)))));
        }
        Ok((names, size))
    }

    pub async fn patch(&self) -> Result<String> {
        let mut patch = String::new();
        for now in &self.parts {
            let folder = name_of(&now.part.folder.join(""));
            let options = ["--patch", &format!("--src-prefix=a/{folder}"), &format!("--dst-prefix=b/{folder}")];
            patch.push_str(&String::from_utf8_lossy(&now.compare(&options).await?));
        }
        Ok(patch)
    }

    /// A sentence for each kind of work that `apply` leaves in the worktree.
    pub async fn beyond_apply(&self, worktree: &Worktree, cancel: &CancellationToken) -> Result<Vec<String>> {
        let mut sentences = Vec::new();
        if !self.unversioned.is_empty() {
            let names = listed(&self.unversioned);
            let path = worktree.path.display();
            sentences.push(format!("Only in {path}, because git ignores or cannot merge them: {names}"));
        }
        let has_moved = |branch: &&Branch| branch.tip != self.head && branch.tip != self.start.base;
        if let Some(Branch { name, tip }) = self.branch.as_ref().filter(has_moved) {
            let git = Git::at_top(&worktree.repository, cancel);
            if !git.ask(&["merge-base", "--is-ancestor", tip, &self.head]).await? {
                sentences.push(format!(
                    "Only on the branch {name}: commits that the child made and then switched away from."
                ));
            }
        }
        Ok(sentences)
    }
}

impl PartNow {
    pub async fn differs(&self) -> Result<bool> {
        Ok(!self.compare(&["--name-only"]).await?.is_empty())
    }

    async fn compare(&self, options: &[&str]) -> Result<Vec<u8>> {
        let command = ["diff-tree", "-r", "--find-renames", "--ignore-submodules"];
        let git = self.git.clone().with_settings(&DIFF_SETTINGS);
        git.run(&[&command, options, &[&self.part.commit, &self.trees.files]].concat()).await
    }
}

impl Size {
    /// Adds the files of a `--numstat -z` list, and returns their names.
    pub(super) fn count<'a>(&mut self, list: &'a [u8]) -> Vec<&'a [u8]> {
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
