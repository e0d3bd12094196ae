//! The `subagent_control` tool.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use tokio::time::sleep;

use super::invocation::{Invocation, arguments, given};
use super::kept::{self, KeptOrder};
use super::patience::Patience;
use super::reply::ToolReply;
use super::state::Tools;
use super::worktrees::WorktreeAction;
use crate::budget::{Claim, Excerpt, Keep, MARKER_BYTES, TextLimit};
use crate::catalogue::names::Target;
use crate::child::{BatchMember, Task};
use crate::delivery::{self, Deliveries, LedgerEntry, Stage};
use crate::error::{Result, refusal, refuse};
use crate::runs::{Actor, Handle, StatusLine, Stop};
use crate::settings::config::Config;
use crate::store::sessions::Session;
use crate::store::{Answer, blocking};
use crate::text::without_our_framing;

/// How often another host is asked whether a run is still going.
const OTHER_HOST_POLL: Duration = Duration::from_millis(500);
const NOT_OURS: &str = "This session has no run of that name going on, and no background result. `status` lists them.";

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Args {
    action: ControlAction,
    id: Option<String>,
    message: Option<String>,
    timeout_ms: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ControlAction {
    Status,
    Wait,
    Steer,
    Stop,
    Diff,
    Apply,
    Undo,
    Discard,
}

impl ControlAction {
    fn on_worktree(self) -> Option<WorktreeAction> {
        match self {
            Self::Diff => Some(WorktreeAction::Diff),
            Self::Apply => Some(WorktreeAction::Apply),
            Self::Undo => Some(WorktreeAction::Undo),
            Self::Discard => Some(WorktreeAction::Discard),
            Self::Status | Self::Wait | Self::Steer | Self::Stop => None,
        }
    }
}

impl Tools {
    pub async fn control(&self, args: Value, invocation: &Invocation) -> Result<ToolReply> {
        let args = arguments::<Args>(args);
        // Before any other wait, while the calls are still in the order of the message.
        let turn = match args.as_ref().ok().and_then(|args| args.action.on_worktree()) {
            Some(_) => Some(self.worktree_order.lock().await),
            None => None,
        };
        let deliveries = self.deliveries(&invocation.caller).await?;
        let batch_member = self.join_batch(invocation);
        let Args { action, id, message, timeout_ms } = args?;
        let patience = if action == ControlAction::Wait {
            Patience::of_wait(invocation, timeout_ms)?
        } else {
            Patience::endless(invocation)
        };
        let name = match (action, given(id)) {
            (ControlAction::Status, _) => {
                let runs = self.host.runs.clone();
                return deliveries.with(move |it| delivery::status(it, &runs)).await.map(ToolReply::text);
            }
            (ControlAction::Wait, None) => {
                let ids = deliveries.outstanding().await?.into_iter().map(|record| record.id).collect();
                return self.collect(ids, &deliveries, patience, batch_member).await;
            }
            (_, None) => refuse!(Invalid, "Give the run's `id`. `status` lists them."),
            (_, Some(name)) => name,
        };
        if let Some(action) = action.on_worktree() {
            let named = invocation.unless_cancelled(self.worktree_named(&name, &invocation.caller.parent)).await?;
            named.check_reach(action, &self.host.agent_dir, &invocation.caller.parent).await?;
            let text = named.perform(action, &invocation.cancel).await?;
            // The share is known only when the calls behind this one have had their turn.
            drop(turn);
            return within_share(text, named.session, batch_member, &deliveries.config).await.map(ToolReply::text);
        }
        let target = self.resolve(&name).await?;
        match action {
            ControlAction::Steer => {
                self.steer(&target, message.unwrap_or_default(), Actor::Model).await.map(ToolReply::text)
            }
            _ => self.await_end(target, action, &deliveries, patience, batch_member).await,
        }
    }

    /// Waits for one run, after stopping it if that is the action.
    async fn await_end(
        &self,
        target: Target,
        action: ControlAction,
        deliveries: &Deliveries,
        patience: Patience<'_>,
        batch_member: BatchMember,
    ) -> Result<ToolReply> {
        let (live, id) = (self.running(&target), target.run.clone().unwrap_or_default());
        let record = deliveries.with(move |it| it.ledger.get(&id)).await;
        if action == ControlAction::Stop && (live.is_some() || record.is_some()) {
            self.stop(&target, Actor::Model).await?;
        }
        match (record, live) {
            (Some(record), _) => self.collect(vec![record.id], deliveries, patience, batch_member).await,
            (None, Some(run)) => {
                drop(batch_member);
                self.await_anothers(&run, patience).await
            }
            (None, None) => refuse!(NotFound, "{NOT_OURS}"),
        }
    }

    pub(super) async fn steer(&self, target: &Target, message: String, by: Actor) -> Result<String> {
        let message = Task::new(message, "message")?.into_string();
        let has_reached = match (self.running(target), &target.run) {
            (Some(run), _) => run.steer(message, by).map(|()| true)?,
            (None, Some(id)) => kept::order(&self.host.agent_dir, id, KeptOrder::Steer { message }, by).await?,
            (None, None) => false,
        };
        if !has_reached {
            refuse!(
                NotFound,
                "This run has ended, or another Pi is running it. To go on with an ended child, `resume` it."
            );
        }
        Ok("Queued for the child's next model request. If none holds it, the receipt will say so.".to_owned())
    }

    /// False when it is not running, here or as a kept run of another host.
    pub(super) async fn stop(&self, target: &Target, by: Actor) -> Result<bool> {
        match (self.running(target), &target.run) {
            (Some(run), _) => {
                run.stop(Stop::from(by));
                Ok(true)
            }
            (None, Some(id)) => kept::order(&self.host.agent_dir, id, KeptOrder::Stop, by).await,
            (None, None) => Ok(false),
        }
    }

    /// For a run whose result goes to a workflow's script, or to another call.
    async fn await_anothers(&self, run: &Handle, patience: Patience<'_>) -> Result<ToolReply> {
        let _lent = self.host.admission.lend_own_place();
        let waited = patience.wait_for(run.ended()).await?;
        let record = run.record();
        let line = StatusLine::of(&record, record.status);
        if let Err(why) = waited {
            return Ok(ToolReply::text(format!("{line}\n{why}")));
        }
        let receiver = if run.parent().is_some() { "its workflow's script" } else { "the call that started it" };
        Ok(ToolReply::text(format!("{line}\nIt has ended, and its result has gone to {receiver}.")))
    }

    /// Waits for these background runs, and hands their results over.
    async fn collect(
        &self,
        ids: Vec<String>,
        deliveries: &Deliveries,
        patience: Patience<'_>,
        batch_member: BatchMember,
    ) -> Result<ToolReply> {
        if ids.is_empty() {
            return Ok(ToolReply::text("No background run is outstanding."));
        }
        let (mut records, mut refusals) = (Vec::new(), Vec::new());
        let lent = self.host.admission.lend_own_place();
        let (mut going_on, mut gave_up) = (Vec::new(), None);
        for id in ids {
            match patience.wait_for(self.until_ended(&id)).await? {
                Ok(()) => match self.ended_entry(id, deliveries).await {
                    Ok(record) => records.push(record),
                    Err(refusal) => refusals.push(refusal.to_string()),
                },
                Err(why) => {
                    gave_up = Some(why);
                    going_on.push(id);
                }
            }
        }
        drop(lent);
        if let Some(why) = gave_up {
            let runs = self.host.runs.clone();
            let lines = deliveries.with(move |it| delivery::status_of(&going_on, it, &runs)).await;
            refusals.push(format!("{why}\n{lines}"));
            if records.is_empty() {
                return Ok(ToolReply::text(refusals.join("\n")));
            }
        }
        if records.is_empty() {
            refuse!(Failed, "{}", refusals.join("\n"));
        }
        // A run that cannot be had holds back no other.
        let reserved = refusals.iter().map(|text| text.len() + "\n".len()).sum();
        let mut handover = deliveries.hand_over(&records, batch_member, reserved).await;
        handover.texts.extend(refusals);
        if patience.invocation.is_from_script() {
            // What a script gets never appears in the session.
            let ids = handover.unreported.clone();
            deliveries.with(move |it| ids.iter().for_each(|(id, _)| it.mark_delivered(id))).await;
        }
        let counted = &mut self.state().counted;
        let uncounted = handover.unreported.iter().filter(|(id, _)| counted.insert(id.clone()));
        Ok(ToolReply { usage: Some(uncounted.map(|(_, usage)| *usage).sum()), ..handover.into() })
    }

    async fn until_ended(&self, id: &str) {
        match self.host.runs.find_running(id) {
            Some(run) => run.ended().await,
            None => {
                while kept::is_running(&self.host.agent_dir, id).await {
                    sleep(OTHER_HOST_POLL).await;
                }
            }
        }
    }

    async fn ended_entry(&self, id: String, deliveries: &Deliveries) -> Result<LedgerEntry> {
        let record =
            deliveries.with(move |it| it.ledger.get(&id)).await.ok_or_else(|| refusal!(NotFound, "{NOT_OURS}"))?;
        let id = &record.id;
        match &record.stage {
            Stage::Undelivered | Stage::Delivered => Ok(record),
            Stage::Unknown(cause) => refuse!(Busy, "Run {id} cannot be examined now. {cause}. Try again."),
            Stage::Running | Stage::Elsewhere => {
                refuse!(
                    Busy,
                    "Run {id} belongs to another Pi that has this session open. Wait for it or stop it there."
                )
            }
        }
    }
}

/// Cuts a text to the call's share of the context. What is cut is saved whole beside the child's session.
async fn within_share(text: String, session: PathBuf, batch_member: BatchMember, config: &Config) -> Result<String> {
    let path = Session::at(session).new_answer_path();
    let pointer = format!("\n[Whole text: {} ({} bytes).]", path.display(), text.len());
    let need = text.len().min(config.result_bytes);
    let share = batch_member.share(Claim { floor: need.min(pointer.len() + 2 * MARKER_BYTES), need }, 0, config).await;
    if text.len() <= share {
        return Ok(without_our_framing(&text));
    }
    blocking(move || {
        Answer::from(text.as_str()).save(&path)?;
        let start =
            Excerpt::of(&text, share).project(TextLimit::bytes(share.saturating_sub(pointer.len())), Keep::Head);
        Ok(without_our_framing(&start.text) + &pointer)
    })
    .await
}
