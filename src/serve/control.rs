//! The `subagent_control` tool, and the requests that bring background results home.

use serde::Deserialize;

use super::server::{Exchange, Server};
use super::turn::arguments;
use super::wire::{Delivery, ToolCall, ToolReply};
use crate::delivery::{self, Deliveries, Seen};
use crate::error::{Result, refusal, refuse};
use crate::parent::Parent;
use crate::subagent::Task;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Args {
    action: Action,
    id: Option<String>,
    message: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Status,
    Wait,
    Steer,
    Stop,
}

impl Server {
    pub(super) async fn control(&self, tool_call: ToolCall, seen: &Seen, exchange: &Exchange) -> Result<ToolReply> {
        let ToolCall { args, siblings, parent } = tool_call;
        let deliveries = Deliveries::of(&self.host.agent_dir, &parent)?;
        let seat = self.state().turn.seat(siblings.as_deref(), deliveries.config(), &parent);
        let Args { action, id, message } = arguments(args)?;
        let id = id.as_deref().map(str::trim).filter(|id| !id.is_empty());
        let ids = match (action, id) {
            (Action::Status, _) => {
                return Ok(ToolReply::text(delivery::status(
                    &self.board,
                    &deliveries.ledger,
                    seen,
                    &self.host.agent_dir,
                )));
            }
            (Action::Steer | Action::Stop, None) => refuse!("Give the run's `id`. `status` lists them."),
            (Action::Steer, Some(id)) => {
                return self.steer(&deliveries.entry(id)?.id, message.unwrap_or_default()).map(ToolReply::text);
            }
            (Action::Wait | Action::Stop, Some(id)) => vec![deliveries.entry(id)?.id],
            (Action::Wait, None) => deliveries.outstanding(seen),
        };
        if ids.is_empty() {
            return Ok(ToolReply::text("No background run is outstanding."));
        }
        for id in &ids {
            if action == Action::Stop {
                self.board.stop(id);
            }
            let ended = exchange.cancel.run_until_cancelled(self.board.until_ended(id)).await;
            ended.ok_or_else(|| refusal!("The wait was cancelled. The result will come as a message."))?;
        }

        let handover = deliveries.collect(&ids, seen, seat).await?;
        if siblings.is_none() {
            // What a script gets never appears in the session.
            handover.unreported.iter().try_for_each(|(id, _)| deliveries.ledger.mark_delivered(id))?;
        }
        let counted = &mut self.state().counted;
        let uncounted = handover.unreported.iter().filter(|(id, _)| counted.insert(id.clone()));
        Ok(ToolReply { usage: Some(uncounted.map(|(_, usage)| *usage).sum()), ..handover.into() })
    }

    pub(super) fn steer(&self, id: &str, message: String) -> Result<&'static str> {
        let message = Task::new(message, "message")?;
        if self.board.monitor(id).is_some() {
            refuse!("A workflow cannot be steered. Stop it, and run a changed script with `resume_from_run_id`.");
        }
        let ended = || refusal!("This run has ended. To go on, call subagent with `resume` and its session path.");
        self.board.watch(id).ok_or_else(ended)?.steer(message.into_string(), crate::runs::Actor::Model)?;
        Ok("The child will get it before its next model request.")
    }

    pub(super) async fn deliveries(&self, parent: &Parent, seen: &Seen) -> Result<Delivery> {
        let deliveries = Deliveries::of(&self.host.agent_dir, parent)?;
        Ok(Delivery { spending: deliveries.acknowledge(seen)?, message: deliveries.message().await.map(Into::into) })
    }

    pub(super) async fn hold(&self, parent: &Parent, seen: &Seen, exchange: &Exchange) -> Result<()> {
        let deliveries = Deliveries::of(&self.host.agent_dir, parent)?;
        if parent.ends_when_settled() && self.board.has_background_runs() && !deliveries.has_news(seen) {
            let ending = self.board.gather_endings(self.board.background_endings());
            exchange.cancel.run_until_cancelled(ending).await;
        }
        Ok(())
    }
}
