//! What a person reads of one entry of a session file.

use serde_json::Value;

use crate::events::Shape::{self, Each, Fields, Text, Whole};

const BLOCKS: Shape = Each(&Fields(&[
    ("type", Whole),
    ("text", Text),
    ("thinking", Whole),
    ("id", Whole),
    ("name", Whole),
    ("arguments", Whole),
]));

pub(super) static ENTRY: Shape = Fields(&[
    ("type", Whole),
    ("summary", Text),
    ("customType", Whole),
    ("display", Whole),
    ("content", BLOCKS),
    (
        "message",
        Fields(&[
            ("role", Whole),
            ("content", BLOCKS),
            ("stopReason", Whole),
            ("errorMessage", Whole),
            ("toolCallId", Whole),
            ("toolName", Whole),
            ("isError", Whole),
            // All that drawing needs. Other details often repeat the text.
            ("details", Fields(&[("diff", Whole), ("firstChangedLine", Whole), ("stats", Whole)])),
        ]),
    ),
]);

/// A place in a transcript, which stays valid as the file grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// Of the start of a line.
    pub offset: u64,
    /// Of that line's text.
    pub part: u32,
}

impl Position {
    pub const START: Self = Self::of_line(0);
    pub const END: Self = Self::of_line(u64::MAX);

    pub(super) const fn of_line(offset: u64) -> Self {
        Self { offset, part: 0 }
    }
}

/// A message, or one part of a long one. Its texts are as the child wrote them, control characters and all.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub position: Position,
    /// Where reading goes on.
    pub next: Position,
    pub role: Role,
    pub text: String,
    /// Something beside the text, such as a call's arguments, was too long to keep whole.
    pub is_cut: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    User,
    /// The thinking comes with the first part, and the rest with the last.
    Assistant {
        thinking: String,
        calls: Vec<ToolCall>,
        stop_reason: String,
        error: Option<String>,
    },
    ToolResult {
        call_id: String,
        tool: String,
        is_error: bool,
        images: usize,
        details: Value,
    },
    /// A summary that Pi made, or a message from an extension.
    Note {
        title: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    pub arguments: Value,
}

impl Message {
    /// Whether any text that a reader sees of it passes `test`.
    pub(super) fn has_text(&self, test: &impl Fn(&str) -> bool) -> bool {
        test(&self.text)
            || match &self.role {
                Role::User | Role::Note { .. } => false,
                Role::ToolResult { details, .. } => has_string(&details["diff"], test),
                Role::Assistant { thinking, calls, error, .. } => {
                    test(thinking)
                        || error.as_deref().is_some_and(test)
                        || calls.iter().any(|call| test(&call.name) || has_string(&call.arguments, test))
                }
            }
    }
}

fn has_string(value: &Value, test: &impl Fn(&str) -> bool) -> bool {
    match value {
        Value::String(text) => test(text),
        Value::Array(items) => items.iter().any(|item| has_string(item, test)),
        Value::Object(fields) => fields.values().any(|field| has_string(field, test)),
        _ => false,
    }
}

impl Role {
    /// The role of one part of `entry`. `None` for an entry that is no part of the conversation.
    pub(super) fn of(entry: &Value, part: u32, last_part: u32) -> Option<Self> {
        let message = &entry["message"];
        match (entry["type"].as_str()?, message["role"].as_str()) {
            ("message", Some("user")) => Some(Self::User),
            ("message", Some("assistant")) => {
                let opening = if part == 0 { message } else { &Value::Null };
                let closing = if part == last_part { message } else { &Value::Null };
                let thoughts: Vec<_> = blocks(opening, "thinking").map(|block| string(&block["thinking"])).collect();
                Some(Self::Assistant {
                    thinking: thoughts.join("\n\n"),
                    calls: blocks(closing, "toolCall").map(ToolCall::of).collect(),
                    stop_reason: string(&closing["stopReason"]),
                    error: closing["errorMessage"].as_str().map(str::to_owned),
                })
            }
            ("message", Some("toolResult")) => Some(Self::ToolResult {
                call_id: string(&message["toolCallId"]),
                tool: string(&message["toolName"]),
                is_error: message["isError"] == true,
                images: blocks(message, "image").count(),
                details: message["details"].clone(),
            }),
            ("compaction" | "branch_summary", _) => Some(Self::Note { title: "summary".to_owned() }),
            ("custom_message", _) if entry["display"] == true => {
                Some(Self::Note { title: string(&entry["customType"]) })
            }
            _ => None,
        }
    }
}

impl ToolCall {
    fn of(block: &Value) -> Self {
        Self { id: string(&block["id"]), name: string(&block["name"]), arguments: block["arguments"].clone() }
    }
}

/// Content may be one string in place of blocks. The scanner keeps that, where it diverts the text of a block.
pub(super) fn plain_content(entry: &Value) -> &str {
    entry["message"]["content"].as_str().or(entry["content"].as_str()).unwrap_or_default()
}

fn blocks<'a>(message: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    message["content"].as_array().into_iter().flatten().filter(move |block| block["type"] == kind)
}

fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
