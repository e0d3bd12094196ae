//! Folds a child's output into the state of one run: its text, its spending and what it is doing.
//!
//! An answer arrives up to four times. The deltas are kept only until the `message_end`, which is
//! authoritative; they are what remains when the child dies in mid-message.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use memchr::memchr;
use serde::Deserialize;
use serde_json::Value;

use super::event::{Dialog, EVENT, Entry, Event, HelperReport, Message, Response, STRUCTURED_TOOL, StopReason};
use super::prefilter::{PREFIX_BYTES, Verdict, judge};
use super::scanner::{Scanner, TextSink};
use super::unescape::Unescaper;
use crate::text::one_line;
use crate::usage::Usage;

/// Status and usage need this much of an event, however low `eventBytes` is set.
const MIN_EVENT_BYTES: usize = 4096;
const RECENT_STEPS: usize = 12;
const STEP_BYTES: usize = 160;
const TOOL_NAME_BYTES: usize = 64;

/// Where a text of any length goes. The collector never reads it back.
pub trait TextStore: Default {
    fn append(&mut self, text: &[u8]);
    fn is_empty(&self) -> bool;
}

/// Something that the owner of the child must act on.
#[derive(Debug)]
pub enum Signal {
    Response(Response),
    Dialog {
        id: String,
        dialog: Dialog,
    },
    Helper(HelperReport),
    /// A call of the structured tool: its arguments as JSON, or `None` if Pi rejected them.
    Submission(Option<String>),
    Settled,
}

/// What a person watching would like to know.
#[derive(Clone, Debug, Default)]
pub struct Activity {
    /// The start of the newest text.
    pub head: Vec<u8>,
    pub tool: Option<String>,
    pub tool_calls: u32,
    pub turns: u32,
    pub retry: Option<String>,
    pub usage: Usage,
    /// One line for each of the latest tool calls and retries, oldest first.
    pub steps: VecDeque<String>,
}

/// How the run stands with its answer.
#[derive(Debug, Default)]
pub struct Reply<T> {
    /// The newest text that was not empty.
    pub text: T,
    /// Whether `text` is that of the last message.
    pub text_is_final: bool,
    /// Of the last assistant message that ended.
    pub stop: Option<StopReason>,
    pub error: Option<String>,
}

#[derive(Debug)]
enum Line {
    /// Too little has arrived to judge it; that little is in `prefix`.
    Starting,
    Skipped,
    TextDelta,
    Scanned(Box<Scanner>),
}

/// The text of the line being scanned, whose kind is known only at its end.
#[derive(Debug, Default)]
struct LineText<T> {
    store: T,
    /// The start of the same text, enough for progress and for all of an ordinary delta.
    head: Vec<u8>,
    head_bytes: usize,
    needs_separator: bool,
}

impl<T: TextStore> TextSink for LineText<T> {
    fn start_block(&mut self) {
        self.needs_separator = !self.store.is_empty();
    }

    fn write(&mut self, text: &[u8]) {
        if !text.is_empty() && mem::take(&mut self.needs_separator) {
            self.write(b"\n");
        }
        self.store.append(text);
        append_within(&mut self.head, text, self.head_bytes);
    }
}

fn append_within(buffer: &mut Vec<u8>, bytes: &[u8], limit: usize) {
    buffer.extend_from_slice(&bytes[..bytes.len().min(limit.saturating_sub(buffer.len()))]);
}

#[derive(Debug)]
pub struct Collector<T> {
    event_bytes: usize,
    progress_bytes: usize,
    expects_submissions: bool,

    line: Line,
    prefix: Vec<u8>,
    line_text: LineText<T>,

    /// Outlives a line, because a surrogate pair may be split between two deltas.
    delta_unescaper: Unescaper,
    /// Decoded deltas of the current chunk, which reach `streamed` in one append.
    deltas: Vec<u8>,
    delta_block: Option<u32>,
    streamed: T,

