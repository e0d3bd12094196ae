//! What to send a child next, and when and how its task has ended.
//!
//! `hearing` takes in what the child says. `next_step` decides what follows from it, and `provider_errors` what
//! follows from a failed request.

mod hearing;
mod next_step;
mod provider_errors;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Duration;

use tokio::time::Instant;

use self::provider_errors::Failures;
pub use self::provider_errors::Pausable;
use super::answers::Answers;
use super::commands::Commands;
use super::limits::Meter;
use super::notes::{self, Notes};
use super::pacer::{Pacer, PacerEvent};
use super::stalls::Stalled;
use super::steering::Steering;
use crate::child::plan::ChildLimits;
use crate::child::result::ChildResult;
use crate::child::structured::Structured;
use crate::error::Error;
use crate::events::{Activity, FailedRequest, HelperReport, ModelReply, RunningCall, StopReason};
use crate::model::NextModel;
use crate::pi::{Assignment, ChildCommand, Order};
use crate::runs::admission::{ProviderError, Remedy, Spending, Throttle};
use crate::runs::{Actor, Limit, Outcome, Reset, State, Stop};
use crate::store::Answer;
use crate::text::one_line;

const CAUSE_IN_PROGRESS_BYTES: usize = 120;

/// What is agreed before the task is sent.
pub struct Terms {
    pub limits: ChildLimits,
    pub spending: Option<Spending>,
    pub throttle: Throttle,
    pub next_models: VecDeque<(NextModel, Throttle)>,
    pub pausable: Option<Pausable>,
    pub cwd: PathBuf,
    pub structured: Option<Structured>,
    pub gate: Option<String>,
}

pub struct Conversation {
    stage: TaskStage,
    pi: Pi,
    is_compacting: bool,
    has_exited: bool,
    timeout_at: Option<Instant>,
    /// Takes the place of `timeout_at` while the time stands still.
    time_left: Option<Duration>,
    commands: Commands,
    steering: Steering,
    pub answers: Answers,
    meter: Meter,
    pacer: Pacer,
    notes: Notes,
    structured: Option<Structured>,
    gate: Option<String>,
    /// How the model's last reply ended.
    last_stop: Option<StopReason>,
    /// Of the last reply that failed, until one succeeds.
    last_error: Option<String>,
    /// What the helper saw of the request whose failed reply comes next.
    failed_request: Option<FailedRequest>,
    failures: Option<Failures>,
    next_models: VecDeque<(NextModel, Throttle)>,
    /// Until the run has been told of it.
    pub new_model: Option<String>,
    pausable: Option<Pausable>,
    has_had_last_request: bool,
    nudges_in_a_row: u32,
    /// What the helper has said that explains the next reply or response.
    report: Option<HelperReport>,
}

/// How far the task has come.
#[derive(Debug, PartialEq)]
enum TaskStage {
    /// The task is sent, and Pi has not taken it yet.
    Sent,
    Working,
    /// A cost limit was reached between two requests. Running tools have until then to finish.
    LettingToolsFinish {
        limit: Limit,
        until: Instant,
    },
    /// Pi's run is being aborted, to make way for the last request.
    Interrupting(Limit),
    WrappingUp(Limit),
    /// The child has answered, and the gate's command is running.
    Gating,
    Ended(End),
}

#[derive(Debug, PartialEq)]
enum End {
    Done,
    Stopped(Stop),
    Failed(String),
    /// With the provider's own words, or Pi's about it.
    ProviderFailed(String),
    AwaitsReset(Reset),
    /// With the lines for the receipt.
    GateFailed(String),
}

/// What Pi is doing. When it settles, an extension may be about to start it again.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Pi {
    Running,
    Settled,
    /// Settled, and we have sent a ping. Whatever an extension began at once shows before the response.
    Pinged,
    /// Settled after an abort or a compaction that was not ours. An extension has until then to go on.
    Lingering {
        until: Instant,
    },
}

