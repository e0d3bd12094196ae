//! A workflow and its calls as [`RunRecord`]s, which read the same live and from disk.

use std::collections::HashMap;
use std::path::Path;

use super::folder::{CallRecord, Folder, LINE_BYTES, WorkflowRecord};
use crate::error::Error;
use crate::runs::{Detail, Pace, Phase, RunRecord, ScriptRun, Status, Tally, millis, now};
use crate::text::one_line;

/// The row of the calls that belong to no phase.
const NO_PHASE: &str = "agents";
const LOG_LINES: usize = 200;

/// By call id, the children that are queued or at work.
pub type AtWork = HashMap<usize, RunRecord>;

/// Of a run that this host is not carrying out.
pub fn describe(folder: &Folder, record: &WorkflowRecord, detail: Detail) -> RunRecord {
    of_run(&folder.path, record, &AtWork::new(), detail)
}

pub fn damaged(folder: &Folder, error: &Error) -> RunRecord {
    let changed_at = folder.path.metadata().and_then(|folder| folder.modified()).map_or(0, millis);
    let mut record = folder.first_record();
    record.started_at = record.started_at.min(changed_at);
    record.close(Status::Damaged, Some(one_line(&error.to_string(), LINE_BYTES)), record.started_at);
    describe(folder, &record, Detail::Summary)
}

pub(super) fn of_run(dir: &Path, record: &WorkflowRecord, at_work: &AtWork, detail: Detail) -> RunRecord {
    let mut calls: Vec<_> = record.agents.iter().chain(record.unsettled()).collect();
    calls.sort_by_key(|call| call.id);
    let calls: Vec<_> = calls.into_iter().map(|call| (call, of_call(record, call, at_work.get(&call.id)))).collect();
    let mut waiting =
        calls.iter().filter(|(_, call)| call.pace == Some(Pace::Retrying)).filter_map(|(_, call)| call.doing.as_ref());
    let silent = calls.iter().map(|(_, call)| call).find(|call| call.pace == Some(Pace::Silent));
    let silence = silent.and_then(|call| Some(format!("{} {}", call.name, call.doing.as_ref()?)));
    let doing = silence.or_else(|| waiting.next().map(|reason| format!("{} waiting: {reason}", waiting.count() + 1)));
    let elapsed_ms = elapsed_ms(Some(record.started_at), record.ended_at);
    let mut script = ScriptRun {
        description: record.description.clone(),
        args: record.args_preview.clone(),
        dialect: record.dialect.to_string(),
        parent_session: record.parent_session.clone(),
        started_at: record.started_at,
        usage: calls.iter().map(|(call, _)| call.usage).sum(),
        result: record.result_files.as_ref().map(|files| dir.join(&files.text)),
        ..ScriptRun::default()
    };
    let run = RunRecord {
        id: record.run_id.clone(),
        name: if record.name.is_empty() { "workflow".to_owned() } else { record.name.clone() },
        status: record.status,
        active_ms: record.started_at.saturating_add(elapsed_ms),
        elapsed_ms,
        tokens: calls.iter().fold(0, |sum, (_, call)| sum.saturating_add(call.tokens)),
        cost: calls.iter().fold(0.0, |sum, (_, call)| sum + call.cost),
        doing,
        error: record.error.clone(),
        project: record.project.clone(),
        path: Some(dir.to_owned()),
        phases: Some(phases(record, &calls)),
        ..RunRecord::default()
    };
    if detail == Detail::WithCalls {
        let logs = &record.logs.latest;
        script.logs = logs.iter().skip(logs.len().saturating_sub(LOG_LINES)).cloned().collect();
        script.calls = calls.into_iter().map(|(_, call)| call).collect();
    }
    RunRecord { script: Some(Box::new(script)), ..run }
}

fn of_call(run: &WorkflowRecord, call: &CallRecord, child: Option<&RunRecord>) -> RunRecord {
    let elapsed_ms = elapsed_ms(call.started_at, call.ended_at);
    let error = match call.error.as_deref() {
        // The first sentence says who stopped it. The rest is advice to the model.
        Some(error) if call.status == Status::Aborted => error.split_inclusive(". ").next().map(str::trim_end),
        error => error,
    };
    let own = child.cloned().unwrap_or_else(|| RunRecord { path: call.session.clone(), ..RunRecord::default() });
    let has_not_started = call.status == Status::Running && call.started_at.is_none();
    RunRecord {
        id: format!("{}/{}", run.run_id, call.id),
        name: call.name(),
        label: Some(call.label.clone()),
        status: call.status,
        pace: if has_not_started { Some(Pace::Queued) } else { own.pace },
        parent: Some(run.run_id.clone()),
        active_ms: call.started_at.map_or(0, |started_at| started_at.saturating_add(elapsed_ms)),
        elapsed_ms,
        // A call that was started again has the usage of its earlier children on record.
        tokens: own.tokens.saturating_add(call.usage.total_tokens),
        cost: own.cost + call.usage.cost.total,
        error: error.map(str::to_owned),
        project: run.project.clone(),
        worktree: call.kept_work().map(|work| work.path.clone()),
        gate_passed: call.gate_passed,
        size: call.kept_work().and_then(|work| work.size),
        phase: call.phase.clone(),
        inputs: call.handoff.as_ref().map(|report| report.coverage),
        ..own
    }
}

/// In the script's order, after one for the calls that have none.
fn phases(record: &WorkflowRecord, calls: &[(&CallRecord, RunRecord)]) -> Vec<Phase> {
    let mut members: HashMap<_, Vec<_>> = HashMap::new();
    calls.iter().for_each(|call| members.entry(call.0.phase.as_deref()).or_default().push(call));
    let mut outside = of_phase(NO_PHASE, &members.remove(&None).unwrap_or_default());
    outside.calls.failed = outside.calls.failed.saturating_add(record.calls_over_limit);
    let mut phases = Vec::from_iter((outside.calls.total() > 0).then_some(outside));
    for title in record.phases.iter().map(|phase| phase.title.as_str()) {
        phases.push(of_phase(title, &members.remove(&Some(title)).unwrap_or_default()));
    }
    phases
}

fn of_phase(title: &str, calls: &[&(&CallRecord, RunRecord)]) -> Phase {
    let started_at = calls.iter().filter_map(|(call, _)| call.started_at).min();
    let ended_at = calls.iter().try_fold(0, |latest, (call, _)| Some(call.ended_at?.max(latest)));
    Phase {
        title: title.to_owned(),
        calls: calls.iter().map(|(_, call)| Tally::of_one(call)).sum(),
        tool: calls.iter().find_map(|(_, call)| call.tool.clone()),
        tokens: calls.iter().fold(0, |sum, (_, call)| sum.saturating_add(call.tokens)),
        cost: calls.iter().fold(0.0, |sum, (_, call)| sum + call.cost),
        elapsed_ms: elapsed_ms(started_at, ended_at),
    }
}

fn elapsed_ms(started_at: Option<u64>, ended_at: Option<u64>) -> u64 {
    started_at.map_or(0, |started_at| ended_at.unwrap_or_else(now).saturating_sub(started_at))
}
