//! A child with a session of its own, which is empty or a fork's copy.
//!
//! Each choice is the call's, or else the agent's, or else that of the child that is forked, or else the parent's.

use std::mem;
use std::path::PathBuf;

use super::Planner;
use super::notes::PlanNotes;
use super::request::{NONE, PARENT};
use super::resume::SavedChild;
use super::{ChildRequest, Plan, RuledTools, ToolSet};
use crate::child::fork::Fork;
use crate::error::{Result, refuse};
use crate::model::NextModel;
use crate::settings::agents::{Agent, AgentSettings, Agents, Chosen, Skipped};
use crate::settings::policy::{Choice, Meant};
use crate::store::blocking;
use crate::store::sessions::Session;
use crate::text::Label;
use crate::worktree::{Worktree, plan_worktree};

/// The conversation that the child starts from.
enum Start {
    Empty,
    Parent,
    Child(Box<SavedChild>),
}

/// What the request has been found to name.
struct Draft<'a> {
    planner: &'a Planner<'a>,
    request: &'a ChildRequest,
    chosen: Option<Chosen>,
    start: Start,
    notes: PlanNotes,
}

impl Planner<'_> {
    pub(super) async fn plan_new(&self, request: &ChildRequest) -> Result<Plan> {
        let mut draft = Draft::new(self, request).await?;
        let label = request.label.clone().map(Label::from);
        let (choice, next_models) = draft.choice().await?;
        let (tools, mut settings) = draft.tools().await?;
        settings.next_models = next_models;
        let fork = draft.fork(&choice, &settings)?;
        let (cwd, worktree) = draft.place(label.as_ref()).await?;

        let source = draft.source().map(|source| &source.metadata);
        let (agent, agent_prompt) = match &draft.chosen {
            Some(Chosen { name, agent }) => (Some(name.clone()), Some(agent.prompt.clone())),
            None => source.map(|source| (source.agent.clone(), source.agent_prompt.clone())).unwrap_or_default(),
        };
        let launch = self.launch_in(&cwd).await?;
        Ok(Plan {
            label,
            agent_prompt: agent_prompt.filter(|prompt| !prompt.is_empty()),
            agent_identity: draft.agent().map(Agent::identity),
            ruled: draft.ruled_tools().await,
            notes: draft.notes.lines(agent.as_deref()),
            agent,
            worktree,
            fork,
            settings,
            ..Plan::plain(launch, Session::fresh(self.agent_dir), cwd, choice, tools)
        })
    }
}

impl<'a> Draft<'a> {
    async fn new(planner: &'a Planner<'a>, request: &'a ChildRequest) -> Result<Self> {
        let (&Planner { agent_dir, config, parent, .. }, mut notes, mut chosen) = (planner, PlanNotes::default(), None);
        if let Some(name) = &request.agent {
            let skipped = Skipped::find(agent_dir, config, parent, name).await;
            chosen = match (Agents::gather(agent_dir, config, parent).await.choose(name), &skipped) {
                (Err(error), Some(skipped)) => refuse!(Denied, "{error} {skipped}."),
                (chosen, _) => Some(chosen?),
            };
            notes.extend(skipped.map(|skipped| skipped.to_string()));
        }
        notes.extend(chosen.iter().flat_map(|chosen| chosen.agent.differences()));
        let start = match request.fork.as_deref() {
            Some(PARENT) => Start::Parent,
            None if chosen.as_ref().is_some_and(|chosen| chosen.agent.forks_parent) => Start::Parent,
            None | Some(NONE) => Start::Empty,
            Some(path) => Start::Child(Box::new(SavedChild::load(path, "fork").await?)),
        };
        Ok(Self { planner, request, chosen, start, notes })
    }

    fn agent(&self) -> Option<&Agent> {
        self.chosen.as_ref().map(|chosen| &chosen.agent)
    }

    fn source(&self) -> Option<&SavedChild> {
        if let Start::Child(source) = &self.start { Some(source) } else { None }
    }

    async fn choice(&mut self) -> Result<(Choice, Vec<NextModel>)> {
        let asked = self.request.thinking.as_deref().map(str::parse).transpose()?;
        let preferred = self.agent().and_then(|agent| agent.thinking);
        let agent = self.chosen.as_ref().map(|chosen| &chosen.agent);
        let mut named = self.planner.named_models(self.request, agent, &mut self.notes).await?.into_iter();
        let first = named.next();
        let next =
            |meant: Meant| self.planner.next_model(meant.model.as_deref(), asked.or(preferred).or(meant.thinking));
        let mut next_models: Vec<_> = named.filter_map(next).collect();
        let meant = match (first, &self.start) {
            (Some(meant), _) => meant,
            (None, Start::Empty) => Meant::default(),
            (None, Start::Parent) => match self.planner.parents_choice(asked.or(preferred)) {
                Some(choice) => return Ok((choice, next_models)),
                None => Meant::default(),
            },
            (None, Start::Child(source)) => {
                let Choice { model, thinking, .. } = self.planner.saved_choice(source).await?;
                next_models.clone_from(&source.settings.next_models);
                Meant { model, thinking, ..Meant::default() }
            }
        };
        Ok((self.planner.choose_model(meant, asked, preferred, &mut self.notes)?, next_models))
    }

