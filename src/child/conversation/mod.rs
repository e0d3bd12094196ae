//! A child at work, from the sending of its task until we know how it ended.
//!
//! `machine` decides, from events and never from an exit code, and does no I/O. This file feeds it:
//!
//! 1. It sends the commands that the machine has queued.
//! 2. It waits for the next thing that happens: output, a steer, a stop, a permit, a dialog's answer or a deadline.
//! 3. Once the machine has an end, it aborts a child that is still working, which saves its text and reports its cost.

mod answers;
mod commands;
mod limits;
mod loops;
mod machine;
pub(super) mod notes;
mod pacer;
mod stalls;
mod steering;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashSet};
use std::future::pending;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::Value;
use tokio::time::{Instant, sleep_until, timeout};

use self::machine::Conversation;
pub(super) use self::machine::{Pausable, Terms};
use self::stalls::StallWatch;
use super::gate::GateFiles;
use super::result::ChildResult;
use super::situation::Person;
use crate::events::{Dialog, Signal, TextStore};
use crate::pi::{Assignment, ChildCommand, ChildEvent, ChildSession};
use crate::runs::{Outcome, Run};
use crate::settings::config::Config;
use crate::store::blocking;

/// Further ones are cancelled, so that a child cannot bury the person in questions.
const MAX_OPEN_DIALOGS: usize = 8;
const DIALOG_PATIENCE: Duration = Duration::from_secs(600);
/// A command has most of it to tidy up. With the time that closing a child takes, this stays under the three seconds promised for a stop.
const ABORT_PATIENCE: Duration = Duration::from_millis(1200);
const LAST_ABORT: &str = "last-abort";

pub(super) async fn converse(
    config: &Config,
    person: Person<'_>,
    run: &Run,
    child: &mut dyn ChildSession,
    terms: Terms,
    assignment: Assignment,
    task: String,
) -> ChildResult {
    child.collector().begin(config.event_bytes, config.progress_bytes);
    let (cwd, gate) = (terms.cwd.clone(), terms.gate.clone());
    let (cwd, gate_files) = blocking(move || {
        let cwd = dunce::canonicalize(&cwd).unwrap_or(cwd);
        let gate_files = gate.map(|command| GateFiles::named_by(&command, &cwd));
        (cwd, gate_files)
    })
    .await;
    let mut watch =
        Watch { stalls: StallWatch::new(terms.limits.stall), gate_files, changed_gate_files: BTreeSet::new() };
    let mut conversation = Conversation::new(terms);
    conversation.begin(assignment, task, run.take_steering());

    let open_dialogs = follow(person, run, child, &mut conversation, &mut watch).await;
    run.close_inbox();
    conversation.steer(run.take_steering());
    if conversation.needs_abort() {
        // An abort waits for any dialog that is open.
        open_dialogs.iter().for_each(|id| child.answer_dialog(id, None));
        let _ = timeout(ABORT_PATIENCE, abort(child, &mut conversation)).await;
    }

    let draft = child.collector().take_draft();
    let activity = child.collector().activity.clone();
    run.show(&activity, None, 0);
    let mut result = conversation.conclude(draft, &activity);
    let deeds = &mut child.collector().deeds;
    activity.running.iter().filter(|call| !call.is_gate()).for_each(|call| deeds.note_unfinished(call));
    result.did = Some(deeds.describe(&cwd));
    result.notes.extend(notes::gate_files_changed(&watch.changed_gate_files));
    result.has_changed_its_gate = !watch.changed_gate_files.is_empty();
    let stderr = child.take_stderr();
    if result.outcome == Outcome::Failed && result.answer.is_empty() {
        result.stderr = stderr;
    }
    result
}

/// What is looked at outside the child: its commands' processes, and the files of its gate.
struct Watch {
    stalls: StallWatch,
    /// Until the child has answered.
    gate_files: Option<GateFiles>,
    changed_gate_files: BTreeSet<String>,
}

impl Watch {
    async fn look(&mut self, child: &mut dyn ChildSession, conversation: &mut Conversation) {
        let collector = child.collector();
        for stalled in self.stalls.look(&collector.activity.running).await {
            conversation.end_stalled(stalled);
        }
        // Before the gate runs, since it may change files itself.
        if let Some(command) = conversation.due_gate()
            && let Some(files) = self.gate_files.take()
        {
            collector.activity.start_gate(command);
            let written = collector.deeds.changed.clone();
            self.changed_gate_files = blocking(move || files.changed(&written)).await;
        }
    }
}

