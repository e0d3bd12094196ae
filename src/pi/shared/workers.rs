//! The workers of one host, and which of them a session goes to.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::session::SharedSession;
use super::worker::{Lease, Worker};
use crate::pi::helper;
use crate::pi::launch::Launch;
use crate::pi::session::{ChildSession, Closing};
use crate::pi::start::{CORES, Responder};

/// Each takes about 150 MB.
const MAX_WORKERS: usize = 8;

pub struct Workers {
    all: Mutex<Vec<Worker>>,
    tasks: TaskTracker,
}

impl Workers {
    pub fn new(tasks: TaskTracker) -> Self {
        Self { all: Mutex::default(), tasks }
    }

    fn all(&self) -> MutexGuard<'_, Vec<Worker>> {
        let mut all = self.all.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|worker| !worker.is_retired());
        all
    }

    /// A place in the least loaded worker, which may still be starting.
    pub fn lease(&self, launch: &Launch) -> Lease {
        let mut all = self.all();
        let fit: Vec<_> = all.iter().filter(|worker| worker.pi == launch.pi).collect();
        let lease =
            fit.iter().min_by_key(|worker| (!worker.is_ready(), worker.sessions())).map(|worker| worker.lease());
        if lease.is_some() && wants_another(fit.iter().map(|worker| worker.is_busy()), *CORES) {
            // For the sessions to come. This one does not wait for it.
            all.push(Worker::start(launch.clone(), &self.tasks));
        }
        lease.unwrap_or_else(|| {
            let worker = Worker::start(launch.clone(), &self.tasks);
            let lease = worker.lease();
            all.push(worker);
            lease
        })
    }

    /// Starts a worker if there is none. If it is ready before its first call, it loads what that call will need.
    pub fn warm_up(&self, launch: Launch) {
        if self.all().iter().any(|worker| worker.pi == launch.pi) {
            return;
        }
        let mut lease = self.lease(&launch);
        self.tasks.spawn(async move {
            if lease.ready().await.is_err() || lease.has_company() {
                return;
            }
            let never = CancellationToken::new();
            let Ok(mut session) = SharedSession::open(lease, &launch, None, &never).await else { return };
            let _ = session.request(helper::rehearsal(), &never).await;
            Box::new(session).close(Closing::Unused).await;
        });
    }

    /// Ends the workers that were started for a call that never came.
    pub fn release_unused(&self) {
        self.all().iter().filter(|worker| !worker.has_had_a_call()).for_each(Worker::end);
    }

    pub fn retire_all(&self) {
        self.all().iter().for_each(Worker::end);
    }
}

/// A worker uses one core, and one is left for the parent and for the children's commands.
fn wants_another(mut are_busy: impl ExactSizeIterator<Item = bool>, cores: usize) -> bool {
    are_busy.len() < cores.saturating_sub(1).min(MAX_WORKERS) && are_busy.all(|is_busy| is_busy)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_worker_starts_when_all_are_busy_and_a_core_is_free() {
        let wants = |busy: &[bool], cores| wants_another(busy.iter().copied(), cores);
        assert!(wants(&[true], 4) && wants(&[true, true], 4));
        assert!(!wants(&[true, false], 4));
        assert!(!wants(&[true], 2) && !wants(&[true; 3], 4) && !wants(&[true; MAX_WORKERS], 64));
    }
}
