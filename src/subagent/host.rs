//! What all the calls of one process share, and what each call reads afresh.

use std::sync::Arc;
use std::thread::available_parallelism;

use serde_json::Value;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::slots::Slots;
use crate::backend::{Child, Failure, Launch};
use crate::config::Config;
use crate::error::Result;
use crate::events::Dialog;
use crate::parent::Parent;
use crate::policy::Policy;
use crate::runs::Registry;
use crate::store::AgentDir;
use crate::store::sessions::Session;

/// Starting Pi is all computing. More at once would only make each of them slow.
const STARTS_PER_CORE: usize = 2;

pub struct Host {
    pub agent_dir: AgentDir,
    /// Work that must finish before the process exits, such as ending a child.
    pub tasks: TaskTracker,
    pub runs: Registry,
    pub(super) slots: Slots,
    starts: Semaphore,
    questions: Option<mpsc::Sender<Question>>,
    shutdown: CancellationToken,
}

/// A child's dialog, on its way to the person at the parent.
#[derive(Debug)]
pub struct Question {
    pub label: String,
    pub dialog: Dialog,
    /// Dropping it cancels the dialog. It closes when the child no longer waits.
    pub answer: oneshot::Sender<Value>,
}

impl Host {
    /// With nowhere to send `questions`, every dialog is cancelled.
    pub fn new(agent_dir: AgentDir, questions: Option<mpsc::Sender<Question>>) -> Arc<Self> {
        Arc::new(Self {
            agent_dir,
            tasks: TaskTracker::new(),
            runs: Registry::default(),
            slots: Slots::default(),
            starts: Semaphore::new(available_parallelism().map_or(1, usize::from) * STARTS_PER_CORE),
            questions,
            shutdown: CancellationToken::new(),
        })
    }

    /// A token that a shutdown cancels too.
    pub fn cancel_token(&self) -> CancellationToken {
        self.shutdown.child_token()
    }

    /// Stops every run, and returns when no child is left.
    pub async fn shut_down(&self) {
        self.runs.shut_down();
        self.shutdown.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

/// The circumstances of one tool call.
pub struct Call {
    pub host: Arc<Host>,
    pub parent: Parent,
    pub config: Config,
    pub policy: Policy,
}

impl Call {
    pub fn new(host: &Arc<Host>, parent: Parent) -> Result<Self> {
        let config = Config::load(&host.agent_dir)?;
        let policy = Policy::load(&host.agent_dir, &parent)?;
        Ok(Self { host: Arc::clone(host), parent, config, policy })
    }

    /// Reads the config and the policy off the runtime's thread.
    pub async fn load(host: &Arc<Host>, parent: Parent) -> Result<Self> {
        let host = Arc::clone(host);
        crate::store::blocking(move || Self::new(&host, parent)).await
    }

    pub(super) async fn start_child(
        &self,
        launch: &Launch,
        session: &Session,
        cancel: &CancellationToken,
    ) -> Result<Child, Failure> {
        let _turn = cancel.run_until_cancelled(self.host.starts.acquire()).await.ok_or(Failure::Cancelled)?;
        Child::start(launch, Some(session.path()), &self.config, cancel).await
    }

    /// `None` when the person cancels, or there is none.
    pub(super) async fn ask(&self, label: String, dialog: Dialog) -> Option<Value> {
        let questions = self.host.questions.as_ref().filter(|_| self.parent.has_ui())?;
        let (answer, answered) = oneshot::channel();
        questions.send(Question { label, dialog, answer }).await.ok()?;
        answered.await.ok()
    }
}
