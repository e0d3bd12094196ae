//! A child's own git worktree, from its making to the return of its work.
//!
//! 1. [`plan_worktree`] names it, and [`make`] checks it out, furnishes it and records its start.
//! 2. [`conclude`] removes it if it is proven the same as at its start, and otherwise describes the work.
//! 3. [`diff`] shows the work, [`apply`] merges it into the user's files, and [`discard`] deletes it.
//!
//! Nothing here writes to the user's index or moves a branch of theirs.

mod apply;
mod backup;
mod changes;
mod command;
mod discard;
mod draft;
mod files;
mod furnish;
mod make;
mod quiet;
mod record;
mod removal;
mod stamp;
mod start;
mod survey;
#[cfg(all(test, unix))]
mod tests;
mod work;

pub use apply::apply;
pub use command::Git;
pub use discard::discard;
pub use files::{bulk, listed};
pub use make::{Made, Recipe, make, plan_worktree};
pub use quiet::is_untouched_since;
pub use record::{Isolation, Worktree};
pub use removal::finish_abandoned;
pub use work::{Occupancy, Work, conclude, diff};
