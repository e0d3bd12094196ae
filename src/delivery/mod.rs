//! What a parent session is owed, and the way it gets there.
//!
//! The [`Ledger`] lists one session's background runs on disk, so that the list survives this process.
//! [`Deliveries`] turns the ledger into messages.
//!
//! Invariant: a run is in the ledger before its id is told, and its result is there before it leaves the registry.
//! Invariant: a result stays pending until the parent's own session is seen to hold it.

mod handover;
mod inherited;
mod ledger;
mod loading;
mod status;

pub use handover::{Deliveries, Handover, Seen, UsageEntry};
pub use inherited::inherited;
pub use ledger::{Ledger, LedgerEntry, Stage, Wakes, owed_runs, stored};
pub use status::{status, status_of};
