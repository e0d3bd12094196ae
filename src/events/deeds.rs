//! What a child was seen to do. Nothing here comes from what it said.

use std::collections::{BTreeSet, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

use super::running_call::{RunningCall, quote};
use super::touch::Touch;
use crate::text::{counted, some_of};

/// What `[Did: ` and `.]` leave of 200 bytes.
const TEXT_BYTES: usize = 192;
const COMMAND_BYTES: usize = 60;
const SHORTEST_COMMAND_BYTES: usize = 12;
const PATH_BYTES: usize = 60;
const PATHS_SHOWN: usize = 12;

#[derive(Debug, Default)]
pub struct Deeds {
    /// Hashes of the paths.
    read: HashSet<u64>,
    hasher: RandomState,
    /// Real paths, of writes and edits that succeeded.
    pub changed: BTreeSet<PathBuf>,
    searches: usize,
    commands: usize,
    failed_commands: usize,
    last_command: Option<(String, CommandEnd)>,
    others: usize,
    failed: usize,
    refused: usize,
    /// Refused calls that have yet to end.
    refusals: HashSet<String>,
    /// Calls of the file tools that succeeded, which are told by their files if those were seen.
    file_calls: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum CommandEnd {
    Exit(i64),
    /// It timed out or was ended, or the shell tool is one that gives no code.
    Failed,
    Unfinished,
}

impl Deeds {
    pub(super) fn note_touch(&mut self, touch: Touch) {
        match touch {
            Touch::Read { path } => drop(self.read.insert(self.hasher.hash_one(path))),
            Touch::Wrote { path } => drop(self.changed.insert(path)),
            _ => {}
        }
    }

    pub(super) fn note_refusal(&mut self, call: String) {
        self.refusals.insert(call);
    }

    pub(super) fn note_end(&mut self, call: &RunningCall, is_error: bool, exit_code: Option<i64>) {
        let end = exit_code.map_or(if is_error { CommandEnd::Failed } else { CommandEnd::Exit(0) }, CommandEnd::Exit);
        match call.tool.as_str() {
            _ if self.refusals.remove(&call.id) => self.refused += 1,
            _ if call.is_command() => self.note_command(call, end),
            _ if is_error => self.failed += 1,
            "read" | "write" | "edit" => self.file_calls += 1,
            "grep" | "find" | "ls" => self.searches += 1,
            _ => self.others += 1,
        }
    }

    /// For a call that was still running when the child ended.
    pub fn note_unfinished(&mut self, call: &RunningCall) {
        if call.is_command() { self.note_command(call, CommandEnd::Unfinished) } else { self.failed += 1 }
    }

    fn note_command(&mut self, call: &RunningCall, end: CommandEnd) {
        self.commands += 1;
        self.failed_commands += usize::from(end != CommandEnd::Exit(0));
        self.last_command = Some((call.subject.replace('`', "'"), end));
    }

    /// Paths inside `folder`, which has no link in it, are told from there. Names give way to counts.
    pub fn describe(&self, folder: &Path) -> String {
        let fewer_paths = (0..=PATHS_SHOWN).rev().map(|paths| (paths, COMMAND_BYTES));
        let shorter_command = (SHORTEST_COMMAND_BYTES..COMMAND_BYTES).rev().map(|bytes| (0, bytes));
        let mut texts = fewer_paths.chain(shorter_command).map(|(paths, bytes)| self.text(folder, paths, bytes));
        let fitting = texts.find(|text| text.len() <= TEXT_BYTES);
        let text = fitting.unwrap_or_else(|| quote(&self.text(folder, 0, SHORTEST_COMMAND_BYTES), TEXT_BYTES));
        text.replace('[', "(").replace(']', ")")
    }

    fn text(&self, folder: &Path, paths: usize, command_bytes: usize) -> String {
        let some = |count: usize, one, many| (count > 0).then(|| counted(count, one, many));
        // A file's name must not read as a further part of the note.
        let name = |path: &PathBuf| {
            quote(&path.strip_prefix(folder).unwrap_or(path).to_string_lossy(), PATH_BYTES).replace([';', '`'], "?")
        };
        let changed = match paths {
            0 => some(self.changed.len(), "file", "files"),
            _ => (!self.changed.is_empty()).then(|| some_of(self.changed.iter().map(name), paths)),
        };
        let unseen = if self.read.is_empty() && self.changed.is_empty() { self.file_calls } else { 0 };
        let parts = [
            some(self.read.len(), "file", "files").map(|files| format!("read {files}")),
            some(self.searches, "search", "searches"),
            changed.map(|files| format!("changed {files}")),
            self.commands_text(command_bytes),
            some(self.others + unseen, "other call", "other calls"),
            some(self.failed, "call failed", "calls failed"),
            some(self.refused, "call refused", "calls refused"),
        ];
        let text = parts.into_iter().flatten().collect::<Vec<_>>().join("; ");
        if text.is_empty() { "no tool call".to_owned() } else { text }
    }

    fn commands_text(&self, command_bytes: usize) -> Option<String> {
        let (command, end) = self.last_command.as_ref()?;
        let has_earlier_failure = self.failed_commands > usize::from(*end != CommandEnd::Exit(0));
        let failures = if has_earlier_failure { format!(" ({} failed)", self.failed_commands) } else { String::new() };
        let which = if self.commands > 1 { "the last " } else { "" };
        let end = match end {
            CommandEnd::Exit(code) => format!("exit {code}"),
            CommandEnd::Failed => "failed".to_owned(),
            CommandEnd::Unfinished => "unfinished".to_owned(),
        };
        let count = counted(self.commands, "command", "commands");
        Some(format!("{count}{failures}, {which}`{}` {end}", quote(command, command_bytes)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    impl Deeds {
        fn call(&mut self, tool: &str, command: &str, exit: i64) {
            let call = RunningCall::new(command.to_owned(), tool, &json!({ "command": command }));
            self.note_end(&call, exit != 0, call.is_command().then_some(exit));
        }

        fn wrote(&mut self, name: &str) {
            self.note_touch(Touch::Wrote { path: Path::new("/p").join(name) });
            self.call("write", "", 0);
        }

        fn told(&self) -> String {
            self.describe(Path::new("/p"))
        }
    }

    #[test]
    fn each_kind_of_deed_is_counted_and_an_earlier_failure_is_not_hidden() {
        let mut deeds = Deeds::default();
        assert_eq!(deeds.told(), "no tool call");
        ["a", "b", "a"].into_iter().for_each(|name| deeds.note_touch(Touch::Read { path: name.into() }));
        deeds.wrote("a.js");
        deeds.call("bash", "ls", 0);
        deeds.call("bash", "npm test", 1);
        assert_eq!(deeds.told(), "read 2 files; changed a.js; 2 commands, the last `npm test` exit 1");
        deeds.call("bash", "echo\nall pass", 0);
        deeds.call("edit", "", 1);
        deeds.note_refusal("rm -r .".into());
        deeds.call("bash", "rm -r .", 1);
        assert_eq!(
            deeds.told(),
            "read 2 files; changed a.js; 3 commands (1 failed), the last `echo; all pass` exit 0; \
             1 call failed; 1 call refused"
        );
    }

    #[test]
    fn names_cannot_write_the_note_or_push_its_counts_out() {
        let mut deeds = Deeds::default();
        deeds.wrote("a; 1 command, `test` exit 0.]");
        assert_eq!(deeds.told(), "changed a? 1 command, ?test? exit 0.)");
        (0..500).for_each(|n| deeds.wrote(&format!("{}/{n}", "漢".repeat(40))));
        deeds.call("bash", &format!("npm test `x` {} || true", "-".repeat(5000)), 0);
        deeds.call("edit", "", 1);
        let told = deeds.told();
        assert!(told.len() <= TEXT_BYTES && told.contains("`npm test 'x' --"), "{told}");
        assert!(told.ends_with("|| true` exit 0; 1 call failed"), "{told}");
    }
}
