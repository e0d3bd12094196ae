//! `workflow` and `workflow-show`.

use std::convert::Infallible;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::output::{print, print_json};
use super::standalone::Standalone;
use crate::config::Config;
use crate::error::{Result, refusal, refuse};
use crate::store::{self, AgentDir};
use crate::workflow::{self, Completion, Monitor, Params, PhaseView, Workflow, WorkflowDetail};

const REDRAW: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct RunArgs {
    /// The script. With --resume it defaults to that run's
    #[arg(value_name = "FILE.js", required_unless_present = "resume")]
    file: Option<PathBuf>,
    /// The script's `args`. A text that is not JSON stays a string
    #[arg(long, value_name = "JSON", allow_hyphen_values = true)]
    args: Option<String>,
    /// Reuse the finished calls of this run
    #[arg(long, value_name = "RUN")]
    resume: Option<String>,
    /// Print the run's record and its exact return value as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct ShowArgs {
    /// A run id, such as wf_0123456789ab
    run: String,
    /// Print which results went to which agents, as a Mermaid flowchart
    #[arg(long, conflicts_with = "json")]
    graph: bool,
    /// Print the run's record and its exact return value as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(RunArgs { file, args, resume, json }: RunArgs, standalone: &Standalone) -> Result<ExitCode> {
    let read = |path: PathBuf| match store::read_edited(&path)? {
        Some(script) if script.trim().is_empty() => refuse!("{} is empty.", path.display()),
        script => script.ok_or_else(|| refusal!("There is no script at {}.", path.display())),
    };
    let script = file.map(read).transpose()?;
    let call = standalone.call().await?;
    let cancel = standalone.cancel_on_signal();
    let params = Params { script, args: args.filter(|args| !args.is_empty()), resume_from_run_id: resume };
    let workflow = Workflow::prepare(call.clone(), params).await?;
    let (monitor, dir) = (workflow.monitor(), workflow.dir().to_owned());
    let run = call.host.runs.register(workflow.new_run(crate::runs::Waiter::Foreground));
    let completion = tokio::select! {
        completion = run.stopping_on(&cancel, workflow.run(&run)) => completion,
        never = draw_progress(&monitor) => match never {},
    };
    if json {
        print_json(&monitor.record().export(&dir)?)?;
    } else {
        print(completion.render(call.config.batch_bytes))?;
    }
    Ok(completion.status().exit_code().into())
}

pub fn show(ShowArgs { run, graph, json }: ShowArgs, agent_dir: &AgentDir) -> Result<ExitCode> {
    let (folder, record) = workflow::stored_record(agent_dir, &run)?;
    if graph {
        print(record.mermaid().trim_end())?;
    } else if json {
        print_json(&record.export(&folder.path)?)?;
    } else {
        print(Completion::new(&folder, &record).render(Config::load(agent_dir)?.batch_bytes))?;
        for agent in WorkflowDetail::of(&folder.path, &record).agents {
            let (seconds, session) = (agent.elapsed_ms as f64 / 1000.0, agent.session.unwrap_or_default());
            let (status, label, cost) = (agent.status, agent.label, agent.cost);
            print(format!("{status:<11} {seconds:>7.1}s ${cost:<8.4} {label:<24} {}", session.display()))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// One bar for each phase, on stderr if that is a terminal. The bars go when this is dropped.
async fn draw_progress(monitor: &Monitor) -> Infallible {
    let screen = MultiProgress::new();
    if screen.is_hidden() {
        return std::future::pending().await;
    }
    let style = ProgressStyle::with_template("{prefix:16!} {bar:24} {pos:>4}/{len:<4} {wide_msg}");
    let style = style.expect("the template is valid");
    let mut bars = Vec::new();
    loop {
        let phases = monitor.view().phases;
        bars.resize_with(phases.len(), || screen.add(ProgressBar::new(0).with_style(style.clone())));
        for (bar, PhaseView { title, queued, running, ok, failed, tool, cost, .. }) in bars.iter().zip(phases) {
            bar.set_prefix(title);
            bar.set_length((queued + running + ok + failed) as u64);
            bar.set_position((ok + failed) as u64);
            bar.set_message(format!("{running} running, {failed} failed, ${cost:.2} {}", tool.unwrap_or_default()));
        }
        tokio::time::sleep(REDRAW).await;
    }
}
