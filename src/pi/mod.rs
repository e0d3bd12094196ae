//! Children as sessions, and the processes that they run in. Nothing above this module knows which kind a child got.
//!
//! A child speaks Pi's RPC protocol and has our helper extension loaded. Everything that belongs to one task
//! travels with that task, so that a process can be started before its task is known.
//!
//! | Module | Job |
//! |---|---|
//! | `session` | The interface: [`ChildSession`] and its [`SessionSource`] |
//! | `pool` | The real source: workers, each with one session or many. `pool_settings` says what the config allows |
//! | `channel` | The way to a session, in a worker of either kind |
//! | `start`, `process`, `rpc` | A Pi: its start, its tree and pipes, and its protocol |
//! | `examine` | Questions to a Pi that gets no task |
//! | `launch`, `program`, `flags`, `project`, `helper` | What a child is started with |
//! | `touch` | What the helper saw its tools do to files |

mod channel;
mod examine;
#[cfg(test)]
pub mod fake;
mod flags;
mod helper;
mod launch;
mod pool;
mod pool_settings;
mod process;
mod program;
mod project;
mod rpc;
mod session;
mod start;
mod touch;

pub use examine::{available_models, models_and_lacks};
pub use helper::{Assignment, PermissionRules, WorktreeBounds};
pub use launch::Launch;
pub use pool::{Pool, try_sharing, unchanged_misfits};
pub use program::pi_command;
pub use session::{ChildCommand, ChildEvent, ChildSession, Closing, Failure, Opening, Order, SessionSource};
pub use touch::Touch;
