//! Which model a new child runs, and at which thinking level.

use std::borrow::Cow;
use std::slice;

use tokio::sync::OnceCell;

use super::ChildRequest;
use super::Planner;
use super::notes::PlanNotes;
use crate::error::Result;
use crate::model::{Catalog, Model, NextModel, Thinking};
use crate::parent::Parent;
use crate::pi::available_models;
use crate::settings::agents::Agent;
use crate::settings::policy::{Author, Choice, Meant};
use crate::text::some_of;

const MODELS_IN_A_NOTE: usize = 3;

impl Planner<'_> {
    /// In the order of preference. Empty when neither the call nor the agent names one.
    pub(super) async fn named_models(
        &self,
        request: &ChildRequest,
        agent: Option<&Agent>,
        notes: &mut PlanNotes,
    ) -> Result<Vec<Meant>> {
        let (names, author) = match &request.model {
            Some(name) => (slice::from_ref(name), Author::Call),
            None => (agent.map_or(&[][..], |agent| &agent.models), Author::AgentFile),
        };
        let Some(first) = names.first() else { return Ok(Vec::new()) };
        let parent =
            if author.needs_catalog(first) { self.parent_with_models().await? } else { Cow::Borrowed(self.parent) };
        let interpret = |name: &String| self.policy.interpret(name, author, &self.config.model_aliases, &parent);
        let is_at_hand = |meant: &Meant| {
            let is_listed = meant.model.as_ref().is_none_or(|name| parent.catalog.find(name).is_some());
            is_listed
                && meant.substitution.is_none()
                && self.policy.choose(meant.model.as_deref(), None, &parent).is_ok()
        };
        let Some(passed_over) = names.iter().position(|name| names.len() > 1 && is_at_hand(&interpret(name))) else {
            if names.len() > 1 {
                notes.add("no model of its list is both available and allowed".to_owned());
            }
            return Ok(vec![interpret(first)]);
        };
        if passed_over > 0 {
            let [absent, present] =
                [&names[..passed_over], &names[passed_over..=passed_over]].map(|it| some_of(it, MODELS_IN_A_NOTE));
            notes.add(format!("{present} runs, as {absent} is not available or not allowed"));
        }
        Ok(names.iter().map(interpret).filter(is_at_hand).collect())
    }

    /// `None` if the policy does not allow it.
    pub(super) fn next_model(&self, name: Option<&str>, level: Option<Thinking>) -> Option<NextModel> {
        let choose = |level| self.policy.choose(name, level, self.parent).ok();
        let Choice { model, thinking, .. } = choose(level).or_else(|| choose(None))?;
        let (provider, id) = model.as_deref()?.split_once('/')?;
        Some(NextModel { provider: provider.to_owned(), id: id.to_owned(), thinking })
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
        notes: &mut PlanNotes,
    ) -> Result<Choice> {
        let choose = |level| self.policy.choose(meant.model.as_deref(), level, self.parent);
        let preferred = preferred.or(meant.thinking);
        notes.extend(meant.substitution.iter().chain(&meant.detour).cloned());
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
