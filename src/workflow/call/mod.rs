//! One `agent()` call, from its options to its journal line. Each runs as a task of its own.
//!
//! 1. Its options are read, and it joins its conversation. Nothing is awaited before that.
//! 2. It is planned, which is where a request is refused.
//! 3. It is replayed from an earlier run (`replayed`), or given to a child (`child`).
//! 4. It is journalled, and only then does the script hear of it.

mod child;
mod replayed;
mod task;

use std::path::PathBuf;
use std::sync::Arc;

use self::task::CallSpec;
use super::call_result::CallResult;
use super::context::RunContext;
use super::conversations::SessionChain;
use super::folder::{CallRecord, Dialect, JournalLine, RUN_ENDED, ReplayVerdict};
use super::options::{Continues, Options};
use super::sandbox::AgentCall;
use crate::child::Plan;
use crate::error::{Error, Result, refuse};
use crate::runs::Status;
use crate::runs::now;
use crate::settings::agents::Skipped;
use crate::store::blocking;

/// The only error is a journal that cannot be written, which ends the run, since no further work could be kept.
pub async fn perform(context: &RunContext, call: CallRecord, request: AgentCall) -> Result<CallResult> {
    let dialect = request.dialect;
    let mut line = JournalLine::new(call);
    let result = settle(context, &mut line, request).await.unwrap_or_else(|error| {
        line.call.fail(Status::Failed, &error.to_string());
        CallResult::default()
    });
    line.call.ended_at = Some(now());
    line.call.file = line.stored.as_ref().map(|stored| context.folder.results().join(&stored.answer));
    if dialect == Dialect::Answers && result.is_truncated() {
        line.call.notes.push("[The script was given only the start and the end of this answer.]".to_owned());
    }

    let journal = Arc::clone(&context.journal);
    let (written, line) = blocking(move || (journal.settle(&line), line)).await;
    let reference = context.monitor.live().settle(&line.call, line.stored);
    written.map(|()| result.about(line.call, reference))
}

async fn settle(context: &RunContext, line: &mut JournalLine, request: AgentCall) -> Result<CallResult> {
    if let Some(reason) = &request.refusal {
        refuse!(Invalid, "{reason}");
    }
    let mut options = Options::parse(&request.options)?;
    let continues = options.continues.take();
    let conversation = context.conversations.join(continues.as_ref(), request.label.as_deref())?;
    let mut task = CallSpec::new(context, line, request, options)?;

    let mut conversation = conversation.lock().await;
    match (&*conversation, &continues) {
        (Some(earlier), _) => task.continue_in(earlier)?,
        (None, Some(Continues::Label(_))) => {
            refuse!(NotFound, "The call that `resume` names left no session to continue.")
        }
        (None, _) => task.request = task.setup.request(task.request),
    }

    let in_order = context.planning.lock().await;
    // Boxed, so that the hundreds of calls that only wait stay small.
    Box::pin(name_folder(context, &mut task)).await?;
    let Some(planned) = context.closing.run_until_cancelled(Box::pin(plan(context, line, &task))).await else {
        line.call.fail(Status::Aborted, RUN_ENDED);
        return Ok(CallResult::default());
    };
    Box::pin(check_trust(context, &task, planned.as_ref().ok(), conversation.as_ref())).await?;
    let (plan, cwd) = planned?;
    line.key = match continues {
        Some(Continues::Operator(_)) => None,
        _ => task.key(context, &plan, plan.agent_identity.as_ref(), &cwd, conversation.as_ref()),
    };
    drop(in_order);

    if line.key.is_none() && context.earlier.is_some() {
        line.call.replay = Some(ReplayVerdict::Operator);
    }
    let result = match replayed::result(context, line, &task).await {
        Some(result) => Ok(result),
        None => child::result(context, line, &task, plan).await,
    };
    if let Some(session) = line.call.session.clone() {
        *conversation = Some(SessionChain { session, setup: task.setup, key: line.key.clone() });
    }
    result
}

/// Where no folder has the name in `cwd`, it may be that of a child or a worktree.
async fn name_folder(context: &RunContext, task: &mut CallSpec) -> Result<()> {
    let Some(name) = task.request.cwd.clone() else { return Ok(()) };
    let Err(no_folder) = context.situation.planner().find_folder(Some(&name)).await else { return Ok(()) };
    let found = context.worktree_named(&name).await;
    let worktree = found.map_err(|error| if matches!(error, Error::NotFound(_)) { no_folder } else { error })?;
    task.request.cwd = Some(worktree.path.to_string_lossy().into_owned());
    task.setup.cwd.clone_from(&task.request.cwd);
    Ok(())
}

/// A resume that cannot read the project's agent file would pay for the call again, with another agent.
async fn check_trust(
    context: &RunContext,
    task: &CallSpec,
    planned: Option<&(Plan, PathBuf)>,
    after: Option<&SessionChain>,
) -> Result<()> {
    let (Some(earlier), Some(name)) = (&context.earlier, &task.setup.agent) else { return Ok(()) };
    let situation = &context.situation;
    let Some(skipped) = Skipped::find(&situation.host.agent_dir, &situation.config, &situation.parent, name).await
    else {
        return Ok(());
    };
    let ran_with_it = |(plan, cwd): &(Plan, PathBuf)| {
        let theirs = skipped.agent.identity();
        let is_known = |identity| task.key(context, plan, identity, cwd, after).is_some_and(|key| earlier.knows(&key));
        is_known(Some(&theirs)) && !is_known(plan.agent_identity.as_ref())
    };
    if planned.is_none_or(ran_with_it) {
        let cause = format!("The resume would not use the agent of the earlier run: {skipped}.");
        context.fail(cause.clone());
        refuse!(Denied, "{cause}");
    }
    Ok(())
}

/// Also gives the folder that the call names. An isolated child's own is in a worktree of that.
async fn plan(context: &RunContext, line: &mut JournalLine, task: &CallSpec) -> Result<(Plan, PathBuf)> {
    let plan = context.situation.planner().plan(context.on_its_model(task.request.clone())).await?;
    let cwd = context.situation.planner().find_folder(task.setup.cwd.as_deref()).await?;
    line.repository = context.repository_around(&cwd).await;
    Ok((plan, cwd))
}

#[cfg(test)]
mod tests;
