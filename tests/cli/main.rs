//! The command line, run as a user runs it, with a fake child in Pi's place. These tests need no
//! Node and no Pi, so they run for Windows too. They are one program, to link only once.

mod rollup;
mod run;
#[cfg(windows)]
mod run_windows;
mod setup_doctor;
mod setup_prune;
mod setup_switch;
mod support;
mod tree;
mod workflow;
mod workflow_replay;
