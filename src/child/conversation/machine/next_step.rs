//! Decides what follows from all that has been heard: a further prompt, a wrap-up, or the end.

use std::time::Duration;

use tokio::time::Instant;

use super::{Conversation, End, Pi, TaskStage};
use crate::child::conversation::commands::{Pending, RESPONSE_PATIENCE};
use crate::child::conversation::notes;
use crate::events::{Activity, STRUCTURED_TOOL, StopReason};
use crate::pi::{ChildCommand, Order};
use crate::runs::{Limit, Stop};

/// How long an extension that aborted or compacted the child has to start it again.
const LINGER: Duration = Duration::from_secs(2);
/// Enough for an edit, which should not be cut in half.
const TOOLS_GRACE: Duration = Duration::from_secs(5);
/// How often in a row a model is asked to go on after a reply that was cut off or marked as unfinished.
const MAX_NUDGES: u32 = 3;

impl Conversation {
    pub fn next_deadline(&self) -> Option<Instant> {
        let of_stage = match self.stage {
            TaskStage::LettingToolsFinish { until, .. } => Some(until),
            _ => None,
        };
        let of_pi = if let Pi::Lingering { until } = self.pi { Some(until) } else { None };
        let ahead = [of_stage, of_pi].into_iter().flatten().filter(|time| *time > Instant::now());
        ahead.chain(self.timeout_at).chain(self.commands.next_deadline()).min()
    }

    /// For after anything has happened, or time has passed.
    pub fn advance(&mut self, activity: &Activity) {
        let now = Instant::now();
        if self.timeout_at.is_some_and(|time| now >= time) {
            self.time_out();
        }
        if self.pacer.is_in_flight() {
            self.note_held_steering();
        }
        if self.is_compacting {
            self.commands.extend_patience();
        }
        while let Some(overdue) = self.commands.take_overdue() {
            self.give_up_on(overdue);
        }
        let is_at_rest = self.pi != Pi::Running && !self.is_compacting && self.commands.is_empty();
        match self.stage {
            TaskStage::Working | TaskStage::LettingToolsFinish { .. } if is_at_rest => self.come_to_rest(now),
            TaskStage::Working => self.watch_cost(now, activity),
            TaskStage::LettingToolsFinish { limit, until } if now >= until => self.interrupt(limit),
            TaskStage::WrappingUp(limit) if is_at_rest => self.end(End::Stopped(Stop::Limit(limit))),
            _ => {}
        }
    }

    fn time_out(&mut self) {
        let has_value = self.structured.as_ref().map(|structured| structured.value.is_some());
        match self.stage {
            TaskStage::Interrupting(limit) | TaskStage::WrappingUp(limit) => self.end(End::Stopped(Stop::Limit(limit))),
            TaskStage::Ended(_) => {}
            _ if !has_value.unwrap_or(self.answers.has_answered()) => self.end(End::Stopped(Stop::Timeout)),
            _ if self.gate.is_some() => {
                self.end(End::Failed("The gate had not passed when `timeoutMs` ran out.".into()))
            }
            _ => {
                if self.pi == Pi::Running {
                    self.notes.add(notes::TIME_AFTER_ANSWER);
                }
                self.end(End::Done);
            }
        }
    }

    fn give_up_on(&mut self, Pending { command, author, .. }: Pending) {
        let seconds = RESPONSE_PATIENCE.as_secs();
        let cause = format!("Pi did not take it within {seconds} s. An extension's `input` hook may be stuck.");
        match (command, author) {
            (ChildCommand::Message { text: message, .. }, Some(_)) => self.notes.message_lost(&message, &cause),
            (ChildCommand::Task { .. }, _) => self.end(End::Failed(format!("The child never began its task: {cause}"))),
            (ChildCommand::Abort, _) => {
                if let TaskStage::Interrupting(limit) = self.stage {
                    self.end(End::Stopped(Stop::Limit(limit)));
                }
            }
            (ChildCommand::Message { .. } | ChildCommand::Ping, _) => {}
            (ChildCommand::Order(_), _) => {
                self.end(End::Failed(format!("The child has not responded for {seconds} s.")))
            }
        }
    }

