//! From the extension to the host.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::parent::Parent;
use crate::serve::inspector::Query;
use crate::tools::{Action, Caller, SlashCommand};

/// The request is parsed apart, so that one which makes no sense can still be refused by its id.
#[derive(Deserialize)]
pub struct Inbound {
    pub id: u64,
    pub request: Box<RawValue>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(tag = "method", rename_all = "camelCase")]
pub enum Request {
    /// `siblings` are the tools that the same message calls, this one included. A call from a script has none.
    Tool {
        tool: Tool,
        args: Value,
        siblings: Option<Vec<String>>,
        caller: Caller,
    },
    Cancel {
        id: u64,
    },
    /// The parent has been sent a message, which waits for the end of this call.
    SpokenTo {
        id: u64,
    },
    /// Its reply shows that the host is not frozen.
    Ping,
    /// The parent's conversation has been compacted.
    Reminder,
    /// The parent's model has begun to write a `subagent` call.
    Prestart {
        parent: Parent,
    },
    TurnEnded,
    /// The host that had this run has died.
    WorktreesLeft {
        run: String,
    },
    Deliveries {
        caller: Caller,
    },
    /// These runs began in the history of a forked session.
    Inherited {
        caller: Caller,
        ids: Vec<String>,
    },
    /// The parent is about to settle. If that would end it, the reply waits for a background result.
    Hold {
        caller: Caller,
    },
    /// What a provider's `!command` gave, after the host has asked.
    Key {
        provider: String,
        key: Option<String>,
    },
    /// To a dialog. With no value, the person cancelled.
    Answer {
        id: u64,
        value: Option<Value>,
    },
    Act {
        id: String,
        action: Action,
        caller: Caller,
    },
    /// This and the next come from another extension.
    Spawn {
        spawn: Value,
        caller: Caller,
    },
    Stop {
        run: String,
    },
    Command {
        command: SlashCommand,
        text: String,
        caller: Caller,
    },
    Suggest {
        command: SlashCommand,
        typed: String,
        parent: Parent,
    },
    /// The person is about to change session.
    LeavingQuestion {
        caller: Caller,
    },
    /// Pi is about to quit.
    Farewell,
    KeepAll {
        caller: Caller,
    },
    Inspect {
        query: Query,
        project: PathBuf,
    },
}

#[derive(Clone, Copy, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub enum Tool {
    Subagent,
    Workflow,
    Models,
    Control,
}
