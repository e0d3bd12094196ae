//! Reads Pi's JSON lines in bounded memory. Nothing here does I/O of its own.
//!
//! A line passes three stages. `prefilter` looks at its first bytes and drops most lines unread.
//! `scanner` takes the wanted fields from the rest, as they stream past, and diverts answer text
//! to a sink. `collector` folds the resulting events into the state of one run.

mod collector;
mod event;
mod prefilter;
mod scanner;
mod unescape;

pub use collector::{Activity, Collector, Signal, TextStore};
pub use event::{Dialog, HelperReport, Response, ResponseData, STRUCTURED_TOOL, StopReason};
pub use scanner::{Scanner, Shape, TextSink};