    /// A request that is in flight is paid for, and may be the answer, so it is left to end.
    fn watch_cost(&mut self, now: Instant, activity: &Activity) {
        let Some(limit) = self.meter.reached_cost().filter(|_| !self.pacer.is_in_flight()) else { return };
        if self.pacer.is_backing_off() || activity.is_delegating() {
            self.interrupt(limit);
        } else if self.last_stop == Some(StopReason::ToolUse) {
            self.stage = TaskStage::LettingToolsFinish { limit, until: now + TOOLS_GRACE };
        }
    }

    /// A paced child is held before its next request here, so the abort cuts nothing short.
    pub(super) fn interrupt(&mut self, limit: Limit) {
        let has_something_to_report = self.meter.turns() > 0;
        if !has_something_to_report {
            return self.end(End::Stopped(Stop::Limit(limit)));
        }
        self.stage = TaskStage::Interrupting(limit);
        self.pacer.drop_request();
        self.send(ChildCommand::Abort);
    }

    pub(super) fn wrap_up(&mut self) {
        let TaskStage::Interrupting(limit) = self.stage else { return };
        self.stage = TaskStage::WrappingUp(limit);
        self.pace();
        self.send(ChildCommand::Order(Order::WrapUp));
        self.send(ChildCommand::message(notes::wrap_up(limit, self.awaits_value())));
    }

    pub(super) fn linger(&mut self) {
        self.pi = Pi::Lingering { until: Instant::now() + LINGER };
    }

    fn come_to_rest(&mut self, now: Instant) {
        match self.pi {
            Pi::Settled if self.was_aborted() => self.linger(),
            Pi::Settled => {
                self.pi = Pi::Pinged;
                self.send(ChildCommand::Ping);
            }
            Pi::Lingering { until } if now < until => {}
            Pi::Running => {}
            Pi::Pinged | Pi::Lingering { .. } => self.finish(),
        }
    }

    /// Pi 0.99 reports an abort during a tool call as an error.
    fn was_aborted(&self) -> bool {
        self.last_stop == Some(StopReason::Aborted)
            || self.last_error.as_ref().is_some_and(|error| error.to_lowercase().contains("abort"))
    }

    /// Pi has nothing more to do.
    pub(super) fn finish(&mut self) {
        if self.last_stop == Some(StopReason::Stop) {
            self.note_held_steering();
        }
        match self.last_stop {
            Some(StopReason::Stop | StopReason::ToolUse) => self.finish_answered(),
            Some(StopReason::Length) if self.structured.is_some() => self.finish_answered(),
            Some(StopReason::Length) if !self.has_exited && self.nudges_in_a_row < MAX_NUDGES => {
                self.nudges_in_a_row += 1;
                self.prompt_again(notes::GO_ON_FROM_CUT.to_owned());
            }
            Some(StopReason::Length) => self.end(End::Failed(
                "The answer is incomplete: the model keeps reaching its output limit. Resume to have it go on.".into(),
            )),
            Some(StopReason::Unfinished) if !self.has_exited && self.nudges_in_a_row < MAX_NUDGES => {
                self.nudges_in_a_row += 1;
                self.prompt_again(notes::GO_ON.to_owned());
            }
            Some(StopReason::Unfinished) => {
                self.end(End::Failed(
                    "The provider marked the child's last reply as unfinished. Resume to have it go on.".into(),
                ));
            }
            Some(StopReason::Error | StopReason::Aborted | StopReason::Unknown) => {
                let cause = self.last_error.take().unwrap_or_else(|| "The child's reply was cut off.".to_owned());
                self.end(End::ProviderFailed(cause));
            }
            None => self.end(End::Failed("The child settled without a reply to this task.".to_owned())),
        }
    }

    fn finish_answered(&mut self) {
        if let Some(structured) = self.structured.as_mut().filter(|structured| structured.value.is_none()) {
            return match structured.next_prompt() {
                Ok(reminder) if !self.has_exited => self.prompt_again(reminder),
                Ok(_) => self.end(End::Failed(format!("The child gave no valid {STRUCTURED_TOOL} call."))),
                Err(cause) => self.end(End::Failed(cause)),
            };
        }
        match self.gate.clone() {
            None => self.end(End::Done),
            Some(command) if !self.has_exited => {
                self.stage = TaskStage::Gating;
                self.send(ChildCommand::Order(Order::Gate(command)));
            }
            Some(command) => {
                self.end(End::Failed(notes::gate_failed(&command, "the child exited before it could run.")))
            }
        }
    }

    fn prompt_again(&mut self, message: String) {
        self.stage = TaskStage::Working;
        self.send(ChildCommand::message(message));
    }
}
