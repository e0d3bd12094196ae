//! The list of workers, and which of them a session goes to.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio_util::task::TaskTracker;

use super::worker::{Capacity, Lease, Worker};
use crate::pi::launch::Launch;
use crate::pi::process::PiProcess;
use crate::pi::start::{CORES, STARTS_PER_CORE};

/// Each takes about 150 MB.
const MAX_SHARED: usize = 8;
/// A parent that exits as soon as it has its result should not start a Pi on its way out.
const KEEPING_DELAY: Duration = Duration::from_millis(300);

#[derive(Default)]
pub struct Workers {
    all: Mutex<Vec<Worker>>,
    /// One watches over each worker.
    pub tasks: TaskTracker,
}

fn fit<'a>(all: &'a [Worker], capacity: Capacity, launch: &Launch) -> Vec<&'a Worker> {
    all.iter().filter(|worker| worker.capacity == capacity && worker.can_serve(launch)).collect()
}

impl Workers {
    fn all(&self) -> MutexGuard<'_, Vec<Worker>> {
        let mut all = self.all.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|worker| !worker.is_retired());
        all
    }

    pub fn has_shared(&self, launch: &Launch) -> bool {
        !fit(&self.all(), Capacity::Shared, launch).is_empty()
    }

    /// A hold on the least loaded shared worker, which may still be starting.
    pub fn lease(&self, launch: &Launch) -> Lease {
        let mut all = self.all();
        let fit = fit(&all, Capacity::Shared, launch);
        let lease =
            fit.iter().min_by_key(|worker| (!worker.is_ready(), worker.sessions())).map(|worker| worker.lease());
        if lease.is_some() && wants_another(fit.iter().map(|worker| worker.is_busy()), *CORES) {
            // For the sessions to come. This one does not wait for it.
            all.push(Worker::shared(launch.clone(), &self.tasks));
        }
        lease.unwrap_or_else(|| {
            let worker = Worker::shared(launch.clone(), &self.tasks);
            let lease = worker.lease();
            all.push(worker);
            lease
        })
    }

    /// The process of the oldest spare, which may still be starting.
    pub fn take_spare(&self, launch: &Launch) -> Option<PiProcess> {
        fit(&self.all(), Capacity::Alone, launch).first()?.take_spare()
    }

    /// Has a spare ready for a call that is on its way. No more than `room` such calls could start now.
    pub fn prestart(&self, launch: Launch, room: usize) {
        let mut all = self.all();
        let spares = fit(&all, Capacity::Alone, &launch);
        if let Some(kept) = spares.iter().find(|spare| spare.outlives_turn()) {
            kept.set_outlives_turn(false);
        } else if spares.len() < room.min(*CORES * STARTS_PER_CORE) {
            all.push(Worker::spare(launch, Duration::ZERO, &self.tasks));
        }
    }

    /// Has one spare ready for the next delegation, whenever that may be.
    pub fn keep_a_spare(&self, launch: Launch) {
        let mut all = self.all();
        let (spares, outdated): (Vec<_>, Vec<_>) =
            all.iter().filter(|worker| worker.capacity == Capacity::Alone).partition(|spare| spare.can_serve(&launch));
        outdated.into_iter().filter(|spare| spare.outlives_turn()).for_each(Worker::end);
        if let Some(spare) = spares.into_iter().max_by_key(|spare| spare.outlives_turn()) {
            return spare.set_outlives_turn(true);
        }
        let spare = Worker::spare(launch, KEEPING_DELAY, &self.tasks);
        spare.set_outlives_turn(true);
        all.push(spare);
    }

    /// Ends the workers that were started for a call that never came.
    pub fn end_unused(&self) {
        self.all().iter().filter(|worker| !worker.outlives_turn()).for_each(Worker::end);
    }

    pub async fn end_all(&self) {
        self.all().iter().for_each(Worker::end);
        self.tasks.close();
        self.tasks.wait().await;
    }
}

/// A worker uses one core, and one is left for the parent and for the children's commands.
fn wants_another(mut are_busy: impl ExactSizeIterator<Item = bool>, cores: usize) -> bool {
    are_busy.len() < cores.saturating_sub(1).min(MAX_SHARED) && are_busy.all(|is_busy| is_busy)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_worker_starts_when_all_are_busy_and_a_core_is_free() {
        let wants = |busy: &[bool], cores| wants_another(busy.iter().copied(), cores);
        assert!(wants(&[true], 4) && wants(&[true, true], 4));
        assert!(!wants(&[true, false], 4));
        assert!(!wants(&[true], 2) && !wants(&[true; 3], 4) && !wants(&[true; MAX_SHARED], 64));
    }
}
