//! One delegation, from its request to its receipt.
//!
//! A [`Request`] becomes a [`Plan`] or is refused; nothing has started by then. [`run`] gives the
//! plan a child and never fails: whatever happens is a [`ChildResult`]. A [`Receipt`] is that result
//! cut to its share of the parent's context. Workflows use the same plan and the same run.

mod assignment;
mod batch;
mod conversation;
pub mod fork;
mod host;
pub mod isolation;
pub mod plan;
mod pool;
mod receipt;
mod result;
mod run;
mod slots;
mod spare;
pub mod structured;

pub use batch::{Batch, Seat};
pub use host::{Call, Host, Question};
pub use plan::{Plan, Request, Task, ToolSet, offer};
pub use pool::Pool;
pub use receipt::{Ending, Receipt, status_line};
pub use result::ChildResult;
pub use run::{Job, delegate, run};
pub use spare::Spare;
pub use structured::Structured;

pub use crate::runs::{Stats, Status};
