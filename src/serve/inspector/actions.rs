//! What a person can do to a run, by where it stands. The inspector offers these and no others.

use std::path::Path;

use serde::Serialize;

use self::RowAction::*;
use crate::runs::{self, Handle};
use crate::worktree::{Record, has_been_applied};

#[derive(Clone, Copy, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub enum Waiter {
    Foreground,
    Background,
    Kept,
    /// Its workflow.
    Script,
}

#[derive(Clone, Copy, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub enum RowAction {
    Steer,
    Resume,
    Stop,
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
    SaveScript,
}

/// They reach a kept run. For any other that another process runs, the refusal says so.
pub const ELSEWHERE: [RowAction; 2] = [Steer, Stop];

impl Waiter {
    pub fn of(run: &Handle) -> Self {
        match run.waiter() {
            _ if run.parent().is_some() => Self::Script,
            runs::Waiter::Foreground => Self::Foreground,
            runs::Waiter::Background => Self::Background,
            runs::Waiter::Kept => Self::Kept,
        }
    }
}

pub fn while_running(run: &Handle) -> Vec<RowAction> {
    let by_kind: &[_] = if run.is_workflow() {
        &[Stop, if run.snapshot().is_paused { Unpause } else { Pause }, SaveScript]
    } else {
        &[Steer, Stop]
    };
    let by_waiter: &[_] = match Waiter::of(run) {
        Waiter::Foreground => &[Background, Keep],
        Waiter::Background => &[Keep],
        Waiter::Kept => &[Unkeep],
        Waiter::Script => &[Restart],
    };
    [by_kind, by_waiter].concat()
}

/// For the child with this session. Also says whose work its worktree holds. Blocks.
pub fn after_end(session: &Path, worktree: Option<&Path>) -> (Vec<RowAction>, Option<String>) {
    let Some(worktree) = worktree else { return (vec![Resume], None) };
    let record = Record::read(worktree).ok().flatten().unwrap_or_default();
    let (is_its_work, is_there) = (record.is_work_of(session), worktree.is_dir());
    let offers = [
        (Resume, true),
        (Diff, is_there),
        (Apply, is_there && is_its_work),
        (Undo, is_its_work && has_been_applied(worktree)),
        (Discard, is_there && is_its_work),
    ];
    (offers.into_iter().filter_map(|(action, is_offered)| is_offered.then_some(action)).collect(), record.whose())
}
