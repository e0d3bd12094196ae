//! A call that a child works on. If the person starts the child again, a second one takes its place.

use std::sync::Arc;

use futures_util::future::OptionFuture;

use super::task::CallSpec;
use crate::budget::{Excerpt, Keep, TextLimit};
use crate::child::{self, ChildResult, Job, Plan};
use crate::error::Result;
use crate::events::TextStore;
use crate::runs::now;
use crate::runs::{Outcome, Run, Status, Stop};
use crate::store::blocking;
use crate::text::one_line;
use crate::workflow::call_result::CallResult;
use crate::workflow::context::RunContext;
use crate::workflow::folder::{CallRecord, JournalLine, LINE_BYTES, RUN_ENDED};
use crate::workflow::handoff::{self, Budget, Input, UnreadInput};
use crate::workflow::replay::CallStart;
use crate::worktree::Work;

const STDERR_BYTES: usize = 400;

pub async fn result(
    context: &RunContext,
    line: &mut JournalLine,
    task: &CallSpec,
    mut plan: Plan,
) -> Result<CallResult> {
    line.can_write = plan.tools.can_write() || plan.gate.is_some();
    let mut run = register(context, &line.call);
    // The slot is kept until the result is read, and through a restart, which should not queue again.
    let mut slot = None;
    loop {
        if slot.is_none() {
            slot = context.slot_for(&run).await;
        }
        let start = CallStart::of(&plan, line, &context.situation.host.agent_dir);
        let child = match slot {
            Some(_) if !context.closing.is_cancelled() => {
                // Boxed, so that the hundreds of calls that only wait do not each hold a running child's state.
                Box::pin(work(context, &mut line.call, task, plan, &run)).await?
            }
            _ => never_started(&run),
        };
        if child.outcome != Outcome::Stopped(Stop::Restart) {
            context.count_lockouts(&child);
            return conclude(context, line, task, start, child).await;
        }
        set_aside(context, &mut line.call, child);
        run = register(context, &line.call);
        plan = context.situation.planner().plan(context.on_its_model(task.request.clone())).await?;
    }
}

fn register(context: &RunContext, call: &CallRecord) -> Run {
    let run = context.register(&call.id.to_string(), call.label.clone(), call.name());
    context.monitor.live().children.insert(call.id, run.handle());
    run
}

fn never_started(run: &Run) -> ChildResult {
    let outcome = Outcome::Stopped(run.stop_cause().unwrap_or(Stop::Parent));
    run.end(outcome);
    ChildResult { outcome, ..ChildResult::default() }
}

async fn work(
    context: &RunContext,
    call: &mut CallRecord,
    task: &CallSpec,
    plan: Plan,
    run: &Run,
) -> Result<ChildResult> {
    context.check_spending()?;
    call.started_at = Some(now());
    context.monitor.live().update(call);
    let inputs = note_start_and_read_inputs(context, call, task, &plan).await?;

    let results = context.folder.results();
    let readable = plan.tools.has("read").then_some(results.as_path());
    let model = plan.choice.model.clone();
    let job = Job { structured: task.structured()?, ..context.job(plan) };
    let prompt = |window| {
        context.note_window(model, window);
        let mut prompt = task.prompt.clone() + &task.contract.instructions();
        if !inputs.is_empty() {
            let budget = Budget::new(context.situation.config.handoff_bytes, window, prompt.len());
            let (mut text, mut report) = handoff::compose(&inputs, budget, readable)?;
            text += &budget.reminder(&task.prompt);
            report.projected_bytes = text.len();
            prompt += &text;
            call.handoff = Some(report);
            context.monitor.live().update(call);
        }
        drop(inputs);
        Ok(prompt)
    };
    Ok(child::run(&context.situation, run, job, prompt).await)
}

