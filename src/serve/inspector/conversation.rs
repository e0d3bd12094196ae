//! Pages of a child's conversation, and searches in it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::catalogue::pages;
use crate::error::Result;
use crate::runs::Registry;
use crate::store::{blocking, transcript};

#[derive(Clone, Copy, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Position {
    offset: u64,
    part: u32,
}

#[derive(Clone, Copy, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub enum Direction {
    Earlier,
    Later,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Page {
    messages: Vec<Message>,
    /// In the direction that was asked for.
    has_more: bool,
    /// What the child is writing now.
    draft: String,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Message {
    position: Position,
    next: Position,
    /// How much of the conversation lies before it, from 0 to 1.
    share: f64,
    role: Role,
    text: String,
    is_cut: bool,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Role {
    User,
    Assistant { thinking: String, calls: Vec<ToolUse>, stop_reason: String, error: Option<String> },
    ToolResult { call_id: String, tool: String, is_error: bool, images: usize, details: Value },
    Note { title: String },
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct ToolUse {
    id: String,
    name: String,
    arguments: Value,
}

pub async fn page(runs: &Registry, session: PathBuf, position: Position, direction: Direction) -> Result<Page> {
    let path = session.clone();
    let pages::Page { messages, has_more } =
        blocking(move || pages::page(&path, position.into(), direction.into())).await?;
    let messages = messages.into_iter().map(|(message, share)| Message::new(message, share)).collect();
    // Taken last, so that a message which has just ended is never shown twice.
    Ok(Page { messages, has_more, draft: draft(runs, &session) })
}

fn draft(runs: &Registry, session: &Path) -> String {
    let writer = runs.running().iter().map(|run| run.live_state()).find(|run| run.session.as_deref() == Some(session));
    writer.iter().flat_map(|run| run.activity.draft.utf8_chunks()).map(|chunk| chunk.valid()).collect()
}

/// Where the nearest message with `words` is, and where it ends.
pub async fn search(
    session: PathBuf,
    words: String,
    position: Position,
    direction: Direction,
) -> Result<Option<[Position; 2]>> {
    let found = blocking(move || pages::search(&session, &words, position.into(), direction.into())).await?;
    Ok(found.map(|message| [message.position.into(), message.next.into()]))
}

impl Message {
    fn new(transcript::Message { position, next, role, text, is_cut }: transcript::Message, share: f64) -> Self {
        Self { position: position.into(), next: next.into(), share, role: role.into(), text, is_cut }
    }
}

impl From<transcript::Role> for Role {
    fn from(role: transcript::Role) -> Self {
        match role {
            transcript::Role::User => Self::User,
            transcript::Role::Assistant { thinking, calls, stop_reason, error } => {
                let call = |transcript::ToolCall { id, name, arguments }| ToolUse { id, name, arguments };
                Self::Assistant { thinking, calls: calls.into_iter().map(call).collect(), stop_reason, error }
            }
            transcript::Role::ToolResult { call_id, tool, is_error, images, details } => {
                Self::ToolResult { call_id, tool, is_error, images, details }
            }
            transcript::Role::Note { title } => Self::Note { title },
        }
    }
}

impl From<transcript::Position> for Position {
    fn from(transcript::Position { offset, part }: transcript::Position) -> Self {
        Self { offset, part }
    }
}

impl From<Position> for transcript::Position {
    fn from(Position { offset, part }: Position) -> Self {
        Self { offset, part }
    }
}

impl From<Direction> for pages::Direction {
    fn from(direction: Direction) -> Self {
        match direction {
            Direction::Earlier => Self::Earlier,
            Direction::Later => Self::Later,
        }
    }
}
