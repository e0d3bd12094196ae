//! Workflows: a script fans work out to many children and merges what they find.
//!
//! 1. `params` settles the `script` and its dialect, and `run` gives it a `sandbox` and a `folder`.
//! 2. The script asks for calls. `serving` answers each with a task from `call`, which reads its
//!    `options`, looks for a `replay`, builds the `handoff` and hands the child to `child::run`.
//! 3. A settled call goes to the folder before the script hears of it. The `monitor` holds the
//!    record meanwhile.
//! 4. What `describe` and the `completion` say are functions of that record, so they read the same live and from disk.
//!
//! Invariant: answers live in files. Memory holds a few hundred bytes for each settled call.
//! Invariant: a call adds its own files and lines, and rewrites nothing.

mod call;
mod call_result;
mod completion;
mod context;
mod contract;
mod conversations;
mod describe;
mod folder;
mod handoff;
mod lookups;
mod monitor;
mod options;
mod params;
mod refs;
mod replay;
mod rollup;
mod run;
mod sandbox;
mod script;
mod serving;

pub use completion::{Completion, has_gaps};
pub use contract::Contract;
pub use describe::{damaged, describe};
pub use folder::{Folder, stored_record};
pub use params::Params;
pub use replay::forecast;
pub use run::Workflow;
pub use sandbox::main as sandbox_main;
pub use script::saved;

const SKILL: &str = include_str!("../../extension/skills/workflow/SKILL.md");
const LISTING_BYTES: usize = 8192;

/// The skill without its frontmatter, followed by the scripts that can be run by name.
pub fn guide_with(saved: &[saved::SavedScript]) -> String {
    let guide = SKILL.splitn(3, "---").last().unwrap_or(SKILL).trim();
    format!("{guide}\n\n{}", saved::listing(saved, LISTING_BYTES)).trim_end().to_owned()
}
