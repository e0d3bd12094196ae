//! The system's list of processes, and who descends from whom.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::Process;

/// Names one process for good. A pid alone is given to another process sooner or later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    pid: Pid,
    started: u64,
}

impl Identity {
    pub fn of(process: &sysinfo::Process) -> Self {
        Self { pid: process.pid(), started: process.start_time() }
    }
}

/// Some of the processes of one reading of the [`Table`].
#[derive(Clone, Debug, Default)]
pub struct Processes<'a>(HashMap<Pid, &'a sysinfo::Process>);

impl<'a> Processes<'a> {
    pub fn iter(&self) -> impl Iterator<Item = &'a sysinfo::Process> {
        self.0.values().copied()
    }

    pub fn has(&self, pid: Pid) -> bool {
        self.0.contains_key(&pid)
    }

    /// `None` for one that is not among these, or whose pid a younger process has by now.
    pub fn parent_of(&self, child: &sysinfo::Process) -> Option<&'a sysinfo::Process> {
        self.0.get(&child.parent()?).copied().filter(|parent| parent.start_time() <= child.start_time())
    }

    #[cfg(unix)]
    pub fn parents_first(&self) -> Vec<&'a sysinfo::Process> {
        let depth = |process: &&'a sysinfo::Process| {
            std::iter::successors(Some(*process), |child| self.parent_of(child)).take(self.0.len()).count()
        };
        let mut sorted: Vec<_> = self.iter().collect();
        sorted.sort_by_cached_key(depth);
        sorted
    }

    pub fn only(mut self, is_wanted: impl Fn(&sysinfo::Process) -> bool) -> Self {
        self.0.retain(|_, process| is_wanted(process));
        self
    }

    /// The roots and their descendants.
    pub fn family(&self, is_root: impl Fn(&sysinfo::Process) -> bool) -> Self {
        let mut children = HashMap::<_, Vec<_>>::new();
        for process in self.iter() {
            children.entry(process.parent()).or_default().push(process);
        }
        let mut family = HashMap::new();
        let mut unvisited: Vec<_> = self.iter().filter(|process| is_root(process)).collect();
        while let Some(process) = unvisited.pop() {
            family.insert(process.pid(), process);
            // On Windows an orphan keeps the pid of its dead parent, which a younger process may have by now.
            let claimants = children.remove(&Some(process.pid())).into_iter().flatten();
            unvisited.extend(claimants.filter(|child| child.start_time() >= process.start_time()));
        }
        Self(family)
    }

    /// All but the roots and their descendants.
    pub fn without_family(self, is_root: impl Fn(&sysinfo::Process) -> bool) -> Self {
        let family = self.family(is_root);
        self.only(|process| !family.has(process.pid()))
    }

    pub fn describe(&self) -> Vec<Process> {
        let describe = |process: &sysinfo::Process| Process {
            pid: process.pid().as_u32(),
            name: process.name().to_string_lossy().into_owned(),
        };
        let mut described: Vec<_> = self.iter().map(describe).collect();
        described.sort_by_key(|process| process.pid);
        described
    }
}

/// Identities compare only within one table: Linux derives start times from a boot time that moves with the clock.
#[derive(Debug)]
pub struct Table(System);

impl Table {
    pub fn new() -> io::Result<Self> {
        System::new().map(Self).map_err(|error| io::Error::other(error.to_string()))
    }

    pub fn read(&mut self, which: ProcessesToUpdate, details: ProcessRefreshKind) -> Processes<'_> {
        self.0.refresh_processes_specifics(which, true, details.without_tasks());
        let read = Processes(self.0.processes().iter().map(|(pid, process)| (*pid, process)).collect());
        match which {
            ProcessesToUpdate::All => read,
            ProcessesToUpdate::Some(pids) => read.only(|process| pids.contains(&process.pid())),
        }
    }

    pub fn memory_bytes(&mut self, pids: &[Pid]) -> u64 {
        let processes = self.read(ProcessesToUpdate::Some(pids), ProcessRefreshKind::nothing().with_memory());
        processes.iter().map(sysinfo::Process::memory).sum()
    }
}

pub fn is_among(listed: &[Process]) -> impl Fn(&sysinfo::Process) -> bool {
    |process| listed.iter().any(|one| one.pid == process.pid().as_u32())
}

/// The processes that work in `folder`, which has no link in it, and those of `known` that still run. Blocks.
pub fn processes_in_or_among(folder: &Path, known: &[Process]) -> io::Result<Vec<Process>> {
    let mut table = Table::new()?;
    let all = table.read(ProcessesToUpdate::All, ProcessRefreshKind::nothing().with_cwd(UpdateKind::Always));
    let is_wanted = |process: &sysinfo::Process| {
        let is_known = is_among(known)(process);
        let is_other = process.pid().as_u32() != std::process::id() && process.status() != ProcessStatus::Zombie;
        is_other && (is_known || process.cwd().is_some_and(|cwd| cwd.starts_with(folder)))
    };
    Ok(all.only(is_wanted).describe())
}

/// The children of a process's main thread, oldest first. That thread starts all processes in a keeper and in Pi.
/// Only Linux offers this list, which takes microseconds where the table takes milliseconds.
#[cfg(unix)]
pub fn children(parent: Pid) -> Option<Vec<Pid>> {
    let list = std::fs::read_to_string(format!("/proc/{parent}/task/{parent}/children")).ok()?;
    list.split_whitespace().map(|pid| pid.parse().ok()).collect()
}
