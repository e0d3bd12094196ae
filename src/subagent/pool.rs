//! Idle children of one workflow run, which take its later calls in new sessions.
//!
//! A child is reused only for a call that it can serve exactly as a new one would.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use super::Plan;
use crate::backend::Child;
use crate::store::Lock;

/// Other extensions' state lives as long as the process, and so does whatever they leak.
const MAX_CALLS: u32 = 64;
const MAX_MEMORY_BYTES: u64 = 400 * 1024 * 1024;

#[derive(Default)]
pub struct Pool(Mutex<VecDeque<Idle>>);

struct Idle {
    child: Child,
    calls: u32,
    /// Pi can write to its last session until it has switched to the next.
    lock: Lock,
}

impl Pool {
    fn idle(&self) -> MutexGuard<'_, VecDeque<Idle>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A child that is ready for `plan`, and the number of calls that it has had.
    pub(super) async fn take(&self, plan: &Plan, cancel: &CancellationToken) -> Option<(Child, u32)> {
        let (idle, is_fit) = {
            let mut idle = self.idle();
            let fit = idle.iter().position(|idle| idle.child.launch().can_serve(&plan.launch));
            (idle.remove(fit.unwrap_or(0))?, fit.is_some())
        };
        // One makes way for the child about to start, so that processes never outnumber the run's concurrency.
        if !is_fit {
            idle.retire().await;
            return None;
        }
        let child = idle.child.adapt(Some(plan.session.path()), &plan.choice, cancel).await?;
        Some((child, idle.calls))
    }

    /// Gives the child back if it is not worth keeping.
    pub(super) async fn offer(&self, mut child: Child, calls: u32, lock: Lock) -> Option<(Child, Lock)> {
        if !child.takes_commands() || calls >= MAX_CALLS || child.memory_bytes().await > MAX_MEMORY_BYTES {
            return Some((child, lock));
        }
        self.idle().push_back(Idle { child, calls, lock });
        None
    }

    pub async fn close(&self) {
        let idle = std::mem::take(&mut *self.idle());
        join_all(idle.into_iter().map(Idle::retire)).await;
    }
}

impl Idle {
    async fn retire(self) {
        self.lock.announce_release();
        self.child.stop(false).await;
    }
}
