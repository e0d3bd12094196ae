//! What to send a child next, and when and how its task has ended.
//!
//! `hearing` takes in what the child says. `ending` decides what follows from it.

mod ending;
mod hearing;

use tokio::time::Instant;

use super::answers::Answers;
use super::commands::Commands;
use super::limits::Meter;
use super::notes::Notes;
use super::pacer::{Pacer, PacerEvent};
use crate::child::plan::Limits;
use crate::child::result::ChildResult;
use crate::child::structured::Structured;
use crate::error::Error;
use crate::events::{Activity, HelperReport, Reply, StopReason};
use crate::pi::{Assignment, Command, Order};
use crate::runs::admission::{GaveUp, Spending, Throttle};
use crate::runs::{Actor, Limit, Outcome, State, Stop};
use crate::store::Answer;
use crate::text::one_line;

const CAUSE_IN_PROGRESS_BYTES: usize = 120;

/// What is agreed before the task is sent.
pub struct Terms {
    pub limits: Limits,
    pub spending: Option<Spending>,
    pub throttle: Throttle,
    pub structured: Option<Structured>,
    pub gate: Option<String>,
}

pub struct Conversation {
    phase: Phase,
    pi: Pi,
    is_compacting: bool,
    has_exited: bool,
    timeout_at: Option<Instant>,
    commands: Commands,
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
    nudges_in_a_row: u32,
    /// What the helper has said that explains the next reply or response.
    report: Option<HelperReport>,
}

/// How far the task has come.
#[derive(Debug, PartialEq)]
enum Phase {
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
    pub fn new(Terms { limits, spending, throttle, structured, gate }: Terms) -> Self {
        Self {
            phase: Phase::Sent,
            pi: Pi::Running,
            is_compacting: false,
            has_exited: false,
            timeout_at: limits.timeout.map(|limit| Instant::now() + limit),
            commands: Commands::default(),
            answers: Answers::default(),
            meter: Meter::new(limits, spending),
            pacer: Pacer::new(throttle),
            notes: Notes::default(),
            structured,
            gate,
            last_stop: None,
            last_error: None,
            nudges_in_a_row: 0,
            report: None,
        }
    }

    /// Steering that came while the child was starting goes with the task.
    pub fn begin(&mut self, assignment: Assignment, mut text: String, steering: Vec<(Actor, String)>) {
        for (author, message) in steering {
            self.note_author(author, &message);
            text.extend(["\n\n", &message]);
        }
        if self.meter.needs_pacing() || self.pacer.is_limited() {
            self.pace();
        }
        self.send(Command::Task { assignment: Box::new(assignment), text });
    }

    fn send(&mut self, command: Command) {
        self.commands.push(command, None);
    }

    fn pace(&mut self) {
        if self.pacer.pace() {
            self.send(Command::Order(Order::Pace));
        }
    }

    pub fn send_due(&mut self, send: impl FnMut(&str, &Command)) {
        self.commands.send_due(send);
    }

    pub fn takes_steering(&self) -> bool {
        self.phase == Phase::Working
    }

    pub fn steer(&mut self, messages: Vec<(Actor, String)>) {
        for (author, message) in messages {
            self.commands.push(Command::Message(message), Some(author));
        }
    }

    fn note_author(&mut self, author: Actor, message: &str) {
        if author == Actor::Person {
            self.notes.person_steered(message);
        }
    }

    pub fn stop(&mut self, cause: Stop) {
        self.end(End::Stopped(cause));
    }

    /// The first end is the one that counts.
    fn end(&mut self, end: End) {
        if !self.has_ended() {
            self.phase = Phase::Ended(end);
            self.pacer.drop_request();
        }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Ended(_))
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
            PacerEvent::Permitted => self.send(Command::Order(Order::Permit)),
            PacerEvent::GaveUp(cause) => self.give_up(&cause),
        }
    }

    fn give_up(&mut self, cause: &GaveUp) {
        self.end(End::Failed(format!("{cause} Resume later. {}", self.last_error.as_deref().unwrap_or_default())));
    }

    /// With what the child waits for, if it backs off.
    pub fn state(&self) -> (State, Option<String>) {
        match self.phase {
            Phase::Interrupting(_) | Phase::WrappingUp(_) => (State::WrappingUp, None),
            _ if self.pacer.is_backing_off() => {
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
    pub fn keep_last_words(&mut self, reply: Reply<Answer>) {
        self.answers.add(reply);
    }

    /// `draft` is the text of a reply that never ended.
    pub fn conclude(mut self, draft: Answer, activity: &Activity) -> ChildResult {
        self.meter.set_cost(activity.cost());
        for pending in self.commands.take_all() {
            if let (Command::Message(message), Some(_)) = (pending.command, pending.author) {
                self.notes.message_lost(&message, "it ended first.");
            }
        }
        let result = match &self.phase {
            Phase::Ended(End::Done) => ChildResult::of(Outcome::Done),
            Phase::Ended(End::Stopped(cause)) => ChildResult::of(Outcome::Stopped(*cause)),
            Phase::Ended(End::Failed(cause)) => ChildResult::failed(cause),
            Phase::Ended(End::ProviderFailed(cause)) => ChildResult::failed_at_provider(cause),
            _ => ChildResult::failed(&Error::Bug.to_string()),
        };
        self.answers.add_draft(draft);
        // Text from before the last reply is no answer, unless that reply was the structured one.
        let wants_all = result.outcome != Outcome::Done || self.structured.is_some();
        ChildResult {
            answer: if wants_all { self.answers.into_all_so_far() } else { self.answers.into_answer() },
            notes: self.notes.into_lines(),
            structured: self.structured.and_then(|structured| structured.value),
            usage: activity.usage,
            tool_calls: activity.tool_calls,
            ..result
        }
    }
}
