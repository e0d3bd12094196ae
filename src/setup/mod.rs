//! Looking after an installation: switching to this package, checking it, and clearing out old files.
//!
//! This is the only code that edits Pi's settings or deletes a session, and it does either only on
//! the user's command. Nothing else depends on it.

mod conflicts;
mod doctor;
mod filter;
mod prune;
mod settings;
mod source;
mod switch;

pub use doctor::doctor;
pub use prune::{PruneMode, prune};
pub use settings::PiSettings;
pub use switch::{revert, switch};

const PLAIN_JSON: &str = "Save it as plain JSON in UTF-8, with no comments or trailing commas.";
