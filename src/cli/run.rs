//! `run`: one delegation.

use std::io::{self, Read};
use std::path::Path;
use std::process::ExitCode;

use serde_json::json;

use super::output::{print, print_json};
use super::progress;
use super::standalone::Standalone;
use crate::child::Task;
use crate::delivery::RunResult;
use crate::error::{FileContext, Result, refuse};
use crate::store::blocking;
use crate::tools::{PendingRun, subagent};

#[derive(clap::Args)]
pub struct Args {
    /// What the child should do. With `-` or none, it is read from stdin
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
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    progress: progress::Args,
}

pub async fn run(args: Args, standalone: &Standalone) -> Result<ExitCode> {
    let Args {
        task,
        label,
        model,
        thinking,
        tools,
        cwd,
        timeout_ms,
        resume,
        fork,
        isolation,
        agent,
        gate,
        json,
        progress,
    } = args;
    let task = blocking(|| task.filter(|task| task != "-").map_or_else(read_task, Ok)).await?;
    let task = Task::new(task, "TASK")?.into_string();
    let tools = tools.map(|list| list.split(',').filter(|name| !name.trim().is_empty()).map(str::to_owned).collect());
    let timeout_ms = timeout_ms.map(f64::from);
    let args = subagent::Args {
        task,
        label,
        agent,
        model,
        thinking,
        tools,
        cwd,
        timeout_ms,
        resume,
        fork,
        isolation,
        gate,
        background: false,
    };
    let child = subagent::plan(standalone.call().await?, args, |name| standalone.resolve(name, Vec::new())).await?;
    let report = progress::follow(PendingRun::child(child), &standalone.cancel_on_signal(), &progress).await;
    let code = report.stats().status.exit_code();
    blocking(move || if json { print_as_json(report) } else { print({ report }.render(usize::MAX)) }).await?;
    Ok(code.into())
}

fn print_as_json(mut report: RunResult) -> Result<()> {
    let receipt = report.render(usize::MAX);
    let mut result = report.for_program()?.unwrap_or_default();
    result["receipt"] = json!(receipt);
    result["usage"] = json!(report.usage());
    print_json(&result)
}

fn read_task() -> Result<String> {
    // UTF-16 takes up to twice the bytes of the text that it holds.
    let (mut bytes, most) = (Vec::new(), 2 * Task::MAX_BYTES as u64 + 4);
    let was_cut = io::stdin().take(most).read_to_end(&mut bytes).during("read", Path::new("stdin"))? as u64 == most;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed && !was_cut {
        refuse!(
            Invalid,
            "The task on stdin is not UTF-8 text, nor UTF-16 with a byte order mark. Convert it to UTF-8."
        );
    }
    Ok(text.into_owned())
}
