//! Checks a request and settles every choice in it. Each refusal is made here, before anything starts.

mod limits;
mod model;
mod nested;
mod new_child;
mod notes;
pub mod offer;
mod provenance;
mod request;
#[cfg(test)]
mod restriction_tests;
mod resume;
#[cfg(test)]
mod tests;
mod tool_limits;
mod tools;
mod unattended;

use std::path::{self, Path, PathBuf};

pub use limits::ChildLimits;
pub use nested::bounds_of;
pub use request::{ChildRequest, NONE, PARENT, Task, is_a_child};
use serde_json::{Value, json};
pub use tools::ToolSet;

use super::fork::Fork;
use crate::error::{FileContext, Result, refuse};
use crate::model::{NextModel, Thinking};
use crate::parent::Parent;
use crate::pi::{Launch, WorktreeBounds};
use crate::settings::agents::{AgentSettings, PromptSettings};
use crate::settings::config::Config;
use crate::settings::policy::{Choice, Policy};
use crate::store::sessions::Session;
use crate::store::{AgentDir, Lock, Metadata, blocking, expand_home};
use crate::text::{Label, one_line};
use crate::worktree::Worktree;

const PATH_IN_AN_ERROR: usize = 300;
const NAME_BYTES: usize = 72;

pub struct Plan {
    pub label: Option<Label>,
    pub cwd: PathBuf,
    pub choice: Choice,
    pub next_models: Vec<NextModel>,
    pub tools: ToolSet,
    /// The name of the agent, as we know it.
    pub agent: Option<String>,
    pub agent_prompt: Option<String>,
    pub prompt: PromptSettings,
    /// See [`crate::settings::agents::Agent::identity`].
    pub agent_identity: Option<Value>,
    pub worktree: Option<Worktree>,
    pub fork: Option<Fork>,
    pub session: Session,
    pub limits: ChildLimits,
    pub gate: Option<String>,
    pub expands_template: bool,
    /// Whole bracketed lines for the receipt: where the child differs from what was asked.
    pub notes: Vec<String>,
    pub(super) ruled: Option<RuledTools>,
    pub(super) outer_worktrees: Vec<WorktreeBounds>,
    pub(super) settings: AgentSettings,
    pub(super) parent_session: Option<String>,
    pub(super) launch: Launch,
    pub(super) origin: Origin,
}

/// Tools that are denied only because we cannot enforce the agent's rules for them. They are stored as denied in any
/// case, so a resume, a fork or a nested child never has them without those rules.
pub(super) struct RuledTools {
    pub rules: serde_json::Map<String, Value>,
    /// If the child gets the tools, these take the place of that many notes at the start of the plan's.
    pub notes: Vec<String>,
    pub notes_replaced: usize,
}

pub(super) enum Origin {
    New,
    Resumed { lock: Lock, metadata: Box<Metadata>, name: Option<String> },
}

impl Plan {
    /// A new session with nothing but these decided.
    fn plain(mut launch: Launch, session: Session, cwd: PathBuf, choice: Choice, tools: ToolSet) -> Self {
        launch.tools = tools.ceiling();
        launch.choice = choice.clone();
        Self {
            label: None,
            cwd,
            choice,
            next_models: Vec::new(),
            tools,
            agent: None,
            agent_prompt: None,
            prompt: PromptSettings::default(),
            agent_identity: None,
            worktree: None,
            fork: None,
            session,
            limits: ChildLimits::default(),
            gate: None,
            expands_template: false,
            notes: Vec::new(),
            ruled: None,
            outer_worktrees: Vec::new(),
            settings: AgentSettings::default(),
            parent_session: None,
            launch,
            origin: Origin::New,
        }
    }

    /// What a person sees the child called.
    pub fn name(&self, task: &str) -> String {
        let kept = if let Origin::Resumed { name, .. } = &self.origin { name.clone() } else { None };
        one_line(kept.or(self.label.as_ref().map(Label::to_string)).as_deref().unwrap_or(task), NAME_BYTES)
    }