async fn note_start_and_read_inputs(
    context: &RunContext,
    call: &CallRecord,
    task: &CallSpec,
    plan: &Plan,
) -> Result<Vec<Input>> {
    let session = Some(plan.session.path().to_owned());
    let worktree = OptionFuture::from(plan.worktree.as_ref().map(Work::uninspected)).await;
    let started = CallRecord { session, worktree, ..call.clone() };
    let (journal, results) = (Arc::clone(&context.journal), context.folder.results());
    let sources: Vec<_> = task.inputs.iter().map(|input| input.source(&results)).collect();
    blocking(move || {
        journal.note_start(&started)?;
        sources.into_iter().map(UnreadInput::read).collect()
    })
    .await
}

/// What the first child cost still counts, and its worktree may hold work.
fn set_aside(context: &RunContext, call: &mut CallRecord, child: ChildResult) {
    call.usage += child.usage;
    call.notes.push("[The user started this child again.]".to_owned());
    let mut live = context.monitor.live();
    live.update(call);
    if child.session.is_some() || child.worktree.is_some() {
        let ChildResult { session, worktree, usage, .. } = child;
        let mut first = CallRecord { session, worktree, usage, ended_at: Some(now()), ..call.clone() };
        first.fail(Status::Aborted, "The user started it again.");
        live.record.unfinished.push(first);
    }
}

async fn conclude(
    context: &RunContext,
    line: &mut JournalLine,
    task: &CallSpec,
    start: CallStart,
    child: ChildResult,
) -> Result<CallResult> {
    let call = &mut line.call;
    let has_report = !child.answer.is_empty() || child.structured.is_some();
    call.is_partial = has_report && matches!(child.outcome, Outcome::Stopped(Stop::Limit(_)));
    (call.did, call.gate_passed, call.has_changed_its_gate) =
        (child.did, child.gate_passed, child.has_changed_its_gate);
    let (mut output, objection) = task.contract.read(child.answer, child.structured);
    call.session = child.session;
    call.worktree = child.worktree;
    call.usage += child.usage;
    call.notes.extend(child.notes.iter().map(|note| one_line(note, LINE_BYTES)));
    match (child.outcome, child.error.or(objection)) {
        (Outcome::Done, None) => call.status = Status::Done,
        (Outcome::Done | Outcome::Failed, reason) => {
            call.fail(Status::Failed, &format!("{} {}", reason.unwrap_or_default(), last_words(&child.stderr)));
        }
        (Outcome::Stopped(stop), _) => call.fail(child.outcome.status(), &why_stopped(stop)),
    }
    // The usage is on the call's record now, and must not be counted a second time from the child.
    {
        let mut live = context.monitor.live();
        live.children.remove(&call.id);
        live.update(&CallRecord { status: Status::Running, ..call.clone() });
    }

    let (results, id, is_kept, dialect) =
        (context.folder.results(), call.id, call.is_ok() || call.is_partial, task.dialect);
    let session = call.session.clone();
    let (basis, stored, result) = blocking(move || -> Result<_> {
        let stored = is_kept.then(|| output.save(&results, id)).transpose()?;
        Ok((start.basis(session.as_deref()), stored, CallResult::of(output, dialect)?))
    })
    .await?;
    line.basis = Some(basis);
    line.stored = stored;
    Ok(result)
}

fn why_stopped(stop: Stop) -> String {
    match stop {
        Stop::Person | Stop::Restart => {
            "The user stopped this child. Do not start it again unless they ask.".to_owned()
        }
        Stop::Model => "This child was stopped with subagent_control.".to_owned(),
        Stop::Timeout => "The child timed out (`timeoutMs`).".to_owned(),
        Stop::Limit(limit) => format!("The child {limit}."),
        Stop::Cancelled | Stop::Parent | Stop::Shutdown => RUN_ENDED.to_owned(),
    }
}

fn last_words(stderr: &str) -> String {
    Excerpt::of(stderr, STDERR_BYTES).project(TextLimit::bytes(STDERR_BYTES), Keep::Tail).text
}
