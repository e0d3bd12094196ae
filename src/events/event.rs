//! The events of Pi's RPC mode that we act on, and the fields that we take from each.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::scanner::Shape::{self, Each, Either, Fields, Fingerprinted, If, Text, TextBlocks, Whole};
use super::touch::Touch;
use crate::model::{Catalog, Model, Thinking};
use crate::usage::Usage;

/// The tool that `extension/child/helper.ts` registers for a structured answer.
pub const STRUCTURED_TOOL: &str = "structured_output";
/// The `customType` of the entries through which that helper speaks to us.
const HELPER_ENTRY: &str = "pi-subagent-host";

const MODEL: Shape = Fields(&[
    ("provider", Whole),
    ("id", Whole),
    ("contextWindow", Whole),
    ("reasoning", Whole),
    ("thinkingLevelMap", Whole),
]);

fn is(fields: &Map<String, Value>, key: &str, wanted: &str) -> bool {
    fields.get(key).is_some_and(|value| value == wanted)
}

/// The union of the fields of every [`Event`], since `type` need not come first.
pub static EVENT: Shape = Fields(&[
    ("type", Whole),
    ("id", Whole),
    ("success", Whole),
    ("error", Whole),
    ("data", Fields(&[("disposition", Whole), ("thinkingLevel", Whole), ("model", MODEL), ("models", Each(&MODEL))])),
    (
        "message",
        Fields(&[
            ("role", Whole),
            (
                "content",
                Either(
                    |message| !message.contains_key("role") || is(message, "role", "assistant"),
                    &TextBlocks,
                    &Fingerprinted,
                ),
            ),
            ("toolCallId", Whole),
            ("isError", Whole),
            ("endTurn", Whole),
            ("usage", Whole),
            ("stopReason", Whole),
            ("errorMessage", Whole),
        ]),
    ),
    (
        "assistantMessageEvent",
        Fields(&[
            ("type", Whole),
            ("contentIndex", Whole),
            ("delta", If(|inner| is(inner, "type", "text_delta"), &Text)),
        ]),
    ),
    ("toolName", Whole),
    ("args", Fields(&[("command", Whole), ("path", Whole), ("pattern", Whole), ("timeout", Whole)])),
    ("toolCallId", Whole),
    (
        "partialResult",
        Fields(&[
            ("content", Each(&Fields(&[("text", Whole)]))),
            (
                "details",
                Fields(&[("startedProcesses", Whole), ("stats", Fields(&[("cost", Whole), ("toolCalls", Whole)]))]),
            ),
        ]),
    ),
    ("isError", Whole),
    ("steering", Each(&Fields(&[]))),
    ("willRetry", Whole),
    (
        "result",
        Fields(&[
            ("usage", Whole),
            ("details", Fields(&[("submitted", Whole)])),
            ("structuredContent", Fields(&[("exit_code", Whole)])),
        ]),
    ),
    (
        "entry",
        Fields(&[
            ("type", Whole),
            ("usage", Whole),
            ("customType", Whole),
            ("data", If(|entry| is(entry, "customType", HELPER_ENTRY), &Whole)),
        ]),
    ),
    ("attempt", Whole),
    ("delayMs", Whole),
    ("errorMessage", Whole),
    ("method", Whole),
    ("title", Whole),
    ("options", Whole),
    ("placeholder", Whole),
    ("prefill", Whole),
    ("timeout", Whole),
    ("notifyType", Whole),
    ("extensionPath", Whole),
    ("extension", Whole),
    ("version", Whole),
    ("reason", Whole),
    ("cause", Whole),
]);

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Event {
    ExtensionUiRequest {
        id: String,
        #[serde(flatten)]
        dialog: Dialog,
    },
    TurnStart,
    MessageUpdate {
        assistant_message_event: Delta,
    },
    MessageEnd {
        message: EventMessage,
    },
    QueueUpdate {
        steering: Vec<IgnoredAny>,
    },
    ToolExecutionStart {
        #[serde(default)]
        tool_call_id: String,
        tool_name: String,
        #[serde(default)]
        args: Value,
    },
    ToolExecutionUpdate {
        tool_call_id: String,
        partial_result: Value,
    },
    ToolExecutionEnd {
        #[serde(default)]
        tool_call_id: String,
        #[serde(default)]
        is_error: bool,
        tool_name: String,
        #[serde(default)]
        result: Value,
    },
    AutoRetryStart {
        attempt: u32,
        delay_ms: f64,
        #[serde(default)]
        error_message: String,
    },
    CompactionStart,
    CompactionEnd {
        #[serde(default)]
        result: Value,
        #[serde(default)]
        will_retry: bool,
    },
    EntryAppended {
        entry: SessionEntry,
    },
    AgentSettled,
}

