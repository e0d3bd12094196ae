//! Reads Pi's session file, in bounded memory. Damaged lines are passed over, as Pi does.
//!
//! A fork's file begins with a copy of another conversation. Nothing here reads that part.

mod lines;
mod message;
mod parts;
mod reader;
#[cfg(test)]
mod tests;

use std::path::Path;

use serde_json::Value;

use self::lines::Lines;
pub use self::message::{Message, Position, Role, ToolCall};
pub use self::reader::Transcript;
use super::Answer;
use crate::error::Result;
use crate::events::Shape::{self, Each, Fields, TextBlocks, Whole};
use crate::events::TextStore;
use crate::model::Thinking;

/// What is kept of one entry: enough for names and the start of a task.
const ENTRY_BYTES: usize = 4096;
/// The first task follows the system prompt. A listing reads no further than this to find it.
const OPENING_BYTES: u64 = 1024 * 1024;
/// Enough for the longest path of any system.
const TOUCH_BYTES: usize = 256 * 1024;

static TOUCH: Shape = Fields(&[("customType", Whole), ("data", Fields(&[("touch", Whole)]))]);
static SETTINGS: Shape = Fields(&[("type", Whole), ("provider", Whole), ("modelId", Whole), ("thinkingLevel", Whole)]);
static TASK: Shape = Fields(&[("message", Fields(&[("role", Whole), ("content", Each(&Fields(&[("text", Whole)])))]))]);
static ANSWER: Shape = Fields(&[("message", Fields(&[("role", Whole), ("content", TextBlocks)]))]);

/// What a session ran with.
#[derive(Debug, Default)]
pub struct History {
    /// Each `provider/id` once, the latest last.
    pub models: Vec<String>,
    pub thinking: Option<Thinking>,
}

pub fn history(path: &Path) -> Result<History> {
    let mut history = History::default();
    let mut lines = Lines::open(path)?;
    let mut offset = lines.own_part_start();
    while let Some(line) = lines.read(offset, &SETTINGS, ENTRY_BYTES, &mut Vec::new())? {
        let entry = line.entry;
        if let (Some(provider), Some(id)) = (entry["provider"].as_str(), entry["modelId"].as_str()) {
            let name = format!("{provider}/{id}");
            history.models.retain(|earlier| *earlier != name);
            history.models.push(name);
        }
        history.thinking = entry["thinkingLevel"].as_str().and_then(|name| name.parse().ok()).or(history.thinking);
        offset = line.end;
    }
    Ok(history)
}

/// Visits what our helper has saved of the child's tool calls.
pub fn each_touch(path: &Path, mut visit: impl FnMut(&Value)) -> Result<()> {
    let mut lines = Lines::open(path)?;
    let mut offset = lines.own_part_start();
    while let Some(line) = lines.read(offset, &TOUCH, TOUCH_BYTES, &mut Vec::new())? {
        if line.entry["customType"] == env!("CARGO_PKG_NAME") {
            line.entry["data"].get("touch").into_iter().for_each(&mut visit);
        }
        offset = line.end;
    }
    Ok(())
}

/// The text of the last assistant message that has any.
pub fn last_answer(path: &Path) -> Result<Option<Answer>> {
    let mut lines = Lines::open(path)?;
    let mut offset = lines.size();
    while let Some(start) = lines.start_before(offset)? {
        let mut text = Answer::default();
        let line = lines.read(start, &ANSWER, ENTRY_BYTES, &mut text)?;
        if line.is_some_and(|line| line.entry["message"]["role"] == "assistant") && !text.is_empty() {
            return Ok(Some(text));
        }
        offset = start;
    }
    Ok(None)
}

pub fn start_of_first_task(path: &Path) -> Option<String> {
    let mut lines = Lines::open(path).ok()?;
    let mut offset = lines.own_part_start();
    while offset < lines.own_part_start() + OPENING_BYTES {
        let line = lines.read(offset, &TASK, ENTRY_BYTES, &mut Vec::new()).ok()??;
        let message = &line.entry["message"];
        match message["content"].as_str().or(message["content"][0]["text"].as_str()) {
            Some(task) if message["role"] == "user" => return Some(task.to_owned()),
            _ => offset = line.end,
        }
    }
    None
}
