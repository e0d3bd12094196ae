//! Decides which calls of a resumed run return an earlier run's result.
//!
//! A call's key covers all that its child would be given and nothing about when it was made, so
//! the order of calls does not matter, and a changed result changes the keys of its dependants.

mod repository;

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

pub use repository::{Repositories, Repository};

use super::digest::Digest;
use super::folder::Folder;
use super::journal::{self, Entry};
use crate::error::{Result, refuse};
use crate::store::AgentDir;
use crate::subagent::Status;

/// Why a call was replayed, or was not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Replayed,
    ReplayedStale,
    ReplayedUnchecked,
    Unmatched,
    FailedBefore,
    Operator,
    Declined,
    RepositoryChanged,
    WorkGone,
}

impl Verdict {
    pub fn is_replay(self) -> bool {
        matches!(self, Self::Replayed | Self::ReplayedStale | Self::ReplayedUnchecked)
    }

    /// Follows a number of calls.
    pub fn explanation(self) -> Option<&'static str> {
        Some(match self {
            Self::Replayed => return None,
            Self::ReplayedStale => "may be out of date (warning: the repository has changed since)",
            Self::ReplayedUnchecked => "outside git, where nothing could be checked",
            Self::Unmatched => "new, unfinished or with changed inputs",
            Self::FailedBefore => "failed before",
            Self::Operator => "of an operator",
            Self::Declined => "with replay: false",
            Self::RepositoryChanged => "could write and the repository has changed",
            Self::WorkGone => "whose result file or worktree is gone",
        })
    }
}

/// What an earlier run has to offer.
pub struct Earlier {
    pub folder: Folder,
    /// For each key, its unused successes in call order.
    successes: Mutex<HashMap<Digest, VecDeque<Entry>>>,
    failures: HashSet<Digest>,
    /// The roots of the repositories that differ from what the run last recorded.
    changed: HashSet<PathBuf>,
}

impl Earlier {
    pub async fn load(folder: Folder, agent_dir: &AgentDir) -> Result<Self> {
        let record = folder.record()?;
        if record.status == Status::Running {
            refuse!("Run {} is still in progress. Wait for it, or stop it, before you resume it.", folder.id);
        }
        let entries = journal::read_in_order(&folder.path)?;
        let sightings = entries.iter().filter_map(|entry| entry.repository.clone()).chain(record.repositories);
        let last_seen: HashMap<_, _> = sightings.map(|seen| (seen.root.clone(), seen)).collect();
        let mut changed = HashSet::new();
        for (root, seen) in last_seen {
            if !seen.is_unchanged(agent_dir).await {
                changed.insert(root);
            }
        }
        Ok(Self::new(folder, entries, changed))
    }

    fn new(folder: Folder, mut entries: Vec<Entry>, changed: HashSet<PathBuf>) -> Self {
        entries.sort_by_key(|entry| entry.agent.id);
        let (mut successes, mut failures) = (HashMap::<_, VecDeque<_>>::new(), HashSet::new());
        for entry in entries {
            match entry.key.clone() {
                Some(key) if entry.stored.is_some() => successes.entry(key).or_default().push_back(entry),
                key => failures.extend(key),
            }
        }
        Self { folder, successes: Mutex::new(successes), failures, changed }
    }

    /// Uses up the next line that has `key`, and returns it if it may be replayed.
    /// `wish` is the call's `replay` option.
    pub fn take(&self, key: &Digest, wish: Option<bool>) -> (Verdict, Option<Entry>) {
        let mut successes = self.successes.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(entry) = successes.get_mut(key).and_then(VecDeque::pop_front) else {
            return (if self.failures.contains(key) { Verdict::FailedBefore } else { Verdict::Unmatched }, None);
        };
        let is_work_gone = entry.agent.worktree.as_ref().is_some_and(|work| !work.removed && !work.path.is_dir());
        let verdict = match (wish, &entry.repository) {
            (Some(false), _) => Verdict::Declined,
            (Some(true), _) => Verdict::Replayed,
            (None, _) if is_work_gone => Verdict::WorkGone,
            (None, None) => Verdict::ReplayedUnchecked,
            (None, Some(repository)) if !self.changed.contains(&repository.root) => Verdict::Replayed,
            (None, Some(_)) if entry.can_write => Verdict::RepositoryChanged,
            (None, Some(_)) => Verdict::ReplayedStale,
        };
        (verdict, verdict.is_replay().then_some(entry))
    }
}
