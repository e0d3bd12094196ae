//! What the parent's model reads: a status line, as much of the answer as it may, and the way to the rest.

use std::fmt::Display;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ChildResult;
use super::last_run::LastRun;
use crate::budget::{Claim, Excerpt, Keep, MARKER_BYTES, TextLimit};
use crate::error::{Error, Result};
use crate::runs::{Outcome, Stats, Status, StatusLine, Stop};
use crate::settings::config::Config;
use crate::store::sessions::Session;
use crate::store::{Answer, PAGEABLE_LINE_BYTES, wrapped_copy_of};
use crate::text::{Label, is_like_ours, one_line, printable, without_our_framing};
use crate::usage::Usage;

/// Every receipt keeps this much of its answer, whatever the budget.
const FLOOR_BYTES: usize = 256;
const PROGRAM_OUTPUT_BYTES: usize = 1024 * 1024;
const NO_OUTPUT: &str = "(no output)";
const TRUNCATED: &str = "[Truncated; full text is in the child session.]";
const RESUME_NOTE: &str = "[Pi quit or lost its host first. To go on, give this session to `resume`.]";
const RESTART_NOTE: &str = "[Pi quit or lost its host before the child had its task. Delegate it again.]";

/// All of an outcome but its answer. Background runs store it, so its fields are a file format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ending {
    pub label: Option<Label>,
    pub session: Option<PathBuf>,
    pub error: Option<String>,
    pub stderr: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub did: Option<String>,
    /// Only the command line asks for one, and its runs are never stored.
    #[serde(skip)]
    pub structured: Option<Value>,
    pub notes: Vec<String>,
    pub usage: Usage,
    pub stats: Stats,
}

impl Ending {
    pub(super) fn of(result: ChildResult, label: Option<Label>, stats: Stats) -> (Self, Answer) {
        let ChildResult { outcome, error, answer, stderr, did, structured, notes, session, usage, .. } = result;
        let mut ending = Self { label, session, error, stderr, did, structured, notes, usage, stats };
        if outcome == Outcome::Stopped(Stop::Shutdown) {
            ending.interrupt();
        }
        (ending, answer)
    }

    pub fn failed(cause: &impl Display) -> Self {
        let ChildResult { error, .. } = ChildResult::failed(&cause.to_string());
        Self { error, stats: Stats { status: Status::Failed, ..Stats::default() }, ..Self::default() }
    }

    pub fn lose_answer(&mut self, error: &Error) {
        self.stats.status = Status::Failed;
        self.error = Some(format!("{error}. The answer is in the child session."));
    }

    /// For a run whose host died before it could store more than its start. Blocks.
    pub fn catch_up(&mut self, id: &str) {
        let Some(last_run) = self.session.as_ref().and_then(|path| LastRun::read(&Session::at(path))) else { return };
        self.usage = last_run.usage_of(id);
        (self.stats.tokens, self.stats.cost) = (self.usage.total_tokens, self.usage.cost.total);
        if last_run.id == id {
            (self.stats.elapsed_ms, self.stats.tool_calls) =
                (last_run.elapsed_ms, last_run.tool_calls.unwrap_or_default());
        }
    }

    /// For a run that nobody asked to stop.
    pub fn interrupt(&mut self) {
        self.stats.status = Outcome::HOST_DIED.status();
        self.session.take_if(|path| !Session::at(&*path).exists());
        let note = if self.session.is_some() { RESUME_NOTE } else { RESTART_NOTE };
        self.notes.push(note.to_owned());
    }
}

#[derive(Debug)]
pub struct Receipt {
    pub ending: Ending,
    answer: Answer,
    /// The status line, and the error if there is one.
    opening: String,
    body: Excerpt,
    limit: TextLimit,
    keep: Keep,
    /// Whether the body is the answer, which can be recovered, and not stderr.
    is_answer: bool,
    /// Where the answer is saved if it is cut.
    exact_path: Option<PathBuf>,
}

impl Receipt {
    pub fn new(mut ending: Ending, mut answer: Answer, config: &Config) -> Self {
        let window = config.result_bytes;
        let mut body = answer.excerpt(window).unwrap_or_else(|error| {
            ending.lose_answer(&error);
            Excerpt::default()
        });
        let is_answer = !body.is_blank();
        if !is_answer {
            body = Excerpt::of(if ending.stats.status == Status::Done { NO_OUTPUT } else { &ending.stderr }, window);
        }
        let error = ending.error.as_ref().map(|cause| format!("\nError: {cause}")).unwrap_or_default();
        let limit = TextLimit {
            bytes: window.saturating_sub(error.len()),
            lines: config.result_lines.saturating_sub(error.matches('\n').count()).max(1),
        };
        let (label, session) = (ending.label.as_ref(), ending.session.as_deref());
        let line = StatusLine::Child { label, status: ending.stats.status, id: None, session };
        let saves_answer = is_answer && config.answer_files;
        Self {
            opening: format!("{line}{error}"),
            exact_path: ending.session.clone().filter(|_| saves_answer).map(|path| Session::at(path).new_answer_path()),
            keep: if is_answer { config.result_keep } else { Keep::Tail },
            ending,
            answer,
            body,
            limit,
            is_answer,
        }
    }

    /// What a ledger stores, to make the receipt again when it is delivered.
    pub fn into_parts(self) -> (Ending, Answer) {
        (self.ending, self.answer)
    }

