//! The processes of a session, found by a [`Tracker`] as a keeper finds those of a whole tree.

use std::ffi::OsString;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError, Weak};
use std::time::Duration;

use sysinfo::{Pid, ProcessStatus};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

use super::{JOIN, Members, exec};
use crate::tree::table::{Table, is_among};
use crate::tree::unix::{MARKER_VARIABLE, Targets, Tracker, new_marker, read_with_markers, rest_after, sweep};
use crate::tree::{Process, Release, Tree};

/// Keeps the trackers of all sessions in one tree up to date, from one reading of the table.
pub struct Survey {
    pub keeper: Pid,
    marker: String,
    table: Mutex<Table>,
    trackers: Mutex<Vec<Weak<Mutex<Tracker>>>>,
    looking: Once,
}

impl Survey {
    pub fn of(tree: &Tree) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            keeper: tree.keeper,
            marker: tree.marker.clone(),
            table: Mutex::new(Table::new()?),
            trackers: Mutex::default(),
            looking: Once::new(),
        }))
    }

    pub fn track(self: &Arc<Self>) -> Tracked {
        let marker = new_marker(Some(&self.marker));
        let tracker = Arc::new(Mutex::new(Tracker::new(&marker, None)));
        locked(&self.trackers).push(Arc::downgrade(&tracker));
        self.looking.call_once(|| drop(tokio::spawn(keep_looking(Arc::downgrade(self)))));
        Tracked { marker, tracker, survey: Arc::clone(self) }
    }

    fn look(&self) {
        let mut trackers = Vec::new();
        locked(&self.trackers).retain(|tracker| tracker.upgrade().map(|tracker| trackers.push(tracker)).is_some());
        if !trackers.is_empty() {
            let mut table = locked(&self.table);
            let all = read_with_markers(&mut table);
            trackers.iter().for_each(|tracker| drop(locked(tracker).members(&all)));
        }
    }
}

async fn keep_looking(survey: Weak<Survey>) {
    let mut last_look = Duration::ZERO;
    loop {
        sleep(rest_after(last_look)).await;
        let (Some(survey), began) = (survey.upgrade(), Instant::now()) else { return };
        let _ = spawn_blocking(move || survey.look()).await;
        last_look = began.elapsed();
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Tracked {
    marker: String,
    tracker: Arc<Mutex<Tracker>>,
    survey: Arc<Survey>,
}

impl Members for Tracked {
    fn arguments(&self) -> [String; 2] {
        [JOIN.to_owned(), self.marker.clone()]
    }

    fn variable(&self) -> Option<(String, String)> {
        Some((MARKER_VARIABLE.to_owned(), self.marker.clone()))
    }

    fn leftovers(&self) -> io::Result<Vec<Process>> {
        let mut table = locked(&self.survey.table);
        let all = read_with_markers(&mut table);
        let members = locked(&self.tracker).members(&all);
        let is_worker =
            |parent: &sysinfo::Process| parent.parent() == Some(self.survey.keeper) && !members.has(parent.pid());
        let orphans = members.clone().without_family(|process| all.parent_of(process).is_some_and(is_worker));
        Ok(orphans.only(|process| process.status() != ProcessStatus::Zombie).describe())
    }

    fn end(&self, spared: &[Process]) -> io::Result<()> {
        Handle::current().block_on(sweep(|| {
            let mut table = locked(&self.survey.table);
            let all = read_with_markers(&mut table);
            Targets::new(&all, &locked(&self.tracker).members(&all).without_family(is_among(spared)))
        }));
        Ok(())
    }

    fn release(&self, leftovers: &[Process]) -> Release {
        Release::Tracked { marker: self.marker.clone(), leftovers: leftovers.to_vec() }
    }
}

/// The marker is set here, since whoever starts the command may give it an environment of their own.
pub fn run_as_member(marker: &OsString, command: &[OsString]) -> io::Error {
    exec(command, Some((MARKER_VARIABLE, marker)))
}
