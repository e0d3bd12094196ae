//! What the host and the sandbox say to each other. `prelude.js` holds the other half.

use serde::{Deserialize, Serialize};

use crate::usage::Usage;
use crate::workflow::reply::Reply;

/// From the host, in this order.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Command<'a> {
    Compile {
        script: &'a str,
    },
    Start {
        /// JSON text.
        args: &'a str,
        limits: Limits,
    },
    Settle {
        id: usize,
        result: &'a Reply,
        /// What the run has spent so far.
        usage: Usage,
    },
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    pub concurrency: usize,
    pub max_agent_calls: usize,
}

/// From the sandbox. `Returned` and `Failed` are its last words.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Message {
    Compiled,
    Failed(String),
    #[serde(skip_serializing)]
    Meta(Meta),
    Phase(String),
    Log(String),
    /// A thunk or a stage threw, so its item became `null`.
    Dropped(String),
    #[serde(skip_serializing)]
    Agent(AgentCall),
    #[serde(skip_serializing)]
    Returned(Returned),
}

impl Message {
    pub(super) fn to_line(&self) -> String {
        serde_json::to_string(self).expect("only the prelude sends the messages that are skipped")
    }
}

#[derive(Debug, Deserialize)]
pub struct Meta {
    pub name: String,
    pub description: String,
    /// Each phase's title, with its detail as the text.
    pub phases: Vec<Text>,
}

#[derive(Debug, Deserialize)]
pub struct AgentCall {
    /// Counts from 1, in the order of the calls.
    pub id: usize,
    pub label: Option<String>,
    pub phase: Option<String>,
    #[serde(default)]
    pub prompt: String,
    /// JSON text, so that options which cannot be read fail one call and not the run.
    #[serde(default)]
    pub options: String,
    /// Why the call could not be passed on.
    pub refusal: Option<String>,
}

/// Taken apart in the sandbox, whose heap is bounded, so that the host never builds a tree of it.
#[derive(Debug, Deserialize)]
pub struct Returned {
    /// The exact value, pretty-printed.
    pub json: String,
    /// The value for a reader: its outline, then each long string. Empty when it has none.
    pub texts: Vec<Text>,
}

#[derive(Debug, Deserialize)]
pub struct Text {
    pub title: String,
    pub text: String,
}
