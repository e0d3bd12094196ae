//! `list`, `workflow-list`, `show` and `models`, which change nothing.

use std::cmp::Reverse;
use std::io::{self, IsTerminal};
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;

use serde_json::json;

use super::output::{print, print_exact, print_json, print_note};
use super::standalone::Standalone;
use crate::catalogue::names::Scope;
use crate::catalogue::{Catalogue, Filter, conversation};
use crate::child::offer::Offer;
use crate::error::{FileContext, Result, refusal};
use crate::runs::{Detail, RunRecord, Status, millis, now};
use crate::settings::agents::Agents;
use crate::store::{expand_home, transcript};
use crate::tools::{agents, listing};

#[derive(clap::Args)]
pub struct ListArgs {
    /// How many to list
    #[arg(long, default_value_t = listing::DEFAULT_COUNT)]
    pub limit: usize,
    /// Only those that are running, done, failed, timeout, aborted, interrupted or damaged. Takes several, with commas
    #[arg(long, value_delimiter = ',', value_parser = parse_status)]
    status: Vec<Status>,
    /// The same as --status running
    #[arg(long)]
    running: bool,
    /// Only those that were started in this folder or below it [default: the current one]
    #[arg(long, value_name = "DIR", num_args = 0..=1, default_missing_value = ".")]
    project: Option<PathBuf>,
    /// Only those that have cost at least this many dollars
    #[arg(long, value_name = "DOLLARS")]
    min_cost: Option<f64>,
    /// Only those that were at work since then: an age such as 7d, or a date in UTC such as 2026-01-31
    #[arg(long, value_name = "AGE|DATE", value_parser = parse_since)]
    since: Option<u64>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl ListArgs {
    pub fn filter(&self) -> Result<Filter> {
        Ok(Filter {
            statuses: self.status.iter().copied().chain(self.running.then_some(Status::Running)).collect(),
            project: self.project.as_deref().map(project_folder).transpose()?,
            min_cost: self.min_cost,
            since_ms: self.since,
        })
    }

    /// The first `limit` runs. A program that reads the plain list by its lines gets the total on stderr.
    fn take_and_total(
        &self,
        runs: impl Iterator<Item = RunRecord>,
        print_runs: impl FnOnce(Vec<RunRecord>) -> Result<()>,
    ) -> Result<ExitCode> {
        // With a start, the total is of all that match. Otherwise a glance at the newest stays quick.
        let mut runs: Vec<_> = runs.take(if self.since.is_some() { usize::MAX } else { self.limit }).collect();
        let (count, cost) = (runs.len(), runs.iter().fold(0.0, |sum, run| sum + run.cost));
        runs.truncate(self.limit);
        let shown = if runs.len() < count { format!(", of which {} are shown", runs.len()) } else { String::new() };
        print_runs(runs)?;
        let total = format!("Total: ${cost:.4} for {count}{shown}.");
        match self.since {
            _ if self.json || count == 0 => {}
            Some(_) => print(total)?,
            None => print_note(total),
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn parse_since(given: &str) -> Result<u64, &'static str> {
    let by_age = || Some(now().saturating_sub(humantime::parse_duration(given).ok()?.as_millis().try_into().ok()?));
    let by_date = [given.to_owned(), format!("{given} 00:00:00")]
        .into_iter()
        .find_map(|it| humantime::parse_rfc3339_weak(&it).ok());
    by_date.map(millis).or_else(by_age).ok_or("give an age such as 7d, or a date such as 2026-01-31")
}

fn parse_status(word: &str) -> Result<Status, serde_json::Error> {
    serde_json::from_value(word.into())
}

pub fn list(args: &ListArgs, catalogue: &Catalogue) -> Result<ExitCode> {
    let filter = args.filter()?;
    args.take_and_total(catalogue.children(&filter), |children| match children.as_slice() {
        _ if args.json => print_json(&Vec::from_iter(children.iter().map(listing::child_as_json))),
        [] if filter != Filter::default() => print("No child session matches."),
        _ => print(listing::children_as_text(&children)),
    })
}

pub fn list_workflows(args: &ListArgs, catalogue: &Catalogue) -> Result<ExitCode> {
    let filter = args.filter()?;
    args.take_and_total(catalogue.workflows(Detail::Summary)?.filter(|run| filter.admits(run)), |mut runs| {
        runs.sort_by_key(|run| Reverse(listing::started_at(run)));
        match runs.as_slice() {
            _ if args.json => print_json(&Vec::from_iter(runs.iter().map(listing::workflow_as_json))),
            [] if filter == Filter::default() => print("No workflow runs yet."),
            [] => print("No workflow run matches."),
            _ => print(listing::workflows_as_text(&runs)),
        }
    })
}

/// As Pi would have recorded it. A project that has been deleted still has its sessions.
fn project_folder(given: &Path) -> Result<PathBuf> {
    let folder = expand_home(given)?;
    dunce::canonicalize(&folder).or_else(|_| path::absolute(&folder)).during("resolve", given)
}

#[derive(clap::Args)]
pub struct ShowArgs {
    /// A session's path, a child's id or label, or RUN/LABEL for a workflow's child
    session: String,
    /// Print the whole conversation: task, text, tool calls and results
    #[arg(long, conflicts_with = "json")]
    transcript: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn show(args: &ShowArgs, catalogue: &Catalogue) -> Result<ExitCode> {
    let path = catalogue.resolve(&Scope::command_line(), Vec::new(), &args.session)?.into_session()?;
    if args.transcript {
        return conversation::for_each_message(&path, print).map(|()| ExitCode::SUCCESS);
    }
    let mut answer = transcript::last_answer(&path)?.ok_or_else(|| {
        refusal!(NotFound, "The child of {} has not answered. Resume it with `run --resume`.", path.display())
    })?;
    // A file or a pipe gets every byte. A terminal gets no control sequence.
    if !args.json && !io::stdout().is_terminal() {
        return print_exact(answer.reader()?).map(|()| ExitCode::SUCCESS);
    }
    let text = io::read_to_string(answer.reader()?).during("read", &path)?;
    let printed =
        if args.json { print_json(&json!({ "session": path.to_string_lossy(), "output": text })) } else { print(text) };
    printed.map(|()| ExitCode::SUCCESS)
}

#[derive(clap::Args)]
pub struct ModelsArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn models(args: &ModelsArgs, standalone: &Standalone) -> Result<ExitCode> {
    let situation = standalone.situation_with_models().await?;
    let offer = Offer::load(&situation.planner(), None).await;
    let all = Agents::gather(&situation.host.agent_dir, &situation.config, &situation.parent).await;
    if args.json {
        let mut json = json!(offer);
        agents::add_to_json(&mut json["agents"], &all, &situation.parent);
        print_json(&json)?;
    } else {
        print(format!(
            "{}\nAgents:\n{}",
            offer.without_agents().render(usize::MAX),
            agents::as_text(&all, &situation.parent)
        ))?;
    }
    Ok(ExitCode::SUCCESS)
}
