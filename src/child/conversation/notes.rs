//! The words of a conversation: what the child's model is told, and the lines that follow its answer in a receipt.

use std::collections::BTreeSet;
use std::time::Duration;

use humantime::format_duration;

use crate::budget::suffix;
use crate::events::{Alert, STRUCTURED_TOOL, Severity};
use crate::runs::{Limit, Outcome, Stop};
use crate::text::{one_line, printable, some_of, without_our_framing};

const MAX_NOTES: usize = 16;
/// A talkative extension must not crowd out our own notes.
const NOTES_BEFORE_NO_MORE_ALERTS: usize = MAX_NOTES / 2;
const QUOTE_BYTES: usize = 200;
const NOTE_BYTES: usize = 400;
const GATE_OUTPUT_BYTES: usize = 700;
const GATE_OUTPUT_LINES: usize = 20;
const TOOLS_IN_A_NOTE: usize = 12;
const FILES_IN_A_NOTE: usize = 4;
const TOOL_NAME_BYTES: usize = 64;

pub const GO_ON: &str = "Go on, and finish the task.";
pub const LOOP_WARNING: &str = "You have made the same tool calls 10 times and got the same results. Try another way, \
    or end with what you have and what blocks you. If you keep repeating them, you will be stopped.";

pub const GO_ON_FROM_CUT: &str = "Your reply was cut off at the limit on its length. Go on from exactly where it stops, \
    and repeat nothing: the two parts will be joined as they are.";
pub const ENDED_BY_PERSON: &str = "The user ended this command. Do not run it again as it is.";

pub const TIME_AFTER_ANSWER: &str =
    "The time limit passed after this answer, so whatever the child went on to do was cut short.";

pub fn wrap_up(limit: Limit, wants_value: bool) -> String {
    let report = match wants_value {
        true => format!("Call {STRUCTURED_TOOL} now with what you have found so far, and make no other call."),
        false => "Make no further tool call. Report now what you have found and done, and what is left.".to_owned(),
    };
    format!("Stop here: this task has {limit}. {report}")
}

pub fn ended_as_stalled(limit: Duration) -> String {
    format!(
        "This command was ended: for {} it printed nothing and did no work. If it waits for input or watches for changes, \
         run it so that it ends by itself. If it must wait that long, give it a `timeout`.",
        format_duration(limit)
    )
}

/// Each once, and no more than a receipt has room for.
#[derive(Default)]
pub struct Notes(Vec<String>);

impl Notes {
    pub fn add(&mut self, text: &str) {
        let note = bracketed(text);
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

    pub fn stalled(&mut self, command: &str, limit: Duration) {
        self.add(&format!(
            "Stalled: `{command}` was ended after {} with no output and no work.",
            format_duration(limit)
        ));
    }

    pub fn into_lines(self) -> Vec<String> {
        self.0
    }
}

fn bracketed(text: &str) -> String {
    format!("[{}]", one_line(text, NOTE_BYTES).replace('[', "(").replace(']', ")"))
}

pub fn unpriced(tokens: u64) -> String {
    format!(
        "[Cost: the limit in dollars could not count {tokens} tokens, since Pi has no price for their model. Limit turns instead.]"
    )
}

pub fn gate_passed(command: &str) -> String {
    bracketed(&format!("Gate: `{}` passed.", one_line(command, QUOTE_BYTES)))
}

pub fn gate_files_changed(files: &BTreeSet<String>) -> Option<String> {
    let names = some_of(files.iter().map(|name| one_line(name, TOOL_NAME_BYTES)), FILES_IN_A_NOTE);
    (!files.is_empty()).then(|| bracketed(&format!("Gate: the child changed {names}, which the gate's command names.")))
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

/// With the last whole lines of the output, indented so that they stand apart from the answer.
pub fn gate_failed(command: &str, output: &str) -> String {
    let output = without_our_framing(&printable(output));
    let mut lines = output.lines().rev().filter(|line| !line.trim().is_empty());
    let mut shown = Vec::from_iter(lines.next().map(|last| suffix(last, GATE_OUTPUT_BYTES)));
    let mut room = GATE_OUTPUT_BYTES - shown.concat().len();
    shown.extend(lines.take(GATE_OUTPUT_LINES - 1).map_while(|line| {
        room = room.checked_sub(line.len())?;
        Some(line)
    }));
    shown
        .iter()
        .rev()
        .fold(format!("The gate `{}` failed:", one_line(command, QUOTE_BYTES)), |text, line| text + "\n  " + line)
}

pub fn tool_list(names: &[String]) -> String {
    some_of(names.iter().map(|name| format!("\"{}\"", one_line(name, TOOL_NAME_BYTES))), TOOLS_IN_A_NOTE)
}