impl Conversation {
    pub fn new(Terms { limits, spending, throttle, next_models, pausable, structured, gate, .. }: Terms) -> Self {
        Self {
            stage: TaskStage::Sent,
            pi: Pi::Running,
            is_compacting: false,
            has_exited: false,
            timeout_at: limits.timeout.map(|limit| Instant::now() + limit),
            time_left: None,
            commands: Commands::default(),
            steering: Steering::default(),
            answers: Answers::default(),
            meter: Meter::new(limits, spending),
            pacer: Pacer::new(throttle),
            notes: Notes::default(),
            structured,
            gate,
            last_stop: None,
            last_error: None,
            failed_request: None,
            failures: None,
            next_models,
            new_model: None,
            pausable,
            has_had_last_request: false,
            nudges_in_a_row: 0,
            report: None,
        }
    }

    /// Steering that came while the child was starting goes with the task.
    pub fn begin(&mut self, assignment: Assignment, mut text: String, steering: Vec<(Actor, String)>) {
        for (author, message) in steering {
            text.extend(["\n\n", &message]);
            self.steering.add(Some(author), message);
        }
        if self.meter.needs_pacing() || self.pacer.is_limited() {
            self.pace();
        }
        self.send(ChildCommand::Task { assignment: Box::new(assignment), text });
    }

    fn send(&mut self, command: ChildCommand) {
        self.commands.push(command, None);
    }

    fn pace(&mut self) {
        if self.pacer.pace() {
            self.send(ChildCommand::Order(Order::Pace));
        }
    }

    pub fn send_due(&mut self, send: impl FnMut(&str, &ChildCommand)) {
        self.commands.send_due(send);
    }

    pub fn takes_steering(&self) -> bool {
        self.stage == TaskStage::Working
    }

    pub fn steer(&mut self, messages: Vec<(Actor, String)>) {
        for (author, message) in messages {
            let is_from_person = author == Actor::Person;
            self.commands.push(ChildCommand::Message { text: message, is_from_person }, Some(author));
        }
    }

    pub fn queued_messages(&self) -> usize {
        self.steering.queued() + self.commands.count_steering()
    }

    fn note_held_steering(&mut self) {
        let by_person = self.steering.take_held().into_iter().filter(|(author, _)| *author == Actor::Person);
        by_person.for_each(|(_, message)| self.notes.person_steered(&message));
    }

    pub fn end_stalled(&mut self, Stalled { call, pids, after }: Stalled) {
        self.notes.stalled(&call.subject, after);
        self.send(ChildCommand::Order(Order::EndCommand {
            call: call.id,
            pids,
            reason: notes::ended_as_stalled(after),
        }));
    }

    pub fn end_for_person(&mut self, call: RunningCall, pids: Vec<u32>) {
        self.notes.add(&format!("The user ended the command `{}`.", call.subject));
        self.send(ChildCommand::Order(Order::EndCommand {
            call: call.id,
            pids,
            reason: notes::ENDED_BY_PERSON.to_owned(),
        }));
    }

    /// The gate's command, from when the child has answered.
    pub fn due_gate(&self) -> Option<&str> {
        self.gate.as_deref().filter(|_| self.stage == TaskStage::Gating)
    }

    /// The time limit does not count a wait for the person, or for a provider's reset.
    pub fn keep_time(&mut self, is_asking: bool) {
        let now = Instant::now();
        if is_asking || self.pacer.is_waiting_for_reset() {
            self.time_left = self.time_left.or(self.timeout_at.take().map(|at| at.saturating_duration_since(now)));
        } else if let Some(left) = self.time_left.take() {
            self.timeout_at = Some(now + left);
        }
    }

    pub fn stop(&mut self, cause: Stop) {
        self.end(End::Stopped(cause));
    }

