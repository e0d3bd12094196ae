//! What all the calls of one process share, and what each call reads afresh.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::announcements::Announcements;
use super::command_keys::CommandKeys;
use super::fork::{HeadStarts, Unsaved};
use super::plan::{ChildRequest, Planner};
use crate::error::Result;
use crate::events::Dialog;
use crate::parent::Parent;
use crate::pi::{Pool, SessionSource};
use crate::runs::Registry;
use crate::runs::admission::{Admission, Places};
use crate::settings::config::Config;
use crate::settings::policy::Policy;
use crate::store::{AgentDir, blocking};

pub struct Host {
    pub agent_dir: AgentDir,
    /// Work that must finish before the process exits, such as ending a child.
    pub tasks: TaskTracker,
    pub runs: Registry,
    pub admission: Admission,
    pub children: Arc<dyn SessionSource>,
    pub command_keys: CommandKeys,
    pub announcements: Announcements,
    pub(super) head_starts: HeadStarts,
    pub(super) unsaved: Arc<Unsaved>,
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
        let places = Places::new(&agent_dir, std::env::var_os(Places::VARIABLE).map(Into::into));
        Self::with(agent_dir, Arc::new(Pool::default()), places, questions)
    }

    /// A host whose children are in memory.
    #[cfg(test)]
    pub fn faked(agent_dir: AgentDir, children: Arc<crate::pi::fake::Fake>) -> Arc<Self> {
        Self::with(agent_dir.clone(), children, Places::new(&agent_dir, None), None)
    }

    fn with(
        agent_dir: AgentDir,
        children: Arc<dyn SessionSource>,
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
            children,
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
        self.children.shut_down().await;
        let unsaved = Arc::clone(&self.unsaved);
        blocking(move || unsaved.delete()).await;
        self.admission.places.remove().await;
    }
}

/// What one tool call or command finds: the host, the parent, and the settings as they are then.
pub struct Situation {
    pub host: Arc<Host>,
    pub parent: Parent,
    pub config: Config,
    pub policy: Policy,
}

impl Situation {
    /// Reads the config and the policy afresh.
    pub async fn load(host: &Arc<Host>, mut parent: Parent) -> Result<Self> {
        let host = Arc::clone(host);
        parent.env.insert(Places::VARIABLE.to_owned(), host.admission.places.folder().to_string_lossy().into_owned());
        blocking(move || {
            let config = Config::load(&host.agent_dir)?;
            let policy = Policy::load(&host.agent_dir, &parent)?;
            Ok(Self { host, parent, config, policy })
        })
        .await
    }

    /// Has a child made ready for a call that the parent's model has begun to write.
    pub async fn prepare_child(self) -> Result<()> {
        if !self.config.early_start {
            return Ok(());
        }
        let plan = self.planner().plan(ChildRequest { may_delegate: true, ..ChildRequest::default() }).await?;
        self.host.children.prepare(plan.launch, self.host.admission.room(&self.config));
        Ok(())
    }

    pub fn planner(&self) -> Planner<'_> {
        Planner { agent_dir: &self.host.agent_dir, parent: &self.parent, config: &self.config, policy: &self.policy }
    }

    pub(super) fn person(&self) -> Person<'_> {
        Person(self.host.questions.as_ref().filter(|_| self.parent.has_ui()))
    }
}

/// Whoever sits at the parent, if anyone does.
#[derive(Clone, Copy)]
pub(super) struct Person<'a>(Option<&'a mpsc::Sender<Question>>);

impl Person<'_> {
    /// `None` when they cancel, or there is nobody.
    pub async fn ask(self, label: String, dialog: Dialog) -> Option<Value> {
        let (answer, answered) = oneshot::channel();
        self.0?.send(Question { label, dialog, answer }).await.ok()?;
        answered.await.ok()
    }
}
