//! Which runs a list has.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{Catalogue, child};
use crate::runs::{Detail, RunRecord, Status};
use crate::store::sessions;

/// The default lets all through.
#[derive(Debug, Default, PartialEq)]
pub struct Filter {
    /// Any of these.
    pub statuses: Vec<Status>,
    /// This folder, or one inside it.
    pub project: Option<PathBuf>,
    /// Dollars.
    pub min_cost: Option<f64>,
    /// Those at work at or after this time, in milliseconds since 1970.
    pub since_ms: Option<u64>,
}

impl Filter {
    pub fn admits(&self, run: &RunRecord) -> bool {
        self.admits_at_a_glance(run) && (self.statuses.is_empty() || self.statuses.contains(&run.status))
    }

    /// By all but the status, which may take a look at the transcript.
    pub(super) fn admits_at_a_glance(&self, run: &RunRecord) -> bool {
        self.project.as_ref().is_none_or(|wanted| run.project.as_ref().is_some_and(|own| own.starts_with(wanted)))
            && self.min_cost.is_none_or(|least| run.cost >= least)
            && self.since_ms.is_none_or(|since| run.active_ms >= since)
    }
}

/// Of each kind, how many are listed for this project and for all others, and how many of the newest are looked at.
struct Quota {
    here: usize,
    elsewhere: usize,
    looked_at: usize,
}

const CHILDREN: Quota = Quota { here: 100, elsewhere: 30, looked_at: 5000 };
const WORKFLOWS: Quota = Quota { here: 30, elsewhere: 10, looked_at: 200 };

/// The stored runs that the inspector lists: many of this project's, and a few of the others'.
pub struct Recent(pub Vec<RunRecord>);

impl Recent {
    /// Dollars, of the runs that this session started. Those in `live` count as they are there.
    pub fn cost_of_session(&self, session: &str, live: &[RunRecord]) -> f64 {
        let is_stored = |id: &str| live.iter().all(|live| live.id != id);
        let started_it = |run: &&RunRecord| {
            run.script.as_ref().is_some_and(|script| script.parent_session.as_deref() == Some(session))
        };
        let workflows = self.0.iter().filter(started_it).filter(|run| is_stored(&run.id));
        // A workflow's own cost includes that of its calls, which have a slash in their id.
        let children = self.0.iter().flat_map(|child| &child.run_costs);
        let children =
            children.filter(|run| run.parent_session == session && !run.id.contains('/') && is_stored(&run.id));
        workflows.chain(live).map(|run| run.cost).chain(children.map(|run| run.cost)).fold(0.0, |sum, cost| sum + cost)
    }

    /// Adds what a child that has been resumed used before, as its row will have once it is stored.
    pub fn add_earlier_runs(&self, live: &mut RunRecord) {
        let Some(stored) = self.0.iter().find(|stored| stored.path == live.path) else { return };
        for run in &stored.run_costs {
            if run.id != live.id {
                live.add_cost(run);
            }
        }
    }
}

impl Catalogue {
    /// The children of a workflow are among its calls alone.
    pub fn recent(&self, project: &Path) -> Recent {
        // The first release did not note in a session that it belongs to a workflow.
        let mut in_workflows = HashSet::new();
        let workflows = self.workflows(Detail::WithCalls).into_iter().flatten().take(WORKFLOWS.looked_at);
        let workflows =
            workflows.inspect(|run| in_workflows.extend(run.calls().iter().filter_map(|call| call.path.clone())));
        let mut runs = WORKFLOWS.select(workflows, |run| run.project.as_deref() == Some(project));

        let stands_alone = |child::Glance { record, .. }: &child::Glance| {
            record.parent.is_none()
                && !(record.id.is_empty() && record.path.as_ref().is_some_and(|it| in_workflows.contains(it)))
        };
        let glanced = sessions::all(&self.agent_dir).into_iter().take(CHILDREN.looked_at).map(child::glance);
        let children =
            CHILDREN.select(glanced.filter(stands_alone), |run| run.record.project.as_deref() == Some(project));
        runs.extend(children.into_iter().map(child::Glance::complete));
        Recent(runs)
    }
}

impl Quota {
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
