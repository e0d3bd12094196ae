//! The processes of a session, in a Job Object of their own inside the worker's.
//!
//! Windows has no `exec`, so the prefix stays as the command's parent. It does not enter the job itself: Node keeps
//! some of its children in a job and others not, and a job can be nested in only one place.

use std::ffi::OsString;
use std::io;
use std::os::windows::process::CommandExt;
use std::process::{self, Command};
use std::sync::Arc;
use std::thread::sleep;
use std::time::Instant;

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate};
use uuid::Uuid;
use windows_sys::Win32::System::Threading::{CREATE_NO_WINDOW, CREATE_SUSPENDED};

use super::{JOIN, Members};
use crate::tree::table::{Table, is_among};
use crate::tree::windows::{JobObject, PAUSE, command_line, members, resume};
use crate::tree::{END_DEADLINE, Process, Release, split_command};

pub struct Joined {
    name: String,
    job: Arc<JobObject>,
}

impl Joined {
    pub fn new() -> io::Result<Self> {
        let name = format!("pi-session-{}", Uuid::new_v4().simple());
        Ok(Self { job: Arc::new(JobObject::named(name.as_ref())?), name })
    }
}

impl Members for Joined {
    fn arguments(&self) -> [String; 2] {
        [JOIN.to_owned(), self.name.clone()]
    }

    fn leftovers(&self) -> io::Result<Vec<Process>> {
        let (mut own_table, mut whole_table) = (Table::new()?, Table::new()?);
        let members = members(&self.job, &mut own_table);
        if members.iter().next().is_none() {
            return Ok(Vec::new());
        }
        let all = whole_table.read(ProcessesToUpdate::All, ProcessRefreshKind::nothing());
        let has_its_prefix =
            |process: &sysinfo::Process| all.parent_of(process).is_some_and(|parent| !members.has(parent.pid()));
        Ok(members.clone().without_family(has_its_prefix).describe())
    }

    fn end(&self, spared: &[Process]) -> io::Result<()> {
        if spared.is_empty() {
            self.job.kill_all()?;
        }
        let (mut table, began) = (Table::new()?, Instant::now());
        while began.elapsed() < END_DEADLINE {
            let doomed = members(&self.job, &mut table).without_family(is_among(spared)).describe();
            if doomed.is_empty() {
                return Ok(());
            }
            // This fails for a process that is on its way out already.
            doomed.iter().for_each(|process| drop(self.job.kill(Pid::from_u32(process.pid))));
            sleep(PAUSE);
        }
        Err(io::ErrorKind::TimedOut.into())
    }

    fn release(&self, _leftovers: &[Process]) -> Release {
        Release(Arc::clone(&self.job))
    }
}

/// Exits with the command's code, and so returns only if that cannot be run.
pub fn run_as_member(name: &OsString, command: &[OsString]) -> io::Error {
    match run_in_job(name, command) {
        Ok(code) => process::exit(code),
        Err(error) => error,
    }
}

fn run_in_job(name: &OsString, command: &[OsString]) -> io::Result<i32> {
    let (program, _) = split_command(command)?;
    let (session, tether) = (JobObject::open(name)?, JobObject::tether()?);
    let program = which::which(program)
        .map_err(|error| io::Error::new(io::ErrorKind::NotFound, format!("{}: {error}", program.display())))?;
    let line = command_line();
    let mut child = Command::new(program)
        .raw_arg(arguments_in(&line, &name.to_string_lossy()))
        .creation_flags(CREATE_SUSPENDED | CREATE_NO_WINDOW)
        .spawn()?;
    let pid = Pid::from_u32(child.id());
    if let Err(error) = session.add(pid).and_then(|()| tether.add(pid)).and_then(|()| resume(pid)) {
        let _ = child.kill();
        return Err(error);
    }
    let status = child.wait()?;
    tether.release()?;
    Ok(status.code().expect("every exit has a code on Windows"))
}

/// What follows the program, as it was written: `cmd.exe` has rules of its own for quotes.
fn arguments_in<'a>(line: &'a str, name: &str) -> &'a str {
    let command = line.split_once(&format!("{name} -- ")).unwrap_or_default().1;
    let rest = command.strip_prefix('"').map_or_else(|| command.split_once(' '), |quoted| quoted.split_once('"'));
    rest.unwrap_or_default().1.trim_start()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_arguments_are_handed_on_as_written() {
        let arguments = |command| arguments_in(&format!(r#""C:\a -- b\host.exe" join n -- {command}"#), "n").to_owned();
        assert_eq!(arguments(r#"cmd.exe /s /c "echo "a" -- b""#), r#"/s /c "echo "a" -- b""#);
        assert_eq!(arguments(r#""C:\Program Files\bash.exe" -c ls"#), "-c ls");
        assert_eq!(arguments("git"), "");
    }
}
