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
use super::folder::{Folder, stored_record};
use super::journal::{self, Entry};
use super::record::Record;
use crate::error::{Result, refuse};
use crate::store::AgentDir;
use crate::subagent::Status;

/// Ends the search even if someone has edited the records into a ring.
const MAX_ANCESTORS: usize = 16;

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

/// What earlier runs have to offer.
#[derive(Default)]
pub struct Earlier {
    /// For each key, its unused successes in call order.
    offers: Mutex<HashMap<Digest, VecDeque<Offer>>>,
    failures: HashSet<Digest>,
}

pub struct Offer {
    pub entry: Entry,
    /// Where its files are.
    pub results: PathBuf,
    /// Whether its repository differs from what its run last recorded.
    is_stale: bool,
}

impl Earlier {
    /// A resume that stopped early has not reached all that it could have replayed. Its own earlier
    /// run is read too, so that one more slip in a script does not cost the work of the first.
    pub async fn load(folder: &Folder, agent_dir: &AgentDir) -> Result<Self> {
        let mut record = folder.record()?;
        if record.status == Status::Running {
            refuse!("Run {} is still in progress. Wait for it, or stop it, before you resume it.", folder.id);
        }
        let mut earlier = Self::default();
        earlier.add(folder, &record, agent_dir).await?;
        for _ in 0..MAX_ANCESTORS {
            let ancestor = record.resumed_from.as_ref().filter(|_| record.status != Status::Done);
            let Some(Ok((folder, before))) = ancestor.map(|run_id| stored_record(agent_dir, run_id)) else { break };
            earlier.add(&folder, &before, agent_dir).await?;
            record = before;
        }
        Ok(earlier)
    }

    async fn add(&mut self, folder: &Folder, record: &Record, agent_dir: &AgentDir) -> Result<()> {
        let mut entries = journal::read(&folder.path)?;
        let sightings = entries.iter().flat_map(|entry| &entry.repository).chain(&record.repositories);
        let last_seen: HashMap<_, _> = sightings.map(|seen| (&seen.root, seen)).collect();
        let mut changed = HashSet::new();
        for (root, seen) in last_seen {
            if !seen.is_unchanged(agent_dir).await {
                changed.insert(root.clone());
            }
        }

        entries.sort_by_key(|entry| entry.agent.id);
        let mut successes: HashMap<_, Vec<_>> = HashMap::new();
        for entry in entries {
            let is_stale = entry.repository.as_ref().is_some_and(|repository| changed.contains(&repository.root));
            match entry.key.clone() {
                Some(key) if entry.stored.is_some() => {
                    successes.entry(key).or_default().push(Offer { entry, results: folder.results(), is_stale });
                }
                key => self.failures.extend(key),
            }
        }
        for (key, offers) in successes {
            // A later run's lines stand for the first of these.
            let known = self.offers.get_mut().unwrap_or_else(PoisonError::into_inner).entry(key).or_default();
            known.extend(offers.into_iter().skip(known.len()));
        }
        Ok(())
    }

    /// Uses up the next line that has `key`, and returns it if it may be replayed.
    /// `wish` is the call's `replay` option.
    pub fn take(&self, key: &Digest, wish: Option<bool>) -> (Verdict, Option<Offer>) {
        let mut offers = self.offers.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(offer) = offers.get_mut(key).and_then(VecDeque::pop_front) else {
            return (if self.failures.contains(key) { Verdict::FailedBefore } else { Verdict::Unmatched }, None);
        };
        let Entry { agent, repository, can_write, .. } = &offer.entry;
        let is_work_gone = agent.worktree.as_ref().is_some_and(|work| !work.removed && !work.path.is_dir());
        let verdict = match wish {
            Some(false) => Verdict::Declined,
            Some(true) => Verdict::Replayed,
            None if is_work_gone => Verdict::WorkGone,
            None if repository.is_none() => Verdict::ReplayedUnchecked,
            None if !offer.is_stale => Verdict::Replayed,
            None if *can_write => Verdict::RepositoryChanged,
            None => Verdict::ReplayedStale,
        };
        (verdict, verdict.is_replay().then_some(offer))
    }
}
