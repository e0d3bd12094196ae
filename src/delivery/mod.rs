//! Runs that outlive the call that started them, and the way their results get home.
//!
//! The [`Board`] is what this process is running now. The [`Ledger`] is what one parent session is
//! owed, on disk, so that it survives this process. [`Deliveries`] turns the ledger into messages.
//!
//! Invariant: a run is in the ledger before its id is told, and its final state is there before it
//! leaves the board.
//! Invariant: a result stays pending until the parent's own session is seen to hold it.

mod board;
mod delivery;
mod ledger;
mod report;
mod status;

pub use board::{Board, Live, RunView};
pub use delivery::{Deliveries, Handover, Seen, Spending};
pub use ledger::Ledger;
pub use status::status;