async fn end_for_person(id: &str, child: &mut dyn ChildSession, conversation: &mut Conversation) {
    if let Some(call) = child.collector().activity.running.iter().find(|call| call.id == id).cloned() {
        let pids = stalls::measure(&call).await.unwrap_or_default().pids;
        conversation.end_for_person(call, pids);
    }
}

/// Returns the ids of the dialogs that are still open.
async fn follow(
    person: Person<'_>,
    run: &Run,
    child: &mut dyn ChildSession,
    conversation: &mut Conversation,
    watch: &mut Watch,
) -> HashSet<String> {
    let mut dialogs = FuturesUnordered::new();
    let mut open_dialogs = HashSet::new();
    while !conversation.has_ended() {
        conversation.send_due(|id, command| child.send(id, command));
        let next_look = watch.stalls.next_look(&child.collector().activity.running);
        let deadline = conversation.next_deadline().into_iter().chain(next_look).min();
        let was_asking = !dialogs.is_empty();
        tokio::select! {
            biased;
            stop = run.stop_requested() => conversation.stop(stop),
            () = until(deadline) => {}
            () = run.steered(), if conversation.takes_steering() => {}
            call = run.command_to_end() => end_for_person(&call, child, conversation).await,
            () = conversation.hear_from_admission() => {}
            Some((id, answer)) = dialogs.next() => {
                let id: String = id;
                child.answer_dialog(&id, answer);
                open_dialogs.remove(&id);
            }
            event = child.next() => match event {
                ChildEvent::Signal(Signal::Dialog { id, .. }) if dialogs.len() >= MAX_OPEN_DIALOGS => child.answer_dialog(&id, None),
                ChildEvent::Signal(Signal::Dialog { id, dialog }) => {
                    open_dialogs.insert(id.clone());
                    dialogs.push(ask(person, run.name(), id, dialog));
                }
                event => conversation.hear(event, &child.collector().activity),
            },
        }
        for text in child.collector().texts() {
            text.spill().await;
        }
        conversation.answers.spill().await;
        if was_asking {
            conversation.extend_patience();
            child.collector().activity.end_silence();
        }
        conversation.keep_time(!dialogs.is_empty());
        // Before the end is decided, so that no message is accepted and then lost.
        if conversation.takes_steering() {
            conversation.steer(run.take_steering());
        }
        // The collector reads ahead. A reply's cost must not count against the request that it answers.
        if child.collector().signals.is_empty() {
            conversation.count_cost(child.collector().activity.cost());
        }
        conversation.advance(&child.collector().activity);
        watch.look(child, conversation).await;
        conversation.new_model.take().into_iter().for_each(|model| run.change_model(model));
        let (state, waiting_for) = conversation.state();
        let asking = (!dialogs.is_empty()).then(|| "waiting for your answer".to_owned());
        run.enter(state);
        run.show(&child.collector().activity, waiting_for.or(asking), conversation.queued_messages());
    }
    open_dialogs
}

async fn abort(child: &mut dyn ChildSession, conversation: &mut Conversation) {
    child.send(LAST_ABORT, &ChildCommand::Abort);
    loop {
        match child.next().await {
            ChildEvent::Signal(Signal::Dialog { id, .. }) => child.answer_dialog(&id, None),
            ChildEvent::Signal(Signal::Replied(reply)) => conversation.keep_last_words(reply),
            ChildEvent::Signal(Signal::Response(response)) if response.id == LAST_ABORT => return,
            ChildEvent::Gone(_) => return,
            ChildEvent::Signal(_) | ChildEvent::Output => {}
        }
    }
}

async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => pending().await,
    }
}

async fn ask(person: Person<'_>, name: &str, id: String, dialog: Dialog) -> (String, Option<Value>) {
    let own_limit = dialog.timeout.filter(|ms| *ms > 0.0).map(|ms| Duration::from_millis(ms as u64));
    let patience = own_limit.unwrap_or(DIALOG_PATIENCE).min(DIALOG_PATIENCE);
    (id, timeout(patience, person.ask(name.to_owned(), dialog)).await.ok().flatten())
}
