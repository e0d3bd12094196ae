//! `stop` and `steer`, which reach a kept run, and `diff`, `apply` and `discard`, for a finished child's worktree.

use std::process::ExitCode;

use super::output::print;
use super::standalone::Standalone;
use crate::child::Task;
use crate::error::{Result, refuse};
use crate::runs::Actor;
use crate::tools::kept::{self, Order};
use crate::tools::worktrees::WorktreeAction;

#[derive(clap::Args)]
pub struct NameArgs {
    /// An id, a label, a session's path, or <workflow id>/<label or number>
    id: String,
}

#[derive(clap::Args)]
pub struct SteerArgs {
    #[command(flatten)]
    name: NameArgs,
    /// What the child should be told
    #[arg(allow_hyphen_values = true)]
    message: String,
}

pub async fn stop(name: NameArgs, standalone: &Standalone) -> Result<ExitCode> {
    let id = give_order(name, Order::Stop, standalone).await?;
    print(format!("Stopped {id}.")).map(|()| ExitCode::SUCCESS)
}

pub async fn steer(SteerArgs { name, message }: SteerArgs, standalone: &Standalone) -> Result<ExitCode> {
    let message = Task::new(message, "MESSAGE")?.into_string();
    let id = give_order(name, Order::Steer { message }, standalone).await?;
    print(format!("{id} will get it before its next model request.")).map(|()| ExitCode::SUCCESS)
}

/// Returns the id of the run.
async fn give_order(NameArgs { id: name }: NameArgs, order: Order, standalone: &Standalone) -> Result<String> {
    let agent_dir = &standalone.host.agent_dir;
    let (runs, errors) = kept::all_runs(agent_dir).await;
    let id = standalone.resolve(name, runs).await?.run;
    match id {
        Some(id) if kept::order(agent_dir, &id, order, Actor::Person).await? => Ok(id),
        _ if let Some(error) = errors.into_iter().next() => Err(error),
        _ => {
            refuse!("That is not a kept run that is going on. Any other run is reached in its own Pi, with /subagents.")
        }
    }
}

pub async fn on_worktree(
    action: WorktreeAction,
    NameArgs { id }: NameArgs,
    standalone: &Standalone,
) -> Result<ExitCode> {
    let session = standalone.resolve(id, Vec::new()).await?.into_session()?;
    let text = action.perform(&session, &standalone.cancel_on_signal()).await?;
    print(text.strip_suffix('\n').unwrap_or(&text)).map(|()| ExitCode::SUCCESS)
}
