//! Checks a request and settles every choice in it. Each refusal is made here, before anything starts.

mod limits;
pub mod offer;
mod request;
mod tools;

use std::path::{self, Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

pub use limits::Limits;
pub use request::{Request, Task};
pub use tools::{BUILT_IN_TOOLS, ToolSet};

use super::{Call, Spare};
use crate::agents::{Agent, Agents, PromptSettings};
use crate::backend::Launch;
use crate::error::{FileContext, Result, refusal, refuse};
use crate::git::Worktree;
use crate::model::Thinking;
use crate::policy::{Choice, Policy};
use crate::store::sessions::Session;
use crate::store::{Lock, Metadata, expand_home, transcript};
use crate::text::{Label, one_line};

const PATH_IN_AN_ERROR: usize = 300;
const NAME_BYTES: usize = 72;

pub struct Plan {
    pub label: Option<Label>,
    pub cwd: PathBuf,
    pub choice: Choice,
    pub tools: ToolSet,
    pub agent_prompt: Option<String>,
    pub prompt: PromptSettings,
    /// See [`crate::agents::Agent::identity`].
    pub agent_identity: Option<Value>,
    pub worktree: Option<Worktree>,
    pub session: Session,
    pub limits: Limits,
    pub gate: Option<String>,
    /// Whole bracketed lines for the receipt: where the child differs from what was asked.
    pub notes: Vec<String>,
    pub(super) timeout: Option<Duration>,
    pub(super) launch: Launch,
    pub(super) origin: Origin,
}

pub(super) enum Origin {
    New,
    /// A new session, whose child is already starting.
    Early(Box<Spare>),
    Resumed {
        lock: Lock,
        metadata: Box<Metadata>,
    },
}

impl Plan {
    /// What a person sees the child called.
    pub fn name(&self, task: &str) -> String {
        self.label.as_ref().map_or_else(|| one_line(task, NAME_BYTES), Label::to_string)
    }

    /// What a resume will need. `model` and `thinking` are those that Pi resolved, so that a resume cannot drift.
    pub fn metadata(&self, saved: Option<Metadata>, model: Option<String>, thinking: Option<Thinking>) -> Metadata {
        if let Some(saved) = saved {
            return Metadata { label: self.label.clone(), ..saved };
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
            worktree: self.worktree.clone(),
            unknown: Default::default(),
        }
    }
}

impl Call {
    pub async fn plan(&self, request: Request) -> Result<Plan> {
        self.check_depth()?;
        let request = request.without_blanks();
        let mut plan = match &request.resume {
            Some(path) => self.plan_resume(path, &request).await?,
            None => self.plan_new(&request).await?,
        };
        plan.limits = Limits::settle(&request, &self.config)?;
        plan.timeout = plan.limits.timeout;
        plan.gate = request.gate;
        Ok(plan)
    }

    pub fn check_depth(&self) -> Result<()> {
        if self.parent.depth() >= self.config.max_depth {
            let limit = self.config.max_depth;
            refuse!("Delegation stops at depth {limit} (maxDepth). Do not retry: do this task yourself.");
        }
        Ok(())
    }

    async fn plan_new(&self, request: &Request) -> Result<Plan> {
        let agents = request.agent.as_ref().map(|name| (name, Agents::load(&self.host.agent_dir, &self.parent)));
        let agent = agents.as_ref().map(|(name, agents)| agents.get(name)).transpose()?;
        let label = request.label.clone().map(Label::from);
        let model = request.model.as_deref().or(agent.and_then(|agent| agent.model.as_deref()));
        let thinking =
            request.thinking.as_deref().map(str::parse).transpose()?.or(agent.and_then(|agent| agent.thinking));
        let choice = self.policy.choose(model, thinking, &self.parent)?;
        let tools = ToolSet::resolve(request.tools.as_deref(), agent, &self.parent, request.may_delegate)?;

        let (mut cwd, mut worktree) = (self.folder(request.cwd.as_deref())?, None);
        if request.isolate || agent.is_some_and(|agent| agent.isolate) {
            let (planned, inside) = Worktree::plan(&cwd, &self.host.agent_dir, label.as_ref()).await?;
            (cwd, worktree) = (inside, Some(planned));
        }
        let agent_prompt = agent.map(|agent| agent.prompt.clone()).filter(|prompt| !prompt.is_empty());
        let agent_identity = agent.map(Agent::identity);
        Ok(Plan { label, agent_prompt, agent_identity, worktree, ..self.plain_plan(cwd, choice, tools)? })
    }

    /// A new session with nothing but these three decided.
    pub(super) fn plain_plan(&self, cwd: PathBuf, choice: Choice, tools: ToolSet) -> Result<Plan> {
        let mut launch = Launch::new(&self.host.agent_dir, &self.config, &self.parent, &cwd)?;
        (launch.tools, launch.choice) = (tools.ceiling(), choice.clone());
        Ok(Plan {
            label: None,
            cwd,
            choice,
            tools,
            agent_prompt: None,
            prompt: PromptSettings::default(),
            agent_identity: None,
            worktree: None,
            session: Session::fresh(&self.host.agent_dir),
            limits: Limits::default(),
            gate: None,
            notes: Vec::new(),
            timeout: None,
            launch,
            origin: Origin::New,
        })
    }

    pub fn folder(&self, given: Option<&str>) -> Result<PathBuf> {
        let path = self.parent.cwd.join(expand_home(Path::new(given.unwrap_or(".")))?);
        if !path.is_dir() {
            refuse!("{} is not a directory. Give `cwd` as one that exists, or omit it.", shown(&path));
        }
        // Through `..` only the real path can say where it leads. Otherwise links stay as the user knows them.
        let has_parent_step = path.components().any(|step| step == path::Component::ParentDir);
        if has_parent_step {
            dunce::canonicalize(&path).during("resolve", &path)
        } else {
            Ok(path.components().collect())
        }
    }

    async fn plan_resume(&self, given: &str, request: &Request) -> Result<Plan> {
        let Request { model, thinking, tools, cwd, agent, isolate, .. } = request;
        let fixed = [
            ("model", model.is_some()),
            ("thinking", thinking.is_some()),
            ("tools", tools.is_some()),
            ("cwd", cwd.is_some()),
            ("agent", agent.is_some()),
            ("isolation", *isolate),
        ];
        if let Some((name, _)) = fixed.iter().find(|(_, is_given)| *is_given) {
            refuse!("`{name}` cannot be given with `resume`: a child keeps the one that it started with. Omit it.");
        }
        let session = session_at(given)?;
        let metadata = session.metadata()?;
        if metadata.worktree.is_none() && !metadata.cwd.is_dir() {
            refuse!("The child's folder, {}, is gone. Make it again, or start a new child.", shown(&metadata.cwd));
        }
        let lock = session.lock().await?;
        let choice = self.saved_choice(&session, &metadata)?;
        let tools = ToolSet {
            active: metadata.tools.clone(),
            indirect: metadata.indirect_tools.clone(),
            denied: metadata.denied_tools.clone(),
            ..ToolSet::default()
        };
        Ok(Plan {
            label: request.label.clone().map(Label::from).or(metadata.label.clone()),
            agent_prompt: metadata.agent_prompt.clone(),
            worktree: metadata.worktree.clone(),
            session,
            origin: Origin::Resumed { lock, metadata: Box::new(metadata.clone()) },
            ..self.plain_plan(metadata.cwd, choice, tools)?
        })
    }

    /// Old metadata may hold a pattern, or no model at all. The transcript says what really ran.
    fn saved_choice(&self, session: &Session, metadata: &Metadata) -> Result<Choice> {
        let history = transcript::history(session.path())?;
        let saved = metadata.model.as_ref().filter(|model| !model.is_empty());
        let is_itself = |saved: &&String| history.models.contains(saved) || names_none_of(saved, &history.models);
        let ran = saved.filter(is_itself).or(history.models.last());
        let thinking = metadata.thinking.or(history.thinking);
        let Some(model) = ran.or(saved) else {
            if let Policy::Restricted(_) = self.policy {
                refuse!(
                    "This session does not say which model it ran, so the policy cannot allow it. Start a new child."
                );
            }
            return Ok(Choice { thinking, ..Choice::default() });
        };
        let choice = self.policy.choose(Some(model), thinking, &self.parent);
        let choice = choice.map_err(|cause| refusal!("This session cannot be resumed on its own model. {cause}"))?;
        Ok(Choice { is_exact: choice.is_exact || ran.is_some(), ..choice })
    }
}

/// Whether `saved` is a full name that cannot have been a pattern for any of `models`.
fn names_none_of(saved: &str, models: &[String]) -> bool {
    let Some((_, id)) = saved.split_once('/') else { return false };
    let start = id.split(':').next().unwrap_or(id).to_lowercase();
    !models.is_empty() && !models.iter().any(|model| model.to_lowercase().contains(&start))
}

fn session_at(given: &str) -> Result<Session> {
    const REMEDY: &str = "Give `resume` the whole `session` path of a receipt";
    let path = expand_home(Path::new(given))?;
    if !path.is_absolute() || path.extension().is_none_or(|extension| extension != "jsonl") {
        refuse!("{} is not an absolute .jsonl path. {REMEDY}.", shown(&path));
    }
    if !path.is_file() {
        refuse!("There is no session at {}. {REMEDY}, or start a new child.", shown(&path));
    }
    Ok(Session::at(path))
}

fn shown(path: &Path) -> String {
    one_line(&path.to_string_lossy(), PATH_IN_AN_ERROR)
}
