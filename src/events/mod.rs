//! Reads Pi's JSON lines in bounded memory. Nothing here does I/O of its own.
//!
//! A line passes three stages. `prefilter` looks at its first bytes and drops most lines unread.
//! `scanner` takes the wanted fields from the rest, as they stream past, and diverts answer text
//! to a sink. `collector` turns the resulting events into signals, and keeps the `activity` and the `deeds`
//! of one run.

mod activity;
mod alert;
mod collector;
mod deeds;
mod event;
mod line_text;
mod prefilter;
mod running_call;
mod scanner;
mod times;
mod touch;
mod unescape;

pub use activity::Activity;
pub use alert::{Alert, Misfit, Severity, WorkerReport};
pub use collector::{Collector, ModelReply, Signal};
pub use event::{
    Dialog, FailedRequest, HelperReport, Lack, Response, ResponseData, STRUCTURED_TOOL, StopReason, Without,
};
pub use line_text::TextStore;
pub use running_call::RunningCall;
pub use scanner::{Scanner, Shape, TextSink};
pub use times::without_times;
pub use touch::Touch;
