//! The `subagent` tool, and the `run` command.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::invocation::{Invocation, arguments};
use super::lifecycle::Starter;
use super::pending::{PendingRun, PlannedChild};
use super::reply::ToolReply;
use super::state::Tools;
use super::worktrees::Named;
use crate::catalogue::names::{self, Target};
use crate::child::plan::is_a_child;
use crate::child::{ChildRequest, Situation, Task};
use crate::error::{Error, Result, refusal};
use crate::store::blocking;

/// The tool's parameters. They are fewer than a request's, since a model may not set `max_cost` or `max_turns`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Args {
    task: String,
    label: Option<String>,
    agent: Option<String>,
    model: Option<String>,
    thinking: Option<String>,
    tools: Option<Vec<String>>,
    cwd: Option<String>,
    timeout_ms: Option<f64>,
    resume: Option<String>,
    fork: Option<String>,
    isolation: Option<String>,
    gate: Option<String>,
    background: bool,
}

/// `resolve` says which child a name in `resume`, `fork` or `cwd` means.
pub async fn plan<F: Future<Output = Result<Target>>>(
    situation: Arc<Situation>,
    task: Task,
    request: ChildRequest,
    resolve: impl Fn(String) -> F,
) -> Result<PlannedChild> {
    situation.planner().check_depth()?;
    let mut request = ChildRequest { may_delegate: true, ..request.without_blanks() };
    let ChildRequest { resume, fork, cwd, .. } = &mut request;
    // A path goes to the plan as it was typed, so that the plan can say what is wrong with it.
    let short_names = resume.iter_mut().chain(fork.iter_mut().filter(|name| is_a_child(name)));
    for name in short_names.filter(|name| !names::is_path(name)).collect::<Vec<_>>() {
        *name = resolve(name.clone()).await?.into_session()?.to_string_lossy().into_owned();
    }
    if let Some(name) = cwd.as_mut().filter(|_| resume.is_none()) {
        *name = folder_or_worktree(&situation, name, &resolve).await?;
    }
    let id_of = if resume.is_some() { names::id_of_later_run } else { names::id_of_first_run };
    let plan = situation.planner().plan(request).await?;
    Ok(PlannedChild { situation, id: id_of(plan.session.path()), plan, task, schema: None })
}

/// Where no folder has this name, it may be that of a child or a worktree.
async fn folder_or_worktree<F: Future<Output = Result<Target>>>(
    situation: &Situation,
    name: &str,
    resolve: impl Fn(String) -> F,
) -> Result<String> {
    let Err(no_folder) = situation.planner().find_folder(Some(name)).await else { return Ok(name.to_owned()) };
    let child = async {
        resolve(name.to_owned())
            .await
            .map_err(|error| if matches!(error, Error::NotFound(_)) { no_folder } else { error })
    };
    let Named { cwd, worktree, .. } =
        Named::find(&situation.host.agent_dir, &situation.parent.cwd, name, child).await?;
    let existing = blocking(move || [cwd, worktree.path].into_iter().find(|folder| folder.is_dir())).await;
    let gone = || refusal!(NotFound, "That worktree has gone: it was untouched, or has been discarded. Omit `cwd`.");
    Ok(existing.ok_or_else(gone)?.to_string_lossy().into_owned())
}

impl Tools {
    pub async fn subagent(self: &Arc<Self>, args: Value, invocation: &Invocation) -> Result<ToolReply> {
        let batch_member = self.join_batch(invocation);
        let planning = async {
            let situation = Arc::new(Situation::load(&self.host, invocation.caller.parent.clone()).await?);
            let args: Args = arguments(args)?;
            let request = ChildRequest {
                label: args.label,
                agent: args.agent,
                model: args.model,
                thinking: args.thinking,
                tools: args.tools,
                cwd: args.cwd,
                timeout_ms: args.timeout_ms,
                resume: args.resume,
                fork: args.fork,
                isolation: args.isolation,
                gate: args.gate,
                ..ChildRequest::default()
            };
            self.plan_child(situation, Task::new(args.task, "task")?, request)
                .await
                .map(|child| (child, args.background))
        };
        let (in_order, planned) = tokio::join!(biased; self.call_order.lock(), invocation.unless_cancelled(planning));
        let (child, is_background) = planned?;
        let work = PendingRun::child(child);
        if is_background {
            return self.in_background(work, &invocation.caller, Starter::Model).await;
        }
        drop(in_order);
        Ok(self.in_foreground(work, invocation, batch_member).await)
    }

    pub(super) async fn plan_child(
        &self,
        situation: Arc<Situation>,
        task: Task,
        request: ChildRequest,
    ) -> Result<PlannedChild> {
        plan(situation, task, request, |name| async move { self.resolve(&name).await }).await
    }
}
