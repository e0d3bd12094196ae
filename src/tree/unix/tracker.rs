//! Finds the members of a tree when no subreaper holds them: on macOS, and after a keeper's death.
//!
//! An orphan goes to init there, and nothing says where it came from. So a process is a member if
//! it inherited the tree's marker, was a member at the last look, is in a session that a member
//! began, or descends from any of these.

use std::collections::HashSet;
use std::env;

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, UpdateKind};
use uuid::Uuid;

use crate::tree::table::{Identity, Processes, Table};

pub const MARKER_VARIABLE: &str = "PI_SUBAGENT_TREE";

/// The marker of a tree within a tree extends the outer one, so that its members belong to both.
pub fn new_marker(outer: Option<&String>) -> String {
    let outer = outer.cloned().or_else(|| env::var(MARKER_VARIABLE).ok()).unwrap_or_default();
    format!("{outer}/{}", Uuid::new_v4().simple())
}

#[derive(Debug)]
pub struct Tracker {
    /// How the marker's entry starts in a member's environment.
    entry: String,
    known: HashSet<Identity>,
    /// Each is forgotten as soon as it is empty, because only then can its number be given out again.
    sessions: HashSet<Pid>,
}

impl Tracker {
    pub fn new(marker: &str, keeper: Option<Pid>) -> Self {
        let entry = format!("{MARKER_VARIABLE}={marker}");
        Self { entry, known: HashSet::new(), sessions: keeper.into_iter().collect() }
    }

    /// All processes, and the members among them.
    pub fn read<'a>(&mut self, table: &'a mut Table) -> (Processes<'a>, Processes<'a>) {
        let details = ProcessRefreshKind::nothing().with_environ(UpdateKind::OnlyIfNotSet);
        let all = table.read(ProcessesToUpdate::All, details);
        let members = all.family(|process| {
            self.known.contains(&Identity::of(process))
                || process.session_id().is_some_and(|session| self.sessions.contains(&session))
                || process.environ().iter().any(|entry| entry.as_encoded_bytes().starts_with(self.entry.as_bytes()))
        });
        self.known = members.iter().map(Identity::of).collect();
        let own_session = |member: &sysinfo::Process| {
            member.session_id().filter(|session| *session == member.pid() || self.sessions.contains(session))
        };
        self.sessions = members.iter().filter_map(own_session).collect();
        (all, members)
    }
}
