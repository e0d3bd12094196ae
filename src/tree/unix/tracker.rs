//! Finds the members of a tree when no subreaper holds them: on macOS, and after a keeper's death.
//!
//! An orphan goes to init there, and nothing says where it came from. So a process is a member if
//! it inherited the tree's marker, was a member at the last look, is in a session that a member
//! began, or descends from any of these.

use std::collections::HashSet;
use std::env;
use std::time::Duration;

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, UpdateKind};
use uuid::Uuid;

use crate::tree::table::{Identity, Processes, Table};

pub const MARKER_VARIABLE: &str = "PI_SUBAGENT_TREE";
/// Tracking rests this many times as long as a look took, so that it uses about 1% of a core.
const REST_FACTOR: u32 = 100;
const SHORTEST_REST: Duration = Duration::from_millis(250);
const LONGEST_REST: Duration = Duration::from_secs(2);

pub fn rest_after(look: Duration) -> Duration {
    (look * REST_FACTOR).clamp(SHORTEST_REST, LONGEST_REST)
}

/// All processes, as a [`Tracker`] needs them.
pub fn read_with_markers(table: &mut Table) -> Processes<'_> {
    table.read(ProcessesToUpdate::All, ProcessRefreshKind::nothing().with_environ(UpdateKind::OnlyIfNotSet))
}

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

    /// For members that another tracker has found.
    pub fn adopt(&mut self, members: &Processes) {
        self.known.extend(members.iter().map(Identity::of));
    }

    /// Every reading must be of the same table.
    pub fn members<'a>(&mut self, all: &Processes<'a>) -> Processes<'a> {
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
        members
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn an_orphan_with_no_marker_is_a_member_only_if_it_was_seen_before() {
        let marker = new_marker(None);
        // The orphan is `cat`, which ends when this test drops its end of the pipe.
        let script = "exec 3<&0; env -i /bin/sh -c 'echo $$; read go; kill $PPID; exec /bin/cat' <&3 & wait";
        let mut command = Command::new("sh");
        command.args(["-c", script]).env(MARKER_VARIABLE, &marker).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut shell = command.spawn().unwrap();
        let mut input = shell.stdin.take().unwrap();
        let mut output = BufReader::new(shell.stdout.take().unwrap()).lines();
        let orphan: Pid = output.next().unwrap().unwrap().parse().unwrap();

        let mut table = Table::new().unwrap();
        let mut finds_orphan = |tracker: &mut Tracker| tracker.members(&read_with_markers(&mut table)).has(orphan);
        let mut watchful = Tracker::new(&marker, None);
        assert!(finds_orphan(&mut watchful));

        writeln!(input, "go").unwrap();
        shell.wait().unwrap();
        assert!(finds_orphan(&mut watchful));
        assert!(!finds_orphan(&mut Tracker::new(&marker, None)));
    }
}
