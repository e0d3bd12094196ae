//! The keeper: the parent of one Pi, which ends Pi's tree when the host says so or goes away.
//!
//! On Linux it is a child subreaper. Every orphan of the tree becomes its child, so the tree is
//! exactly its descendants and it sleeps until something happens. Elsewhere it keeps a [`Tracker`]
//! up to date. Pi inherits the host's pipes directly, so no output passes through here.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Command, ExitCode};
use std::time::Duration;
use std::{env, io};

use rustix::io::{Errno, FdFlags, fcntl_setfd};
use rustix::process::{Signal, WaitOptions, WaitStatus, wait};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep, sleep_until};

use super::sweep::{Targets, sweep};
use super::tag::Tag;
use super::tracker::{MARKER_VARIABLE, Tracker, read_with_markers, rest_after};
use super::wire::{self, KeeperReport, KeeperRequest, Release, SOCKET_VARIABLE};
use crate::tree::table::{Identity, Processes, Table, children, is_among};
use crate::tree::{Exit, Process, REPRIEVE, REPRIEVE_VARIABLE, is_locked, split_command};

/// Makes a keeper on Linux work as it must on macOS, so that tests can run that code.
#[cfg(target_os = "linux")]
pub const TRACKING_VARIABLE: &str = "PI_SUBAGENT_FORCE_TRACKING";
const REPRIEVE_POLL: Duration = Duration::from_millis(50);

