//! The one way that a session's run goes, child or workflow.
//!
//! 1. While its waiter is the foreground, the tool call carries the [`PendingRun`] out, and replies with its result.
//! 2. When the waiter is another, from the start or later, the run enters the ledger. The call replies `running`.
//! 3. A task carries the same work on, and stores the result in the ledger for delivery.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use super::invocation::{Caller, Invocation};
use super::pending::PendingRun;
use super::reply::{Details, ToolReply};
use super::state::Tools;
use crate::child::{BatchMember, Ending};
use crate::delivery::{Ledger, Wakes};
use crate::error::{Result, refuse};
use crate::run_result::RunResult;
use crate::runs::{Handle, Status, StatusLine, Stop, Waiter};
use crate::settings::config::Config;
use crate::store::blocking;
use crate::text::one_line;

const MOVED_NOTE: &str = "[The user sent this call to the background. Its result will come as a message.]";
const YIELDED_NOTE: &str =
    "[This run goes on in the background, since you have a message. Its result will come as one too.]";
const EXPIRED_NOTE: &str = "[It was stopped because it had been kept for as long as keepRunningHours allows.]";
const TASK_IN_A_NOTE: usize = 400;

/// Who asked for a background run.
pub(super) enum Starter {
    Model,
    /// With what they typed, which the model has not seen.
    Person(String),
}

impl Tools {
    /// Waits for the work, unless the person sends it to the background first.
    pub(super) async fn in_foreground(
        self: &Arc<Self>,
        mut work: PendingRun,
        invocation: &Invocation,
        batch_member: BatchMember,
    ) -> ToolReply {
        let handle = work.handle();
        invocation.awaited.send_replace(Some(handle.clone()));
        let wakes = wakes_branch_of(&invocation.caller);
        // A child has nobody to press the key for it, and a message for it must not wait for its own children.
        let mut yields_to_a_message = invocation.caller.parent.depth() > 0 && !invocation.is_from_script();
        let mut note = MOVED_NOTE;
        let (run, result) = loop {
            tokio::select! {
                biased;
                finished = work.until_finished(&invocation.cancel) => break finished,
                () = handle.until(|now| now.waiter != Waiter::Foreground) => {}
                () = invocation.spoken_to.cancelled(), if yields_to_a_message => {
                    (yields_to_a_message, note) = (false, YIELDED_NOTE);
                    handle.set_waiter(Waiter::Background);
                }
            }
            match self.enter_in_ledger(&handle, work.provisional_ending.clone(), wakes.clone()).await {
                Ok(ledger) => {
                    let mut reply = self.carry_on(work, ledger, wakes, None);
                    reply.texts[0] += &format!("\n{note}");
                    return reply;
                }
                Err(error) => {
                    tracing::warn!(%error, "a call stays in the foreground");
                    handle.set_waiter(Waiter::Foreground);
                }
            }
        };
        drop(run);
        invocation.awaited.send_replace(None);
        let (mut results, texts) =
            RunResult::render_all(vec![result], batch_member, 0, &work.situation.config, &work.situation.parent).await;
        reply_with(results.remove(0), handle.record().name, texts, invocation).await
    }

    /// Refuses a background run that could not be delivered, before anything is made for it.
    pub(super) async fn check_ledger(&self) -> Result<()> {
        let ledger = self.ledger()?;
        blocking(move || ledger.create_folders()).await
    }

    pub(super) async fn in_background(
        self: &Arc<Self>,
        work: PendingRun,
        caller: &Caller,
        by: Starter,
    ) -> Result<ToolReply> {
        let (wakes, note) = match by {
            Starter::Model => (wakes_branch_of(caller), None),
            Starter::Person(typed) => {
                (Wakes::Never, Some(format!("[The user started this child: {}]", one_line(&typed, TASK_IN_A_NOTE))))
            }
        };
        let (handle, situation) = (work.handle(), Arc::clone(&work.situation));
        handle.set_waiter(Waiter::Background);
        let ledger = self.enter_in_ledger(&handle, work.provisional_ending.clone(), wakes.clone()).await?;
        let mut reply = self.carry_on(work, ledger, wakes, note);
        if let Err(error) = self.keep_if_configured(&handle, caller, &situation.config).await {
            reply.texts[0] += &format!("\n[This run is not kept, and ends with Pi. {error}]");
        }
        Ok(reply)
    }

    async fn enter_in_ledger(&self, run: &Handle, child: Option<Ending>, wakes: Wakes) -> Result<Ledger> {
        let (ledger, id) = (self.ledger()?, run.id().to_owned());
        blocking(move || ledger.begin(&id, child, wakes).map(|()| ledger)).await
    }

