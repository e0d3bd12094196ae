//! What a parent session is owed, and the way it gets there.
//!
//! The [`Ledger`] lists one session's background runs on disk, so that the list survives this process.
//! [`Deliveries`] turns the ledger into messages, and a [`Report`] is one result cut to its share of the context.
//!
//! Invariant: a run is in the ledger before its id is told, and its result is there before it leaves the registry.
//! Invariant: a result stays pending until the parent's own session is seen to hold it.

mod handover;
mod inherited;
mod ledger;
mod report;
mod status;

pub use handover::{Deliveries, Handover, Seen, Spending};
pub use inherited::inherited;
pub use ledger::{Ledger, Record, Stage, Wakes, WorkflowResult, stored};
pub use report::{Report, workflow_stats};
pub use status::status;
