//! One delegation, from its request to its receipt.
//!
//! A [`ChildRequest`] becomes a [`Plan`] or is refused; nothing has started by then. [`run`] gives the
//! plan a child and never fails: whatever happens is a [`ChildResult`]. Without its answer that is an [`Ending`],
//! which a ledger can store. A [`Receipt`] is the two, cut to a share of the parent's context.
//! Workflows use the same plan and the same run.

mod announcements;
mod assignment;
mod batch;
mod command_keys;
mod conversation;
pub mod fork;
mod gate;
mod host;
pub mod isolation;
mod last_run;
mod permission_rules;
pub mod plan;
mod receipt;
mod result;
mod run;
mod situation;
pub mod structured;
#[cfg(test)]
pub mod testing;

pub use announcements::Milestone;
pub use batch::{Batch, BatchMember};
pub use host::{Host, Question};
pub use last_run::LastRun;
pub use plan::{ChildRequest, Plan, Task, offer};
pub use receipt::{Ending, Receipt};
pub use result::ChildResult;
pub use run::{Job, delegate, run};
pub use situation::Situation;
pub use structured::Structured;
