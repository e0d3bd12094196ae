//! The answer to `status`: a line for each background run of a session, and never a word of its answer.

use std::time::Duration;

use super::handover::Deliveries;
use super::ledger::{LedgerEntry, Stage};
use crate::catalogue::Catalogue;
use crate::error::Result;
use crate::runs::{Detail, Pace, Registry, RunRecord, Stats, Tally};
use crate::text::counted;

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

/// The lines of these runs alone. Blocks.
pub fn status_of(ids: &[String], deliveries: &Deliveries, runs: &Registry) -> String {
    let records = ids.iter().filter_map(|id| deliveries.ledger.get(id));
    records.map(|record| line(&record, deliveries, runs)).collect::<Vec<_>>().join("\n")
}

fn line(record: &LedgerEntry, deliveries: &Deliveries, runs: &Registry) -> String {
    let (id, live) = (&record.id, runs.find_running(&record.id).map(|run| run.record()));
    let state = match record.child.clone() {
        Some(mut ending) => {
            let label = ending.label.as_ref().map(|label| format!(" label={label}")).unwrap_or_default();
            if record.has_lost_its_host() {
                ending.catch_up(id);
                ending.interrupt();
            }
            format!("{label} {}", of_child(&live.as_ref().map_or(ending.stats, RunRecord::stats)))
        }
        None => match Catalogue::new(&deliveries.agent_dir, runs).workflow(id, Detail::Summary) {
            Ok(run) => of_workflow(&run),
            Err(_) => " status=damaged its folder cannot be read".to_owned(),
        },
    };
    let state = state + &live.as_ref().map(remarks).unwrap_or_default();
    match &record.stage {
        Stage::Undelivered if !deliveries.seen.has(record) => format!("id={id}{state}, result waiting"),
        Stage::Elsewhere => format!("id={id}{state}, in another host"),
        Stage::Unknown(cause) => format!("id={id} cannot be examined now. {cause}"),
        _ => format!("id={id}{state}"),
    }
}

/// What a run may be waiting for in vain.
fn remarks(run: &RunRecord) -> String {
    let is_notable = run.script.is_some() || run.pace == Some(Pace::Silent);
    let paused = (run.pace == Some(Pace::Paused)).then(|| "paused".to_owned());
    let queued = (run.queued_messages > 0).then(|| counted(run.queued_messages, "message queued", "messages queued"));
    [paused, run.doing.clone().filter(|_| is_notable), queued]
        .into_iter()
        .flatten()
        .map(|remark| format!(", {remark}"))
        .collect()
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

fn of_workflow(run: &RunRecord) -> String {
    let Tally { queued, running, ok, failed, stopped } = run.tally();
    let stopped = if stopped > 0 { format!(", {stopped} stopped") } else { String::new() };
    let (status, time) = (run.status, time(run.elapsed_ms));
    format!(" status={status} {time}, {ok} ok, {failed} failed{stopped}, {} in progress", queued + running)
}

fn time(ms: u64) -> humantime::FormattedDuration {
    humantime::format_duration(Duration::from_secs(ms / 1000))
}
