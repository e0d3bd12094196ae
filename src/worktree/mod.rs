//! A git worktree in which children work apart from the user, from its making to the return of their work.
//!
//! 1. [`plan_worktree`] names it. Each child that works in it [`enter`]s it, and the first one makes it.
//! 2. The last to leave removes it, if it is proven the same as at its start.
//! 3. [`diff`] shows the work, [`apply`] merges it into the user's files, [`undo`] takes that back, and
//!    [`discard`] deletes the worktree.
//!
//! Nothing here writes to the user's index or moves a branch of theirs.

mod apply;
mod base;
mod changes;
mod command;
mod contents;
mod discard;
mod edits;
mod environment;
mod files;
mod identity;
mod listing;
mod lock;
mod make;
mod quiet;
mod record;
mod scratch_index;
mod setup;
mod shared;
mod stamp;
mod stay;
#[cfg(all(test, unix))]
mod tests;
mod users;
mod version;
mod work;

pub use apply::{apply, has_been_applied, last_applied, undo};
pub use changes::Size;
pub use command::Git;
pub use discard::{discard, expired, is_work_lost};
pub use environment::Environment;
pub use files::{bulk, listed};
pub use identity::{Isolation, Worktree};
pub use listing::{Listed, clean, list, records_in_use};
pub use lock::finish_abandoned;
pub use make::{Recipe, plan_worktree};
pub use quiet::is_untouched_since;
pub use record::{Child, WorktreeRecord};
pub use stay::{Left, Stay, enter};
pub use work::{Work, diff};
