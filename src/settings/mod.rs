//! What the user has set: the config, agent files, and which models a child may use.

pub mod agents;
pub mod config;
pub mod policy;