    fn carry_on(
        self: &Arc<Self>,
        mut work: PendingRun,
        ledger: Ledger,
        wakes: Wakes,
        note: Option<String>,
    ) -> ToolReply {
        let (tools, reply) = (Arc::clone(self), running_reply(&work));
        self.host.tasks.spawn(async move {
            let mut notes = Vec::from_iter(note);
            let (run, result) = tokio::select! {
                finished = &mut work.future => finished,
                () = until_kept_for(&work.handle, work.situation.config.keep_running_for) => {
                    work.handle.stop(Stop::Timeout);
                    notes.push(EXPIRED_NOTE.to_owned());
                    work.future.await
                }
            };
            let wakes = if run.stop_cause() == Some(Stop::Person) { Wakes::Never } else { wakes };
            let (id, agent_dir) = (run.id().to_owned(), tools.host.agent_dir.clone());
            blocking(move || match result {
                RunResult::Child(receipt) => {
                    let (mut ending, answer) = receipt.into_parts();
                    ending.notes.extend(notes);
                    ledger.finish_child(&id, ending, answer, wakes);
                }
                RunResult::Workflow(completion) => ledger.finish_workflow(&agent_dir, &id, completion, wakes),
            })
            .await;
            drop(run);
            tools.ended_runs.send_modify(|count| *count += 1);
        });
        reply
    }

    pub(super) async fn keep_if_configured(&self, run: &Handle, caller: &Caller, config: &Config) -> Result<()> {
        if config.keep_running && can_keep(caller) { self.keep(run, caller).await } else { Ok(()) }
    }

    /// Lets the run outlive its Pi. The host listens on its socket for as long as it has such a run.
    pub(super) async fn keep(&self, run: &Handle, caller: &Caller) -> Result<()> {
        if !can_keep(caller) {
            refuse!(
                Unsupported,
                "This session cannot be opened again, so a kept run's result would have nowhere to go."
            );
        }
        self.check_ledger().await?;
        let socket = self.listener.listen().await?;
        run.set_waiter(Waiter::Kept);
        let run = run.clone();
        self.host.tasks.spawn(async move {
            tokio::select! {
                () = run.ended() => {}
                () = run.until(|now| now.waiter != Waiter::Kept) => {}
            }
            blocking(move || drop(socket)).await;
        });
        Ok(())
    }
}

/// A child's own runs end with it, as all its descendants do.
pub(super) fn can_keep(caller: &Caller) -> bool {
    caller.is_saved && caller.parent.depth() == 0
}

fn wakes_branch_of(caller: &Caller) -> Wakes {
    caller.entry.clone().map_or(Wakes::Always, Wakes::BranchWith)
}

async fn until_kept_for(run: &Handle, limit: Duration) {
    loop {
        run.until(|now| now.waiter == Waiter::Kept).await;
        tokio::select! {
            () = sleep(limit) => return,
            () = run.until(|now| now.waiter != Waiter::Kept) => {}
        }
    }
}

fn running_reply(PendingRun { handle, provisional_ending, .. }: &PendingRun) -> ToolReply {
    let (id, status) = (handle.id(), Status::Running);
    let reply = match provisional_ending {
        None => ToolReply::text(StatusLine::of(&handle.record(), status).to_string()),
        Some(Ending { label, session, .. }) => {
            let (label, session) = (label.as_ref(), session.as_deref());
            let path = session.and_then(|path| path.to_str());
            let mut value = json!({ "status": status, "output": "", "id": id, "session": path });
            if let Some(label) = label {
                value["label"] = json!(label);
            }
            let line = StatusLine::Child { label, status, id: Some(id), session };
            ToolReply { for_script: Some(value), ..ToolReply::text(line.to_string()) }
        }
    };
    ToolReply {
        details: Details { started_id: Some(id.to_owned()), name: Some(handle.record().name), ..Details::default() },
        ..reply
    }
}

async fn reply_with(mut result: RunResult, name: String, texts: Vec<String>, invocation: &Invocation) -> ToolReply {
    let (stats, usage) = (result.stats(), result.usage());
    // A model is never shown the value, and making it from a long answer takes several megabytes.
    let is_from_script = invocation.is_from_script();
    let for_script = blocking(move || is_from_script.then(|| result.for_program().ok()?).flatten()).await;
    let is_error = stats.status == Status::Failed;
    ToolReply { texts, for_script, is_error, usage: Some(usage), details: Details::of(Some(name), stats) }
}
