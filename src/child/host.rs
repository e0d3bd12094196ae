//! What all the calls of one process share.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::announcements::Announcements;
use super::command_keys::CommandKeys;
use super::fork::{HeadStarts, Unsaved};
use crate::events::Dialog;
use crate::pi::{Pool, SessionSource};
use crate::runs::Registry;
use crate::runs::admission::{Admission, Places};
use crate::store::{AgentDir, blocking};

pub struct Host {
    pub agent_dir: AgentDir,
    /// Work that must finish before the process exits, such as ending a child.
    pub tasks: TaskTracker,
    pub runs: Registry,
    pub admission: Admission,
    pub sessions: Arc<dyn SessionSource>,
    pub command_keys: CommandKeys,
    pub announcements: Announcements,
    pub(super) head_starts: HeadStarts,
    pub(super) unsaved: Arc<Unsaved>,
    pub(super) questions: Option<mpsc::Sender<Question>>,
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
        let places = Places::new(&agent_dir, std::env::var_os(Places::VARIABLE).map(Into::into));
        Self::with(agent_dir, Arc::new(Pool::default()), places, questions)
    }

    /// A host whose children are in memory.
    #[cfg(test)]
    pub fn faked(agent_dir: AgentDir, sessions: Arc<crate::pi::fake::Fake>) -> Arc<Self> {
        Self::with(agent_dir.clone(), sessions, Places::new(&agent_dir, None), None)
    }

    fn with(
        agent_dir: AgentDir,
        sessions: Arc<dyn SessionSource>,
        places: Places,
        questions: Option<mpsc::Sender<Question>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            unsaved: Arc::new(Unsaved::new(agent_dir.clone())),
            command_keys: CommandKeys::default(),
            announcements: Announcements::default(),
            head_starts: HeadStarts::default(),
            agent_dir,
            tasks: TaskTracker::new(),
            runs: Registry::default(),
            admission: Admission::new(places),
            sessions,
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
        self.sessions.shut_down().await;
        let unsaved = Arc::clone(&self.unsaved);
        blocking(move || unsaved.delete()).await;
        self.admission.places.remove().await;
    }
}
