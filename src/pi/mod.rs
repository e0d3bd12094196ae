//! Children as sessions, and the processes that they run in. Nothing above this module knows which kind a child got.
//!
//! A child speaks Pi's RPC protocol and has our helper extension loaded. Everything that belongs to one task
//! travels with that task, so that a process can be started before its task is known.
//!
//! | Module | Job |
//! |---|---|
//! | `session` | The interface: [`ChildSession`] and its [`Provider`] |
//! | `children` | The real provider, which chooses by `sharing` between the next two |
//! | `shared` | A session in a worker that hosts many |
//! | `own`, `standby` | A session in a process of its own, and such processes while they wait for one |
//! | `start`, `process`, `link` | A Pi: its start, its tree and pipes, and its protocol |
//! | `examine` | Questions to a Pi that gets no task |
//! | `launch`, `program`, `flags`, `project`, `helper` | What a child is started with |
//! | `touch` | What the helper saw its tools do to files |

mod children;
mod examine;
#[cfg(test)]
pub mod fake;
mod flags;
mod helper;
mod launch;
mod link;
mod own;
mod process;
mod program;
mod project;
mod session;
mod shared;
mod sharing;
mod standby;
mod start;
mod touch;

pub use children::{Children, explain_sharing};
pub use examine::{available_models, lacking_internals};
pub use helper::{Assignment, WorktreeBounds};
pub use launch::Launch;
pub use program::pi_command;
pub use session::{ChildSession, Closing, Command, Event, Failure, Opening, Order, Provider};
pub use start::REPLY_PATIENCE;
pub use touch::Touch;
