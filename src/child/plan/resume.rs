//! A child that goes on in its own session, as it was set up.

use std::path::Path;

use super::Planner;
use super::notes::PlanNotes;
use super::{ChildRequest, Origin, Plan, ToolSet, shown};
use crate::child::last_run::LastRun;
use crate::error::{Result, refusal, refuse};
use crate::settings::agents::{AgentSettings, Agents};
use crate::settings::policy::{Choice, Policy};
use crate::store::sessions::Session;
use crate::store::{Metadata, blocking, expand_home, transcript};
use crate::text::{Label, one_line};
use crate::worktree::Worktree;

/// A child that has run before.
pub(super) struct SavedChild {
    pub session: Session,
    pub metadata: Metadata,
    pub settings: AgentSettings,
    pub worktree: Option<Worktree>,
}

impl SavedChild {
    /// `parameter` is the name under which the caller gave the path.
    pub async fn load(given: &str, parameter: &'static str) -> Result<Self> {
        let given = given.to_owned();
        blocking(move || {
            let session = session_at(&given, parameter)?;
            let metadata = session.metadata()?;
            let settings = metadata.agent_settings()?.unwrap_or_default();
            Ok(Self { session, settings, worktree: metadata.worktree()?, metadata })
        })
        .await
    }

    /// A worktree that is gone is made again.
    pub async fn check_folder(&self) -> Result<()> {
        let cwd = self.metadata.cwd.clone();
        if self.worktree.is_none() && !blocking(move || cwd.is_dir()).await {
            refuse!(
                NotFound,
                "The child's folder, {}, is gone. Make it again, or start a new child.",
                shown(&self.metadata.cwd)
            );
        }
        Ok(())
    }
}

impl Planner<'_> {
    pub(super) async fn plan_resume(&self, given: &str, request: &ChildRequest) -> Result<Plan> {
        refuse_changes(request)?;
        let saved = SavedChild::load(given, "resume").await?;
        if let Some(agent) = &request.agent {
            self.check_same_agent(agent, &saved.metadata).await?;
        }
        saved.check_folder().await?;
        let lock = saved.session.lock().await?;
        let choice = self.saved_choice(&saved).await?;

        let SavedChild { session, metadata, mut settings, worktree } = saved;
        let (mut tools, mut notes) = (ToolSet::saved(&metadata), PlanNotes::default());
        self.inherit_restrictions(&mut tools, &mut settings, &mut notes).await?;
        let launch = self.launch_in(&metadata.cwd).await?;
        let (label, stored) = (request.label.clone().map(Label::from).or(metadata.label.clone()), session.clone());
        let name = blocking(move || LastRun::read(&stored)).await.and_then(|it| it.name_under(label.as_ref()));
        Ok(Plan {
            label,
            agent: metadata.agent.clone(),
            agent_prompt: metadata.agent_prompt.clone(),
            notes: notes.lines(metadata.agent.as_deref()),
            worktree,
            settings,
            origin: Origin::Resumed { lock, metadata: Box::new(metadata.clone()), name },
            ..Plan::plain(launch, session, metadata.cwd, choice, tools)
        })
    }

    /// Older metadata has the agent's prompt, but not its name.
    async fn check_same_agent(&self, given: &str, metadata: &Metadata) -> Result<()> {
        if metadata.agent.as_deref() == Some(given) {
            return Ok(());
        }
        let chosen = Agents::gather(self.agent_dir, self.config, self.parent).await.choose(given);
        let is_same = chosen.is_ok_and(|chosen| match &metadata.agent {
            Some(name) => chosen.name == *name,
            None => metadata.agent_prompt.as_ref() == Some(&chosen.agent.prompt),
        });
        if !is_same {
            refuse!(
                Invalid,
                "`agent` cannot be changed with `resume`, and this child did not start as \"{}\". Omit it, or use `fork`.",
                one_line(given, 64)
            );
        }
        Ok(())
    }

    /// Old metadata may hold a pattern, or no model at all. The transcript says what really ran.
    pub(super) async fn saved_choice(&self, SavedChild { session, metadata, .. }: &SavedChild) -> Result<Choice> {
        let path = session.path().to_owned();
        let history = blocking(move || transcript::history(&path)).await?;
        let saved = metadata.model.as_ref().filter(|model| !model.is_empty());
        let is_itself = |saved: &&String| history.models.contains(saved) || names_none_of(saved, &history.models);
        let ran = saved.filter(is_itself).or(history.models.last());
        let thinking = metadata.thinking.or(history.thinking);
        let Some(model) = ran.or(saved) else {
            if let Policy::Restricted(_) = self.policy {
                refuse!(
                    Denied,
                    "This session does not say which model it ran, so the policy cannot allow it. Start a new child."
                );
            }
            return Ok(Choice { thinking, ..Choice::default() });
        };
        let choice = self.policy.choose(Some(model), thinking, self.parent);
        let choice =
            choice.map_err(|cause| refusal!(Denied, "This session cannot be resumed on its own model. {cause}"))?;
        Ok(Choice { is_exact: choice.is_exact || ran.is_some(), ..choice })
    }
}

fn refuse_changes(request: &ChildRequest) -> Result<()> {
    if request.fork.is_some() {
        refuse!(Invalid, "`fork` starts a new child, and `resume` continues one. Give only one of them.");
    }
    let fixed = [
        ("model", request.model.is_some()),
        ("thinking", request.thinking.is_some()),
        ("tools", request.tools.is_some()),
        ("cwd", request.cwd.is_some()),
        ("isolation", request.isolation.is_some()),
    ];
    if let Some((name, _)) = fixed.iter().find(|(_, is_given)| *is_given) {
        refuse!(
            Invalid,
            "`{name}` cannot be given with `resume`: a child keeps the one that it started with. Omit it."
        );
    }
    Ok(())
}

/// Whether `saved` is a full name that cannot have been a pattern for any of `models`.
fn names_none_of(saved: &str, models: &[String]) -> bool {
    let Some((_, id)) = saved.split_once('/') else { return false };
    let start = id.split(':').next().unwrap_or(id).to_lowercase();
    !models.is_empty() && !models.iter().any(|model| model.to_lowercase().contains(&start))
}

fn session_at(given: &str, parameter: &str) -> Result<Session> {
    let remedy = format!("Give `{parameter}` the whole `session` path of a receipt");
    let path = expand_home(Path::new(given))?;
    if !path.is_absolute() || path.extension().is_none_or(|extension| extension != "jsonl") {
        refuse!(Invalid, "{} is not an absolute .jsonl path. {remedy}.", shown(&path));
    }
    if !path.is_file() {
        refuse!(NotFound, "There is no session at {}. {remedy}, or start a new child.", shown(&path));
    }
    Ok(Session::at(path))
}
