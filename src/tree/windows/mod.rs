//! A tree on Windows: a Job Object that ends its members when its handle closes.
//!
//! Pi is created suspended and runs only once it is in the job, so nothing that it starts is
//! outside. The job allows no breakaway. Windows has no SIGTERM: Pi's chance to save is the abort
//! and the end of input that come before [`Tree::end`].

mod job;

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate};
use tokio::process::Child;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use windows_sys::Win32::System::Threading::{CREATE_NO_WINDOW, CREATE_SUSPENDED};

use super::table::{Identity, Processes, Table};
use super::{
    END_DEADLINE, Exit, Leftovers, Pipes, Process, REPRIEVE, REPRIEVE_VARIABLE, Spawn, is_locked, split_command,
};
pub(super) use job::{JobObject, command_line, resume};

/// Killing only begins a process's end, so we look again after this long.
pub(super) const PAUSE: Duration = Duration::from_millis(10);
/// Serves a hidden console, which a leftover may share with Pi, and exits with its last client.
const CONSOLE_HOST: &str = "conhost.exe";

/// The leftovers of one session of a worker, which outlive the tree.
#[derive(Debug)]
pub struct Release(pub(super) Arc<JobObject>);

/// Has the interface of the Unix `Tree`, where it is documented.
#[derive(Debug)]
pub struct Tree {
    job: JobObject,
    /// Pi, or the `cmd.exe` that runs its shim. This handle keeps `pid` from being given out again.
    child: Child,
    pid: Pid,
    table: Table,
    reported: HashSet<Identity>,
    released: Vec<Release>,
    reprieve: Option<PathBuf>,
}

impl Tree {
    pub fn spawn(spawn: &Spawn) -> io::Result<(Self, Pipes)> {
        let (program, arguments) = split_command(&spawn.command)?;
        // The standard library quotes for `pi.cmd`, but looks for `pi.exe` alone.
        let path = spawn.env.iter().find_map(|(name, value)| name.eq_ignore_ascii_case("PATH").then_some(value));
        let program = which::which_in(program, path, &spawn.cwd)
            .map_err(|error| io::Error::new(io::ErrorKind::NotFound, format!("{}: {error}", program.display())))?;

        let (job, table) = (JobObject::new()?, Table::new()?);
        let mut command = spawn.prepare(program);
        command.args(arguments).creation_flags(CREATE_SUSPENDED | CREATE_NO_WINDOW).kill_on_drop(true);
        job::withhold_own_stdio();
        let mut child = command.spawn()?;
        let pid = Pid::from_u32(child.id().expect("it has not been waited for"));
        job.add(pid)?;
        resume(pid)?;
        let pipes = Pipes::take(&mut child);
        Ok((
            Self {
                job,
                child,
                pid,
                table,
                reported: HashSet::new(),
                released: Vec::new(),
                reprieve: spawn.env.get(REPRIEVE_VARIABLE).map(PathBuf::from),
            },
            pipes,
        ))
    }

    pub async fn exited(&mut self) -> Exit {
        match self.child.wait().await {
            Ok(status) => Exit::Code(status.code().expect("every exit has a code on Windows")),
            Err(error) => Exit::Lost(error.to_string()),
        }
    }

    pub async fn leftovers(&mut self) -> Vec<Process> {
        let leftovers = members(&self.job, &mut self.table).without_family(|process| process.pid() == self.pid);
        self.reported = leftovers.iter().map(Identity::of).collect();
        leftovers.describe()
    }

    /// Counts Pi's descendants too, since behind a shim Pi is one of them.
    pub async fn memory_bytes(&mut self) -> u64 {
        let family = members(&self.job, &mut self.table).family(|process| process.pid() == self.pid);
        let pids: Vec<_> = family.iter().map(sysinfo::Process::pid).collect();
        self.table.memory_bytes(&pids)
    }

    pub async fn release(&mut self, leftovers: Release) {
        self.released.push(leftovers);
    }

    pub async fn end(mut self, leftovers: Leftovers) {
        if leftovers == Leftovers::End {
            self.reported.clear();
        }
        for Release(job) in &self.released {
            self.reported.extend(members(job, &mut self.table).iter().map(Identity::of));
        }
        let _ = timeout(REPRIEVE, self.outwait_reprieve()).await;
        let ended = if self.reported.is_empty() { self.job.kill_all() } else { Ok(()) };
        if timeout(END_DEADLINE, self.kill_unreported()).await.is_err() {
            tracing::warn!("a child's processes are slow to end");
        }
        let released = if self.reported.is_empty() { Ok(()) } else { self.job.release() };
        if let Err(error) = ended.and(released) {
            tracing::warn!(%error, "could not end a child's job in good order");
        }
    }

    /// Meanwhile all else is killed. Behind a shim, Pi is the child of the process that we started.
    async fn outwait_reprieve(&mut self) {
        let Some(file) = self.reprieve.clone() else { return };
        let look = |file: PathBuf| spawn_blocking(move || is_locked(&file));
        while look(file.clone()).await.unwrap_or(false) && matches!(self.child.try_wait(), Ok(None)) {
            let others = members(&self.job, &mut self.table)
                .without_family(|process| self.reported.contains(&Identity::of(process)));
            let is_shim = others
                .iter()
                .any(|process| process.pid() == self.pid && process.name().eq_ignore_ascii_case("cmd.exe"));
            let is_pi =
                |process: &sysinfo::Process| process.pid() == self.pid || is_shim && process.parent() == Some(self.pid);
            for process in others.only(|process| !is_pi(process)).describe() {
                let _ = self.job.kill(Pid::from_u32(process.pid));
            }
            sleep(PAUSE).await;
        }
    }

    async fn kill_unreported(&mut self) {
        loop {
            let is_reported = |process: &_| self.reported.contains(&Identity::of(process));
            let doomed = members(&self.job, &mut self.table).without_family(is_reported).describe();
            if doomed.is_empty() {
                return;
            }
            for process in doomed {
                // This fails for a process that is on its way out already.
                let _ = self.job.kill(Pid::from_u32(process.pid));
            }
            sleep(PAUSE).await;
        }
    }
}

pub(super) fn members<'a>(job: &JobObject, table: &'a mut Table) -> Processes<'a> {
    let pids = job.members().inspect_err(|error| tracing::warn!(%error, "could not list a child's processes"));
    let members = table.read(ProcessesToUpdate::Some(&pids.unwrap_or_default()), ProcessRefreshKind::nothing());
    members.only(|process| !process.name().eq_ignore_ascii_case(CONSOLE_HOST))
}

#[cfg(test)]
mod tests {
    use std::env;

    use tokio::io::AsyncReadExt;

    use super::*;

    #[tokio::test]
    async fn a_tree_takes_memory_until_it_is_dropped() {
        let spawn = Spawn { command: vec!["cmd".into()], cwd: env::temp_dir(), env: env::vars().collect() };
        let (mut tree, mut pipes) = Tree::spawn(&spawn).unwrap();
        pipes.stdout.read_u8().await.unwrap();
        assert!(tree.memory_bytes().await > 0);

        drop(tree);
        timeout(Duration::from_secs(60), pipes.stdout.read_to_end(&mut Vec::new())).await.unwrap().unwrap();
    }
}