    reply: Reply<T>,
    pub activity: Activity,
    /// Bounded by the number of lines in one chunk, if the owner empties it before feeding again.
    pub signals: VecDeque<Signal>,
}

impl<T: TextStore> Default for Collector<T> {
    fn default() -> Self {
        Self {
            event_bytes: 1 << 20,
            progress_bytes: 0,
            expects_submissions: false,
            line: Line::Starting,
            prefix: Vec::new(),
            line_text: LineText::default(),
            delta_unescaper: Unescaper::default(),
            deltas: Vec::new(),
            delta_block: None,
            streamed: T::default(),
            reply: Reply::default(),
            activity: Activity::default(),
            signals: VecDeque::new(),
        }
    }
}

impl<T: TextStore> Collector<T> {
    /// Forgets the previous run's text, so that it can never pass for the answer to the next task.
    pub fn begin(&mut self, event_bytes: usize, progress_bytes: usize, expects_submissions: bool) {
        self.event_bytes = event_bytes.max(MIN_EVENT_BYTES);
        self.progress_bytes = progress_bytes;
        self.expects_submissions = expects_submissions;
        self.take_reply();
    }

    /// Of the last assistant message that ended.
    pub fn stop_reason(&self) -> Option<StopReason> {
        self.reply.stop
    }

    pub fn take_reply(&mut self) -> Reply<T> {
        self.keep_unfinished_text();
        mem::take(&mut self.reply)
    }

    pub fn feed(&mut self, mut chunk: &[u8]) {
        while let Some(end) = memchr(b'\n', chunk) {
            self.feed_line(&chunk[..end], true);
            if let Line::Scanned(scanner) = mem::replace(&mut self.line, Line::Starting) {
                self.finish_scan(*scanner);
            }
            chunk = &chunk[end + 1..];
        }
        self.feed_line(chunk, false);
        self.flush_deltas();
    }

    fn feed_line(&mut self, piece: &[u8], is_last: bool) {
        match &mut self.line {
            Line::Skipped => {}
            Line::Scanned(scanner) => scanner.feed(piece, &mut self.line_text),
            Line::TextDelta => {
                if self.delta_unescaper.decode(piece, &mut self.deltas).is_some() {
                    self.line = Line::Skipped;
                }
            }
            Line::Starting if !is_last && self.prefix.len() + piece.len() < PREFIX_BYTES => {
                self.prefix.extend_from_slice(piece);
            }
            Line::Starting if self.prefix.is_empty() => self.start_line(piece),
            Line::Starting => {
                let (wanted, rest) = piece.split_at(piece.len().min(PREFIX_BYTES - self.prefix.len()));
                let mut start = mem::take(&mut self.prefix);
                start.extend_from_slice(wanted);
                self.start_line(&start);
                self.feed_line(rest, is_last);
            }
        }
    }

    fn start_line(&mut self, start: &[u8]) {
        let mut unread = start;
        self.line = match judge(&start[..start.len().min(PREFIX_BYTES)], self.expects_submissions) {
            Verdict::Skip => Line::Skipped,
            Verdict::Scan => {
                let head_bytes = self.progress_bytes.max(self.event_bytes.min(64 * 1024));
                self.line_text = LineText { head_bytes, ..LineText::default() };
                Line::Scanned(Box::new(Scanner::new(&EVENT, self.event_bytes)))
            }
            Verdict::TextDelta { at, block } => {
                self.enter_block(block);
                unread = &start[at..];
                Line::TextDelta
            }
        };
        self.feed_line(unread, false);
    }

    fn enter_block(&mut self, block: u32) {
        match self.delta_block.replace(block) {
            None => self.activity.head.clear(),
            Some(previous) if previous != block => self.deltas.push(b'\n'),
            Some(_) => {}
        }
    }

