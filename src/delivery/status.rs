//! The answer to `status`: a line for each background run of a session, and never a word of its answer.

use std::time::Duration;

use super::handover::Deliveries;
use super::ledger::{Record, Stage};
use crate::error::Result;
use crate::runs::{Outcome, Registry, Stats};
use crate::workflow::{self, Monitor, PhaseView, WorkflowView};

/// A long session has had more runs than its model needs to hear of again.
const DELIVERED_LINES: usize = 20;

/// Blocks.
pub fn status(deliveries: &Deliveries, runs: &Registry) -> Result<String> {
    let ledger = &deliveries.ledger;
    let mut earlier = ledger.delivered_ids()?;
    let recent = earlier.split_off(earlier.len().saturating_sub(DELIVERED_LINES));
    let mut records = ledger.pending()?;
    records.extend(recent.iter().filter_map(|id| ledger.get(id)));
    records.sort_by(|a, b| a.stage.cmp(&b.stage));

    let mut lines: Vec<String> = records.iter().map(|record| line(record, deliveries, runs)).collect();
    lines.extend((!earlier.is_empty()).then(|| format!("... and {} delivered earlier", earlier.len())));
    Ok(if lines.is_empty() { "This session has no background runs.".to_owned() } else { lines.join("\n") })
}

fn line(record: &Record, deliveries: &Deliveries, runs: &Registry) -> String {
    let (id, live) = (&record.id, runs.find_running(&record.id));
    let state = match &record.child {
        Some(ending) => {
            let label = ending.label.as_ref().map(|label| format!(" label={label}")).unwrap_or_default();
            let mut stats = live.map_or_else(|| ending.stats.clone(), |run| run.snapshot().stats());
            if record.has_lost_its_host() {
                stats.status = Outcome::HOST_DIED.status();
            }
            format!("{label} {}", of_child(&stats))
        }
        None => {
            let stored = || workflow::detail(&deliveries.agent_dir, id).map(|detail| detail.run);
            let view = live.and_then(|run| run.detail::<Monitor>().map(Monitor::view)).map_or_else(stored, Ok);
            view.map_or_else(|_| " status=failed its folder cannot be read".to_owned(), |view| of_workflow(&view))
        }
    };
    match &record.stage {
        Stage::Undelivered if !deliveries.seen.has(record) => format!("id={id}{state}, result waiting"),
        Stage::Elsewhere => format!("id={id}{state}, in another host"),
        Stage::Unknown(cause) => format!("id={id} cannot be examined now. {cause}"),
        _ => format!("id={id}{state}"),
    }
}

fn of_child(stats: &Stats) -> String {
    if stats.queued.is_some() {
        return format!("status={} queued", stats.status);
    }
    let doing = stats.retry.as_ref().or(stats.tool.as_ref()).map(|doing| format!(", now {doing}"));
    format!(
        "status={} {}, {} tool calls{}",
        stats.status,
        time(stats.elapsed_ms),
        stats.tool_calls,
        doing.unwrap_or_default()
    )
}

fn of_workflow(view: &WorkflowView) -> String {
    let count = |of: fn(&PhaseView) -> usize| view.phases.iter().map(of).sum::<usize>();
    let (ok, failed) = (count(|phase| phase.ok), count(|phase| phase.failed));
    let left = count(|phase| phase.queued + phase.running);
    format!(" status={} {}, {ok} ok, {failed} failed, {left} in progress", view.status, time(view.elapsed_ms))
}

fn time(ms: u64) -> humantime::FormattedDuration {
    humantime::format_duration(Duration::from_secs(ms / 1000))
}
