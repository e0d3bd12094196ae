//! The `subagent` tool, and the `run` command.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::context::{Invocation, Tools, arguments, given};
use super::lifecycle::Starter;
use super::pending::{PendingRun, PlannedChild};
use super::reply::Reply;
use super::worktrees::Named;
use crate::catalogue::names::{self, Target};
use crate::child::{Call, Request, Structured, Task};
use crate::error::{Error, Result, refusal};
use crate::store::blocking;
use crate::workflow::Contract;

/// What `fork` is given to start from the parent's conversation.
pub const PARENT: &str = "parent";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Args {
    pub task: String,
    pub label: Option<String>,
    pub agent: Option<String>,
    pub model: Option<String>,
    pub thinking: Option<String>,
    pub tools: Option<Vec<String>>,
    pub cwd: Option<String>,
    pub timeout_ms: Option<f64>,
    pub resume: Option<String>,
    pub fork: Option<String>,
    pub isolation: Option<String>,
    pub gate: Option<String>,
    pub background: bool,
    /// The rest are for a person, and no part of the tool.
    #[serde(skip)]
    pub max_turns: Option<u32>,
    #[serde(skip)]
    pub max_cost: Option<f64>,
    #[serde(skip)]
    pub schema: Option<Value>,
    #[serde(skip)]
    pub expands_template: bool,
}

/// `resolve` says which child a name in `resume` or `fork` means.
pub async fn plan<F: Future<Output = Result<Target>>>(
    call: Arc<Call>,
    args: Args,
    resolve: impl Fn(String) -> F,
) -> Result<PlannedChild> {
    let Args { task, label, agent, model, thinking, tools, cwd, timeout_ms, resume, fork, isolation, gate, .. } = args;
    let contract = args.schema.map(|schema| Contract::new(Some(schema), None)).transpose()?;
    let structured = contract.as_ref().and_then(Contract::tool_schema).map(Structured::new).transpose()?;
    let task = Task::new(task, "task")?;
    call.planner().check_depth()?;
    let [mut resume, mut fork] = [resume, fork].map(|name| given(name).map(|name| name.trim().to_owned()));
    // A path goes to the plan as it was typed, so that the plan can say what is wrong with it.
    let short_names = resume.iter_mut().chain(fork.iter_mut().filter(|name| *name != PARENT));
    for name in short_names.filter(|name| !names::is_path(name)).collect::<Vec<_>>() {
        *name = resolve(name.clone()).await?.into_session()?.to_string_lossy().into_owned();
    }
    let cwd = match given(cwd) {
        Some(name) if resume.is_none() => Some(folder_or_worktree(&call, name.trim(), &resolve).await?),
        other => other,
    };
    let id_of = if resume.is_some() { names::id_of_later_run } else { names::id_of_first_run };
    let request = Request {
        label,
        model,
        thinking,
        tools,
        cwd,
        timeout_ms,
        resume,
        fork,
        isolation,
        agent,
        gate,
        max_turns: args.max_turns,
        max_cost: args.max_cost,
        expands_template: args.expands_template,
        may_delegate: true,
    };
    let plan = call.planner().plan(request).await?;
    Ok(PlannedChild { call, id: id_of(plan.session.path()), plan, task, schema: contract.zip(structured) })
}

/// Where no folder has this name, it may be that of a child or a worktree.
async fn folder_or_worktree<F: Future<Output = Result<Target>>>(
    call: &Call,
    name: &str,
    resolve: impl Fn(String) -> F,
) -> Result<String> {
    let Err(no_folder) = call.planner().find_folder(Some(name)).await else { return Ok(name.to_owned()) };
    let child = async {
        resolve(name.to_owned())
            .await
            .map_err(|error| if matches!(error, Error::NotFound(_)) { no_folder } else { error })
    };
    let Named { cwd, worktree, .. } = Named::find(&call.host.agent_dir, &call.parent.cwd, name, child).await?;
    let existing = blocking(move || [cwd, worktree.path].into_iter().find(|folder| folder.is_dir())).await;
    let gone = || refusal!(NotFound, "That worktree has gone: it was untouched, or has been discarded. Omit `cwd`.");
    Ok(existing.ok_or_else(gone)?.to_string_lossy().into_owned())
}

impl Tools {
    pub async fn subagent(self: &Arc<Self>, args: Value, invocation: &Invocation) -> Result<Reply> {
        let planning = async {
            let call = Arc::new(Call::load(&self.host, invocation.caller.parent.clone()).await?);
            let member = self.join_batch(invocation, &call.config);
            let args: Args = arguments(args)?;
            let is_background = args.background;
            self.plan_child(call, args).await.map(|child| (child, member, is_background))
        };
        let (in_order, planned) = tokio::join!(biased; self.call_order.lock(), invocation.unless_cancelled(planning));
        let (child, member, is_background) = planned?;
        let work = PendingRun::child(child);
        if is_background {
            return self.in_background(work, &invocation.caller, Starter::Model).await;
        }
        drop(in_order);
        Ok(self.in_foreground(work, invocation, member).await)
    }

    pub(super) async fn plan_child(&self, call: Arc<Call>, args: Args) -> Result<PlannedChild> {
        plan(call, args, |name| async move { self.resolve(&name).await }).await
    }
}
