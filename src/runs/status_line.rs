//! The line that opens every result.

use std::fmt;
use std::path::Path;

use super::state::Status;
use crate::text::Label;

/// A path comes last, so that it may hold spaces.
#[derive(Clone, Copy, Debug)]
pub enum StatusLine<'a> {
    Child {
        label: Option<&'a Label>,
        status: Status,
        id: Option<&'a str>,
        session: Option<&'a Path>,
    },
    /// `counts` is empty, or `name=value` pairs with spaces between.
    Workflow {
        status: Status,
        id: &'a str,
        counts: &'a str,
        dir: &'a Path,
    },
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
            Self::Workflow { status, id, counts, dir } => [
                Some(format!("status={status}")),
                Some(format!("workflow={id}")),
                (!counts.is_empty()).then(|| counts.to_owned()),
                Some(format!("dir={}", dir.display())),
            ],
        };
        write!(f, "[{}]", fields.into_iter().flatten().collect::<Vec<_>>().join(" "))
    }
}
