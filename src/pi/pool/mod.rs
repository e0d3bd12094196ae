//! The workers of one host. A worker is a Pi that runs children's sessions, and `extension/worker/` is its other side.
//!
//! A shared worker runs many. A child that must be alone gets a worker for one, whose session is Pi's own.
//! A spare is such a worker before its child has come. No session is used twice.
//!
//! | Module | Job |
//! |---|---|
//! | `workers` | The list, and which worker a session goes to |
//! | `worker`, `folder` | One worker, the task that watches over it, and where it listens |
//! | `session` | One child's session, in a worker of either kind |
//! | `seat` | The way to a session in a shared worker |
//! | `rescue`, `trail` | How a session goes on when its shared worker is lost |
//! | `misfits`, `declined` | Extensions that cannot be kept apart, and calls that a shared worker would not take |

mod declined;
mod folder;
mod misfits;
mod rescue;
mod seat;
mod session;
mod trail;
mod worker;
mod workers;

use std::sync::Arc;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use self::declined::Declined;
pub use self::misfits::unchanged_misfits;
use self::seat::Seat;
use self::session::PooledSession;
use self::workers::Workers;
use super::channel::Channel;
use super::launch::Launch;
use super::pool_settings::Obstacle;
use super::session::{ChildSession, Closing, Failure, Opening, SessionSource};
use super::start::{FailedStart, StartError};
use crate::tree::Exit;

#[derive(Default)]
pub struct Pool {
    workers: Arc<Workers>,
    declined: Arc<Declined>,
}

impl Pool {
    fn expects_to_share(&self, launch: &Launch) -> bool {
        launch.pool.sharing.is_ok() && !self.declined.has(launch)
    }

    async fn open_session(
        &self,
        wanted: &Opening<'_>,
        cancel: &CancellationToken,
    ) -> Result<PooledSession, FailedStart> {
        let Opening { launch, session: file, is_in_workflow } = wanted;
        let may_have_siblings = launch.pool.has_parent_pi || *is_in_workflow;
        if launch.pool.sharing.is_err() || !may_have_siblings {
            return PooledSession::alone(&self.workers, launch, file, cancel).await;
        }
        let unshared = match PooledSession::shared(&self.workers, launch, file, cancel).await {
            Ok(session) => {
                self.declined.forget(launch);
                return Ok(session);
            }
            Err(error @ (StartError::Cancelled | StartError::Silent)) => return Err(error.into()),
            Err(error) => error,
        };
        tracing::debug!(%unshared, "a shared worker did not take the session");
        // A Pi of its own either can do it, or says in Pi's words why not.
        let mut alone = PooledSession::alone(&self.workers, launch, file, cancel).await;
        match (&mut alone, unshared) {
            (Ok(_), StartError::Refused(_)) => self.declined.remember(launch),
            // Only the shared worker knows which extension it was.
            (Err(FailedStart { error: StartError::Gone(exit), .. }), StartError::Gone(named @ Exit::EndedBy(_))) => {
                *exit = named;
            }
            _ => {}
        }
        alone
    }

    /// Starts a shared worker. If it is ready before its first call, it loads what that will need.
    /// It refuses there what it would refuse the call, in time for a spare to start.
    fn warm_up(&self, launch: Launch) {
        let lease = self.workers.lease(&launch);
        let (workers, declined) = (Arc::clone(&self.workers), Arc::clone(&self.declined));
        self.workers.tasks.spawn(async move {
            if lease.ready().await.is_err() || lease.has_company() {
                return;
            }
            let is_refused = matches!(Seat::warm(lease, &launch).await, Err(StartError::Refused(_)));
            // With no shared worker left, the turn is over.
            if is_refused && !declined.has(&launch) && workers.has_shared(&launch) {
                declined.remember(&launch);
                workers.prestart(launch, 1);
            }
        });
    }
}

#[async_trait]
impl SessionSource for Pool {
    async fn open(&self, wanted: Opening<'_>, cancel: &CancellationToken) -> Result<Box<dyn ChildSession>, Failure> {
        let mut session = self.open_session(&wanted, cancel).await?;
        let launch = wanted.launch;
        if launch.pool.keeps_a_spare
            && !wanted.is_in_workflow
            && launch.is_in_parents_folder()
            && !self.expects_to_share(launch)
        {
            session.leave_a_spare(&self.workers, launch);
        }
        Ok(Box::new(session))
    }

    fn prestart(&self, launch: Launch, room: usize) {
        if !self.expects_to_share(&launch) {
            self.workers.prestart(launch.clone(), room);
        }
        if launch.pool.sharing.is_ok() && !self.workers.has_shared(&launch) {
            self.warm_up(launch);
        }
    }

    fn release_unused(&self) {
        self.workers.end_unused();
    }

    async fn shut_down(&self) {
        self.workers.end_all().await;
    }
}

/// Why children do not share a worker. The text follows "because".
#[derive(Debug, thiserror::Error)]
pub enum Unshared {
    #[error(transparent)]
    Config(#[from] Obstacle),
    #[error("a shared worker cannot take it: {0}")]
    Refused(String),
}

/// Whether children like this share a worker. It may start one to find out.
pub async fn try_sharing(launch: &Launch) -> Result<(), Unshared> {
    launch.pool.sharing?;
    let workers = Workers::default();
    let outcome = match Seat::open(workers.lease(launch), launch, None, &CancellationToken::new()).await {
        Ok((seat, _)) => {
            Box::new(seat).close(Closing::Unused).await;
            Ok(())
        }
        Err(StartError::Refused(reason)) => Err(Unshared::Refused(reason)),
        Err(error) => Err(Unshared::Refused(error.to_string())),
    };
    workers.end_all().await;
    outcome
}
