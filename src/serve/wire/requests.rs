//! From the extension to the host.

use std::collections::HashSet;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::parent::Parent;
use crate::serve::inspector::Query;
use crate::tools::worktrees::WorktreeAction;
use crate::workflow::saved::Place;
use crate::{delivery, tools};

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
    Command {
        command: Command,
        text: String,
        caller: Caller,
    },
    Suggest {
        command: Command,
        typed: String,
        parent: Parent,
    },
    /// The person is about to change session.
    LeavingQuestion {
        caller: Caller,
    },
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

#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Caller {
    parent: Parent,
    seen: Seen,
    entry: Option<String>,
    is_saved: bool,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Seen {
    messages: HashSet<String>,
    results: HashSet<String>,
}

impl From<Caller> for tools::Caller {
    fn from(Caller { parent, seen: Seen { messages, results }, entry, is_saved }: Caller) -> Self {
        Self { parent: parent.into(), seen: delivery::Seen { messages, results }, entry, is_saved }
    }
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Action {
    Steer { message: String },
    Resume { message: String },
    Stop,
    Restart,
    Pause,
    Unpause,
    Keep,
    Unkeep,
    Background,
    Diff,
    Apply,
    Undo,
    Discard,
    SaveScript { name: String, scope: ScriptScope },
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub enum ScriptScope {
    Project,
    User,
}

impl From<Action> for tools::Action {
    fn from(action: Action) -> Self {
        match action {
            Action::Steer { message } => Self::Steer(message),
            Action::Resume { message } => Self::Resume(message),
            Action::Stop => Self::Stop,
            Action::Restart => Self::Restart,
            Action::Pause => Self::Pause,
            Action::Unpause => Self::Unpause,
            Action::Keep => Self::Keep,
            Action::Unkeep => Self::Unkeep,
            Action::Background => Self::Background,
            Action::Diff => Self::Worktree(WorktreeAction::Diff),
            Action::Apply => Self::Worktree(WorktreeAction::Apply),
            Action::Undo => Self::Worktree(WorktreeAction::Undo),
            Action::Discard => Self::Worktree(WorktreeAction::Discard),
            Action::SaveScript { name, scope: ScriptScope::Project } => {
                Self::SaveScript { name, place: Place::Project }
            }
            Action::SaveScript { name, scope: ScriptScope::User } => Self::SaveScript { name, place: Place::User },
        }
    }
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub enum Command {
    Delegate,
    Subagents,
    Workflows,
}

impl From<Command> for tools::Command {
    fn from(command: Command) -> Self {
        match command {
            Command::Delegate => Self::Delegate,
            Command::Subagents => Self::Subagents,
            Command::Workflows => Self::Workflows,
        }
    }
}