/// The body of the hidden subcommand `keep`. It must be called outside any async runtime.
pub fn keep(command: Vec<OsString>) -> ExitCode {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime.and_then(|runtime| runtime.block_on(serve(&command))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("The keeper failed: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn serve(command: &[OsString]) -> io::Result<()> {
    let (mut reports, mut requests) = wire::open(inherited_socket()?)?;
    let mut child_died = signal(SignalKind::child())?;
    let mut terminated = signal(SignalKind::terminate())?;
    let mut keeper = Keeper::new()?;
    match start(command) {
        Ok(pi) => keeper.pi = Some(pi),
        Err(error) => reports.send(KeeperReport::Exited(Exit::NotStarted(error.to_string()))).await,
    }
    release_pipes()?;

    let mut folder = None;
    let mut next_look = Instant::now() + rest_after(Duration::ZERO);
    let spare_leftovers = loop {
        tokio::select! {
            request = requests.receive() => match request {
                Some(KeeperRequest::Leftovers) => reports.send(KeeperReport::Leftovers(keeper.leftovers())).await,
                Some(KeeperRequest::Memory) => reports.send(KeeperReport::Memory(keeper.memory_bytes())).await,
                Some(KeeperRequest::Release(leftovers)) => keeper.release(leftovers),
                Some(KeeperRequest::RemoveAtEnd(path)) => folder = Some(path),
                Some(KeeperRequest::End { spare_leftovers }) => break spare_leftovers,
                None => break false,
            },
            _ = child_died.recv() => {
                if let Some(exit) = keeper.reap().pi {
                    reports.send(KeeperReport::Exited(exit)).await;
                }
            }
            // Whoever ends this program by its name hits the host too, which then cannot take over.
            _ = terminated.recv() => break false,
            () = sleep_until(next_look), if keeper.tracker.is_some() => {
                let began = Instant::now();
                keeper.read();
                next_look = Instant::now() + rest_after(began.elapsed());
            }
        }
    };
    let spared = if spare_leftovers { std::mem::take(&mut keeper.reported) } else { HashSet::new() };
    keeper.end(&spared).await;
    let _ = folder.map(fs::remove_dir_all);
    reports.send(KeeperReport::Ended).await;
    Ok(())
}

fn inherited_socket() -> io::Result<UnixStream> {
    let descriptor = env::var(SOCKET_VARIABLE).ok().and_then(|number| number.parse::<RawFd>().ok());
    let descriptor = descriptor.filter(|descriptor| *descriptor > 2);
    let descriptor = descriptor.ok_or_else(|| io::Error::other("only the host can start one. Use `run` instead."))?;
    // SAFETY: the host left this descriptor open for us, and nothing else in this process knows of it.
    let socket = unsafe { UnixStream::from_raw_fd(descriptor) };
    // If Pi inherited it, the host would not notice our death.
    fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
    Ok(socket)
}

fn start(command: &[OsString]) -> io::Result<Pid> {
    let (program, arguments) = split_command(command)?;
    // With a group of its own, Pi can signal that group without hitting us.
    let mut command = Command::new(program);
    match command.args(arguments).env_remove(SOCKET_VARIABLE).env_remove(REPRIEVE_VARIABLE).process_group(0).spawn() {
        Ok(pi) => Ok(Pid::from_u32(pi.id())),
        Err(error) => Err(io::Error::new(error.kind(), format!("{}: {error}", program.display()))),
    }
}

/// The pipes are Pi's now. Held here too, they would not close when it exits.
fn release_pipes() -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    Ok(dup2_stdin(&null).and(dup2_stdout(&null)).and(dup2_stderr(&null))?)
}

#[cfg(target_os = "linux")]
fn become_subreaper() -> bool {
    // Started through /proc/self/exe, we would be listed as "exe".
    let _ = fs::write("/proc/self/comm", "pi-keeper");
    let us = rustix::process::getpid();
    env::var_os(TRACKING_VARIABLE).is_none() && rustix::process::set_child_subreaper(Some(us)).is_ok()
}

#[cfg(not(target_os = "linux"))]
fn become_subreaper() -> bool {
    false
}

struct Keeper {
    us: Pid,
    /// Until it is reaped, and so for as long as the pid is surely Pi's.
    pi: Option<Pid>,
    table: Table,
    /// `None` in a subreaper.
    tracker: Option<Tracker>,
    /// The leftovers that the host was last told of.
    reported: HashSet<Identity>,
    /// Of the sessions whose leftovers live on, here and in the next.
    released_tags: Vec<Tag>,
    released_trackers: Vec<Tracker>,
}

struct Reaped {
    pi: Option<Exit>,
    children_remain: bool,
}

impl Keeper {
    fn new() -> io::Result<Self> {
        let us = Pid::from_u32(process::id());
        let marker = env::var(MARKER_VARIABLE).map_err(io::Error::other)?;
        let tracker = (!become_subreaper()).then(|| Tracker::new(&marker, Some(us)));
        Ok(Self {
            us,
            pi: None,
            table: Table::new()?,
            tracker,
            reported: HashSet::new(),
            released_tags: Vec::new(),
            released_trackers: Vec::new(),
        })
    }

    fn reap(&mut self) -> Reaped {
        let mut pi = None;
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => {
                    if self.pi.take_if(|pi| pi.as_u32() == pid.as_raw_pid().cast_unsigned()).is_some() {
                        pi = Some(exit_of(status));
                    }
                }
                nothing => return Reaped { pi, children_remain: !matches!(nothing, Err(Errno::CHILD)) },
            }
        }
    }

    fn release(&mut self, leftovers: Release) {
        match leftovers {
            Release::Tagged(tag) => self.released_tags.push(tag),
            Release::Tracked { marker, leftovers } => {
                let mut tracker = Tracker::new(&marker, None);
                tracker.adopt(&read_with_markers(&mut self.table).only(is_among(&leftovers)));
                self.released_trackers.push(tracker);
            }
        }
    }

    /// All processes, and the members among them that no tracker has released.
    fn read(&mut self) -> (Processes<'_>, Processes<'_>) {
        let all = if self.tracker.is_some() || !self.released_trackers.is_empty() {
            read_with_markers(&mut self.table)
        } else {
            self.table.read(ProcessesToUpdate::All, ProcessRefreshKind::nothing())
        };
        let members = match &mut self.tracker {
            Some(tracker) => tracker.members(&all),
            None => all.family(|process| process.pid() == self.us),
        };
        let released: Vec<_> = self.released_trackers.iter_mut().map(|tracker| tracker.members(&all)).collect();
        let is_kept = |pid| pid != self.us && !released.iter().any(|family| family.has(pid));
        (all, members.only(|process| is_kept(process.pid())))
    }

    fn leftovers(&mut self) -> Vec<Process> {
        let pi = self.pi;
        // Most receipts have no leftovers, and should not wait for a reading of the whole table.
        let has_adopted_nothing =
            || children(self.us).is_some_and(|children| children.iter().all(|pid| Some(*pid) == pi));
        let leftovers = if self.tracker.is_none() && has_adopted_nothing() {
            Processes::default()
        } else {
            let orphans = self.read().1.without_family(|process| Some(process.pid()) == pi);
            orphans.only(|process| process.status() != ProcessStatus::Zombie)
        };
        let described = leftovers.describe();
        self.reported = leftovers.iter().map(Identity::of).collect();
        described
    }

    fn memory_bytes(&mut self) -> u64 {
        self.table.memory_bytes(self.pi.as_slice())
    }

    async fn end(&mut self, spared: &HashSet<Identity>) {
        let file = env::var_os(REPRIEVE_VARIABLE);
        let deadline = Instant::now() + REPRIEVE;
        let is_reprieved = || Instant::now() < deadline && file.as_ref().is_some_and(|file| is_locked(Path::new(file)));
        let mut is_first_look = true;
        let mut was_reprieved = false;
        sweep(|| {
            // The first look is for SIGTERM, which Pi gets in any case.
            was_reprieved |= !std::mem::take(&mut is_first_look) && is_reprieved();
            self.targets(spared, if was_reprieved { self.pi } else { None })
        })
        .await;
        if was_reprieved {
            while self.reap().pi.is_none() && self.pi.is_some() && is_reprieved() {
                sleep(REPRIEVE_POLL).await;
            }
            sweep(|| self.targets(spared, None)).await;
        }
    }

    fn targets(&mut self, spared: &HashSet<Identity>, reprieved: Option<Pid>) -> Targets {
        if !self.reap().children_remain && self.tracker.is_none() {
            return Targets::default();
        }
        let us = self.us;
        let released = self.released_tags.clone();
        let is_released = |pid| released.iter().any(|tag| tag.is_on(pid));
        let (all, members) = self.read();
        let doomed =
            members.without_family(|process| spared.contains(&Identity::of(process)) || is_released(process.pid()));
        let mut targets = Targets::new(&all, &doomed.only(|process| Some(process.pid()) != reprieved));
        // A process that keeps forking into new sessions has moved on by the time that the table is read.
        targets
            .add_newborn(children(us).into_iter().flatten().filter(|child| !all.has(*child) && !is_released(*child)));
        targets
    }
}

fn exit_of(status: WaitStatus) -> Exit {
    const NAMES: [(Signal, &str); 11] = [
        (Signal::ABORT, "SIGABRT"),
        (Signal::BUS, "SIGBUS"),
        (Signal::FPE, "SIGFPE"),
        (Signal::HUP, "SIGHUP"),
        (Signal::ILL, "SIGILL"),
        (Signal::INT, "SIGINT"),
        (Signal::KILL, "SIGKILL"),
        (Signal::QUIT, "SIGQUIT"),
        (Signal::SEGV, "SIGSEGV"),
        (Signal::TERM, "SIGTERM"),
        (Signal::TRAP, "SIGTRAP"),
    ];
    let Some(number) = status.terminating_signal() else {
        return Exit::Code(status.exit_status().expect("we wait for exits and deaths by signal alone"));
    };
    let named = NAMES.iter().find(|(signal, _)| signal.as_raw() == number);
    Exit::Signal(named.map_or_else(|| format!("signal {number}"), |(_, name)| (*name).to_owned()))
}
