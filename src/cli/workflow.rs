//! `workflow`, `workflow-list` and `workflow-show`.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::output::{print, print_json};
use super::standalone::Standalone;
use crate::config::Config;
use crate::error::Result;
use crate::store::AgentDir;
use crate::workflow::{self, AgentView, Completion, Monitor, Params, PhaseView, Workflow, WorkflowDetail};

const REDRAW: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct RunArgs {
    /// A script's file, or the name of a saved one. With --resume it defaults to that run's script
    #[arg(value_name = "FILE.js|NAME", required_unless_present = "resume")]
    script: Option<PathBuf>,
    /// The script's `args`. A text that is not JSON stays a string
    #[arg(long, value_name = "JSON", allow_hyphen_values = true)]
    args: Option<String>,
    /// What agent() gives the script, where its meta does not say or is wrong
    #[arg(long, value_parser = ["results", "answers"])]
    dialect: Option<String>,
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

pub async fn run(
    RunArgs { script, args, dialect, resume, json }: RunArgs,
    standalone: &Standalone,
) -> Result<ExitCode> {
    let name = script.as_deref().filter(|given| is_a_name(given)).map(|name| name.to_string_lossy().into_owned());
    let file = script.filter(|_| name.is_none());
    let call = standalone.call().await?;
    let cancel = standalone.cancel_on_signal();
    let args = args.filter(|args| !args.is_empty());
    let params = Params { name, file, args, dialect, resume_from_run_id: resume, ..Params::default() };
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

/// A file that exists wins, as it did before scripts had names.
fn is_a_name(given: &Path) -> bool {
    given.components().count() == 1 && given.extension().is_none_or(|extension| extension != "js") && !given.is_file()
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
            let AgentView { status, label, cost, elapsed_ms, session, worktree, .. } = agent;
            let seconds = elapsed_ms as f64 / 1000.0;
            let session = session.unwrap_or_default();
            print(format!("{status:<11} {seconds:>7.1}s ${cost:<8.4} {label:<24} {}", session.display()))?;
            worktree.map_or(Ok(()), |path| print(format!("  worktree: {}", path.display())))?;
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
    let style = ProgressStyle::with_template("{prefix:16!} {bar:24} {wide_msg}");
    let style = style.expect("the template is valid");
    let mut bars = Vec::new();
    loop {
        let phases = monitor.view().phases;
        bars.resize_with(phases.len(), || screen.add(ProgressBar::new(0).with_style(style.clone())));
        for (bar, phase) in bars.iter().zip(phases) {
            let total = phase.total();
            let PhaseView { title, running, ok, failed, stopped, tool, cost, .. } = phase;
            bar.set_prefix(title);
            // A bar with no length is drawn full.
            bar.set_length(total.max(1) as u64);
            bar.set_position((ok + failed) as u64);
            let counts = format!("{:>4}/{total:<4} {running} running, {failed} failed, {stopped} stopped", ok + failed);
            bar.set_message(format!("{counts}, ${cost:.2} {}", tool.unwrap_or_default()));
        }
        tokio::time::sleep(REDRAW).await;
    }
}
