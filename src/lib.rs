//! Child Pi processes for the Pi coding agent. `docs/architecture.md` has the code map.
//!
//! The product's interface is its tools, its command line and its files. The library exports
//! only the entry point, so that everything behind it stays free to change.

mod admission;
mod agents;
mod backend;
mod budget;
mod cli;
mod config;
mod delivery;
mod error;
mod events;
mod git;
mod inspect;
mod model;
mod parent;
mod policy;
mod runs;
mod serve;
mod setup;
mod signals;
mod store;
mod subagent;
mod text;
mod tools;
mod tree;
mod usage;
mod workflow;

pub use cli::main;
