//! One child Pi process: how it is started, spoken to and stopped.
//!
//! A child runs in Pi's RPC mode, with our helper extension loaded. Everything that belongs to one
//! task travels with that task, so that a child can be started before its task is known.

#[cfg(test)]
pub mod fake;
mod flags;
mod helper;
mod launch;
mod own_process;
mod process;
mod program;
mod project;
mod session;
mod start;

pub use helper::Assignment;
pub use launch::{Launch, can_be_narrowed};
pub use own_process::OwnProcesses;
pub use program::pi_command;
pub use session::{ChildSession, Closing, Command, Event, Failure, Opening, Order, Profile, Provider};
pub use start::{REPLY_PATIENCE, available_models};
