//! Workflows: a script fans work out to many children and merges what they find.
//!
//! The script runs in the `sandbox` and asks for calls. `run` answers each with a task from `call`,
//! which reads its `options`, looks for a `replay`, builds the `handoff` and hands the child to
//! `subagent::run`. A settled call goes to the `folder` (its `results`, then the `journal`) before
//! the script hears of it. The `ledger` holds the `record` meanwhile, and both the `view` and the
//! `completion` are functions of that record, so they read the same live and from disk.
//!
//! Invariant: answers live in files. Memory holds a few hundred bytes for each settled call.
//! Invariant: a call adds its own files and one journal line, and rewrites nothing.

mod call;
mod completion;
mod contract;
mod digest;
mod export;
mod folder;
mod handoff;
mod journal;
mod ledger;
mod operator;
mod options;
mod record;
mod replay;
mod reply;
mod results;
mod run;
mod sandbox;
mod script;
mod view;

pub use completion::Completion;
pub use folder::stored_record;
pub use ledger::Monitor;
pub use run::{Params, Workflow};
pub use sandbox::main as sandbox_main;
pub use script::saved;
pub use view::{PhaseView, WorkflowDetail, WorkflowView, detail, recent};

const SKILL: &str = include_str!("../../extension/skills/workflow/SKILL.md");

/// The skill without its frontmatter.
pub fn guide() -> &'static str {
    SKILL.splitn(3, "---").last().unwrap_or(SKILL).trim()
}

/// The guide, followed by the scripts that can be run by name.
pub fn guide_with(saved: &[saved::Saved]) -> String {
    const LISTING_BYTES: usize = 8192;
    format!("{}\n\n{}", guide(), saved::listing(saved, LISTING_BYTES)).trim_end().to_owned()
}
