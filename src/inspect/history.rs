//! The stored runs that the inspector lists: many of this project's, and a few of the others'.

use std::collections::HashSet;
use std::path::Path;

use super::session::{Candidate, StoredChild};
use crate::store::{AgentDir, sessions};
use crate::workflow::{self, WorkflowDetail};

/// Of each kind, how many are listed for this project and for all others, and how many of the newest are looked at.
struct Limits {
    here: usize,
    elsewhere: usize,
    looked_at: usize,
}

const CHILDREN: Limits = Limits { here: 100, elsewhere: 30, looked_at: 5000 };
const WORKFLOWS: Limits = Limits { here: 30, elsewhere: 10, looked_at: 200 };

#[derive(Default)]
pub struct History {
    /// Without the children of workflows, which are in `workflows`.
    pub children: Vec<StoredChild>,
    pub workflows: Vec<WorkflowDetail>,
}

impl History {
    pub fn read(agent_dir: &AgentDir, project: &Path) -> Self {
        // The first release did not note in a session that it belongs to a workflow.
        let mut in_workflows = HashSet::new();
        let workflows = workflow::stored(agent_dir).take(WORKFLOWS.looked_at).inspect(|run| {
            in_workflows.extend(run.agents.iter().filter_map(|child| child.session.clone()));
        });
        let workflows = WORKFLOWS.select(workflows, |it| it.run.project.as_deref() == Some(project));

        let stands_alone = |child: &Candidate| match child.last_run() {
            Some(run) => run.workflow.is_none(),
            None => !in_workflows.contains(child.path()),
        };
        let candidates = sessions::all(agent_dir).into_iter().take(CHILDREN.looked_at).map(Candidate::read);
        let children = CHILDREN.select(candidates.filter(stands_alone), |child| child.project() == Some(project));
        Self { children: children.into_iter().map(Candidate::describe).collect(), workflows }
    }
}

impl Limits {
    fn select<T>(&self, newest_first: impl Iterator<Item = T>, is_here: impl Fn(&T) -> bool) -> Vec<T> {
        let mut here = Vec::new();
        let mut elsewhere = Vec::new();
        for run in newest_first {
            let (group, limit) = if is_here(&run) { (&mut here, self.here) } else { (&mut elsewhere, self.elsewhere) };
            if group.len() < limit {
                group.push(run);
            }
        }
        here.append(&mut elsewhere);
        here
    }
}
