//! Decides which calls of a resumed run return an earlier run's result.
//!
//! 1. A call's `key` covers all that its child would be given and nothing about when it was made, so the order of
//!    calls does not matter, and a changed result changes the keys of its dependants.
//! 2. As a call ends, `recording` lists what it depends on. As the run ends, `end_state` notes the `state` of all that.
//! 3. Before a resume starts any child, `judge` finds the calls whose dependencies someone else has changed.

mod end_state;
mod forecast;
mod judge;
mod key;
mod recording;
mod repository;
mod state;
mod upgrade;
mod work;

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

pub use self::end_state::note_end_state;
pub use self::forecast::forecast;
use self::judge::{Freshness, Judge, Shift};
pub use self::key::Key;
pub use self::recording::CallStart;
pub use self::repository::root_of;
use self::upgrade::OldKeys;
use super::folder::{
    Basis, Digest, EndState, Folder, HandoffReport, JournalLine, ReplayVerdict, WorkflowRecord, stored_record,
};
use crate::error::{Result, refuse};
use crate::runs::Status;
use crate::store::AgentDir;
use crate::worktree::{bulk, is_work_lost};

/// Ends the search even if someone has edited the records into a ring.
const MAX_ANCESTORS: usize = 16;

/// The settled calls of the run that is resumed.
#[derive(Default)]
pub struct Earlier {
    calls: Mutex<Calls>,
    handoffs: Vec<HandoffReport>,
}

#[derive(Default)]
struct Calls {
    /// For each key, its unused successes in call order.
    successes: HashMap<Digest, VecDeque<Success>>,
    failures: HashSet<Digest>,
    old_keys: OldKeys,
}

pub struct Success {
    pub line: JournalLine,
    pub basis: Basis,
    /// Where its files are.
    pub results: PathBuf,
    freshness: Freshness,
    /// Whether it left work in a worktree, which has gone without being applied.
    is_work_lost: bool,
}

struct StoredRun {
    folder: Folder,
    record: WorkflowRecord,
    /// In the order in which they settled.
    lines: Vec<JournalLine>,
    end_state: EndState,
    /// The files of the checkout that have the work of its worktrees.
    arrived: HashSet<PathBuf>,
    shifts: Vec<Shift>,
    /// The ids of the calls whose work is lost.
    without_work: HashSet<usize>,
}

impl StoredRun {
    fn read(folder: Folder, record: WorkflowRecord) -> Result<Self> {
        let lines = folder.journal()?;
        let mut end_state =
            folder.end_state().unwrap_or_else(|| EndState { awaited: work::awaited(&lines), ..EndState::default() });
        let arrived = work::note_arrivals(&lines, &mut end_state.awaited);
        let is_lost = |line: &&JournalLine| line.call.kept_work().is_some_and(|work| is_work_lost(&work.path));
        let without_work = lines.iter().filter(is_lost).map(|line| line.call.id).collect();
        Ok(Self { shifts: Shift::all_of(&record, &lines), folder, record, lines, end_state, arrived, without_work })
    }

