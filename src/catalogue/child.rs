//! What the files of one child session say of it.

use std::path::Path;

use crate::child::LastRun;
use crate::error::{Error, Result};
use crate::events::STRUCTURED_TOOL;
use crate::runs::{Outcome, RunRecord, Status, millis};
use crate::store::sessions::{FoundSession, Session};
use crate::store::transcript::{self, Position, Role, Transcript};
use crate::text::one_line;
use crate::worktree::Worktree;

const NAME_BYTES: usize = 80;
const ERROR_BYTES: usize = 1000;
/// Of the last message, which is read only for how it ended.
const ENDING_BYTES: usize = 64 * 1024;

/// A session whose small files have been read. Its transcript has not, so its name and status may still be missing.
pub struct Glance {
    pub record: RunRecord,
    session: Session,
    last_run: Option<LastRun>,
    /// Why it cannot be resumed.
    damage: Option<Error>,
}

pub fn glance(found: FoundSession) -> Glance {
    let session = Session::at(&found.path);
    let mut record = RunRecord { active_ms: millis(found.modified), path: Some(found.path), ..RunRecord::default() };
    let damage = match session.metadata().and_then(|metadata| Ok((metadata.worktree::<Worktree>()?, metadata))) {
        Ok((worktree, metadata)) => {
            record.worktree = worktree.map(|worktree| worktree.path);
            record.model = metadata.model.map(|name| one_line(&name, NAME_BYTES));
            record.name = metadata.label.as_ref().map(ToString::to_string).unwrap_or_default();
            (record.label, record.thinking) = (metadata.label, metadata.thinking);
            // Where the project is not on record, the child's own folder stands in.
            record.project = Some(metadata.cwd);
            None
        }
        Err(Error::NotFound(_)) if !session.metadata_path().exists() => None,
        Err(error) => Some(error),
    };
    let last_run = LastRun::read(&session);
    last_run.iter().for_each(|last_run| add_last_run(&mut record, last_run));
    Glance { record, session, last_run, damage }
}

fn add_last_run(record: &mut RunRecord, last_run: &LastRun) {
    (record.id, record.parent) = (last_run.id.clone(), last_run.workflow.clone());
    record.name = one_line(&last_run.name, NAME_BYTES);
    record.project = Some(last_run.project.clone());
    let runs = last_run.run_costs();
    (record.tokens, record.cost) = (0, 0.0);
    runs.iter().for_each(|run| record.add_cost(run));
    record.run_costs = runs;
    record.tool_calls = last_run.tool_calls.unwrap_or_default();
    record.elapsed_ms = last_run.elapsed_ms;
    (record.gate_passed, record.size) = (last_run.gate_passed, last_run.size);
    let stop = if let Some(Outcome::Stopped(stop)) = last_run.outcome { stop.cause() } else { None };
    record.error = stop.or(last_run.error.as_deref().map(|error| one_line(error, ERROR_BYTES)));
}

impl Glance {
    pub fn complete(mut self) -> RunRecord {
        match self.damage.take().map_or_else(|| self.status(), Err) {
            Ok(status) => self.record.status = status,
            Err(error) => {
                self.record.status = Status::Damaged;
                self.record.error = Some(one_line(&error.to_string(), ERROR_BYTES));
            }
        }
        if self.record.name.is_empty() {
            let task = transcript::start_of_first_task(self.session.path());
            self.record.name = one_line(task.as_deref().unwrap_or("(no task found)"), NAME_BYTES);
        }
        self.record.doing = (self.record.status == Status::Running).then(|| "in another process".to_owned());
        self.record
    }

    fn status(&mut self) -> Result<Status> {
        if let Some(outcome) = self.last_run.as_ref().and_then(|last_run| last_run.outcome) {
            return Ok(outcome.status());
        }
        if self.session.is_locked()? {
            return Ok(Status::Running);
        }
        // It may have ended since its record was read.
        let Some(last_run) = LastRun::read(&self.session) else { return status_at_end(self.session.path()) };
        add_last_run(&mut self.record, &last_run);
        Ok(last_run.outcome.unwrap_or(Outcome::HOST_DIED).status())
    }
}

/// For a session that has no record of its run.
fn status_at_end(session: &Path) -> Result<Status> {
    let mut transcript = Transcript::open(session, ENDING_BYTES)?;
    let mut before = Position::END;
    loop {
        let last = transcript.last_before(before)?.ok_or_else(|| Error::damaged(session, "it has no message"))?;
        return Ok(match last.role {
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
