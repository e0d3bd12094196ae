//! How a host that has a kept run is found and reached, by the next Pi or from a shell.
//!
//! While it has one, the host listens on a local socket in a private folder, and `hosts/<id>.json` gives the address.
//! It holds `hosts/<id>.lock` meanwhile, so a free lock means that the notice is stale.
//!
//! A visitor sends one JSON line and gets one back. Hosts outlive updates of the package, so the notice and these
//! lines are a stored format: keys and kinds may be added, and none may change.

mod client;
mod listener;
mod protocol;

pub use client::{all_runs, attach, is_running, order};
pub use listener::Listener;
#[cfg(test)]
pub use protocol::MAX_LINE_BYTES;
pub use protocol::{Ask, Connection, KeptOrder, KeptReply, SocketInput, SocketOutput};
