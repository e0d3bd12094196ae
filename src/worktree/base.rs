//! Which commit a child's own edits stand on, after it has switched branch, reset, rebased or merged.
//!
//! Git logs each move of HEAD. A commit that was made in the worktree is the child's, and changes no base. A move
//! to any other commit does. An entry that we do not know counts as such a move, so that doubt brings less work.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::command::Git;
use crate::error::Result;

/// Git adds to a log that exists, also for a user who has turned logs off.
pub const KEEP_LOGS: &str = "core.logAllRefUpdates=true";
/// How the log's entries begin for a commit that was made here.
const COMMANDS_THAT_COMMIT: [&str; 4] = ["commit", "cherry-pick", "revert", "am"];
const STEPS_THAT_COMMIT: [&str; 7] = ["(pick)", "(reword)", "(edit)", "(squash)", "(fixup)", "(continue)", "(merge)"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Base {
    pub commit: String,
    /// Earlier bases that HEAD left by a reset. The log does not say whether the files followed.
    pub doubtful: Vec<String>,
}

pub struct Moves {
    pub base: Base,
    /// The child's own commits that HEAD switched away from.
    pub left: Vec<String>,
}

struct Entry {
    commit: String,
    parents: Vec<String>,
    message: String,
}

impl Entry {
    fn action(&self) -> &str {
        self.message.split(": ").next().unwrap_or_default()
    }

    fn has_made_its_commit(&self) -> bool {
        let command = self.action().split(' ').next().unwrap_or_default();
        COMMANDS_THAT_COMMIT.contains(&command) && self.message != "cherry-pick: fast-forward"
            || STEPS_THAT_COMMIT.iter().any(|step| self.action().ends_with(step))
            || self.message.contains(": Merge made by ")
    }

    fn moves_the_files(&self) -> bool {
        let command = self.action().split(' ').next().unwrap_or_default();
        ["checkout", "rebase", "pull", "merge", "cherry-pick"].contains(&command)
    }

    fn is_amendment(&self) -> bool {
        ["(amend)", "(reword)", "(squash)", "(fixup)"].iter().any(|step| self.action().ends_with(step))
    }
}

pub struct Walk<'a> {
    pub git: &'a Git,
    /// HEAD at the start.
    pub start: &'a str,
    /// Commits of the child's own that no log tells of, each with its base.
    pub own: HashMap<String, Base>,
}

impl Walk<'_> {
    /// `logs` are the refs whose logs lead to `head`, the most telling first. `None` is a branch with no commit yet.
    pub async fn to(mut self, head: Option<&str>, logs: &[&str]) -> Result<Moves> {
        let mut base = Base { commit: self.start.to_owned(), doubtful: Vec::new() };
        let Some(head) = head else {
            return Ok(Moves { base: Base { commit: self.no_files().await?, ..base }, left: Vec::new() });
        };
        let (mut at, mut left) = (self.start.to_owned(), Vec::new());
        let unlogged = Entry { commit: head.to_owned(), parents: Vec::new(), message: String::new() };
        for entry in self.entries(logs).await?.into_iter().chain([unlogged]) {
            if entry.commit == at {
                continue;
            }
            if entry.has_made_its_commit() {
                base.commit = self.after_commit(base.commit, &entry).await?;
                self.own.insert(entry.commit.clone(), base.clone());
            } else {
                left.extend((entry.action() == "checkout" && self.own.contains_key(&at)).then_some(at));
                let mut next = self.base_of(&entry.commit);
                if !entry.moves_the_files() {
                    let is_in_doubt = base.commit != self.start && base.commit != next.commit;
                    next.doubtful.extend(is_in_doubt.then_some(base.commit));
                }
                next.doubtful.extend(base.doubtful);
                next.doubtful.sort();
                next.doubtful.dedup();
                base = next;
            }
            at = entry.commit;
        }
        Ok(Moves { base, left })
    }

    fn base_of(&self, commit: &str) -> Base {
        self.own.get(commit).cloned().unwrap_or_else(|| Base { commit: commit.to_owned(), doubtful: Vec::new() })
    }

    /// What a merge brought in is no more the child's edit than what it started with.
    async fn after_commit(&self, mut base: String, entry: &Entry) -> Result<String> {
        if entry.is_amendment() {
            return Ok(base);
        }
        if entry.parents.is_empty() {
            return self.no_files().await;
        }
        for other in entry.parents[1..].iter().map(|parent| self.base_of(parent).commit) {
            if other == base {
                continue;
            }
            let merge = ["merge-tree", "--write-tree", "--allow-unrelated-histories", &base, &other];
            let output = self.git.output(&merge, &[]).await?;
            base = match String::from_utf8_lossy(&output.stdout).lines().next().filter(|_| output.code <= 1) {
                Some(tree) => self.git.commit(tree, &[&base, &other], "The base of a subagent's work").await?,
                // Git before 2.38 cannot merge in memory.
                None => return Ok(entry.commit.clone()),
            };
        }
        Ok(base)
    }

    async fn no_files(&self) -> Result<String> {
        self.git.commit(&self.git.line(&["mktree"]).await?, &[], "No files").await
    }

    /// Oldest first, from the start on.
    async fn entries(&self, logs: &[&str]) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for name in logs {
            let list = ["log", "--walk-reflogs", "--no-show-signature", "--format=%H %P%x09%gs", name, "--"];
            for line in String::from_utf8_lossy(&self.git.output(&list, &[]).await?.stdout).lines() {
                let (commits, message) = line.split_once('\t').unwrap_or((line, ""));
                let mut commits = commits.split_whitespace().map(str::to_owned);
                let commit = commits.next().unwrap_or_default();
                entries.push(Entry { commit, parents: commits.collect(), message: message.to_owned() });
            }
            if let Some(start) = entries.iter().rposition(|entry| entry.commit == self.start) {
                entries.truncate(start);
                break;
            }
        }
        entries.reverse();
        Ok(entries)
    }
}