    /// The first end is the one that counts.
    fn end(&mut self, end: End) {
        if !self.has_ended() {
            self.stage = TaskStage::Ended(end);
            self.pacer.drop_request();
        }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.stage, TaskStage::Ended(_))
    }

    pub fn extend_patience(&mut self) {
        self.commands.extend_patience();
    }

    /// Waits for a permit, or for a limit that other children have met. Cancel-safe.
    pub async fn hear_from_admission(&mut self) {
        let event = tokio::select! {
            event = self.pacer.next() => event,
            () = self.meter.shared_cost_reached() => return,
        };
        match event {
            PacerEvent::Limited => self.pace(),
            PacerEvent::Permitted => self.send(ChildCommand::Order(Order::Permit)),
            PacerEvent::GaveUp(cause) => self.hear_of_spent_patience(&cause),
        }
    }

    /// With what the child waits for, if it backs off.
    pub fn state(&self) -> (State, Option<String>) {
        match self.stage {
            TaskStage::Interrupting(_) | TaskStage::WrappingUp(_) => (State::WrappingUp, None),
            _ if self.pacer.is_backing_off() || self.pacer.is_waiting_for_reset() => {
                let cause =
                    self.last_error.as_deref().map(|error| format!(": {}", one_line(error, CAUSE_IN_PROGRESS_BYTES)));
                (State::BackingOff, Some(format!("waiting out a rate limit{}", cause.unwrap_or_default())))
            }
            _ => (State::Working, None),
        }
    }

    pub fn needs_abort(&self) -> bool {
        !self.has_exited && (self.pi == Pi::Running || self.is_compacting)
    }

    /// For a reply that ends while the child is being aborted.
    pub fn keep_last_words(&mut self, reply: ModelReply<Answer>) {
        self.answers.add(reply);
    }

    /// `draft` is the text of a reply that never ended.
    pub fn conclude(mut self, draft: Answer, activity: &Activity) -> ChildResult {
        self.meter.set_cost(activity.cost());
        self.steering.take_all().iter().for_each(|(_, message)| self.notes.message_lost(message, "it ended first."));
        for pending in self.commands.take_all() {
            if let (ChildCommand::Message { text: message, .. }, Some(_)) = (pending.command, pending.author) {
                self.notes.message_lost(&message, "it ended first.");
            }
        }
        let result = match &self.stage {
            TaskStage::Ended(End::Done) => ChildResult::of(Outcome::Done),
            TaskStage::Ended(End::Stopped(cause)) => ChildResult::of(Outcome::Stopped(*cause)),
            TaskStage::Ended(End::Failed(cause)) => ChildResult::failed(cause),
            TaskStage::Ended(End::ProviderFailed(cause)) => {
                let error = self.failures.map_or_else(|| ProviderError::of(cause, None, None), |it| it.latest);
                ChildResult { is_locked_out: error.remedy == Remedy::User, ..ChildResult::failed(cause) }
            }
            TaskStage::Ended(End::AwaitsReset(reset)) => {
                let said = self.last_error.as_deref().unwrap_or_default();
                let cause = format!("The provider asks for a wait until {reset}. Resume then. {said}");
                ChildResult { reset: Some(*reset), ..ChildResult::failed(&cause) }
            }
            TaskStage::Ended(End::GateFailed(lines)) => {
                ChildResult { error: Some(lines.clone()), ..ChildResult::of(Outcome::Failed) }
            }
            _ => ChildResult::failed(&Error::Bug.to_string()),
        };
        self.answers.add_draft(draft);
        // Text from before the last reply is no answer, unless that reply was the structured one.
        let wants_all = result.outcome != Outcome::Done || self.structured.is_some();
        let passed = self.gate.as_deref().filter(|_| result.outcome == Outcome::Done).map(notes::gate_passed);
        let has_failed = matches!(self.stage, TaskStage::Ended(End::GateFailed(_)));
        let gate_passed = (passed.is_some() || has_failed).then_some(!has_failed);
        let unpriced = Some(activity.unpriced_tokens).filter(|tokens| *tokens > 0 && self.meter.has_cost_limit());
        ChildResult {
            answer: if wants_all { self.answers.into_all_so_far() } else { self.answers.into_answer() },
            notes: self.notes.into_lines().into_iter().chain(unpriced.map(notes::unpriced)).chain(passed).collect(),
            structured: self.structured.and_then(|structured| structured.value),
            gate_passed,
            usage: activity.usage,
            tool_calls: activity.tool_calls,
            ..result
        }
    }
}
