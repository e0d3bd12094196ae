//! `run`: one delegation.

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use serde_json::{Value, json};

use super::output::{print, print_json, print_note};
use super::standalone::Standalone;
use super::{progress, stdin};
use crate::child::{ChildRequest, Task};
use crate::error::{Result, refusal};
use crate::run_result::RunResult;
use crate::store::{blocking, parse_edited_json, read_given};
use crate::tools::{PendingRun, subagent};

#[derive(clap::Args)]
pub struct Args {
    /// What the child should do. With `-` or none, it is read from stdin. Otherwise piped text follows it
    task: Option<String>,
    /// A short tag, shown in the receipt and the listing
    #[arg(long)]
    label: Option<String>,
    /// provider/id
    #[arg(long)]
    model: Option<String>,
    /// off, minimal, low, medium, high, xhigh or max
    #[arg(long)]
    thinking: Option<String>,
    /// Names with commas between, or +name and -name to change Pi's default tools. "" gives none
    #[arg(long, allow_hyphen_values = true)]
    tools: Option<String>,
    /// The child's working directory
    #[arg(long)]
    cwd: Option<String>,
    /// Stop the child this long after it gets its task
    #[arg(long)]
    timeout_ms: Option<u32>,
    /// Continue a child: its id, its label or its session's path
    #[arg(long, value_name = "CHILD")]
    resume: Option<String>,
    /// Start from a copy of a child's conversation
    #[arg(long, value_name = "CHILD")]
    fork: Option<String>,
    /// Work in a git worktree: `worktree` starts from HEAD, and `snapshot` from the files as they are now
    #[arg(long, value_name = "KIND")]
    isolation: Option<String>,
    /// A named agent; `models` lists them
    #[arg(long)]
    agent: Option<String>,
    /// A shell command that must succeed once the child has answered
    #[arg(long, value_name = "COMMAND")]
    gate: Option<String>,
    /// A JSON Schema that the answer must match, as text or as a file
    #[arg(long, value_name = "JSON|FILE")]
    schema: Option<String>,
    /// Stop the child once it has cost this much
    #[arg(long, value_name = "DOLLARS")]
    max_cost: Option<f64>,
    /// Stop the child after this many replies
    #[arg(long, value_name = "N")]
    max_turns: Option<u32>,
    /// Wait for stdin however long it takes, and add it to the task
    #[arg(long)]
    stdin: bool,
    /// Leave stdin alone, as in a `while read` loop
    #[arg(long, conflicts_with = "stdin")]
    no_stdin: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    progress: progress::Args,
}

pub async fn run(args: Args, standalone: &Standalone) -> Result<ExitCode> {
    let task = stdin::task_with_input(args.task, (args.stdin || args.no_stdin).then_some(args.stdin)).await?;
    let schema = blocking(move || args.schema.as_deref().map(read_schema).transpose()).await?;
    let task = Task::new(task, "TASK")?;
    let resume = match args.resume {
        Some(name) => Some(newest_if_several(name, standalone).await?),
        None => None,
    };
    let names = |list: String| list.split(',').filter(|name| !name.trim().is_empty()).map(str::to_owned).collect();
    let request = ChildRequest {
        label: args.label,
        agent: args.agent,
        model: args.model,
        thinking: args.thinking,
        tools: args.tools.map(names),
        cwd: args.cwd,
        timeout_ms: args.timeout_ms.map(f64::from),
        resume,
        fork: args.fork,
        isolation: args.isolation,
        gate: args.gate,
        max_cost: args.max_cost,
        max_turns: args.max_turns,
        ..ChildRequest::default()
    };
    let situation = Arc::new(standalone.situation().await?);
    let child = subagent::plan(situation, task, request, |name| standalone.resolve(name, Vec::new())).await?;
    let pending = PendingRun::child(child.answering_to(schema)?);
    let report = progress::follow(pending, &standalone.cancel_on_signal(), &args.progress).await;
    let code = report.stats().status.exit_code();
    blocking(move || if args.json { print_as_json(report) } else { print({ report }.render(usize::MAX)) }).await?;
    Ok(code.into())
}

fn print_as_json(mut report: RunResult) -> Result<()> {
    let receipt = report.render(usize::MAX);
    let mut result = report.for_program()?.unwrap_or_default();
    result["receipt"] = json!(receipt);
    result["usage"] = json!(report.usage());
    print_json(&result)
}

fn read_schema(given: &str) -> Result<Value> {
    if given.trim_start().starts_with('{') {
        return serde_json::from_str(given).map_err(|error| refusal!(Invalid, "--schema is not JSON: {error}."));
    }
    let path = Path::new(given);
    parse_edited_json(&read_given(path)?.unwrap_or_default(), path)?
        .ok_or_else(|| refusal!(NotFound, "There is no schema at {given}. Give a file, or the JSON itself."))
}

async fn newest_if_several(name: String, standalone: &Standalone) -> Result<String> {
    let (catalogue, folder) = (standalone.catalogue(), standalone.parent()?.cwd);
    blocking(move || {
        let Some(session) = catalogue.newest_of_several(&folder, &name) else { return Ok(name) };
        print_note(format!("Several children here are called {name}. The newest goes on: {}", session.display()));
        Ok(session.to_string_lossy().into_owned())
    })
    .await
}
