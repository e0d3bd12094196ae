//! Ends a set of processes that may be growing: SIGTERM once, then SIGKILL until none is found.

use std::collections::HashSet;
use std::time::Duration;

use rustix::process::{Pid, Signal, getpgid, getpgrp, getpid, kill_process, kill_process_group};
use sysinfo::ProcessStatus;
use tokio::time::{Instant, sleep};

use crate::tree::table::Processes;

/// Time for Pi to save its partial answer, and for a server to remove its lock file.
const GRACE: Duration = Duration::from_millis(700);
/// What outlasts this belongs to another user or is stuck in the kernel.
const GIVE_UP: Duration = Duration::from_secs(5);
/// Most trees are gone at once, so the pause between two looks starts short and doubles.
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

#[derive(Debug, Default)]
pub struct Targets {
    /// The last is signalled first. A shell that saw its command end before its own signal would start the next one.
    processes: Vec<Pid>,
    /// A process that keeps forking and exiting outruns any list of pids, but not a signal to its group.
    groups: HashSet<Pid>,
}

impl Targets {
    pub fn new(all: &Processes, doomed: &Processes) -> Self {
        let is_us = |pid| to_pid(pid) == Some(getpid());
        let bystanders = all.iter().filter(|process| !doomed.has(process.pid()) && !is_us(process.pid()));
        let shared_sessions: HashSet<_> = bystanders.filter_map(sysinfo::Process::session_id).collect();

        let mut targets = Self::default();
        for process in doomed.parents_first().into_iter().rev().filter(|process| !is_us(process.pid())) {
            let Some(pid) = to_pid(process.pid()) else { continue };
            // A zombie of ours died since we last reaped, and may have forked too late to be listed.
            if process.status() != ProcessStatus::Zombie || process.parent().is_some_and(is_us) {
                targets.processes.push(pid);
            }
            // Session 0 stands for one outside our pid namespace, whose groups we cannot name either.
            if process.session_id().is_some_and(|session| session.as_u32() != 0 && !shared_sessions.contains(&session))
            {
                targets.groups.extend(getpgid(Some(pid)).ok().filter(|group| *group != getpgrp()));
            }
        }
        targets
    }

    /// Adds processes, oldest first, that are too young to be in the table. They are signalled first.
    pub fn add_newborn(&mut self, pids: impl Iterator<Item = sysinfo::Pid>) {
        self.processes.extend(pids.filter_map(to_pid));
    }

    /// A failure means that the process has gone, or that it is beyond our reach.
    fn signal(&self, signal: Signal) {
        for pid in self.processes.iter().rev() {
            let _ = kill_process(*pid, signal);
        }
    }

    fn kill(&self) {
        self.signal(Signal::KILL);
        for group in &self.groups {
            let _ = kill_process_group(*group, Signal::KILL);
        }
    }
}

fn to_pid(pid: sysinfo::Pid) -> Option<Pid> {
    Pid::from_raw(pid.as_u32().try_into().ok()?)
}

/// Each signal follows its look at once, which leaves no time for a pid to change hands.
pub async fn sweep(mut look: impl FnMut() -> Targets) {
    let began = Instant::now();
    let mut targets = look();
    // Only once, and not to the groups as well: a second SIGTERM makes Pi exit without saving.
    targets.signal(Signal::TERM);
    let mut pause = FIRST_PAUSE;
    while !targets.processes.is_empty() && began.elapsed() < GIVE_UP {
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
        targets = look();
        if began.elapsed() >= GRACE {
            targets.kill();
            pause = FIRST_PAUSE;
        }
    }
    // A group in which we saw only zombies may hold a member that was too young to be listed.
    targets.kill();
}
