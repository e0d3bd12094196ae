//! Turns a child's output into signals for its owner, and keeps count of what it spends and does.
//!
//! An answer arrives up to four times. The deltas are kept only until the `message_end`, which is
//! authoritative; they are what remains when the child dies in mid-message.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem;

use memchr::memchr;
use serde::Deserialize;

use super::activity::Activity;
use super::alert::{Alert, WorkerReport};
use super::deeds::Deeds;
use super::event::{
    Dialog, EVENT, Event, EventMessage, HelperEntry, HelperReport, Response, STRUCTURED_TOOL, SessionEntry, StopReason,
};
use super::line_text::{LineText, TextStore, append_within};
use super::prefilter::{LineKind, PREFIX_BYTES, judge};
use super::scanner::Scanner;
use super::unescape::Unescaper;
use crate::usage::Usage;

/// Status and usage need this much of an event, however low `eventBytes` is set.
const MIN_EVENT_BYTES: usize = 4096;

/// Something that the owner of the child must act on.
#[derive(Debug)]
pub enum Signal<T> {
    Response(Response),
    Dialog {
        id: String,
        dialog: Dialog,
    },
    Helper(HelperReport),
    Alert(Alert),
    Worker(WorkerReport),
    /// A model request is about to be made.
    TurnStarted {
        /// A fingerprint of the tool calls before it and their results.
        calls: Option<u64>,
        /// Dollars spent before it. [`Collector::activity`] may already count what came later.
        cost: f64,
    },
    Replied(ModelReply<T>),
    /// A call of the structured tool: its arguments as JSON, or `None` if Pi rejected them.
    Submission(Option<String>),
    /// How many messages Pi holds for a later request.
    Queued(usize),
    /// Pi will make the failed request again by itself.
    Retrying,
    CompactionStarted,
    /// With `will_retry`, Pi has dropped the last reply and asks for it again.
    CompactionEnded {
        will_retry: bool,
    },
    Settled,
}

/// One message of the child's model.
#[derive(Debug)]
pub struct ModelReply<T> {
    /// Without what the provider marked as commentary.
    pub text: T,
    /// What was streamed, when that is all the text there is.
    pub draft: T,
    pub stop: StopReason,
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

#[derive(Debug)]
pub struct Collector<T> {
    event_bytes: usize,
    progress_bytes: usize,

    line: Line,
    prefix: Vec<u8>,
    line_text: LineText<T>,

    /// Outlives a line, because a surrogate pair may be split between two deltas.
    delta_unescaper: Unescaper,
    /// Decoded deltas of the current chunk, which reach `streamed` in one append.
    deltas: Vec<u8>,
    delta_block: Option<u32>,
    streamed: T,

    /// Of the tool calls since the last request, and their results.
    calls: Option<DefaultHasher>,
    pub activity: Activity,
    pub deeds: Deeds,
    /// Bounded by the number of lines in one chunk, if the owner empties it before feeding again.
    pub signals: VecDeque<Signal<T>>,
}

impl<T: TextStore> Default for Collector<T> {
    fn default() -> Self {
        Self {
            event_bytes: 1 << 20,
            progress_bytes: 0,
            line: Line::Starting,
            prefix: Vec::new(),
            line_text: LineText::default(),
            delta_unescaper: Unescaper::default(),
            deltas: Vec::new(),
            delta_block: None,
            streamed: T::default(),
            calls: None,
            activity: Activity::default(),
            deeds: Deeds::default(),
            signals: VecDeque::new(),
        }
    }
}

impl<T: TextStore> Collector<T> {
    /// Forgets the previous run, so that its text can never pass for the answer to the next task.
    pub fn begin(&mut self, event_bytes: usize, progress_bytes: usize) {
        self.event_bytes = event_bytes.max(MIN_EVENT_BYTES);
        self.progress_bytes = progress_bytes;
        self.take_draft();
        self.calls = None;
        self.activity = Activity::default();
        self.deeds = Deeds::default();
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
        self.line = match judge(&start[..start.len().min(PREFIX_BYTES)]) {
            LineKind::Skip => Line::Skipped,
            LineKind::OtherDelta => {
                self.activity.has_streamed = true;
                Line::Skipped
            }
            LineKind::Scan => {
                let head_bytes = self.progress_bytes.max(self.event_bytes.min(64 * 1024));
                self.line_text = LineText::keeping(head_bytes);
                Line::Scanned(Box::new(Scanner::new(&EVENT, self.event_bytes)))
            }
            LineKind::TextDelta { at, block } => {
                self.enter_block(block);
                unread = &start[at..];
                Line::TextDelta
            }
        };
        self.feed_line(unread, false);
    }

    fn enter_block(&mut self, block: u32) {
        self.activity.has_streamed = true;
        match self.delta_block.replace(block) {
            None => self.activity.head.clear(),
            Some(previous) if previous != block => self.deltas.push(b'\n'),
            Some(_) => {}
        }
    }

    fn flush_deltas(&mut self) {
        self.streamed.append(&self.deltas);
        append_within(&mut self.activity.head, &self.deltas, self.progress_bytes);
        self.activity.extend_draft(&self.deltas);
        self.deltas.clear();
    }

    /// The stores that are being filled.
    pub fn texts(&mut self) -> [&mut T; 2] {
        [&mut self.streamed, &mut self.line_text.store]
    }

