//! What the files of one child session say of it.

use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use serde::Serialize;

use crate::child::LastRun;
use crate::events::STRUCTURED_TOOL;
use crate::runs::{Outcome, Status};
use crate::store::Metadata;
use crate::store::sessions::{Found, Session};
use crate::store::transcript::{self, Position, Role, Transcript};
use crate::text::one_line;
use crate::worktree::Worktree;

const TITLE_BYTES: usize = 80;
const ERROR_BYTES: usize = 1000;
/// Of the last message, which is read only for how it ended.
const ENDING_BYTES: usize = 64 * 1024;

/// A session whose small files have been read. Its transcript has not.
pub struct Candidate {
    found: Found,
    last_run: Option<LastRun>,
    metadata: Option<Metadata>,
}

/// This is what `list --json` prints. Sessions of the first release and of other packages have no figures.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredChild {
    pub path: String,
    pub modified_ms: u64,
    pub bytes: u64,
    pub model: Option<String>,
    /// The label, or else the start of the task.
    pub title: String,
    /// This and all that follows are of its last run.
    pub id: Option<String>,
    /// `None` when its files do not tell.
    pub status: Option<Status>,
    pub error: Option<String>,
    pub project: Option<String>,
    pub workflow: Option<String>,
    pub elapsed_ms: Option<u64>,
    pub tokens: Option<u64>,
    pub cost: Option<f64>,
    #[serde(skip)]
    pub outcome: Option<Outcome>,
    /// If that is still there.
    #[serde(skip)]
    pub worktree: Option<PathBuf>,
}

impl Candidate {
    pub fn read(found: Found) -> Self {
        let session = Session::at(&found.path);
        Self { last_run: LastRun::read(&session), metadata: session.metadata().ok(), found }
    }

    pub fn path(&self) -> &Path {
        &self.found.path
    }

    /// The folder of the Pi that started it. Where that is not on record, the child's own stands in.
    pub fn project(&self) -> Option<&Path> {
        let recorded = self.last_run.as_ref().map(|run| &run.project);
        recorded.or(self.metadata.as_ref().map(|metadata| &metadata.cwd)).map(PathBuf::as_path)
    }

    pub fn last_run(&self) -> Option<&LastRun> {
        self.last_run.as_ref()
    }

    /// Reads the last message of a session that has no record of its run.
    pub fn status(&mut self) -> Option<Status> {
        if let Some(outcome) = self.outcome() {
            return Some(outcome.status());
        }
        let session = Session::at(self.path());
        if session.is_locked().ok()? {
            return Some(Status::Running);
        }
        // It may have ended since its record was read.
        self.last_run = LastRun::read(&session);
        match self.last_run {
            Some(_) => Some(self.outcome().unwrap_or(Outcome::HOST_DIED).status()),
            None => status_at_end(self.path()),
        }
    }

    fn outcome(&self) -> Option<Outcome> {
        self.last_run.as_ref()?.outcome
    }

    fn title(&self) -> String {
        let label = self.metadata.as_ref().and_then(|metadata| metadata.label.as_ref());
        // A run's name is the label as it was typed, with the slashes that a `Label` loses.
        let title = match (label, &self.last_run) {
            (Some(label), Some(run)) if *label == run.name.clone().into() => Some(run.name.clone()),
            (Some(label), _) => Some(label.to_string()),
            (None, _) => transcript::start_of_first_task(self.path()),
        };
        one_line(title.as_deref().unwrap_or("(no task found)"), TITLE_BYTES)
    }

    pub fn describe(mut self) -> StoredChild {
        let status = self.status();
        let (run, metadata) = (self.last_run.as_ref(), self.metadata.as_ref());
        // The figures are saved when a run ends.
        let ended = run.filter(|run| run.outcome.is_some());
        let worktree = metadata.and_then(|metadata| metadata.worktree::<Worktree>().ok().flatten());
        StoredChild {
            path: self.path().to_string_lossy().into_owned(),
            modified_ms: self.found.modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64,
            bytes: self.found.bytes,
            model: metadata.and_then(|metadata| metadata.model.as_deref()).map(|name| one_line(name, TITLE_BYTES)),
            title: self.title(),
            id: run.map(|run| run.id.clone()),
            status,
            error: run.and_then(|run| run.error.as_deref()).map(|error| one_line(error, ERROR_BYTES)),
            project: self.project().map(|project| project.to_string_lossy().into_owned()),
            workflow: run.and_then(|run| run.workflow.clone()),
            elapsed_ms: ended.map(|run| run.elapsed_ms),
            tokens: ended.map(|run| run.tokens),
            cost: ended.map(|run| run.cost),
            outcome: self.outcome(),
            worktree: worktree.map(|worktree| worktree.path).filter(|path| path.is_dir()),
        }
    }
}

fn status_at_end(session: &Path) -> Option<Status> {
    let mut transcript = Transcript::open(session, ENDING_BYTES).ok()?;
    let mut before = Position::END;
    loop {
        let last = transcript.last_before(before).ok()??;
        return Some(match last.role {
            // Pi may compact a conversation after its final answer.
            Role::Note { .. } => {
                before = last.position;
                continue;
            }
            Role::Assistant { stop_reason, .. } => match stop_reason.as_str() {
                "stop" => Status::Done,
                "error" | "length" => Status::Failed,
                "aborted" => Status::Aborted,
                _ => Status::Interrupted,
            },
            Role::ToolResult { tool, is_error: false, .. } if tool == STRUCTURED_TOOL => Status::Done,
            Role::ToolResult { .. } | Role::User => Status::Interrupted,
        });
    }
}