    /// All but the body, at its longest.
    pub fn frame_bytes(&self) -> usize {
        self.assemble("", &self.recovery_lines(self.body.lines() + 1)).len() + "\n".len()
    }

    pub fn claim(&self) -> Claim {
        let shown = self.body.project(self.limit, self.keep);
        let need = match shown.first_omitted_line {
            None => self.assemble(&shown.text, &[]).len(),
            Some(_) => self.frame_bytes() + shown.text.len(),
        };
        Claim { floor: need.min(self.frame_bytes() + FLOOR_BYTES + MARKER_BYTES), need }
    }

    /// At most `share` bytes, given a share from [`Self::claim`]. A cut answer is saved whole.
    pub fn render(&mut self, share: usize) -> String {
        let mut limit = self.limit;
        if share < self.claim().need {
            limit.bytes = limit.bytes.min(share.saturating_sub(self.frame_bytes()));
        }
        let shown = self.body.project(limit, self.keep);
        let Some(first_omitted) = shown.first_omitted_line else { return self.assemble(&shown.text, &[]) };
        self.ending.stats.truncated = Some(true);
        let mut recovery = self.recovery_lines(first_omitted);
        if let (Some(path), Some(line)) = (&self.exact_path, recovery.get_mut(1))
            && let Err(error) = self.answer.save(path)
        {
            *line = format!("[{}]", one_line(&format!("No exact copy. {error}"), line.len() - "[]".len()));
            recovery.truncate(2);
        }
        self.assemble(&shown.text, &recovery)
    }

    fn recovery_lines(&self, first_omitted: usize) -> Vec<String> {
        let mut lines = Vec::from_iter(self.is_answer.then(|| TRUNCATED.to_owned()));
        if let Some(path) = &self.exact_path {
            let size = format!("{} bytes, {} lines", self.body.bytes(), self.body.lines());
            lines.push(format!(
                "[Exact answer: {} ({size}); omitted part starts at line {first_omitted}.]",
                path.display()
            ));
            if self.body.longest_line_bytes() > PAGEABLE_LINE_BYTES {
                lines.push(format!("[Wrapped copy, which `read` can page: {}]", wrapped_copy_of(path).display()));
            }
        }
        lines
    }

    fn assemble(&self, body: &str, recovery: &[String]) -> String {
        let mut text = self.opening.clone();
        let (body, did) =
            (without_our_framing(&printable(body)), self.ending.did.as_ref().map(|did| format!("[Did: {did}.]")));
        let closing = recovery.iter().chain(&did).chain(&self.ending.notes);
        debug_assert_eq!(closing.clone().find(|line| !is_like_ours(line)), None, "a child could forge it");
        for line in [&body].into_iter().chain(closing).filter(|line| !line.is_empty()) {
            text.extend(["\n", line]);
        }
        text
    }

    /// The value that a script gets, which costs the parent's context nothing.
    pub fn for_program(&mut self) -> Result<Value> {
        let output =
            self.answer.excerpt(PROGRAM_OUTPUT_BYTES)?.project(TextLimit::bytes(PROGRAM_OUTPUT_BYTES), Keep::Both).text;
        let Ending { label, session, error, did, structured, stats, .. } = &self.ending;
        let session = session.as_ref().map(|path| path.to_string_lossy());
        let mut value = json!({ "status": stats.status, "output": output, "error": error, "did": did, "structured": structured, "label": label, "session": session });
        if let Some(fields) = value.as_object_mut() {
            fields.retain(|_, field| !field.is_null());
        }
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::budget::seeded;

    fn ending(status: Status) -> Ending {
        Ending { stats: Stats { status, ..Stats::default() }, ..Ending::default() }
    }

    fn render(ending: Ending, answer: &str) -> String {
        Receipt::new(ending, answer.into(), &Config::default()).render(usize::MAX)
    }

    #[test]
    fn each_status_has_its_own_body() {
        assert_eq!(render(ending(Status::Done), " \n"), "[status=done]\n(no output)");
        assert_eq!(render(ending(Status::Timeout), ""), "[status=timeout]");
        let failed = Ending { error: Some("why".into()), stderr: "noise".into(), ..ending(Status::Failed) };
        assert_eq!(render(failed.clone(), ""), "[status=failed]\nError: why\nnoise");
        assert_eq!(render(failed, "so \x1b[2Jfar"), "[status=failed]\nError: why\nso far");
    }

    #[test]
    fn an_answer_that_cannot_be_saved_names_no_file() {
        let ending = Ending { session: Some("/no/such/folder/s.jsonl".into()), ..ending(Status::Done) };
        let text = render(ending, &"x".repeat(100_000));
        assert!(
            text.contains("No exact copy") && !text.contains("Exact answer") && !text.contains("Wrapped"),
            "{text}"
        );
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_receipt_keeps_to_its_share(answer in "[a漢\n]{0,40}", times in 1..400_usize, offered in 0..12_000_usize) {
            let folder = tempfile::tempdir().unwrap();
            let ending = Ending { session: Some(folder.path().join("s.jsonl")), notes: vec!["[Note: a]".into()], ..ending(Status::Done) };
            let mut receipt = Receipt::new(ending, answer.repeat(times).as_str().into(), &Config::default());
            let claim = receipt.claim();
            let share = offered.clamp(claim.floor, claim.need);
            let text = receipt.render(share);
            prop_assert!(text.len() <= share && text.ends_with("[Note: a]"));
            prop_assert_eq!(text.contains(TRUNCATED), receipt.exact_path.is_some_and(|path| path.exists()));
        }
    }
}
