//! What the model's tools and the person's commands do: arguments in, a reply out.
//!
//! `serve` and the command line both call this. A tool checks its arguments and makes a [`PendingRun`], and the one
//! `lifecycle` carries that out, whoever waits for it. [`Tools`] is what all the calls of one parent session share.

mod actions;
pub mod agents;
mod attempts;
mod background;
mod bus;
mod commands;
mod control;
mod invocation;
pub mod kept;
mod lifecycle;
pub mod listing;
pub mod models;
mod patience;
mod pending;
pub mod progress;
mod reply;
mod state;
pub mod subagent;
#[cfg(test)]
mod tests;
mod typed_task;
pub mod waiting;
pub mod workflow;
pub mod worktrees;

pub use actions::Action;
pub use commands::SlashCommand;
pub use invocation::{Caller, Invocation};
pub use pending::PendingRun;
pub use reply::ToolReply;
pub use state::Tools;
#[cfg(test)]
pub use {
    background::Delivery,
    commands::{Said, Suggestion},
};
