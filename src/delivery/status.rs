//! The answer to `status`: a line for each background run of a session, and never a word of its answer.

use std::time::Duration;

use super::ledger::{Entry, Ledger, Stage};
use super::{Board, Seen};
use crate::store::AgentDir;
use crate::subagent::Stats;
use crate::workflow::{self, PhaseView, WorkflowView};

/// A long session has had more runs than its model needs to hear of again.
const DELIVERED_LINES: usize = 20;

pub fn status(board: &Board, ledger: &Ledger, seen: &Seen, agent_dir: &AgentDir) -> String {
    let mut delivered = ledger.delivered_ids();
    let recent = delivered.split_off(delivered.len().saturating_sub(DELIVERED_LINES));
    let mut entries = ledger.pending();
    entries.extend(recent.iter().filter_map(|id| ledger.get(id)));
    entries.sort_by_key(|entry| entry.stage);

    let mut lines: Vec<String> = entries.iter().map(|entry| line(entry, board, seen, agent_dir)).collect();
    lines.extend((!delivered.is_empty()).then(|| format!("... and {} delivered earlier", delivered.len())));
    if lines.is_empty() { "This session has no background runs.".to_owned() } else { lines.join("\n") }
}

fn line(entry: &Entry, board: &Board, seen: &Seen, agent_dir: &AgentDir) -> String {
    let Entry { id, stage, child } = entry;
    let state = match child {
        Some(ending) => {
            let label = ending.label.as_ref().map(|label| format!(" label={label}")).unwrap_or_default();
            let stats = board.watch(id).map_or_else(|| ending.stats.clone(), |watch| watch.snapshot().stats());
            format!("{label} {}", of_child(&stats))
        }
        None => {
            let stored = || workflow::detail(agent_dir, id).map(|detail| detail.run);
            let view = board.monitor(id).map_or_else(stored, |monitor| Ok(monitor.view()));
            view.map_or_else(|_| " status=failed its folder cannot be read".to_owned(), |view| of_workflow(&view))
        }
    };
    format!("id={id}{state}{}", if *stage == Stage::Undelivered && !seen.has(entry) { ", result waiting" } else { "" })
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