    /// The text of a message that has not ended.
    pub fn take_draft(&mut self) -> T {
        self.delta_unescaper.finish(&mut self.deltas);
        self.flush_deltas();
        self.delta_block = None;
        self.activity.draft.clear();
        mem::take(&mut self.streamed)
    }

    fn finish_scan(&mut self, scanner: Scanner) {
        let text = mem::take(&mut self.line_text);
        let Some(event) = scanner.finish() else { return };
        // Extensions may print anything, and later Pi versions will add events.
        let signal = match (event["type"].as_str(), event["method"].as_str()) {
            (Some("response"), _) => Response::read(event).map(Signal::Response),
            (Some("extension_error"), _) | (_, Some("notify")) => Alert::deserialize(event).ok().map(Signal::Alert),
            (Some("session_ended" | "cannot_share" | "worker_spent"), _) => {
                WorkerReport::deserialize(event).ok().map(Signal::Worker)
            }
            _ => Event::deserialize(event).ok().and_then(|event| self.fold(event, text)),
        };
        self.signals.extend(signal);
    }

    fn fold(&mut self, event: Event, text: LineText<T>) -> Option<Signal<T>> {
        match event {
            Event::ExtensionUiRequest { id, dialog } => return Some(Signal::Dialog { id, dialog }),
            Event::AgentSettled => return Some(Signal::Settled),
            Event::MessageEnd { message } => return self.end_message(message, text).map(Signal::Replied),
            Event::EntryAppended { entry: SessionEntry::Custom { data } } => match data {
                HelperEntry::Touched { touch } => self.deeds.note_touch(touch),
                HelperEntry::Refused { refused } => self.deeds.note_refusal(refused),
                HelperEntry::Report(report) => return Some(Signal::Helper(report)),
            },
            Event::QueueUpdate { steering } => return Some(Signal::Queued(steering.len())),
            Event::CompactionStart => return Some(Signal::CompactionStarted),
            Event::CompactionEnd { result, will_retry } => {
                self.activity.usage += Usage::deserialize(&result["usage"]).unwrap_or_default();
                return Some(Signal::CompactionEnded { will_retry });
            }
            Event::TurnStart => {
                self.activity.start_turn();
                let calls = self.calls.take().map(|calls| calls.finish());
                return Some(Signal::TurnStarted { calls, cost: self.activity.cost() });
            }
            Event::ToolExecutionEnd { tool_call_id, tool_name, result, is_error } => {
                let call = self.activity.end_call(&tool_call_id);
                if tool_name == STRUCTURED_TOOL {
                    return Some(Signal::Submission(result["details"]["submitted"].as_str().map(str::to_owned)));
                }
                self.deeds.note_end(&call?, is_error, result["structuredContent"]["exit_code"].as_i64());
            }
            Event::MessageUpdate { assistant_message_event: delta } if !text.head.is_empty() => {
                self.enter_block(delta.content_index);
                self.deltas.extend(text.head);
            }
            Event::ToolExecutionStart { tool_call_id, tool_name, args } => {
                tool_name.hash(self.calls.get_or_insert_default());
                self.activity.start_tool(tool_call_id, &tool_name, &args);
            }
            Event::ToolExecutionUpdate { tool_call_id, partial_result } => {
                let calls = self.activity.running.iter_mut();
                calls.filter(|call| call.id == tool_call_id).for_each(|call| call.update(&partial_result));
                self.activity.delegated_cost.insert(tool_call_id, partial_result["details"]["stats"]["cost"].as_f64()?);
            }
            Event::AutoRetryStart { attempt, delay_ms, error_message } => {
                self.activity.start_retry(attempt, delay_ms, &error_message);
                return Some(Signal::Retrying);
            }
            Event::EntryAppended { entry: SessionEntry::Usage { usage } } => self.activity.usage += usage,
            Event::MessageUpdate { .. } => {}
        }
        None
    }

    fn end_message(&mut self, message: EventMessage, mut text: LineText<T>) -> Option<ModelReply<T>> {
        // Usage in an odd form must not cost us the answer that it came with.
        let usage = message.usage.and_then(|usage| Usage::deserialize(usage).ok()).unwrap_or_default();
        self.activity.usage += usage;
        if usage.cost.total == 0.0 {
            self.activity.unpriced_tokens = self.activity.unpriced_tokens.saturating_add(usage.total_tokens);
        }
        if let Some(id) = &message.tool_call_id {
            self.activity.delegated_cost.retain(|call, _| !call.starts_with(id));
        }
        if message.role == "toolResult" || message.stop_reason == Some(StopReason::ToolUse) {
            text.add_fingerprint_to(self.calls.get_or_insert_default(), message.is_error == Some(true));
        }
        if message.role != "assistant" {
            return None;
        }
        let mut draft = self.take_draft();
        if !text.store.is_empty() {
            draft = T::default();
            text.head.truncate(self.progress_bytes);
            self.activity.head = text.head;
        }
        let is_unfinished = message.end_turn == Some(false) || text.had_commentary && text.store.is_empty();
        let stop = match message.stop_reason {
            Some(StopReason::Stop) if is_unfinished => StopReason::Unfinished,
            stop => stop.unwrap_or(StopReason::Unknown),
        };
        Some(ModelReply { text: text.store, draft, stop, error: message.error_message })
    }
}

#[cfg(test)]
mod tests;