    /// The settings come with the tools, because those of an agent that is forked or that delegates limit both.
    async fn tools_as(&self, chosen: Option<&Chosen>, notes: &mut PlanNotes) -> Result<(ToolSet, AgentSettings)> {
        let parent = self.planner.parent;
        let mut tools =
            self.source().map_or_else(|| ToolSet::inherited(parent), |source| ToolSet::saved(&source.metadata));
        let (mut denied, mut settings) = match chosen {
            Some(Chosen { agent, .. }) => tools.adopt(agent, parent, notes),
            None => Default::default(),
        };
        if let Start::Child(source) = &self.start
            && (source.metadata.agent.is_some() || source.metadata.agent_prompt.is_some())
        {
            denied.extend(source.metadata.denied_tools.iter().cloned());
            match chosen {
                Some(_) => settings.tighten(&source.settings),
                None => settings = source.settings.clone(),
            }
        }

        if let Some(given) = &self.request.tools {
            tools.apply(given, parent)?;
        }
        if !self.request.may_delegate {
            tools.forbid_delegation(notes)?;
        }
        let withheld = tools.restrict(&denied, &settings);
        if !withheld.is_empty() {
            notes.add(format!("its restrictions withhold {}", withheld.join(", ")));
        }
        self.planner.inherit_restrictions(&mut tools, &mut settings, notes).await?;
        if let (Some(Chosen { name, agent }), None) = (chosen, &self.request.tools) {
            tools.insist_on_one(name, agent.tools.as_deref().unwrap_or_default(), parent)?;
        }
        Ok((tools, settings))
    }

    async fn tools(&mut self) -> Result<(ToolSet, AgentSettings)> {
        let mut notes = mem::take(&mut self.notes);
        let tools = self.tools_as(self.chosen.as_ref(), &mut notes).await;
        self.notes = notes;
        tools
    }

    /// Call it when all notes are there.
    async fn ruled_tools(&self) -> Option<RuledTools> {
        let chosen = self.chosen.as_ref().filter(|chosen| !chosen.agent.ruled_tools.is_empty())?;
        let enforced = Chosen { name: chosen.name.clone(), agent: chosen.agent.with_rules_enforced() };
        let (mut notes, mut notes_if_enforced) = (PlanNotes::default(), PlanNotes::default());
        notes.extend(chosen.agent.differences());
        notes_if_enforced.extend(enforced.agent.differences());
        self.tools_as(Some(chosen), &mut notes).await.ok()?;
        let (tools, _) = self.tools_as(Some(&enforced), &mut notes_if_enforced).await.ok()?;
        let mut rules = chosen.agent.ruled_tools.clone();
        rules.retain(|tool, _| tools.active.contains(tool));
        Some(RuledTools {
            rules,
            notes: self.notes.with_other(&notes, notes_if_enforced).lines(Some(&chosen.name)),
            notes_replaced: self.notes.clone().lines(None).len(),
        })
    }

    fn fork(&mut self, choice: &Choice, settings: &AgentSettings) -> Result<Option<Fork>> {
        let parent = self.planner.parent;
        match &self.start {
            Start::Empty => Ok(None),
            Start::Child(source) => Ok(Some(Fork::of_child(&source.session))),
            // An agent that prefers a fork is still of use on the command line.
            Start::Parent if self.request.fork.is_none() && parent.process.is_none() => {
                self.notes.add("there is no parent conversation to fork, so it starts afresh".to_owned());
                Ok(None)
            }
            Start::Parent => {
                if settings.prompt.hides_context_files || settings.prompt.hides_skill_list || settings.prompt.replaces {
                    self.notes.add("a fork on the parent's model keeps the parent's whole system prompt".to_owned());
                }
                Fork::of_parent(parent, choice).map(Some)
            }
        }
    }

    async fn place(&mut self, label: Option<&Label>) -> Result<(PathBuf, Option<Worktree>)> {
        let isolation = match self.request.isolation.as_deref() {
            None | Some(NONE) => self.agent().and_then(|agent| agent.isolation),
            Some(name) => Some(name.parse()?),
        };
        let cwd = match (&self.request.cwd, &self.start) {
            (None, Start::Child(source)) if source.worktree.is_some() => {
                check_idle(&source.session).await?;
                self.notes.add("it works in the worktree of the child that it was forked from".to_owned());
                return Ok((source.metadata.cwd.clone(), source.worktree.clone()));
            }
            (None, Start::Child(source)) => source.check_folder().await.map(|()| source.metadata.cwd.clone())?,
            (given, _) => self.planner.find_folder(given.as_deref()).await?,
        };
        let Some(isolation) = isolation else {
            // However it got there, a child in one of our worktrees is among its users.
            let agent_dir = self.planner.agent_dir.clone();
            return Ok(blocking(move || (cwd.clone(), Worktree::around(&agent_dir, &cwd))).await);
        };
        let (worktree, inside) = plan_worktree(&cwd, self.planner.agent_dir, label, isolation).await?;
        Ok((inside, Some(worktree)))
    }
}

async fn check_idle(session: &Session) -> Result<()> {
    let session = session.clone();
    if blocking(move || session.try_lock()).await?.is_none() {
        refuse!(Busy, "That child is still at work in its worktree. Stop it or wait for it, or give the fork a `cwd`.");
    }
    Ok(())
}
