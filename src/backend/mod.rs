//! One child Pi process: how it is started, spoken to and stopped.
//!
//! A child runs in Pi's RPC mode, with our helper extension loaded. Everything that belongs to one
//! task travels with that task, so that a child can be started before its task is known.

mod flags;
mod helper;
mod launch;
mod process;
mod program;
mod project;
mod start;

pub use helper::Assignment;
pub use launch::{Launch, can_be_narrowed};
pub use process::{Child, Happening};
pub use program::pi_command;
pub use start::{Failure, REPLY_PATIENCE, available_models};