#[derive(Debug, Deserialize)]
pub struct Response {
    pub id: String,
    pub success: bool,
    pub error: Option<String>,
    #[serde(default)]
    pub data: ResponseData,
}

impl Response {
    /// One that cannot be read counts as a refusal, so that nobody waits for another.
    pub(super) fn read(event: Value) -> Option<Self> {
        let id = event["id"].as_str()?.to_owned();
        Some(serde_json::from_value(event).unwrap_or_else(|error| {
            let error = Some(format!("Pi's response could not be read: {error}"));
            Self { id, success: false, error, data: ResponseData::default() }
        }))
    }

    /// Whether an extension took the prompt, so that the model never got it.
    pub fn was_handled(&self) -> bool {
        self.data.disposition.as_deref() == Some("handled")
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResponseData {
    pub disposition: Option<String>,
    pub model: Option<Model>,
    pub thinking_level: Option<Thinking>,
    pub models: Catalog,
}

/// A question from an extension in the child, which waits for the answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Dialog {
    pub method: DialogMethod,
    #[serde(default)]
    pub title: String,
    /// A confirmation's message, an input's placeholder or an editor's first text.
    #[serde(default, alias = "message", alias = "placeholder", alias = "prefill")]
    pub text: String,
    #[serde(default)]
    pub options: Vec<String>,
    /// Milliseconds after which the child stops waiting.
    pub timeout: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
pub enum DialogMethod {
    Select,
    Confirm,
    Input,
    Editor,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Delta {
    pub content_index: u32,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EventMessage {
    pub role: String,
    /// Tool results carry usage too: that is how a grandchild's cost arrives.
    pub usage: Option<Value>,
    pub stop_reason: Option<StopReason>,
    pub error_message: Option<String>,
    /// False where the provider says that the model has more to do.
    pub end_turn: Option<bool>,
    pub tool_call_id: Option<String>,
    pub is_error: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StopReason {
    Stop,
    /// The last message of a settled run when a tool asked to end it.
    ToolUse,
    Length,
    Error,
    Aborted,
    /// It stopped, but the provider marked it as not the end of the work.
    #[serde(skip)]
    Unfinished,
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum SessionEntry {
    Usage { usage: Usage },
    Custom { data: HelperEntry },
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
pub enum HelperEntry {
    Touched {
        touch: Touch,
    },
    /// The id of a call that a guard or the person kept from running.
    Refused {
        refused: String,
    },
    Report(HelperReport),
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FailedRequest {
    /// These two are from the response, if there was one and Pi passes it on.
    pub status: Option<u16>,
    pub retry_after_ms: Option<f64>,
    #[serde(default)]
    pub are_retries_off: bool,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum HelperReport {
    /// Tools that were asked for by name and do not exist in the child.
    MissingTools(Vec<String>),
    Failure(String),
    /// For the receipt.
    Note(String),
    /// A request has failed, and the child waits to hear whether to make it again.
    AwaitsRetry(FailedRequest),
    /// `output` is the end of what the command printed, or a guard's reason for blocking it.
    Gate {
        passed: bool,
        output: String,
    },
    /// A structured answer, as JSON, that came without a tool call.
    Submission(String),
    /// Why the structured answer that follows was rejected.
    Rejection(String),
    /// The probes that failed.
    Lacks(Vec<Lack>),
}

/// One of Pi's private internals that this Pi has changed. See `extension/pi-internals/internal.ts`.
#[derive(Debug, Deserialize)]
pub struct Lack {
    pub name: String,
    pub without: Without,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Without {
    Refuses(String),
    TurnsOff(String),
}
