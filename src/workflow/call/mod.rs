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
use super::context::RunContext;
use super::conversations::SessionChain;
use super::folder::{CallRecord, Dialect, JournalLine, RUN_ENDED, Verdict};
use super::options::{Continues, Options};
use super::reply::Reply;
use super::sandbox::AgentCall;
use crate::child::Plan;
use crate::error::{Result, refuse};
use crate::runs::Status;
use crate::runs::now;
use crate::store::blocking;

/// The only error is a journal that cannot be written, which ends the run, since no further work could be kept.
pub async fn perform(context: &RunContext, call: CallRecord, request: AgentCall) -> Result<Reply> {
    let dialect = request.dialect;
    let mut line = JournalLine::new(call);
    let reply = settle(context, &mut line, request).await.unwrap_or_else(|error| {
        line.call.fail(Status::Failed, &error.to_string());
        Reply::default()
    });
    line.call.ended_at = Some(now());
    line.call.file = line.stored.as_ref().map(|stored| context.folder.results().join(&stored.answer));
    if dialect == Dialect::Answers && reply.is_truncated() {
        line.call.notes.push("[The script was given only the start and the end of this answer.]".to_owned());
    }

    let journal = Arc::clone(&context.journal);
    let (written, line) = blocking(move || (journal.settle(&line), line)).await;
    let reference = context.monitor.live().settle(&line.call, line.stored);
    written.map(|()| reply.about(line.call, reference))
}

async fn settle(context: &RunContext, line: &mut JournalLine, request: AgentCall) -> Result<Reply> {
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
    let Some(planned) = context.closing.run_until_cancelled(plan(context, line, &task)).await else {
        line.call.fail(Status::Aborted, RUN_ENDED);
        return Ok(Reply::default());
    };
    let (plan, cwd) = planned?;
    line.key = match continues {
        Some(Continues::Operator(_)) => None,
        _ => task.key(context, &plan, &cwd, conversation.as_ref()),
    };
    drop(in_order);

    if line.key.is_none() && context.earlier.is_some() {
        line.call.replay = Some(Verdict::Operator);
    }
    let reply = match replayed::reply(context, line, &task).await {
        Some(reply) => Ok(reply),
        None => child::reply(context, line, &task, plan).await,
    };
    if let Some(session) = line.call.session.clone() {
        *conversation = Some(SessionChain { session, setup: task.setup, key: line.key.clone() });
    }
    reply
}

/// Also gives the folder that the call names. An isolated child's own is in a worktree of that.
async fn plan(context: &RunContext, line: &mut JournalLine, task: &CallSpec) -> Result<(Plan, PathBuf)> {
    let plan = context.call.planner().plan(task.request.clone()).await?;
    let cwd = context.call.planner().find_folder(task.setup.cwd.as_deref()).await?;
    line.repository = context.repository_around(&cwd).await;
    Ok((plan, cwd))
}

#[cfg(test)]
mod tests;
