//! `workflow-list`.

use std::cmp::Reverse;
use std::process::ExitCode;

use super::inspect::ListArgs;
use super::output::{print, print_json};
use crate::error::Result;
use crate::inspect::listing::{Filter, timestamp};
use crate::store::AgentDir;
use crate::workflow::{self, PhaseView, WorkflowView};

pub fn list(args: &ListArgs, agent_dir: &AgentDir) -> Result<ExitCode> {
    let filter = args.filter()?;
    let all = workflow::stored(agent_dir).map(|detail| detail.run);
    let mut runs: Vec<_> = all.filter(|run| passes(run, &filter)).take(args.limit).collect();
    runs.sort_by_key(|run| Reverse(run.started_at));
    let name_width = runs.iter().map(|run| run.name.chars().count()).max().unwrap_or_default();
    let printed = match runs.as_slice() {
        _ if args.json => print_json(&runs),
        [] if filter == Filter::default() => print("No workflow runs yet."),
        [] => print("No workflow run matches."),
        _ => runs.iter().try_for_each(|run| print(line(run, name_width))),
    };
    printed.map(|()| ExitCode::SUCCESS)
}

fn passes(run: &WorkflowView, Filter { statuses, project, min_cost }: &Filter) -> bool {
    (statuses.is_empty() || statuses.contains(&run.status))
        && project.as_ref().is_none_or(|wanted| run.project.as_ref().is_some_and(|own| own.starts_with(wanted)))
        && min_cost.is_none_or(|least| run.usage.cost.total >= least)
}

/// The fourth column is how many of the calls succeeded.
fn line(run: &WorkflowView, name_width: usize) -> String {
    let WorkflowView { id, name, phases, .. } = run;
    let started = timestamp(run.started_at);
    let status = run.status.to_string();
    let count = |of: fn(&PhaseView) -> usize| phases.iter().map(of).sum::<usize>();
    let calls = format!("{}/{}", count(|phase| phase.ok), count(PhaseView::total));
    let cost = format!("${:.4}", run.usage.cost.total);
    let project = run.project.as_ref().map_or_else(|| "-".to_owned(), |path| path.display().to_string());
    format!("{started}  {id}  {status:11}  {calls:>7}  {cost:>8}  {name:name_width$}  {project}")
}
