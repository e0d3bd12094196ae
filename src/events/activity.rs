//! What a child is doing and has spent.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::running_call::{GATE, RunningCall};
use crate::text::one_line;
use crate::usage::Usage;

const STEP_BYTES: usize = 160;
/// Further calls of one reply are not followed.
const MAX_RUNNING_CALLS: usize = 1024;
const DRAFT_BYTES: usize = 8 * 1024;

#[derive(Clone, Debug, Default)]
pub struct Activity {
    /// The start of the newest text.
    pub head: Vec<u8>,
    /// The end of the message that is being streamed, which is in no transcript yet. It may begin inside a character.
    pub draft: Vec<u8>,
    /// Whether the model has begun any reply, be it with text, thinking or a tool call.
    pub has_streamed: bool,
    pub tool: Option<String>,
    pub tool_calls: u32,
    pub retry: Option<String>,
    pub usage: Usage,
    /// By tool call: the dollars that the child's own running children have spent, which `usage` does not have yet.
    pub(super) delegated_cost: BTreeMap<String, f64>,
    /// The latest tool call, in one line.
    pub step: Option<String>,
    pub running: Vec<RunningCall>,
    /// Of replies that reported tokens and no cost.
    pub unpriced_tokens: u64,
}

impl Activity {
    /// Dollars, with those of its own running children.
    pub fn cost(&self) -> f64 {
        self.usage.cost.total + self.delegated_cost.values().sum::<f64>()
    }

    pub fn is_delegating(&self) -> bool {
        !self.delegated_cost.is_empty()
    }

    pub(super) fn extend_draft(&mut self, text: &[u8]) {
        self.draft.extend_from_slice(&text[text.len().saturating_sub(DRAFT_BYTES)..]);
        self.draft.drain(..self.draft.len().saturating_sub(DRAFT_BYTES));
    }

    pub(super) fn start_turn(&mut self) {
        self.tool = None;
        self.retry = None;
        self.delegated_cost.clear();
        self.running.clear();
    }

    /// A gate is no call of the model's, so Pi tells nothing of it.
    pub fn start_gate(&mut self, command: &str) {
        self.start_call(RunningCall::new(String::new(), GATE, &serde_json::json!({ "command": command })));
    }

    pub fn end_silence(&mut self) {
        self.running.iter_mut().for_each(|call| call.silent_since = Instant::now());
    }

    pub(super) fn end_call(&mut self, id: &str) -> Option<RunningCall> {
        self.running.iter().position(|call| call.id == id).map(|index| self.running.remove(index))
    }

    pub(super) fn start_tool(&mut self, id: String, name: &str, args: &Value) {
        self.start_call(RunningCall::new(id, name, args));
        self.tool_calls += 1;
    }

    fn start_call(&mut self, call: RunningCall) {
        self.step = Some(call.step());
        self.tool = Some(call.tool.clone());
        self.running.extend((self.running.len() < MAX_RUNNING_CALLS).then_some(call));
    }

    pub(super) fn start_retry(&mut self, attempt: u32, delay_ms: f64, cause: &str) {
        let wait = humantime::format_duration(Duration::from_millis(delay_ms as u64));
        self.retry = Some(one_line(&format!("retry {attempt} in {wait}: {cause}"), STEP_BYTES));
    }
}
