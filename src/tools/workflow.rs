//! The `workflow` tool.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::invocation::{Caller, Invocation, arguments, given};
use super::lifecycle::Starter;
use super::pending::PendingRun;
use super::reply::ToolReply;
use super::state::Tools;
use super::worktrees::Named;
use crate::catalogue::Catalogue;
use crate::catalogue::names::Scope;
use crate::child::Situation;
use crate::error::{Result, refusal};
use crate::parent::Mode;
use crate::runs::Detail;
use crate::store::blocking;
use crate::workflow::{Params, Workflow, guide_with, saved};
use crate::worktree::Worktree;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Args {
    script: Option<String>,
    name: Option<String>,
    dialect: Option<String>,
    args: Option<String>,
    wait: Option<bool>,
    resume_from_run_id: Option<String>,
}

impl Tools {
    pub async fn workflow(self: &Arc<Self>, args: Value, invocation: &Invocation) -> Result<ToolReply> {
        let batch_member = self.join_batch(invocation);
        let situation = Arc::new(Situation::load(&self.host, invocation.caller.parent.clone()).await?);
        let Args { script, name, dialect, args, wait, resume_from_run_id } = arguments(args)?;
        let [script, name, dialect, resume_from_run_id] = [script, name, dialect, resume_from_run_id].map(given);
        if script.is_none() && name.is_none() && resume_from_run_id.is_none() {
            let guide = blocking(move || guide_with(&saved::list(&situation.host.agent_dir, &situation.parent)));
            return Ok(ToolReply::text(guide.await));
        }
        let params = Params { script, name, dialect, args, resume_from_run_id, ..Params::default() };
        if wait.unwrap_or(situation.parent.mode != Mode::Tui) {
            return Ok(self
                .in_foreground(invocation.unless_cancelled(prepare(situation, params)).await?, invocation, batch_member)
                .await);
        }
        self.check_ledger().await?;
        self.in_background(
            invocation.unless_cancelled(prepare(situation, params)).await?,
            &invocation.caller,
            Starter::Model,
        )
        .await
    }
}

pub(super) async fn prepare(situation: Arc<Situation>, params: Params) -> Result<PendingRun> {
    situation.planner().check_depth()?;
    Ok(PendingRun::workflow(Arc::clone(&situation), open(situation, params).await?))
}

pub async fn open(situation: Arc<Situation>, params: Params) -> Result<Workflow> {
    let shared = Arc::clone(&situation);
    Workflow::prepare(situation, params, Box::new(move |name| Box::pin(find_worktree(Arc::clone(&shared), name)))).await
}

async fn find_worktree(situation: Arc<Situation>, name: String) -> Result<Worktree> {
    let (catalogue, child) = (Catalogue::new(&situation.host.agent_dir, &situation.host.runs), name.clone());
    let scope = match situation.parent.session_id.as_str() {
        "" => Scope::command_line(),
        id => Scope::Session(id.to_owned()),
    };
    let child = blocking(move || catalogue.resolve(&scope, Vec::new(), &child));
    Ok(Named::find(&situation.host.agent_dir, &situation.parent.cwd, &name, child).await?.worktree)
}

impl Tools {
    pub(super) async fn start_workflow_for_person(
        self: &Arc<Self>,
        params: Params,
        caller: &Caller,
    ) -> Result<ToolReply> {
        let situation = Arc::new(Situation::load(&self.host, caller.parent.clone()).await?);
        self.check_ledger().await?;
        let typed = params.name.clone().or(params.resume_from_run_id.clone()).unwrap_or_default();
        self.in_background(prepare(situation, params).await?, caller, Starter::Person(typed)).await
    }

    /// The newest run of this project that has a call left to make.
    pub(super) async fn latest_unfinished_workflow(&self, caller: &Caller) -> Result<String> {
        let (catalogue, project) = (self.catalogue(), Some(caller.parent.cwd.clone()));
        let newest = blocking(move || {
            catalogue
                .workflows(Detail::Summary)
                .map(|mut all| all.find(|run| run.project == project && run.can_be_resumed()))
        });
        let none = || {
            refusal!(
                NotFound,
                "No workflow run of this project has failed or been stopped. To resume another, give its id."
            )
        };
        Ok(newest.await?.ok_or_else(none)?.id)
    }
}
