//! The part of a worker's tree that belongs to one session, known by its [`Tag`].

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{self, Command, ExitCode};
use std::sync::LazyLock;
use std::{env, io};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::table::{Processes, Table, children};
use super::tag::Tag;
use super::unix::{TRACKING_VARIABLE, Targets, sweep};
use super::{END_DEADLINE, Process, Tree, split_command};

/// What a shell exits with when it cannot run a program.
const CANNOT_RUN: u8 = 126;

#[derive(Clone, Copy, Debug)]
pub struct Branch {
    tag: Tag,
    keeper: Pid,
}

impl Branch {
    pub fn is_possible() -> bool {
        static IS_POSSIBLE: LazyLock<bool> = LazyLock::new(|| {
            getrlimit(Resource::Locks).maximum.is_none()
                && env::var_os(TRACKING_VARIABLE).is_none()
                && children(Pid::from_u32(process::id())).is_some()
        });
        *IS_POSSIBLE
    }

    /// A new and empty branch. `None` where processes cannot be tagged.
    pub fn of(tree: &Tree) -> Option<Self> {
        Self::is_possible().then(|| Self { tag: new_tag(), keeper: tree.keeper })
    }

    /// Another new branch of the same tree.
    pub fn sibling(self) -> Self {
        Self { tag: new_tag(), ..self }
    }

    /// Goes in front of each command of the session. It works for as long as this process lives.
    pub fn command_prefix(self) -> Vec<String> {
        vec![format!("/proc/{}/exe", process::id()), "tag".into(), self.tag.0.to_string(), "--".into()]
    }

    /// Lets what is running in the branch outlive the tree.
    pub async fn release_from(self, tree: &mut Tree) {
        tree.release(self.tag).await;
    }

    /// The tagged processes that no longer descend from the worker: what finished commands left behind.
    pub async fn leftovers(self) -> Vec<Process> {
        let look = move || {
            let orphans: Vec<_> = children(self.keeper)?.into_iter().filter(|pid| self.tag.is_on(*pid)).collect();
            let mut table = Table::new().ok().filter(|_| !orphans.is_empty())?;
            let family = everything(&mut table).family(|process| orphans.contains(&process.pid()));
            Some(family.only(|process| process.status() != ProcessStatus::Zombie).describe())
        };
        spawn_blocking(look).await.ok().flatten().unwrap_or_default()
    }

    /// Ends the tagged processes and their descendants, but for the families of `spared`.
    pub async fn end(self, spared: Vec<Process>) {
        let ending = spawn_blocking(move || {
            if self.is_unused() {
                return Ok(());
            }
            let mut table = Table::new()?;
            let is_spared = |process: &sysinfo::Process| spared.iter().any(|one| one.pid == process.pid().as_u32());
            Handle::current().block_on(sweep(|| {
                let all = everything(&mut table);
                let doomed = all.family(|process| self.tag.is_on(process.pid())).without_family(is_spared);
                let mut targets = Targets::new(&all, &doomed);
                // A process that keeps forking has moved on by the time that the table is read.
                let orphans = children(self.keeper).into_iter().flatten();
                targets.add_newborn(orphans.filter(|pid| !all.has(*pid) && spared.is_empty() && self.tag.is_on(*pid)));
                targets
            }));
            io::Result::Ok(())
        });
        if !matches!(timeout(END_DEADLINE, ending).await, Ok(Ok(Ok(())))) {
            tracing::warn!("a session's processes may not have ended yet");
        }
    }

    /// Most sessions end with nothing running, which shows without a reading of all processes:
    /// each tagged family begins at a child of the worker, or at an orphan that the keeper has adopted.
    fn is_unused(self) -> bool {
        // The worker's are read first, since a process can move from there to the keeper but not back.
        let has_no_tagged_child =
            |parent| children(parent).is_some_and(|all| !all.into_iter().any(|pid| self.tag.is_on(pid)));
        children(self.keeper).is_some_and(|all| !all.is_empty() && all.into_iter().all(has_no_tagged_child))
            && has_no_tagged_child(self.keeper)
    }
}

fn everything(table: &mut Table) -> Processes<'_> {
    table.read(ProcessesToUpdate::All, ProcessRefreshKind::nothing())
}

fn new_tag() -> Tag {
    Tag(fastrand::u64(1 << 32..1 << 62))
}

/// The body of the hidden subcommand `tag`. It returns only if the command cannot be run.
pub fn run_tagged(tag: u64, command: &[OsString]) -> ExitCode {
    let run = || -> io::Result<()> {
        setrlimit(Resource::Locks, Rlimit { current: Some(tag), maximum: None })?;
        let (program, arguments) = split_command(command)?;
        let error = Command::new(program).args(arguments).exec();
        Err(io::Error::new(error.kind(), format!("{}: {error}", program.display())))
    };
    if let Err(error) = run() {
        eprintln!("{error}");
    }
    ExitCode::from(CANNOT_RUN)
}