    /// A resume that stopped early has not reached all that it could have replayed. Its own earlier
    /// run is read too, so that one more slip in a script does not cost the work of the first.
    fn with_ancestors(folder: Folder, record: WorkflowRecord, agent_dir: &AgentDir) -> Result<Vec<Self>> {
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
}

impl Earlier {
    pub async fn load(folder: Folder, record: WorkflowRecord, agent_dir: &AgentDir) -> Result<Self> {
        if record.status == Status::Running {
            refuse!(Busy, "Run {} is still in progress. Wait for it, or stop it, before you resume it.", folder.id);
        }
        let own_dir = agent_dir.clone();
        let (mut calls, mut handoffs, mut shifts) = (Calls::default(), Vec::new(), Vec::new());
        for mut run in bulk(move || StoredRun::with_ancestors(folder, record, &own_dir)).await? {
            let recorded: HashSet<_> =
                run.lines.iter().filter(|line| line.basis.is_some()).map(|line| line.call.id).collect();
            upgrade::presume_bases(&mut run.lines, &run.record, agent_dir).await;
            shifts.extend(run.shifts);
            let mut judge = Judge::new(&run.record, run.end_state, run.arrived, &shifts, agent_dir).await;
            run.lines.sort_by_key(|line| line.call.id);
            let mut successes: HashMap<_, VecDeque<_>> = HashMap::new();
            for mut line in run.lines {
                let is_success = line.call.is_ok() && line.stored.is_some();
                let (Some(key), Some(basis), true) = (line.key.clone(), line.basis.take(), is_success) else {
                    calls.failures.extend(line.key);
                    continue;
                };
                handoffs.extend(line.call.handoff.clone());
                let freshness = match recorded.contains(&line.call.id) {
                    true => judge.freshness(&line, &basis).await,
                    false => Freshness::of(Some(!basis.is_stale)),
                };
                let (results, is_work_lost) = (run.folder.results(), run.without_work.contains(&line.call.id));
                successes.entry(key).or_default().push_back(Success { line, basis, results, freshness, is_work_lost });
            }
            successes.into_iter().for_each(|(key, found)| calls.add_older(key, found));
        }
        Ok(Self { calls: Mutex::new(calls), handoffs })
    }

    /// What each successful call was shown, whether or not it has been replayed.
    pub fn handoffs(&self) -> &[HandoffReport] {
        &self.handoffs
    }

    /// Makes the lines that hold an old spelling of `key` answer to today's.
    pub fn upgrade(&self, key: &Key) {
        let mut calls = self.calls.lock().unwrap_or_else(PoisonError::into_inner);
        let old = calls.old_keys.of(key);
        if let Some(found) = calls.successes.remove(&old) {
            calls.add_older(Digest::of(key), found);
        }
        if calls.failures.remove(&old) {
            calls.failures.insert(Digest::of(key));
        }
    }

    pub fn knows(&self, key: &Digest) -> bool {
        let calls = self.calls.lock().unwrap_or_else(PoisonError::into_inner);
        calls.successes.contains_key(key) || calls.failures.contains(key)
    }

    /// Uses up the next line that has `key`, and returns it if it may be replayed.
    /// `wish` is the call's `replay` option.
    pub fn take(&self, key: &Digest, wish: Option<bool>) -> (ReplayVerdict, Option<Success>) {
        let mut calls = self.calls.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(mut success) = calls.successes.get_mut(key).and_then(VecDeque::pop_front) else {
            return (
                if calls.failures.contains(key) { ReplayVerdict::FailedBefore } else { ReplayVerdict::Unmatched },
                None,
            );
        };
        let verdict = match wish {
            Some(false) => ReplayVerdict::Declined,
            Some(true) => ReplayVerdict::Replayed,
            None => success.verdict(),
        };
        // The new run will note the files as they are by its end, which must not make this result look fresh.
        success.basis.is_stale = success.freshness != Freshness::Same;
        (verdict, verdict.is_replay().then_some(success))
    }
}

impl Calls {
    /// A later run's lines stand for the first of `found`.
    fn add_older(&mut self, key: Digest, found: VecDeque<Success>) {
        let known = self.successes.entry(key).or_default();
        known.extend(found.into_iter().skip(known.len()));
    }
}

impl Success {
    fn verdict(&self) -> ReplayVerdict {
        match self.freshness {
            _ if self.is_work_lost => ReplayVerdict::WorkGone,
            Freshness::Same if self.basis.is_partial => ReplayVerdict::ReplayedUnchecked,
            Freshness::Same => ReplayVerdict::Replayed,
            _ if self.basis.is_presumed && !self.line.can_write => ReplayVerdict::ReplayedStale,
            Freshness::Unknown => ReplayVerdict::CouldNotTell,
            Freshness::Changed if self.line.can_write => ReplayVerdict::RepositoryChanged,
            Freshness::Changed => ReplayVerdict::FilesChanged,
        }
    }
}
