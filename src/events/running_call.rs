//! A tool call that has begun and not ended.

use serde_json::Value;
use tokio::time::Instant;

use crate::budget::{prefix, suffix};
use crate::text::one_line;

const SHELLS: [&str; 2] = ["bash", "powershell"];
pub(super) const GATE: &str = "gate";
const TOOL_NAME_BYTES: usize = 64;
const STEP_BYTES: usize = 160;
const OUTPUT_BYTES: usize = 2048;

#[derive(Clone, Debug)]
pub struct RunningCall {
    pub id: String,
    pub tool: String,
    /// Its command, pattern or path, in one line.
    pub subject: String,
    pub has_timeout: bool,
    /// The ids of the processes that a shell call started, as `extension/child/commands.ts` saw them.
    pub processes: Vec<u32>,
    /// The end of what it has shown so far.
    pub output: String,
    pub silent_since: Instant,
    /// For a delegation, which also reports its time when nothing has happened.
    nested_calls: Option<u64>,
}

impl RunningCall {
    pub fn new(id: String, tool: &str, args: &Value) -> Self {
        let subject = ["command", "pattern", "path"].iter().find_map(|key| args[key].as_str()).unwrap_or_default();
        Self {
            id,
            tool: one_line(tool, TOOL_NAME_BYTES),
            subject: quote(subject, STEP_BYTES),
            has_timeout: args["timeout"].is_number(),
            processes: Vec::new(),
            output: String::new(),
            silent_since: Instant::now(),
            nested_calls: None,
        }
    }

    pub fn is_command(&self) -> bool {
        SHELLS.contains(&self.tool.as_str())
    }

    pub fn is_gate(&self) -> bool {
        self.id.is_empty() && self.tool == GATE
    }

    pub fn step(&self) -> String {
        format!("{} {}", self.tool, self.subject)
    }

    pub(super) fn update(&mut self, partial: &Value) {
        let details = &partial["details"];
        if let Ok(processes) = serde_json::from_value(details["startedProcesses"].clone()) {
            self.processes = processes;
        }
        let output = suffix(partial["content"][0]["text"].as_str().unwrap_or_default(), OUTPUT_BYTES);
        let nested_calls = details["stats"]["toolCalls"].as_u64();
        if nested_calls.is_none() || nested_calls != self.nested_calls || output != self.output {
            self.silent_since = Instant::now();
        }
        (self.output, self.nested_calls) = (output.to_owned(), nested_calls);
    }
}

/// One line with both ends of a command, since its end may be what decides how it exits.
pub(super) fn quote(command: &str, max_bytes: usize) -> String {
    let flat = |text: &str| one_line(&text.trim().replace('\n', "; "), usize::MAX / 4);
    let whole = flat(prefix(command, 4 * max_bytes));
    if whole.len() <= max_bytes && command.len() <= 4 * max_bytes {
        return whole;
    }
    let (end, end_bytes) = (flat(suffix(command, 4 * max_bytes)), max_bytes / 3);
    format!("{}...{}", prefix(&whole, max_bytes - end_bytes - "...".len()), suffix(&end, end_bytes))
}
