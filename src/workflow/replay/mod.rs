//! Decides which calls of a resumed run return an earlier run's result.
//!
//! A call's key covers all that its child would be given and nothing about when it was made, so
//! the order of calls does not matter, and a changed result changes the keys of its dependants.
//!
//! No call waits for a look at its repository. A run takes fingerprints once, as it ends. One that had
//! no chance to is judged by time: what changed while it lived is its own work, finished or not.

pub mod repository;

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, UNIX_EPOCH};

use super::folder::{Digest, Folder, JournalLine, Record, Report, Verdict, stored_record};
use crate::error::{Result, refuse};
use crate::runs::Status;
use crate::store::{AgentDir, blocking};

/// Ends the search even if someone has edited the records into a ring.
const MAX_ANCESTORS: usize = 16;

/// The settled calls of the run that is resumed.
#[derive(Default)]
pub struct Earlier {
    /// For each key, its unused successes in call order.
    successes: Mutex<HashMap<Digest, VecDeque<Success>>>,
    failures: HashSet<Digest>,
    handoffs: Vec<Report>,
}

pub struct Success {
    pub line: JournalLine,
    /// Where its files are.
    pub results: PathBuf,
    /// Whether its repository has changed since its child worked there.
    is_stale: bool,
    /// Whether it left work in a worktree that is no longer there.
    is_work_gone: bool,
}

struct StoredRun {
    folder: Folder,
    record: Record,
    /// In the order in which they settled.
    lines: Vec<JournalLine>,
    /// The ids of the calls whose kept worktree is no longer there.
    without_work: HashSet<usize>,
}

impl StoredRun {
    fn read(folder: Folder, record: Record) -> Result<Self> {
        let lines = folder.journal()?;
        let is_gone = |line: &&JournalLine| line.call.kept_work().is_some_and(|work| !work.path.is_dir());
        let without_work = lines.iter().filter(is_gone).map(|line| line.call.id).collect();
        Ok(Self { folder, record, lines, without_work })
    }

    /// A resume that stopped early has not reached all that it could have replayed. Its own earlier
    /// run is read too, so that one more slip in a script does not cost the work of the first.
    fn with_ancestors(folder: Folder, record: Record, agent_dir: &AgentDir) -> Result<Vec<Self>> {
        let mut runs = vec![Self::read(folder, record)?];
        while runs.len() <= MAX_ANCESTORS
            && let Some(Self { record: latest, .. }) = runs.last()
            && latest.status != Status::Done
            && let Some(Ok((folder, record))) = latest.resumed_from.as_ref().map(|id| stored_record(agent_dir, id))
        {
            runs.push(Self::read(folder, record)?);
        }
        Ok(runs)
    }

    /// The roots of the repositories that someone else has changed since, or of which git cannot tell.
    async fn changed_repositories(&self, agent_dir: &AgentDir) -> HashSet<PathBuf> {
        let seen = self.lines.iter().flat_map(|line| &line.repository).chain(&self.record.repositories);
        let last_seen: HashMap<_, _> = seen.map(|seen| (&seen.root, &seen.fingerprint)).collect();
        let ended_at = UNIX_EPOCH + Duration::from_millis(self.record.ended_at.unwrap_or_default());
        let mut changed = HashSet::new();
        for (root, fingerprint) in last_seen {
            let is_same = fingerprint.is_some() && *fingerprint == repository::fingerprint(root, agent_dir).await;
            let is_final = self.record.repositories.iter().any(|seen| seen.root == *root && seen.fingerprint.is_some());
            if !is_same && (is_final || !repository::is_untouched_since(root, ended_at, agent_dir).await) {
                changed.insert(root.clone());
            }
        }
        changed
    }
}

impl Earlier {
    pub async fn load(folder: Folder, record: Record, agent_dir: &AgentDir) -> Result<Self> {
        if record.status == Status::Running {
            refuse!("Run {} is still in progress. Wait for it, or stop it, before you resume it.", folder.id);
        }
        let own_dir = agent_dir.clone();
        let mut earlier = Self::default();
        for run in blocking(move || StoredRun::with_ancestors(folder, record, &own_dir)).await? {
            let changed = run.changed_repositories(agent_dir).await;
            earlier.add(run, &changed);
        }
        Ok(earlier)
    }

    fn add(&mut self, mut run: StoredRun, changed: &HashSet<PathBuf>) {
        run.lines.sort_by_key(|line| line.call.id);
        let mut successes: HashMap<_, Vec<_>> = HashMap::new();
        for line in run.lines {
            let Some(key) = line.key.clone().filter(|_| line.stored.is_some()) else {
                self.failures.extend(line.key);
                continue;
            };
            self.handoffs.extend(line.call.handoff.clone());
            let is_stale = line.call.replay == Some(Verdict::ReplayedStale)
                || line.repository.as_ref().is_some_and(|repository| changed.contains(&repository.root));
            let is_work_gone = run.without_work.contains(&line.call.id);
            successes.entry(key).or_default().push(Success {
                line,
                results: run.folder.results(),
                is_stale,
                is_work_gone,
            });
        }
        for (key, found) in successes {
            // A later run's lines stand for the first of these.
            let known = self.successes.get_mut().unwrap_or_else(PoisonError::into_inner).entry(key).or_default();
            known.extend(found.into_iter().skip(known.len()));
        }
    }

    /// What each successful call was shown, whether or not it has been replayed.
    pub fn handoffs(&self) -> &[Report] {
        &self.handoffs
    }

    /// Uses up the next line that has `key`, and returns it if it may be replayed.
    /// `wish` is the call's `replay` option.
    pub fn take(&self, key: &Digest, wish: Option<bool>) -> (Verdict, Option<Success>) {
        let mut successes = self.successes.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(success) = successes.get_mut(key).and_then(VecDeque::pop_front) else {
            return (if self.failures.contains(key) { Verdict::FailedBefore } else { Verdict::Unmatched }, None);
        };
        let verdict = match wish {
            Some(false) => Verdict::Declined,
            Some(true) => Verdict::Replayed,
            None if success.is_work_gone => Verdict::WorkGone,
            None if success.line.repository.is_none() => Verdict::ReplayedUnchecked,
            None if !success.is_stale => Verdict::Replayed,
            None if success.line.can_write => Verdict::RepositoryChanged,
            None => Verdict::ReplayedStale,
        };
        (verdict, verdict.is_replay().then_some(success))
    }
}
