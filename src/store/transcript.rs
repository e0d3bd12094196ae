//! Reads facts from Pi's session file, in bounded memory. Damaged lines are passed over, as Pi does.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::mem;
use std::ops::ControlFlow;
use std::path::Path;

use memchr::memchr;
use serde_json::Value;

use super::Answer;
use crate::error::{FileContext, Result, refuse};
use crate::events::Shape::{self, Each, Fields, TextBlocks, Whole};
use crate::events::{Scanner, TextStore};
use crate::model::Thinking;

/// What is kept of one entry: enough for names and the start of a task.
const ENTRY_BYTES: usize = 4096;
/// The first task follows the system prompt. A listing reads no further than this to find it.
const OPENING_BYTES: u64 = 1024 * 1024;

static SETTINGS: Shape = Fields(&[("type", Whole), ("provider", Whole), ("modelId", Whole), ("thinkingLevel", Whole)]);
static TASK: Shape = Fields(&[("message", Fields(&[("role", Whole), ("content", Each(&Fields(&[("text", Whole)])))]))]);
static ANSWER: Shape = Fields(&[("type", Whole), ("message", Fields(&[("role", Whole), ("content", TextBlocks)]))]);

/// What a session ran with.
#[derive(Debug, Default)]
pub struct History {
    /// Each `provider/id` once, the latest last.
    pub models: Vec<String>,
    pub thinking: Option<Thinking>,
}

pub fn history(path: &Path) -> Result<History> {
    let mut history = History::default();
    scan_session(path, &SETTINGS, |entry, _| {
        if let (Some(provider), Some(id)) = (entry["provider"].as_str(), entry["modelId"].as_str()) {
            let name = format!("{provider}/{id}");
            history.models.retain(|earlier| *earlier != name);
            history.models.push(name);
        }
        history.thinking = entry["thinkingLevel"].as_str().and_then(|name| name.parse().ok()).or(history.thinking);
    })?;
    Ok(history)
}

/// The text of the last assistant message that has any.
pub fn last_answer(path: &Path) -> Result<Option<Answer>> {
    let mut last = None;
    scan_session(path, &ANSWER, |entry, text| {
        if entry["message"]["role"] == "assistant" && !text.is_empty() {
            last = Some(text);
        }
    })?;
    Ok(last)
}

pub fn start_of_first_task(path: &Path) -> Option<String> {
    scan(path, OPENING_BYTES, &TASK, |entry, _| {
        let content = &entry["message"]["content"];
        match content.as_str().or(content[0]["text"].as_str()) {
            Some(task) if entry["message"]["role"] == "user" => ControlFlow::Break(task.to_owned()),
            _ => ControlFlow::Continue(()),
        }
    })
    .ok()?
}

/// Visits every entry of a file that opens as a Pi session does.
fn scan_session(path: &Path, shape: &'static Shape, mut visit: impl FnMut(Value, Answer)) -> Result<()> {
    let mut has_header = false;
    scan(path, u64::MAX, shape, |entry, text| {
        has_header |= entry["type"] == "session";
        visit(entry, text);
        if has_header { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    if !has_header {
        refuse!("{} does not begin with Pi's session header. Give the `session` path of a receipt.", path.display());
    }
    Ok(())
}

fn scan<T>(
    path: &Path,
    max_bytes: u64,
    shape: &'static Shape,
    mut visit: impl FnMut(Value, Answer) -> ControlFlow<T>,
) -> Result<Option<T>> {
    let mut reader = BufReader::new(File::open(path).during("read", path)?.take(max_bytes));
    let (mut scanner, mut text) = (Scanner::new(shape, ENTRY_BYTES), Answer::default());
    loop {
        let chunk = reader.fill_buf().during("read", path)?;
        let (is_last, line_end) = (chunk.is_empty(), memchr(b'\n', chunk));
        let used = line_end.map_or(chunk.len(), |end| end + 1);
        scanner.feed(&chunk[..used], &mut text);
        reader.consume(used);
        if line_end.is_some() || is_last {
            let (entry, text) = (mem::replace(&mut scanner, Scanner::new(shape, ENTRY_BYTES)), mem::take(&mut text));
            if let Some(ControlFlow::Break(found)) = entry.finish().map(|entry| visit(entry, text)) {
                return Ok(Some(found));
            }
        }
        if is_last {
            return Ok(None);
        }
    }
}
