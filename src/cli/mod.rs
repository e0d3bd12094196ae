//! The command line. It calls the same functions as `serve`.

mod collect;
mod control;
mod inspect;
mod output;
mod progress;
mod run;
mod setup;
mod standalone;
mod stdin;
mod workflow;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use tracing_subscriber::EnvFilter;

use self::output::{print, print_error};
use self::standalone::Standalone;
use crate::error::{Result, refusal};
use crate::store::AgentDir;
use crate::tools::waiting;
use crate::tools::worktrees::WorktreeAction;

const LOG_VARIABLE: &str = "PI_SUBAGENT_LOG";
const REFUSED: u8 = 2;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    /// Trust the project in the current folder: its settings, agents and extensions
    #[arg(long, global = true)]
    approve: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Hosted(Box<Hosted>),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    #[command(hide = true)]
    Sandbox,
    /// Tell the extension what to put in the declarations of its tools
    #[command(hide = true)]
    Declarations,
    /// Tell the extension of results that wait in this project, for sessions other than this one
    #[command(hide = true)]
    Waiting { project: std::path::PathBuf, session: String },
    #[command(hide = true)]
    Collect(collect::Args),
    #[cfg(unix)]
    #[command(hide = true)]
    Keep {
        #[arg(last = true, required = true)]
        command: Vec<std::ffi::OsString>,
    },
    #[cfg(target_os = "linux")]
    #[command(hide = true)]
    Tag {
        tag: u64,
        #[arg(last = true, required = true)]
        command: Vec<std::ffi::OsString>,
    },
}

/// The commands that work in the agent folder, and may start children.
#[derive(Subcommand)]
enum Hosted {
    /// Give a task to a child Pi, and print its receipt
    ///
    /// Exits with 0 when done, 1 when failed, 2 when refused, 124 on timeout and 130 when aborted.
    Run(run::Args),
    /// Run a script that fans work out to many children, and print its completion
    ///
    /// Exits with 0 when done, 1 when failed, 2 when refused, 124 on timeout and 130 when aborted.
    Workflow(workflow::RunArgs),
    /// List recent workflow runs, newest first
    WorkflowList(inspect::ListArgs),
    /// Print a workflow run's completion and its agents
    WorkflowShow(workflow::ShowArgs),
    /// List recent child sessions, newest first
    List(inspect::ListArgs),
    /// Print the exact last answer of a child
    Show(inspect::ShowArgs),
    /// Stop a kept run, or one child of a kept workflow
    Stop(control::NameArgs),
    /// Give a message to a child that is kept, or belongs to a kept workflow
    Steer(control::SteerArgs),
    /// Print what a finished child changed in its worktree
    Diff(control::NameArgs),
    /// Merge a finished child's work into your working tree, all or nothing, with no commit
    Apply(control::NameArgs),
    /// Put back the files that the last apply of a child's work replaced
    Undo(control::NameArgs),
    /// List worktrees with their owner, state, size and age
    Worktrees(control::WorktreesArgs),
    /// Delete a finished child's worktree, and print how to get its work back
    Discard(control::NameArgs),
    /// Print the models and agents that a call may choose
    Models(inspect::ModelsArgs),
    /// Put this package in the place of pi-subagent or pi-subagent-feather in Pi's settings
    Switch(setup::SwitchArgs),
    /// Check Pi, Node, settings, config, policy, agent files and folders. Exits with 1 on a problem
    Doctor(setup::DoctorArgs),
    /// List old child sessions and workflow runs, and delete them with --yes
    Prune(setup::PruneArgs),
    /// Answer the extension on stdin and stdout
    #[command(hide = true)]
    Serve(crate::serve::Args),
}

/// Runs the command that this process was started with.
pub fn main() -> ExitCode {
    let Cli { approve, command } = Cli::parse();
    let result = match command {
        Command::Hosted(command) => host(*command, approve),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), env!("CARGO_PKG_NAME"), &mut script);
            print(String::from_utf8_lossy(&script)).map(|()| ExitCode::SUCCESS)
        }
        Command::Collect(args) => collect::run(args),
        Command::Declarations => {
            AgentDir::from_env().and_then(|dir| print(crate::serve::declarations(&dir)?)).map(|()| ExitCode::SUCCESS)
        }
        Command::Waiting { project, session } => AgentDir::from_env()
            .and_then(|dir| print(waiting::notice(&dir, &project, &session)?))
            .map(|()| ExitCode::SUCCESS),
        Command::Sandbox => Ok(crate::workflow::sandbox_main()),
        #[cfg(unix)]
        Command::Keep { command } => Ok(crate::tree::keep(command)),
        #[cfg(target_os = "linux")]
        Command::Tag { tag, command } => Ok(crate::tree::run_tagged(tag, &command)),
    };
    result.unwrap_or_else(|error| {
        print_error(&error);
        ExitCode::from(REFUSED)
    })
}

fn host(command: Hosted, approve: bool) -> Result<ExitCode> {
    let log = tracing_subscriber::fmt().with_env_filter(EnvFilter::from_env(LOG_VARIABLE)).with_writer(std::io::stderr);
    // A host with kept runs outlives the reader of its stderr, and a complaint about that would panic.
    log.log_internal_errors(false).init();
    let agent_dir = AgentDir::from_env()?;
    // The work is waiting on pipes, which one thread does for any number of children.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| refusal!(Failed, "Could not start: {error}."))?;
    let result = runtime.block_on(async {
        let standalone = Standalone::new(agent_dir, approve);
        let result = dispatch(command, &standalone).await;
        standalone.host.shut_down().await;
        result
    });
    // A read of stdin cannot be cancelled, and must not hold up the exit.
    runtime.shutdown_background();
    result
}

async fn dispatch(command: Hosted, standalone: &Standalone) -> Result<ExitCode> {
    match command {
        Hosted::Run(args) => run::run(args, standalone).await,
        Hosted::Workflow(args) => workflow::run(args, standalone).await,
        Hosted::WorkflowList(args) => inspect::list_workflows(&args, &standalone.catalogue()),
        Hosted::WorkflowShow(args) => workflow::show(args, &standalone.host.agent_dir),
        Hosted::List(args) => inspect::list(&args, &standalone.catalogue()),
        Hosted::Show(args) => inspect::show(&args, &standalone.catalogue()),
        Hosted::Stop(args) => control::stop(args, standalone).await,
        Hosted::Steer(args) => control::steer(args, standalone).await,
        Hosted::Diff(args) => control::on_worktree(WorktreeAction::Diff, args, standalone).await,
        Hosted::Apply(args) => control::on_worktree(WorktreeAction::Apply, args, standalone).await,
        Hosted::Undo(args) => control::on_worktree(WorktreeAction::Undo, args, standalone).await,
        Hosted::Worktrees(args) => control::worktrees(args, standalone).await,
        Hosted::Discard(args) => control::on_worktree(WorktreeAction::Discard, args, standalone).await,
        Hosted::Models(args) => inspect::models(&args, standalone).await,
        Hosted::Switch(args) => setup::switch(&args, standalone),
        Hosted::Doctor(args) => setup::doctor(&args, standalone).await,
        Hosted::Prune(args) => setup::prune(&args, &standalone.host.agent_dir),
        Hosted::Serve(args) => crate::serve::serve(args, &standalone.host.agent_dir).await.map(|()| ExitCode::SUCCESS),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_arguments_or_groups_clash() {
        Cli::command().debug_assert();
    }
}
