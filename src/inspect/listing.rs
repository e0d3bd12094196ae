//! Recent child sessions, ours and the old packages'. Only those that are shown are opened.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use indicatif::HumanBytes;
use serde::Serialize;

use crate::store::sessions::{self, Found, Session};
use crate::store::{AgentDir, transcript};
use crate::text::{one_line, printable};

pub const DEFAULT_COUNT: usize = 20;
const TITLE_BYTES: usize = 80;

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct SessionView {
    pub path: String,
    pub modified_ms: u64,
    pub bytes: u64,
    pub model: Option<String>,
    /// The label, or else the start of the task.
    pub title: String,
}

pub fn recent(agent_dir: &AgentDir, count: usize) -> Vec<SessionView> {
    sessions::all(agent_dir).into_iter().take(count).map(describe).collect()
}

/// One session after another, for a terminal or a notification.
pub fn as_text(sessions: &[SessionView]) -> String {
    if sessions.is_empty() {
        return "No child sessions yet.".to_owned();
    }
    sessions.iter().map(SessionView::to_string).collect::<Vec<_>>().join("\n")
}

fn describe(found: Found) -> SessionView {
    let (label, model) = Session::at(&found.path).metadata().map_or((None, None), |saved| (saved.label, saved.model));
    let title = label.map(|label| label.to_string()).or_else(|| transcript::start_of_first_task(&found.path));
    SessionView {
        path: found.path.to_string_lossy().into_owned(),
        modified_ms: found.modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64,
        bytes: found.bytes,
        model: model.map(|name| one_line(&name, TITLE_BYTES)),
        title: one_line(title.as_deref().unwrap_or("(no task found)"), TITLE_BYTES),
    }
}

impl fmt::Display for SessionView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The formatter fails on a time past the year 9999, which a damaged file may claim.
        let time = (UNIX_EPOCH + Duration::from_millis(self.modified_ms)).min(SystemTime::now());
        let (time, size) = (humantime::format_rfc3339_seconds(time), HumanBytes(self.bytes).to_string());
        let model = self.model.as_deref().unwrap_or("-");
        write!(f, "{time}  {size:>10}  {model}  {}  {}", self.title, printable(&self.path))
    }
}
