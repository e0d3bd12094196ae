//! `run`: one delegation.

use std::io::{self, Read};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use indicatif::ProgressBar;
use serde_json::json;

use super::output::{print, print_json};
use super::standalone::Standalone;
use crate::error::{FileContext, Result, refuse};
use crate::runs::{Handle, PROGRESS_INTERVAL, Waiter};
use crate::subagent::{Receipt, Request, Task, delegate};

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
    /// Continue the session that a receipt names
    #[arg(long, value_name = "SESSION")]
    resume: Option<String>,
    /// A named agent; `models` lists them
    #[arg(long)]
    agent: Option<String>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args, standalone: &Standalone) -> Result<ExitCode> {
    let Args { task, label, model, thinking, tools, cwd, timeout_ms, resume, agent, json } = args;
    let task = Task::new(task.filter(|task| task != "-").map_or_else(read_task, Ok)?, "TASK")?;
    let tools = tools.map(|list| list.split(',').filter(|name| !name.trim().is_empty()).map(str::to_owned).collect());
    let timeout_ms = timeout_ms.map(f64::from);
    let request = Request {
        label,
        model,
        thinking,
        tools,
        cwd,
        timeout_ms,
        resume,
        agent,
        may_delegate: true,
        ..Request::default()
    };
    let call = standalone.call().await?;
    let plan = call.plan(request).await?;

    let cancel = standalone.cancel_on_signal();
    let watch = call.host.runs.register(plan.new_run(&task, Waiter::Foreground));
    let spinner = ProgressBar::new_spinner();
    let (ending, answer) = tokio::select! {
        ended = watch.stopping_on(&cancel, delegate(&call, plan, task, &watch)) => ended,
        never = show_progress(&spinner, &watch) => never,
    };
    spinner.finish_and_clear();

    let mut receipt = Receipt::new(ending, answer, &call.config);
    let text = receipt.render(usize::MAX);
    if json {
        let mut result = receipt.for_program()?;
        (result["receipt"], result["usage"]) = (json!(text), json!(receipt.ending.usage));
        print_json(&result)?;
    } else {
        print(text)?;
    }
    Ok(receipt.ending.stats.status.exit_code().into())
}

fn read_task() -> Result<String> {
    // UTF-16 takes up to twice the bytes of the text that it holds.
    let (mut bytes, most) = (Vec::new(), 2 * Task::MAX_BYTES as u64 + 4);
    let was_cut = io::stdin().take(most).read_to_end(&mut bytes).during("read", Path::new("stdin"))? as u64 == most;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed && !was_cut {
        refuse!("The task on stdin is not UTF-8 text, nor UTF-16 with a byte order mark. Convert it to UTF-8.");
    }
    Ok(text.into_owned())
}

/// The spinner draws on stderr, and only when that is a terminal.
async fn show_progress<T>(spinner: &ProgressBar, watch: &Handle) -> T {
    loop {
        tokio::time::sleep(PROGRESS_INTERVAL).await;
        let stats = watch.snapshot().stats();
        let elapsed = humantime::format_duration(Duration::from_secs(stats.elapsed_ms / 1000));
        let doing = stats.retry.or(stats.tool).unwrap_or_default();
        spinner.set_message(format!("{elapsed}, {} tool calls, {} tokens  {doing}", stats.tool_calls, stats.tokens));
        spinner.tick();
    }
}
