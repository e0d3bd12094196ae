//! The processes of a session, known by their [`Tag`].

use std::ffi::OsString;
use std::process::{self, ExitCode};
use std::sync::LazyLock;
use std::{env, io};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate};
use tokio::runtime::Handle;

use super::{Members, cannot_run, exec};
use crate::tree::table::{Processes, Table, children, is_among};
use crate::tree::unix::{TRACKING_VARIABLE, Tag, Targets, sweep};
use crate::tree::{Process, Release};

pub fn is_possible() -> bool {
    static IS_POSSIBLE: LazyLock<bool> = LazyLock::new(|| {
        getrlimit(Resource::Locks).maximum.is_none()
            && env::var_os(TRACKING_VARIABLE).is_none()
            && children(Pid::from_u32(process::id())).is_some()
    });
    *IS_POSSIBLE
}

pub struct Tagged {
    tag: Tag,
    keeper: Pid,
}

impl Tagged {
    pub fn new(keeper: Pid) -> Self {
        Self { tag: Tag(fastrand::u64(1 << 32..1 << 62)), keeper }
    }

    /// Most sessions end with nothing running, which shows without a reading of all processes:
    /// each tagged family begins at a child of the worker, or at an orphan that the keeper has adopted.
    fn is_unused(&self) -> bool {
        // The worker's are read first, since a process can move from there to the keeper but not back.
        let has_no_tagged_child =
            |parent| children(parent).is_some_and(|all| !all.into_iter().any(|pid| self.tag.is_on(pid)));
        children(self.keeper).is_some_and(|all| !all.is_empty() && all.into_iter().all(has_no_tagged_child))
            && has_no_tagged_child(self.keeper)
    }

    fn orphans(&self) -> impl Iterator<Item = Pid> {
        children(self.keeper).into_iter().flatten().filter(|pid| self.tag.is_on(*pid))
    }
}

impl Members for Tagged {
    fn arguments(&self) -> [String; 2] {
        ["tag".to_owned(), self.tag.0.to_string()]
    }

    fn leftovers(&self) -> io::Result<Vec<Process>> {
        let orphans: Vec<_> = self.orphans().collect();
        if orphans.is_empty() {
            return Ok(Vec::new());
        }
        let mut table = Table::new()?;
        let family = everything(&mut table).family(|process| orphans.contains(&process.pid()));
        Ok(family.only(|process| process.status() != ProcessStatus::Zombie).describe())
    }

    fn end(&self, spared: &[Process]) -> io::Result<()> {
        if self.is_unused() {
            return Ok(());
        }
        let mut table = Table::new()?;
        Handle::current().block_on(sweep(|| {
            let all = everything(&mut table);
            let doomed = all.family(|process| self.tag.is_on(process.pid())).without_family(is_among(spared));
            let mut targets = Targets::new(&all, &doomed);
            // A process that keeps forking has moved on by the time that the table is read.
            targets.add_newborn(self.orphans().filter(|pid| !all.has(*pid) && spared.is_empty()));
            targets
        }));
        Ok(())
    }

    fn release(&self, _leftovers: &[Process]) -> Release {
        Release::Tagged(self.tag)
    }
}

fn everything(table: &mut Table) -> Processes<'_> {
    table.read(ProcessesToUpdate::All, ProcessRefreshKind::nothing())
}

/// The body of the hidden subcommand `tag`. It returns only if the command cannot be run.
pub fn run_tagged(tag: u64, command: &[OsString]) -> ExitCode {
    let tagged = setrlimit(Resource::Locks, Rlimit { current: Some(tag), maximum: None });
    cannot_run(tagged.map_or_else(io::Error::from, |()| exec(command, None)))
}
