//! Which model a new child runs, and at which thinking level.

use std::borrow::Cow;

use tokio::sync::OnceCell;

use super::Planner;
use super::Request;
use super::notes::Notes;
use crate::error::Result;
use crate::model::{Catalog, Model, Thinking};
use crate::parent::Parent;
use crate::pi::available_models;
use crate::settings::agents::Agent;
use crate::settings::policy::{Author, Choice, Meant};

impl Planner<'_> {
    /// `None` when neither the call nor the agent names one.
    pub(super) async fn named_model(&self, request: &Request, agent: Option<&Agent>) -> Result<Option<Meant>> {
        let by_call = request.model.as_deref().map(|name| (name, Author::Call));
        let by_agent = || Some((agent?.model.as_deref()?, Author::AgentFile));
        let Some((name, author)) = by_call.or_else(by_agent) else { return Ok(None) };
        let parent =
            if author.needs_catalog(name) { self.parent_with_models().await? } else { Cow::Borrowed(self.parent) };
        Ok(Some(self.policy.interpret(name, author, &self.config.model_aliases, &parent)))
    }

    /// The command line has no parent Pi, and asking one for its models costs a start.
    async fn parent_with_models(&self) -> Result<Cow<'_, Parent>> {
        static ASKED: OnceCell<Catalog> = OnceCell::const_new();
        if self.parent.process.is_some() || !self.parent.catalog.0.is_empty() {
            return Ok(Cow::Borrowed(self.parent));
        }
        let ask = async || available_models(&self.launch_in(&self.parent.cwd).await?).await;
        let catalog = ASKED.get_or_try_init(ask).await?.clone();
        Ok(Cow::Owned(Parent { catalog, ..self.parent.clone() }))
    }

    /// `asked` is the call's level, and `preferred` the agent's, which was chosen for the agent's own model.
    pub(super) fn choose_model(
        &self,
        meant: Meant,
        asked: Option<Thinking>,
        preferred: Option<Thinking>,
        notes: &mut Notes,
    ) -> Result<Choice> {
        let choose = |level| self.policy.choose(meant.model.as_deref(), level, self.parent);
        let preferred = preferred.or(meant.thinking);
        notes.extend(meant.substitution.clone());
        match (choose(asked.or(preferred)), preferred) {
            (Err(_), Some(level)) if asked.is_none() && meant.substitution.is_some() => {
                notes.add(format!("that model cannot have thinking {level}"));
                choose(None)
            }
            (choice, _) => choice,
        }
    }

    /// Only the parent's own model and level find its conversation in the provider's cache.
    pub(super) fn parents_choice(&self, level: Option<Thinking>) -> Option<Choice> {
        let model = self.parent.model.as_ref().map(Model::name)?;
        let choose = |level| self.policy.choose(Some(&model), level, self.parent).ok();
        let choice = choose(level.or(self.parent.thinking)).or_else(|| choose(level))?;
        Some(Choice { is_exact: true, ..choice })
    }
}
