//! Sessions in a worker: one Pi that hosts many. `extension/worker/` is the other side.
//!
//! `workers` chooses a worker, `worker` watches over one, `session` speaks to one session in it,
//! and `rescue` moves a session to a process of its own when its worker dies, if its `progress` allows that.

mod address;
mod progress;
mod rescue;
mod session;
mod worker;
mod workers;

pub use rescue::Rescuable;
pub use session::SharedSession;
pub use workers::Workers;
