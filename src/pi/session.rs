//! What everything above this module knows of a child: a session, and who provides one.

use std::path::PathBuf;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::helper::{self, Assignment};
use super::launch::Launch;
use crate::error::Error;
use crate::events::{Collector, Signal};
use crate::model::{Model, NextModel, Thinking};
use crate::store::Answer;
use crate::tree::{Exit, Process};

#[async_trait]
pub trait SessionSource: Send + Sync {
    /// A session that is ready for its task.
    async fn open(&self, wanted: Opening<'_>, cancel: &CancellationToken) -> Result<Box<dyn ChildSession>, Failure>;

    /// A hint that a call like this is on its way. No more than `room` such calls could start now.
    fn prestart(&self, _launch: Launch, _room: usize) {}

    /// The calls that were hinted at have all been made, or never will be.
    fn release_unused(&self) {}

    /// Ends whatever was kept ready. Every session has been closed by now.
    async fn shut_down(&self) {}
}

pub struct Opening<'a> {
    pub launch: &'a Launch,
    pub session: PathBuf,
    pub is_in_workflow: bool,
}

/// Why a child cannot take its task.
#[derive(Debug)]
pub enum Failure {
    Cancelled,
    Broken { cause: String, stderr: String },
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Broken { cause: error.to_string(), stderr: String::new() }
    }
}

/// One Pi session, for one task. Dropping it ends the child and its descendants.
#[async_trait]
pub trait ChildSession: Send {
    fn profile(&self) -> Profile;

    fn collector(&mut self) -> &mut Collector<Answer>;

    /// Never waits. The response will carry `id`.
    fn send(&mut self, id: &str, command: &ChildCommand);

    /// `None` cancels the dialog.
    fn answer_dialog(&mut self, id: &str, answer: Option<Value>);

    /// Cancel-safe. What was sent is written, and all output is drained, only while this is awaited.
    async fn next(&mut self) -> ChildEvent;

    /// The end of what the child wrote to stderr.
    fn take_stderr(&mut self) -> String;

    /// What its shell commands left running. Ask before closing it.
    async fn leftovers(&mut self) -> Vec<Process>;

    /// Returns when the child can no longer write to its session, and its descendants have ended.
    async fn close(self: Box<Self>, closing: Closing);
}

/// What a session turned out to be.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub model: Option<Model>,
    pub thinking: Option<Thinking>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Closing {
    /// It had no task, so it has nothing to save.
    Unused,
    /// It failed or was stopped, or what it left running must end.
    Unclean,
    /// It answered, and left nothing running.
    Clean,
    /// It answered, and what [`ChildSession::leftovers`] reported lives on.
    SparingLeftovers,
}

#[derive(Debug)]
pub enum ChildEvent {
    Signal(Signal<Answer>),
    /// The collector has read more.
    Output,
    /// The child has ended, and its output has been read.
    Gone(Exit),
}

/// Not `Debug`, so that an assignment's keys cannot reach a log.
#[derive(Clone)]
pub enum ChildCommand {
    Task {
        assignment: Box<Assignment>,
        text: String,
    },
    /// For the model: at once if the child is idle, else before its next request.
    Message {
        text: String,
        is_from_person: bool,
    },
    Order(Order),
    /// Does nothing. By its response, whatever the child began before it has shown itself.
    Ping,
    /// Ends Pi's run, which saves the partial message and reports what it cost.
    Abort,
}

/// For our helper in the child. The model is sent nothing.
#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    /// From now on, each request waits for a permit.
    Pace,
    Permit,
    /// Whether to make the failed request again, should Pi's own retries be used up.
    MayRetry(bool),
    /// Make the failed request again, and all later ones, on this model.
    RetryOn(NextModel),
    /// End this shell call and these processes of it, and tell the model why.
    EndCommand {
        call: String,
        pids: Vec<u32>,
        reason: String,
    },
    /// Block every tool call but the structured answer.
    WrapUp,
    /// Run this shell command, and report how it went.
    Gate(String),
}

impl ChildCommand {
    /// One of our own.
    pub fn message(text: String) -> Self {
        Self::Message { text, is_from_person: false }
    }

    /// In Pi's RPC protocol.
    pub(super) fn to_rpc(&self, id: &str) -> Value {
        let prompt = |head, text| json!({ "type": "prompt", "message": helper::envelope(&head, text), "streamingBehavior": "steer" });
        let mut command = match self {
            Self::Task { assignment, text } => prompt(json!({ "assignment": assignment }), text),
            Self::Message { text, is_from_person } => prompt(json!({ "isFromPerson": is_from_person }), text),
            Self::Order(Order::Pace) => helper::order("pace", ()),
            Self::Order(Order::Permit) => helper::order("permit", ()),
            Self::Order(Order::MayRetry(verdict)) => helper::order("mayRetry", verdict),
            Self::Order(Order::RetryOn(model)) => helper::order("retryOn", model),
            Self::Order(Order::EndCommand { call, pids, reason }) => helper::order("endCommand", (call, pids, reason)),
            Self::Order(Order::WrapUp) => helper::order("wrapUp", ()),
            Self::Order(Order::Gate(command)) => helper::order("gate", command),
            Self::Ping => json!({ "type": "get_state" }),
            Self::Abort => json!({ "type": "abort" }),
        };
        command["id"] = json!(id);
        command
    }
}
