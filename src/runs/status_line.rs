//! The line that opens every result.

use std::fmt;
use std::path::Path;

use super::record::{RunRecord, Tally};
use super::state::Status;
use crate::text::Label;

/// A path comes last, so that it may hold spaces.
#[derive(Clone, Copy, Debug)]
pub enum StatusLine<'a> {
    Child { label: Option<&'a Label>, status: Status, id: Option<&'a str>, session: Option<&'a Path> },
    Workflow { status: Status, id: &'a str, calls: Option<Tally>, dir: &'a Path },
}

impl<'a> StatusLine<'a> {
    /// The line that would open the run's result, if that had `status`.
    pub fn of(run: &'a RunRecord, status: Status) -> Self {
        match (&run.script, run.path.as_deref()) {
            (Some(_), Some(dir)) => Self::Workflow { status, id: &run.id, calls: None, dir },
            (_, session) => Self::Child { label: run.label.as_ref(), status, id: None, session },
        }
    }
}

impl fmt::Display for StatusLine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = match *self {
            Self::Child { label, status, id, session } => [
                label.map(|label| format!("label={label}")),
                Some(format!("status={status}")),
                id.map(|id| format!("id={id}")),
                session.map(|path| format!("session={}", path.display())),
            ],
            Self::Workflow { status, id, calls, dir } => [
                Some(format!("status={status}")),
                Some(format!("workflow={id}")),
                calls.map(counts),
                Some(format!("dir={}", dir.display())),
            ],
        };
        write!(f, "[{}]", fields.into_iter().flatten().collect::<Vec<_>>().join(" "))
    }
}

/// `failed` is every call that did not succeed, and `stopped` says how many of those were stopped.
fn counts(calls: Tally) -> String {
    let stopped = if calls.stopped > 0 { format!(" stopped={}", calls.stopped) } else { String::new() };
    format!("agents={} ok={} failed={}{stopped}", calls.total(), calls.ok, calls.total() - calls.ok)
}
