//! `workflow` and `workflow-show`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::output::{print, print_json, print_note};
use super::progress;
use super::standalone::Standalone;
use crate::error::{Result, refuse};
use crate::runs::{Detail, RunRecord, Status, Stop};
use crate::settings::config::Config;
use crate::store::AgentDir;
use crate::tools::{self, PendingRun};
use crate::workflow::{self, Completion, Params};

#[derive(clap::Args)]
pub struct RunArgs {
    /// A script's file, or the name of a saved one. With --resume it defaults to that run's script
    #[arg(value_name = "FILE.js|NAME", required_unless_present = "resume")]
    script: Option<PathBuf>,
    /// The script's `args` as plain words, as in `workflow audit src`
    #[arg(conflicts_with = "args")]
    words: Vec<String>,
    /// The script's `args`. A text that is not JSON stays a string
    #[arg(long, value_name = "JSON", allow_hyphen_values = true)]
    args: Option<String>,
    /// What agent() gives the script, where its meta does not say or is wrong
    #[arg(long, value_parser = ["results", "answers"])]
    dialect: Option<String>,
    /// Reuse the finished calls of this run
    #[arg(long, value_name = "RUN")]
    resume: Option<String>,
    /// The model of every call that is still to run. Finished calls are kept
    #[arg(long)]
    model: Option<String>,
    /// Stop the run after this long
    #[arg(long)]
    timeout_ms: Option<u32>,
    /// Stop the children once they have cost this much together
    #[arg(long, value_name = "DOLLARS")]
    max_cost: Option<f64>,
    /// Exit with 1 if a call failed, an item was dropped or a result reached no report
    #[arg(long)]
    fail_on_gaps: bool,
    /// Print the run's record and its exact return value as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    progress: progress::Args,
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
    RunArgs { script, words, args, dialect, resume, model, timeout_ms, max_cost, fail_on_gaps, json, progress }: RunArgs,
    standalone: &Standalone,
) -> Result<ExitCode> {
    let name = script.as_deref().filter(|given| is_a_name(given)).map(|name| name.to_string_lossy().into_owned());
    let file = script.filter(|_| name.is_none());
    let mut situation = standalone.situation().await?;
    if let Some(dollars) = max_cost {
        if dollars <= 0.0 || dollars.is_nan() {
            refuse!(Invalid, "--max-cost must be a positive number of dollars.");
        }
        situation.config.workflow_max_cost = Some(dollars);
    }
    let situation = Arc::new(situation);
    if let Some(id) = &resume {
        print_note(workflow::forecast(&situation.host.agent_dir, id).await?.text);
    }
    let cancel = standalone.cancel_on_signal();
    let args = args.or_else(|| Some(words.join(" "))).filter(|args| !args.is_empty());
    let params = Params { name, file, args, dialect, resume_from_run_id: resume, model, script: None };
    let workflow = tools::workflow::open(situation.clone(), params).await?;
    let (monitor, dir) = (workflow.monitor(), workflow.dir().to_owned());
    let work = PendingRun::workflow(situation.clone(), workflow);
    let run = work.handle();
    let _timer = timeout_ms.filter(|ms| *ms > 0).map(|ms| {
        AbortOnDropHandle::new(tokio::spawn(async move {
            sleep(Duration::from_millis(ms.into())).await;
            run.stop(Stop::Timeout);
        }))
    });
    let mut report = progress::follow(work, &cancel, &progress).await;
    if json {
        print_json(&monitor.record().export(&dir)?)?;
    } else {
        print(report.render(situation.config.batch_bytes))?;
    }
    let status = match report.stats().status {
        Status::Done if fail_on_gaps && workflow::has_gaps(&monitor.record()) => Status::Failed,
        status => status,
    };
    Ok(status.exit_code().into())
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
        for call in workflow::describe(&folder, &record, Detail::WithCalls).calls() {
            let (RunRecord { name, cost, worktree, .. }, state) = (call, call.state());
            let (seconds, session) = (call.elapsed_ms as f64 / 1000.0, call.path.clone().unwrap_or_default());
            print(format!("{state:<11} {seconds:>7.1}s ${cost:<8.4} {name:<24} {}", session.display()))?;
            worktree.iter().try_for_each(|path| print(format!("  worktree: {}", path.display())))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
