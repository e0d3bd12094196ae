//! Everything that this process is running, and a handle for each.
//!
//! A run is a child or a workflow. A workflow's children are runs too, with a parent. Each goes the same way:
//!
//! 1. Its owner enters it in the [`Registry`], and gets the one [`Run`].
//! 2. The owner moves it through its [`State`]s. Everyone else sees, steers and stops it through a [`Handle`].
//! 3. The owner ends it with an [`Outcome`], and puts its result where it belongs.
//! 4. The owner drops the `Run`. Only then is it off the list, so whoever waited for that finds the result.
//!
//! At any time a [`RunRecord`] describes it, as one does a run that is stored.

pub mod admission;
mod handle;
mod record;
mod registry;
mod reset;
mod state;
mod stats;
mod status_line;

pub use handle::{Describe, Detail, Handle, Kind, NewRun};
pub use record::{Coverage, Pace, Phase, RunCost, RunRecord, ScriptRun, Tally};
pub use registry::{Registry, Run};
pub use reset::Reset;
pub use state::{Actor, Limit, Outcome, State, Status, Stop, Waiter};
pub use stats::{PROGRESS_INTERVAL, Stats, millis, now};
pub use status_line::StatusLine;
