//! What one tool call or command finds: the host, the parent, and the settings as they are then.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::host::{Host, Question};
use super::plan::{ChildRequest, Planner};
use crate::error::Result;
use crate::events::Dialog;
use crate::parent::Parent;
use crate::runs::admission::Places;
use crate::settings::config::Config;
use crate::settings::policy::Policy;
use crate::store::blocking;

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
    pub async fn prestart(self) -> Result<()> {
        if !self.config.early_start {
            return Ok(());
        }
        let plan = self.planner().plan(ChildRequest { may_delegate: true, ..ChildRequest::default() }).await?;
        self.host.sessions.prestart(plan.launch, self.host.admission.room(&self.config));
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
