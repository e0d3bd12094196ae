//! `stop` and `steer`, which reach a kept run, and the commands for worktrees.

use std::process::ExitCode;

use super::output::{print, print_json};
use super::standalone::Standalone;
use crate::child::Task;
use crate::error::{Result, refuse};
use crate::runs::Actor;
use crate::tools::kept::{self, KeptOrder};
use crate::tools::worktrees::{self, Named, WorktreeAction};
use crate::worktree;

#[derive(clap::Args)]
pub struct NameArgs {
    /// An id, a label, a session's path, <workflow id>/<label or number>, or a worktree's id, branch or path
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
    let id = give_order(name, KeptOrder::Stop, standalone).await?;
    print(format!("Stopped {id}.")).map(|()| ExitCode::SUCCESS)
}

pub async fn steer(SteerArgs { name, message }: SteerArgs, standalone: &Standalone) -> Result<ExitCode> {
    let message = Task::new(message, "MESSAGE")?.into_string();
    let id = give_order(name, KeptOrder::Steer { message }, standalone).await?;
    print(format!("{id} will get it before its next model request.")).map(|()| ExitCode::SUCCESS)
}

/// Returns the id of the run.
async fn give_order(NameArgs { id: name }: NameArgs, order: KeptOrder, standalone: &Standalone) -> Result<String> {
    let agent_dir = &standalone.host.agent_dir;
    let (runs, errors) = kept::all_runs(agent_dir).await;
    let id = standalone.resolve(name, runs).await?.run;
    match id {
        Some(id) if kept::order(agent_dir, &id, order, Actor::Person).await? => Ok(id),
        _ if let Some(error) = errors.into_iter().next() => Err(error),
        _ => {
            refuse!(
                NotFound,
                "That is not a kept run that is going on. Any other run is reached in its own Pi, with /subagents."
            )
        }
    }
}

pub async fn on_worktree(
    action: WorktreeAction,
    NameArgs { id }: NameArgs,
    standalone: &Standalone,
) -> Result<ExitCode> {
    let (agent_dir, cwd) = (&standalone.host.agent_dir, standalone.parent()?.cwd);
    let named = Named::find(agent_dir, &cwd, &id, standalone.resolve(id.clone(), Vec::new())).await?;
    let text = named.perform(action, &standalone.cancel_on_signal()).await?;
    print(text.strip_suffix('\n').unwrap_or(&text)).map(|()| ExitCode::SUCCESS)
}

#[derive(clap::Args)]
pub struct WorktreesArgs {
    /// Discard those that are empty, or have nothing left unapplied
    #[arg(long)]
    clean: bool,
    /// Print JSON
    #[arg(long, conflicts_with = "clean")]
    json: bool,
}

pub async fn worktrees(args: WorktreesArgs, standalone: &Standalone) -> Result<ExitCode> {
    let (agent_dir, cancel) = (&standalone.host.agent_dir, standalone.cancel_on_signal());
    match args {
        WorktreesArgs { clean: true, .. } => print(worktree::clean(agent_dir, &cancel).await?),
        WorktreesArgs { json: true, .. } => print_json(&worktree::list(agent_dir, &cancel).await?.1),
        _ => print(worktrees::listing(agent_dir, &cancel).await?),
    }
    .map(|()| ExitCode::SUCCESS)
}
