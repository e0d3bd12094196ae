//! What a person can do to a run, by where it stands. The inspector offers these and no others.

use std::path::Path;

use serde::Serialize;

use self::RowAction::*;
use crate::runs::{Pace, RunRecord, Status, Waiter};
use crate::worktree::{WorktreeRecord, has_been_applied};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub enum RowAction {
    Steer,
    Resume,
    Stop,
    EndCommand,
    Restart,
    Pause,
    Unpause,
    Background,
    Keep,
    Unkeep,
    Diff,
    Apply,
    Undo,
    Discard,
    Take,
    SendFindings,
    ResumeWorkflow,
    SaveScript,
}

/// Also says whose work a child's worktree holds. For one that has ended, it blocks.
pub fn of(run: &RunRecord) -> (Vec<RowAction>, Option<String>) {
    let is_workflow = run.script.is_some();
    let by_kind: &[_] = match (run.status == Status::Running, run.waiter, &run.path) {
        (true, Some(_), _) if is_workflow => {
            &[Stop, if run.pace == Some(Pace::Paused) { Unpause } else { Pause }, SaveScript]
        }
        (true, ..) if is_workflow => &[Stop, SaveScript],
        (true, ..) if run.command.is_some() => &[Steer, Stop, EndCommand],
        // In another process these reach a kept run. For any other, the refusal says so.
        (true, ..) => &[Steer, Stop],
        _ if run.can_be_resumed() => &[ResumeWorkflow, SaveScript],
        _ if is_workflow => &[SaveScript],
        (_, None, Some(session)) => return after_end(session, run.worktree.as_deref()),
        _ => &[],
    };
    let by_waiter: &[_] = match run.waiter {
        None => &[],
        Some(_) if run.parent.is_some() => &[Restart],
        Some(Waiter::Foreground) => &[Background, Keep],
        Some(Waiter::Background) => &[Keep],
        Some(Waiter::Kept) => &[Unkeep],
    };
    ([by_kind, by_waiter].concat(), None)
}

fn after_end(session: &Path, worktree: Option<&Path>) -> (Vec<RowAction>, Option<String>) {
    let Some(worktree) = worktree else { return (vec![Resume], None) };
    let record = WorktreeRecord::read(worktree).ok().flatten().unwrap_or_default();
    let (is_its_work, is_there) = (record.is_work_of(session), worktree.is_dir());
    let offers = [
        (Resume, true),
        (SendFindings, is_there && record.owner().is_some_and(|owner| owner.session != session)),
        (Diff, is_there),
        (Apply, is_there && is_its_work),
        (Undo, is_its_work && has_been_applied(worktree)),
        (Discard, is_there && is_its_work),
    ];
    (offers.into_iter().filter_map(|(action, is_offered)| is_offered.then_some(action)).collect(), record.whose())
}
