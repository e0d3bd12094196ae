//! Recent child sessions, ours and the old packages', as `list` prints them.

use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use indicatif::HumanBytes;

use super::session::{Candidate, StoredChild};
use crate::runs::Status;
use crate::store::{AgentDir, sessions};
use crate::text::printable;

pub const DEFAULT_COUNT: usize = 20;

/// What a session must be to be listed. The default lets all through.
#[derive(Debug, Default, PartialEq)]
pub struct Filter {
    /// Any of these.
    pub statuses: Vec<Status>,
    /// This folder, or one inside it.
    pub project: Option<PathBuf>,
    /// Dollars.
    pub min_cost: Option<f64>,
}

impl Filter {
    fn admits(&self, candidate: &mut Candidate) -> bool {
        self.project.as_ref().is_none_or(|wanted| candidate.project().is_some_and(|it| it.starts_with(wanted)))
            && self.min_cost.is_none_or(|least| candidate.last_run().is_some_and(|run| run.cost >= least))
            && (self.statuses.is_empty() || candidate.status().is_some_and(|status| self.statuses.contains(&status)))
    }
}

/// Newest first. No session is opened once `count` have been found.
pub fn recent(agent_dir: &AgentDir, filter: &Filter, count: usize) -> Vec<StoredChild> {
    let admitted = |mut candidate| filter.admits(&mut candidate).then(|| candidate.describe());
    sessions::all(agent_dir).into_iter().map(Candidate::read).filter_map(admitted).take(count).collect()
}

/// One session to a line, for a terminal or a notification.
pub fn as_text(sessions: &[StoredChild]) -> String {
    if sessions.is_empty() {
        return "No child sessions yet.".to_owned();
    }
    let title_width = sessions.iter().map(|session| session.title.chars().count()).max().unwrap_or_default();
    sessions.iter().map(|session| line(session, title_width)).collect::<Vec<_>>().join("\n")
}

/// Scripts count on the first four columns, and on the path being last.
fn line(session: &StoredChild, title_width: usize) -> String {
    let time = timestamp(session.modified_ms);
    let size = HumanBytes(session.bytes).to_string();
    let model = session.model.as_deref().unwrap_or("-");
    let title = &session.title;
    let status = session.status.map_or_else(|| "unknown".to_owned(), |status| status.to_string());
    let cost = session.cost.map_or_else(|| "-".to_owned(), |cost| format!("${cost:.4}"));
    let project = session.project.as_deref().unwrap_or("-");
    let path = &session.path;
    printable(&format!("{time}  {size:>10}  {model}  {title:title_width$}  {status:11}  {cost:>8}  {project}  {path}"))
}

/// Never later than now: the formatter fails on a time past the year 9999, which a damaged file may claim.
pub fn timestamp(ms_since_1970: u64) -> String {
    let time = (UNIX_EPOCH + Duration::from_millis(ms_since_1970)).min(SystemTime::now());
    humantime::format_rfc3339_seconds(time).to_string()
}