    fn flush_deltas(&mut self) {
        self.streamed.append(&self.deltas);
        append_within(&mut self.activity.head, &self.deltas, self.progress_bytes);
        self.deltas.clear();
    }

    fn take_streamed(&mut self) -> T {
        self.delta_unescaper.finish(&mut self.deltas);
        self.flush_deltas();
        self.delta_block = None;
        mem::take(&mut self.streamed)
    }

    fn keep_unfinished_text(&mut self) {
        let streamed = self.take_streamed();
        if !streamed.is_empty() {
            self.reply = Reply { text: streamed, ..Reply::default() };
        }
    }

    fn finish_scan(&mut self, scanner: Scanner) {
        let text = mem::take(&mut self.line_text);
        // Extensions may print anything, and later Pi versions will add events.
        let Some(Ok(event)) = scanner.finish().map(serde_json::from_value) else { return };
        match event {
            Event::Response(response) => self.signals.push_back(Signal::Response(response)),
            Event::ExtensionUiRequest { id, dialog } => self.signals.push_back(Signal::Dialog { id, dialog }),
            Event::AgentSettled => self.signals.push_back(Signal::Settled),
            Event::TurnStart => (self.activity.tool, self.activity.retry) = (None, None),
            Event::MessageUpdate { assistant_message_event: delta } if !text.head.is_empty() => {
                self.enter_block(delta.content_index);
                self.deltas.extend(text.head);
            }
            Event::MessageEnd { message } => self.end_message(message, text),
            Event::ToolExecutionStart { tool_name, args } => self.start_tool(&tool_name, &args),
            Event::ToolExecutionEnd { tool_name, result } if tool_name == STRUCTURED_TOOL => {
                let submitted = result["details"]["submitted"].as_str().map(str::to_owned);
                self.signals.push_back(Signal::Submission(submitted));
            }
            Event::AutoRetryStart { attempt, delay_ms, error_message } => {
                let wait = humantime::format_duration(Duration::from_millis(delay_ms as u64));
                let retry = one_line(&format!("retry {attempt} in {wait}: {error_message}"), STEP_BYTES);
                self.activity.retry = Some(retry.clone());
                self.add_step(retry);
            }
            Event::CompactionEnd { result: spent } | Event::EntryAppended { entry: Entry::Usage(spent) } => {
                self.activity.usage += spent.usage;
            }
            Event::EntryAppended { entry: Entry::Custom { data } } => self.signals.push_back(Signal::Helper(data)),
            Event::MessageUpdate { .. } | Event::ToolExecutionEnd { .. } => {}
        }
    }

    fn end_message(&mut self, message: Message, mut text: LineText<T>) {
        // Usage in an odd form must not cost us the answer that it came with.
        self.activity.usage += message.usage.and_then(|usage| Usage::deserialize(usage).ok()).unwrap_or_default();
        if message.role != "assistant" {
            return;
        }
        self.activity.turns += 1;
        self.keep_unfinished_text();
        self.reply.stop = Some(message.stop_reason.unwrap_or(StopReason::Unfinished));
        self.reply.error = message.error_message;
        self.reply.text_is_final = !text.store.is_empty();
        if self.reply.text_is_final {
            self.reply.text = text.store;
            text.head.truncate(self.progress_bytes);
            self.activity.head = text.head;
        }
    }

    fn start_tool(&mut self, name: &str, args: &Value) {
        let name = one_line(name, TOOL_NAME_BYTES);
        let subject = ["command", "pattern", "path"].iter().find_map(|key| args[key].as_str()).unwrap_or_default();
        self.add_step(format!("{name} {}", one_line(subject, STEP_BYTES)));
        self.activity.tool = Some(name);
        self.activity.tool_calls += 1;
    }

    fn add_step(&mut self, step: String) {
        if self.activity.steps.len() == RECENT_STEPS {
            self.activity.steps.pop_front();
        }
        self.activity.steps.push_back(step);
    }
}

#[cfg(test)]
mod tests;
