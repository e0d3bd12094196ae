//! What the host and the sandbox say to each other. `prelude.js` holds the other half.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::usage::Usage;
use crate::workflow::call_result::CallResult;
use crate::workflow::folder::{Dialect, Returned, Text};

/// From the host, in this order.
#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum ToSandbox<'a> {
    Compile {
        code: &'a str,
    },
    Start {
        /// JSON text.
        args: &'a str,
        limits: ScriptLimits,
        dialect: Dialect,
        is_certain: bool,
    },
    Settle {
        id: usize,
        result: &'a CallResult,
        /// What the run has spent so far.
        usage: Usage,
    },
    /// To a message that has a `question` number.
    Answer {
        question: usize,
        answer: &'a Value,
    },
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ScriptLimits {
    pub concurrency: usize,
    pub max_agent_calls: usize,
}

/// From the sandbox. `Returned`, `Failed` and `WrongDialect` are its last words.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FromSandbox {
    Compiled,
    Failed(String),
    /// The script took what `agent()` gave for what the other dialect gives.
    WrongDialect(String),
    #[serde(skip_serializing)]
    Meta(Meta),
    Phase(String),
    Log(String),
    /// A thunk or a stage threw, so its item became `null`.
    Dropped(String),
    #[serde(skip_serializing)]
    Agent(AgentCall),
    /// Asks for a saved script. The answer is a `Script`, or has an `error`.
    Load {
        question: usize,
        name: String,
    },
    /// Asks how `rollup` should group its next layer. `request` is JSON text.
    PlanLayer {
        question: usize,
        request: String,
    },
    /// The answer has a `value` or an `error`.
    #[serde(skip_serializing)]
    LookUp {
        question: usize,
        lookup: Lookup,
    },
    #[serde(skip_serializing)]
    Returned(Returned),
}

impl FromSandbox {
    pub(super) fn to_line(&self) -> String {
        serde_json::to_string(self).expect("only the prelude sends the messages that are skipped")
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Lookup {
    /// In this folder.
    Files(String),
    /// Of a child, a revision or, with no name, the checkout.
    Changes(String),
    /// Of the child behind this ref.
    FilesRead(String),
    /// The answer behind this ref.
    WholeText(String),
    /// The bytes of data that fit beside this prompt, in a child with these options.
    Room(String, String),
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
    /// Of the script that made the call, which may be a nested one.
    #[serde(default)]
    pub dialect: Dialect,
    #[serde(default)]
    pub prompt: String,
    /// JSON text, so that options which cannot be read fail one call and not the run.
    #[serde(default)]
    pub options: String,
    /// Why the call could not be passed on.
    pub refusal: Option<String>,
}