    /// What a resume will need. `model` and `thinking` are those that Pi resolved, so that a resume cannot drift.
    pub fn metadata(&self, saved: Option<Metadata>, model: Option<String>, thinking: Option<Thinking>) -> Metadata {
        if let Some(saved) = saved {
            let parent_session = self.parent_session.clone().or(saved.parent_session);
            return Metadata { label: self.label.clone(), parent_session, ..saved };
        }
        Metadata {
            version: Metadata::VERSION,
            label: self.label.clone(),
            cwd: self.cwd.clone(),
            model: model.or_else(|| self.choice.model.clone()),
            thinking: thinking.or(self.choice.thinking),
            tools: self.tools.active.clone(),
            indirect_tools: self.tools.indirect.clone(),
            denied_tools: self.tools.denied.clone(),
            agent_prompt: self.agent_prompt.clone(),
            agent: self.agent.clone(),
            agent_settings: (self.settings != AgentSettings::default()).then(|| json!(self.settings)),
            // A path that is not UTF-8 fails as `cwd` when the metadata is saved.
            worktree: self.worktree.as_ref().and_then(|worktree| serde_json::to_value(worktree).ok()),
            outer_worktrees: serde_json::to_value(&self.outer_worktrees).ok().filter(|all| *all != json!([])),
            parent_session: self.parent_session.clone(),
            unknown: Default::default(),
        }
    }
}

/// What a request is settled against. It can start nothing.
#[derive(Clone, Copy)]
pub struct Planner<'a> {
    pub agent_dir: &'a AgentDir,
    pub parent: &'a Parent,
    pub config: &'a Config,
    pub policy: &'a Policy,
}

impl Planner<'_> {
    pub async fn plan(&self, request: ChildRequest) -> Result<Plan> {
        self.check_depth()?;
        let request = request.without_blanks();
        let gate_shell = request.gate.as_ref().map(|_| self.shell()).transpose()?;
        let mut plan = match &request.resume {
            Some(path) => self.plan_resume(path, &request).await?,
            None => self.plan_new(&request).await?,
        };
        plan.outer_worktrees = self.outer_worktrees(&request).await?;
        plan.prompt = plan.settings.prompt.clone();
        plan.limits = ChildLimits::settle(&request, &plan.settings, self.config)?;
        // The policy may have changed since a session saved them.
        let still_allowed = |next: &NextModel| self.next_model(Some(&next.name()), next.thinking);
        plan.next_models = plan.settings.next_models.iter().filter_map(still_allowed).collect();
        (plan.gate, plan.expands_template) = (request.gate, request.expands_template);
        // The gate runs through the child's own shell tool, which need not be offered to its model.
        plan.launch.tools.extend(gate_shell.filter(|shell| !plan.tools.has(shell)).map(str::to_owned));
        // A workflow's labels name children within their run.
        plan.parent_session = Some(self.parent.session_id.clone()).filter(|id| request.may_delegate && !id.is_empty());
        Ok(plan)
    }

    pub fn check_depth(&self) -> Result<()> {
        if self.parent.depth() >= self.config.max_depth {
            let limit = self.config.max_depth;
            refuse!(Denied, "Delegation stops at depth {limit} (maxDepth). Do not retry: do this task yourself.");
        }
        Ok(())
    }

    /// A gate must not run commands that the parent's model could not.
    fn shell(&self) -> Result<&'static str> {
        match tools::SHELLS.into_iter().find(|shell| self.parent.active_tools.iter().any(|tool| tool == shell)) {
            Some(shell) => Ok(shell),
            None => {
                refuse!(Denied, "`gate` runs a command, and this Pi has no shell tool. Turn on bash, or remove `gate`.")
            }
        }
    }

    async fn launch_in(&self, cwd: &Path) -> Result<Launch> {
        let (agent_dir, config, parent) = (self.agent_dir.clone(), self.config.clone(), self.parent.clone());
        let cwd = cwd.to_owned();
        blocking(move || {
            let mut launch = Launch::new(&agent_dir, &config, &parent, &cwd)?;
            launch.set_variables(&unattended::variables(&agent_dir, &parent.env)?);
            launch.set_variables(&provenance::variables(&parent));
            Ok(launch)
        })
        .await
    }

    /// The folder that a call's `cwd` names.
    pub async fn find_folder(&self, given: Option<&str>) -> Result<PathBuf> {
        let (base, given) = (self.parent.cwd.clone(), given.unwrap_or(".").to_owned());
        blocking(move || existing_folder(&base, &given)).await
    }
}

fn existing_folder(base: &Path, given: &str) -> Result<PathBuf> {
    let path = base.join(expand_home(Path::new(given))?);
    if !path.is_dir() {
        refuse!(
            NotFound,
            "{} is not a directory. Give `cwd` as one that exists or as a child that has a worktree, or omit it.",
            shown(&path)
        );
    }
    // Through `..` only the real path can say where it leads. Otherwise links stay as the user knows them.
    let has_parent_step = path.components().any(|step| step == path::Component::ParentDir);
    if has_parent_step { dunce::canonicalize(&path).during("resolve", &path) } else { Ok(path.components().collect()) }
}

fn shown(path: &Path) -> String {
    one_line(&path.to_string_lossy(), PATH_IN_AN_ERROR)
}
