//! Runs as `list` and `workflow-list` print them. Scripts read these, so columns and keys are only added.

use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use indicatif::HumanBytes;
use serde_json::{Value, json};

use crate::runs::RunRecord;
use crate::text::printable;

pub const DEFAULT_COUNT: usize = 20;

/// One to a line. The path is last, so that it may hold spaces. Blocks.
pub fn children_as_text(children: &[RunRecord]) -> String {
    if children.is_empty() {
        return "No child sessions yet.".to_owned();
    }
    let width = name_width(children);
    let line = |child: &RunRecord| {
        let (time, size, name) = (timestamp(child.active_ms), HumanBytes(bytes(child)).to_string(), &child.name);
        let (model, status) = (child.model.as_deref().unwrap_or("-"), child.status.to_string());
        let cost = if child.id.is_empty() { "-".to_owned() } else { format!("${:.4}", child.cost) };
        let (project, path) = (shown(child.project.as_deref()), shown(child.path.as_deref()));
        printable(&format!("{time}  {size:>10}  {model}  {name:width$}  {status:11}  {cost:>8}  {project}  {path}"))
    };
    children.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// Sessions of the first release and of other packages have no id and no figures. Blocks.
pub fn child_as_json(child: &RunRecord) -> Value {
    let recorded = Some(child).filter(|child| !child.id.is_empty());
    json!({
        "path": shown(child.path.as_deref()),
        "modifiedMs": child.active_ms,
        "bytes": bytes(child),
        "model": child.model,
        "title": child.name,
        "id": recorded.map(|child| &child.id),
        "status": child.status,
        "error": child.error,
        "project": child.project.as_deref().map(Path::to_string_lossy),
        "workflow": child.parent,
        "elapsedMs": recorded.map(|child| child.elapsed_ms),
        "tokens": recorded.map(|child| child.tokens),
        "cost": recorded.map(|child| child.cost),
    })
}

/// The fourth column is how many of the calls succeeded.
pub fn workflows_as_text(runs: &[RunRecord]) -> String {
    let width = name_width(runs);
    let line = |run: &RunRecord| {
        let (RunRecord { id, name, .. }, tally) = (run, run.tally());
        let (started, status) = (timestamp(started_at(run)), run.status.to_string());
        let (calls, cost) = (format!("{}/{}", tally.ok, tally.total()), format!("${:.4}", run.cost));
        format!("{started}  {id}  {status:11}  {calls:>7}  {cost:>8}  {name:width$}  {}", shown(run.project.as_deref()))
    };
    runs.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub fn workflow_as_json(run: &RunRecord) -> Value {
    let script = run.script.clone().unwrap_or_default();
    json!({
        "id": run.id,
        "name": run.name,
        "description": script.description,
        "status": run.status,
        "error": run.error,
        "dir": shown(run.path.as_deref()),
        "project": run.project.as_deref().map(Path::to_string_lossy),
        "sessionId": script.parent_session,
        "args": script.args,
        "dialect": script.dialect,
        "startedAt": script.started_at,
        "elapsedMs": run.elapsed_ms,
        "usage": script.usage,
        "phases": run.phases,
    })
}

pub fn started_at(workflow: &RunRecord) -> u64 {
    workflow.script.as_ref().map_or(0, |script| script.started_at)
}

fn name_width(runs: &[RunRecord]) -> usize {
    runs.iter().map(|run| run.name.chars().count()).max().unwrap_or_default()
}

fn bytes(child: &RunRecord) -> u64 {
    child.path.as_ref().and_then(|path| path.metadata().ok()).map_or(0, |file| file.len())
}

fn shown(path: Option<&Path>) -> String {
    path.map_or_else(|| "-".to_owned(), |path| path.display().to_string())
}

/// Never later than now: the formatter fails on a time past the year 9999, which a damaged file may claim.
fn timestamp(ms_since_1970: u64) -> String {
    let time = UNIX_EPOCH.checked_add(Duration::from_millis(ms_since_1970)).unwrap_or(UNIX_EPOCH);
    humantime::format_rfc3339_seconds(time.min(SystemTime::now())).to_string()
}
