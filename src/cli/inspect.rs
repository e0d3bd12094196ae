//! `list`, `workflow-list`, `show` and `models`, which change nothing.

use std::cmp::Reverse;
use std::io::{self, IsTerminal};
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;

use serde_json::json;

use super::output::{print, print_exact, print_json};
use super::standalone::Standalone;
use crate::catalogue::names::Scope;
use crate::catalogue::{Catalogue, Filter, conversation};
use crate::child::offer::Offer;
use crate::error::{FileContext, Result, refusal};
use crate::runs::{Detail, Status};
use crate::store::{expand_home, transcript};
use crate::tools::listing;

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
        })
    }
}

fn parse_status(word: &str) -> Result<Status, serde_json::Error> {
    serde_json::from_value(word.into())
}

pub fn list(args: &ListArgs, catalogue: &Catalogue) -> Result<ExitCode> {
    let filter = args.filter()?;
    let children: Vec<_> = catalogue.children(&filter).take(args.limit).collect();
    let printed = match children.as_slice() {
        _ if args.json => print_json(&Vec::from_iter(children.iter().map(listing::child_as_json))),
        [] if filter != Filter::default() => print("No child session matches."),
        _ => print(listing::children_as_text(&children)),
    };
    printed.map(|()| ExitCode::SUCCESS)
}

pub fn list_workflows(args: &ListArgs, catalogue: &Catalogue) -> Result<ExitCode> {
    let filter = args.filter()?;
    let mut runs: Vec<_> =
        catalogue.workflows(Detail::Summary)?.filter(|run| filter.admits(run)).take(args.limit).collect();
    runs.sort_by_key(|run| Reverse(listing::started_at(run)));
    let printed = match runs.as_slice() {
        _ if args.json => print_json(&Vec::from_iter(runs.iter().map(listing::workflow_as_json))),
        [] if filter == Filter::default() => print("No workflow runs yet."),
        [] => print("No workflow run matches."),
        _ => print(listing::workflows_as_text(&runs)),
    };
    printed.map(|()| ExitCode::SUCCESS)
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
    let offer = Offer::load(&standalone.call_with_models().await?.planner(), None).await;
    if args.json { print_json(&offer) } else { print(offer.render(usize::MAX)) }.map(|()| ExitCode::SUCCESS)
}
