//! The words of a conversation: what the child's model is told, and the lines that follow its answer in a receipt.

use crate::budget::suffix;
use crate::events::{Alert, Severity};
use crate::runs::{Limit, Outcome, Stop};
use crate::text::{one_line, some_of};

const MAX_NOTES: usize = 16;
/// A talkative extension must not crowd out our own notes.
const NOTES_BEFORE_NO_MORE_ALERTS: usize = MAX_NOTES / 2;
const QUOTE_BYTES: usize = 200;
const NOTE_BYTES: usize = 400;
const GATE_OUTPUT_BYTES: usize = 700;
const TOOLS_IN_A_NOTE: usize = 12;
const TOOL_NAME_BYTES: usize = 64;

pub const GO_ON: &str = "Go on, and finish the task.";
pub const LOOP_WARNING: &str = "You have made the same tool calls 10 times and got the same results. Try another way, \
    or end with what you have and what blocks you. If you keep repeating them, you will be stopped.";

pub const OUTPUT_LIMIT: &str = "Incomplete: the model reached its output limit. Resume to have it go on.";
pub const TIME_AFTER_ANSWER: &str =
    "The time limit passed after this answer, so whatever the child went on to do was cut short.";

pub fn wrap_up(limit: Limit) -> String {
    format!(
        "Stop here: this task has {limit}. Make no further tool call. Report now what you have found and done, and what is left."
    )
}

/// Each once, and no more than a receipt has room for.
#[derive(Default)]
pub struct Notes(Vec<String>);

impl Notes {
    pub fn add(&mut self, text: &str) {
        let note = format!("[{}]", one_line(text, NOTE_BYTES).replace('[', "(").replace(']', ")"));
        if self.0.len() < MAX_NOTES && !self.0.contains(&note) {
            self.0.push(note);
        }
    }

    pub fn alert(&mut self, alert: &Alert) {
        let note = match alert {
            _ if self.0.len() >= NOTES_BEFORE_NO_MORE_ALERTS => {
                "The child's extensions showed more than fits here.".into()
            }
            Alert::Shown { notify_type: Severity::Warning, message } => format!("An extension warned: {message}"),
            Alert::Shown { notify_type: Severity::Error, message } => {
                format!("An extension showed an error: {message}")
            }
            Alert::Thrown { extension_path, error } => format!("The extension {extension_path} failed: {error}"),
        };
        self.add(&note);
    }

    pub fn person_steered(&mut self, message: &str) {
        self.add(&format!("The user steered this child: \"{}\"", one_line(message, QUOTE_BYTES)));
    }

    pub fn message_lost(&mut self, message: &str, cause: &str) {
        self.add(&format!("The child did not get the message \"{}\": {cause}", one_line(message, QUOTE_BYTES)));
    }

    pub fn into_lines(self) -> Vec<String> {
        self.0
    }
}

/// Why a run was stopped, where its caller cannot know.
pub fn of_outcome(outcome: Outcome) -> Option<String> {
    match outcome {
        Outcome::Stopped(Stop::Person) => {
            Some("[The user stopped this child. Do not start it again unless they ask.]".into())
        }
        Outcome::Stopped(Stop::Limit(limit)) => Some(format!("[Stopped: the child has {limit}. It can be resumed.]")),
        _ => None,
    }
}

pub fn gate_failed(command: &str, output: &str) -> String {
    format!("The gate `{}` failed: {}", one_line(command, QUOTE_BYTES), suffix(output, GATE_OUTPUT_BYTES))
}

pub fn tool_list(names: &[String]) -> String {
    some_of(names.iter().map(|name| format!("\"{}\"", one_line(name, TOOL_NAME_BYTES))), TOOLS_IN_A_NOTE)
}
