//! Results that wait for a session which is not open.

use std::path::Path;

use crate::catalogue::Catalogue;
use crate::child::LastRun;
use crate::delivery::owed_runs;
use crate::error::Result;
use crate::runs::{Detail, Registry, Status};
use crate::store::AgentDir;
use crate::store::sessions::Session;
use crate::text::{one_line, some_of};

const NAME_BYTES: usize = 40;
const RESULTS_NAMED: usize = 3;

/// For a person who has opened `session` in `project`. Empty when nothing waits there. Blocks.
pub fn notice(agent_dir: &AgentDir, project: &Path, session: &str) -> Result<String> {
    let catalogue = Catalogue::new(agent_dir, &Registry::default());
    let mut found = Vec::new();
    for run in owed_runs(agent_dir)?.into_iter().filter(|run| run.parent_session != session) {
        let name = match &run.child_session {
            Some(path) => LastRun::read(&Session::at(path))
                .filter(|it| it.project == project && it.outcome.is_some())
                .map(|it| it.name),
            None => {
                let workflow = catalogue.workflow(&run.id, Detail::Summary).ok();
                workflow
                    .filter(|it| it.project.as_deref() == Some(project) && it.status != Status::Running)
                    .map(|it| it.name)
            }
        };
        found.extend(
            name.map(|name| format!("\"{}\" (pi --session {})", one_line(&name, NAME_BYTES), run.parent_session)),
        );
    }
    let opening = if found.len() == 1 { "A result waits" } else { "Results wait" };
    Ok(if found.is_empty() {
        String::new()
    } else {
        format!("{opening} in this project: {}.", some_of(found, RESULTS_NAMED))
    })
}
