//! A child at work, from the sending of its task until we know how it ended.
//!
//! The end is decided here, from events, and never from an exit code. A run is over when Pi has
//! settled and has answered every prompt: a late steering message can start it again.

use std::future::pending;
use std::mem;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::Value;
use tokio::time::{Instant, sleep_until, timeout};

use super::{Call, ChildResult, Structured};
use crate::backend::{Assignment, Child, Happening, REPLY_PATIENCE};
use crate::events::{Dialog, HelperReport, Response, STRUCTURED_TOOL, Signal, StopReason, TextStore};
use crate::runs::{Outcome, Run, Stop};
use crate::store::sessions::Session;
use crate::text::{one_line, some_of};

/// Further ones are cancelled, so that a child cannot bury the person in questions.
const MAX_OPEN_DIALOGS: usize = 8;
const DIALOG_PATIENCE: Duration = Duration::from_secs(600);
const TOOLS_IN_A_NOTE: usize = 12;
const TOOL_NAME_BYTES: usize = 64;
const OUTPUT_LIMIT_NOTE: &str = "[Incomplete: the model reached its output limit. Resume to have it go on.]";

enum End {
    Settled,
    /// The child may still be working.
    Stopped(Stop),
    Failed(String),
}

pub(super) struct Conversation<'a> {
    call: &'a Call,
    child: &'a mut Child,
    watch: &'a Run,
    /// Whose dialogs these are, for the person who sees them.
    name: String,
    structured: Option<Structured>,
    unanswered_prompts: usize,
    has_taken_task: bool,
    is_settled: bool,
    report: Option<HelperReport>,
    /// The session, until Pi has created its file and we have made that private.
    exposed: Option<Session>,
}

impl<'a> Conversation<'a> {
    pub fn new(
        call: &'a Call,
        child: &'a mut Child,
        watch: &'a Run,
        name: String,
        structured: Option<Structured>,
    ) -> Self {
        let (unanswered_prompts, has_taken_task, is_settled, report) = (0, false, false, None);
        let exposed = watch.snapshot().session.map(Session::at);
        Self { call, child, watch, name, structured, unanswered_prompts, has_taken_task, is_settled, report, exposed }
    }

    pub async fn hold(mut self, assignment: &Assignment, mut task: String, limit: Option<Duration>) -> ChildResult {
        let config = &self.call.config;
        self.child.collector.begin(config.event_bytes, config.progress_bytes, self.structured.is_some());
        if !self.child.takes_commands() {
            self.watch.close_inbox();
        }
        for (_, message) in self.watch.take_steering() {
            task.extend(["\n\n", &message]);
        }
        self.prompt(Some(assignment), &task);
        drop(task);

        let end = self.follow(limit).await;
        self.watch.close_inbox();
        if self.has_taken_task && !self.is_settled {
            self.child.abort().await;
        }
        self.conclude(end)
    }

    fn prompt(&mut self, assignment: Option<&Assignment>, text: &str) {
        self.child.prompt(assignment, text);
        self.unanswered_prompts += usize::from(self.child.takes_commands());
    }

    async fn follow(&mut self, limit: Option<Duration>) -> End {
        let deadline = limit.map(|limit| Instant::now() + limit);
        // A child that takes no commands has had no chance yet to show that it started.
        let start_deadline = (!self.child.takes_commands()).then(|| Instant::now() + REPLY_PATIENCE);
        let mut dialogs = FuturesUnordered::new();
        loop {
            let end = tokio::select! {
                biased;
                stop = self.watch.stop_requested() => Some(End::Stopped(stop)),
                () = until(deadline) => Some(End::Stopped(Stop::Timeout)),
                () = until(start_deadline), if !self.has_taken_task => {
                    Some(End::Failed(format!("The child did not start within {} s.", REPLY_PATIENCE.as_secs())))
                }
                () = self.watch.steered(), if self.has_taken_task => {
                    self.send_steering();
                    None
                }
                Some((id, answer)) = dialogs.next() => {
                    let id: String = id;
                    self.child.answer_dialog(&id, answer);
                    None
                }
                happening = self.child.next() => match happening {
                    Happening::Signal(Signal::Dialog { id, dialog }) if dialogs.len() < MAX_OPEN_DIALOGS => {
                        dialogs.push(ask(self.call, self.name.clone(), id, dialog));
                        None
                    }
                    happening => self.handle(happening),
                },
            };
            if let Some(end) = end.or_else(|| self.end_if_settled()) {
                return end;
            }
        }
    }

    fn send_steering(&mut self) {
        for (_, message) in self.watch.take_steering() {
            self.prompt(None, &message);
        }
    }

