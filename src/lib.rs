//! Child Pi processes for the Pi coding agent. `docs/architecture.md` has the code map.
//!
//! The product's interface is its tools, its command line and its files. The library exports
//! only the entry point, so that everything behind it stays free to change.

mod budget;
mod catalogue;
mod child;
mod cli;
mod delivery;
mod error;
mod events;
mod model;
mod parent;
mod pi;
mod run_result;
mod runs;
mod serve;
mod settings;
mod setup;
mod signals;
mod store;
mod text;
mod tools;
mod tree;
mod usage;
mod workflow;
mod worktree;

/// Runs the command that this process was started with.
pub fn main() -> std::process::ExitCode {
    tree::join_if_asked().unwrap_or_else(cli::main)
}
