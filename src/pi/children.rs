//! The provider of real children. It gives each a session in a worker if it can, and otherwise a process.

use std::sync::Arc;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::launch::Launch;
use super::own::OwnSession;
use super::session::{ChildSession, Failure, Opening, Provider};
use super::shared::{Rescuable, SharedSession, Workers};
use super::sharing;
use super::standby::Standbys;
use super::start::StartError;
use crate::settings::config::Config;

pub struct Children {
    workers: Workers,
    standbys: Arc<Standbys>,
    /// Each holds a process that has no child in it, or many.
    tasks: TaskTracker,
}

impl Default for Children {
    fn default() -> Self {
        let tasks = TaskTracker::new();
        Self { workers: Workers::new(tasks.clone()), standbys: Arc::new(Standbys::new(tasks.clone())), tasks }
    }
}

#[async_trait]
impl Provider for Children {
    async fn open(&self, wanted: Opening<'_>, cancel: &CancellationToken) -> Result<Box<dyn ChildSession>, Failure> {
        let launch = wanted.launch;
        let may_have_siblings = launch.hosting.has_parent_pi || wanted.workflow.is_some();
        if may_have_siblings && launch.sharing().is_ok() {
            match Rescuable::open(self.workers.lease(launch), launch, &wanted.session, cancel).await {
                Ok(session) => return Ok(Box::new(session)),
                Err(StartError::Cancelled) => return Err(Failure::Cancelled),
                // A Pi of its own either can do it, or says in Pi's words why not.
                Err(error) => tracing::debug!(%error, "a worker did not take the session"),
            }
        }
        Ok(Box::new(OwnSession::open(&self.standbys, wanted, cancel).await?))
    }

    fn prepare(&self, launch: Launch, config: &Config, room: usize) {
        if !config.early_start {
            return;
        }
        match launch.sharing() {
            Ok(_) => self.workers.warm_up(launch),
            Err(_) => self.standbys.announce(launch, room),
        }
    }

    fn release_unused(&self) {
        self.standbys.release_unused();
        self.workers.release_unused();
    }

    async fn shut_down(&self) {
        self.standbys.release_all();
        self.workers.retire_all();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

/// Whether children like this share a process, and why, in a few sentences. It may start a worker to find out.
pub async fn explain_sharing(launch: &Launch) -> String {
    let mut refusal = None;
    if launch.hosting.sharing.is_ok() {
        let children = Children::default();
        let opened = SharedSession::open(children.workers.lease(launch), launch, None, &CancellationToken::new()).await;
        refusal = opened.err().map(|error| match error {
            StartError::Refused(reason) => reason,
            error => error.to_string(),
        });
        children.shut_down().await;
    }
    sharing::explain(&launch.hosting.sharing, refusal.as_deref())
}