    fn handle(&mut self, happening: Happening) -> Option<End> {
        match happening {
            Happening::Output => {
                self.has_taken_task |= !self.child.takes_commands();
                self.watch.show(&self.child.collector.activity, None);
                self.exposed.take_if(|session| session.make_private());
            }
            Happening::Signal(Signal::Response(response)) => return self.note_response(response),
            Happening::Signal(Signal::Dialog { id, .. }) => self.child.answer_dialog(&id, None),
            Happening::Signal(Signal::Helper(report)) => self.report = Some(report),
            Happening::Signal(Signal::Submission(json)) => {
                return self.structured.as_mut()?.submit(json.as_deref()).err().map(End::Failed);
            }
            Happening::Signal(Signal::Settled) => self.is_settled = true,
            Happening::Gone(exit) => {
                let activity = &self.child.collector.activity;
                let when = activity
                    .tool
                    .as_ref()
                    .map_or("before it had answered".to_owned(), |tool| format!("during a {tool} call"));
                let rejection = self.rejection().filter(|_| activity.turns == 0);
                return Some(End::Failed(rejection.unwrap_or_else(|| format!("The child {exit} {when}."))));
            }
        }
        None
    }

    fn note_response(&mut self, response: Response) -> Option<End> {
        self.unanswered_prompts = self.unanswered_prompts.saturating_sub(1);
        if response.success && response.data.disposition.as_deref() != Some("handled") {
            (self.has_taken_task, self.is_settled) = (true, false);
        } else if !self.has_taken_task {
            let swallowed = || "An extension in the child took the task, and never passed it to the model.".to_owned();
            return Some(End::Failed(response.error.or_else(|| self.rejection()).unwrap_or_else(swallowed)));
        }
        None
    }

    /// Why our helper held the task back.
    fn rejection(&self) -> Option<String> {
        Some(match self.report.as_ref()? {
            HelperReport::MissingTools(names) => {
                format!("The child has no tool named {}. Correct `tools`; names are case-sensitive.", tool_list(names))
            }
            HelperReport::Note(_) => return None,
            HelperReport::Failure(cause) => format!("The child could not be set up for its task: {cause}"),
        })
    }

    fn end_if_settled(&mut self) -> Option<End> {
        if !self.is_settled || self.unanswered_prompts > 0 {
            return None;
        }
        if futures_util::FutureExt::now_or_never(self.watch.steered()).is_some() {
            self.send_steering();
            return None;
        }
        let ended_well = matches!(
            self.child.collector.stop_reason(),
            Some(StopReason::Stop | StopReason::ToolUse | StopReason::Length)
        );
        let Some(structured) = self.structured.as_mut().filter(|structured| ended_well && structured.value.is_none())
        else {
            return Some(End::Settled);
        };
        match structured.next_prompt() {
            Ok(reminder) if self.child.takes_commands() => {
                self.prompt(None, &reminder);
                None
            }
            Ok(_) => Some(End::Failed(format!("The child gave no valid {STRUCTURED_TOOL} call."))),
            Err(cause) => Some(End::Failed(cause)),
        }
    }

    fn conclude(self, end: End) -> ChildResult {
        let reply = self.child.collector.take_reply();
        self.watch.show(&self.child.collector.activity, None);
        let activity = mem::take(&mut self.child.collector.activity);
        let mut outcome = match (end, reply.stop) {
            (End::Stopped(stop), _) => ChildResult::of(Outcome::Stopped(stop)),
            (End::Failed(cause), _) => ChildResult::failed(&cause),
            (End::Settled, Some(StopReason::Stop | StopReason::ToolUse)) => ChildResult::of(Outcome::Done),
            (End::Settled, Some(StopReason::Length)) => {
                ChildResult { notes: vec![OUTPUT_LIMIT_NOTE.to_owned()], ..ChildResult::of(Outcome::Done) }
            }
            (End::Settled, Some(_)) => {
                ChildResult::failed(reply.error.as_deref().unwrap_or("The child's reply was cut off."))
            }
            (End::Settled, None) => ChildResult::failed("The child settled without a reply to this task."),
        };
        // Text from before the last message is not the answer, unless that message was the structured one.
        if outcome.outcome != Outcome::Done || reply.text_is_final || self.structured.is_some() {
            outcome.answer = reply.text;
        }
        let stderr = self.child.take_stderr();
        if outcome.outcome == Outcome::Failed && outcome.answer.is_empty() {
            outcome.stderr = stderr;
        }
        if let (Some(HelperReport::MissingTools(names)), 1..) = (&self.report, activity.turns) {
            outcome.notes.push(format!("[Tools of the agent file that the child does not have: {}]", tool_list(names)));
        }
        let structured = self.structured.and_then(|structured| structured.value);
        ChildResult { structured, usage: activity.usage, tool_calls: activity.tool_calls, ..outcome }
    }
}

async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => pending().await,
    }
}

async fn ask(call: &Call, name: String, id: String, dialog: Dialog) -> (String, Option<Value>) {
    let own_limit = dialog.timeout.filter(|ms| *ms > 0.0).map(|ms| Duration::from_millis(ms as u64));
    let patience = own_limit.unwrap_or(DIALOG_PATIENCE).min(DIALOG_PATIENCE);
    (id, timeout(patience, call.ask(name, dialog)).await.ok().flatten())
}

fn tool_list(names: &[String]) -> String {
    some_of(names.iter().map(|name| format!("\"{}\"", one_line(name, TOOL_NAME_BYTES))), TOOLS_IN_A_NOTE)
}
