//! Holds a child's process tree, so that it can be ended whole whichever process dies first.
//!
//! Pi puts each shell command in a session of its own and forgets it when the command returns, so
//! no process group covers a tree. On Unix a keeper process stands between the host and Pi. On
//! Windows a Job Object does that work. Both offer the same [`Tree`], and neither knows anything
//! of what Pi says on its pipes. `docs/platforms.md` has the limits of each.

pub mod effort;
pub mod json_lines;
mod subtree;
mod table;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{env, io};

use serde::{Deserialize, Serialize};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

#[cfg(target_os = "linux")]
pub use subtree::run_tagged;
pub use subtree::{Subtree, Subtrees, join_if_asked};
pub use table::processes_in_or_among;
#[cfg(unix)]
pub use unix::{Release, Tree, keep};
#[cfg(windows)]
pub use windows::{Release, Tree};

/// How long [`Tree::end`] waits for a tree to be gone, so that one process that cannot be killed holds up no receipt.
const END_DEADLINE: Duration = Duration::from_millis(1500);

/// Set it in a [`Spawn`]'s environment to a file that the program locks while it must not be killed.
/// When the tree ends, all else goes on time. The program is asked to end, and has [`REPRIEVE`] while the lock exists.
pub const REPRIEVE_VARIABLE: &str = "PI_SUBAGENT_REPRIEVE";
/// Pi allows the refresh of a login 15 s.
const REPRIEVE: Duration = Duration::from_secs(20);

/// Pi's lock is `<file>.lock`. If the file is a link, newer Pis lock its target and older ones the link.
fn is_locked(file: &Path) -> bool {
    [file.to_owned()].into_iter().chain(file.canonicalize()).any(|file| file.with_added_extension("lock").exists())
}

/// What becomes of the processes that [`Tree::leftovers`] last reported, and of their descendants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leftovers {
    End,
    Spare,
}

/// Not `Debug`, so that its environment cannot reach a log.
pub struct Spawn {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    pub cwd: PathBuf,
    /// The whole environment: nothing is inherited.
    pub env: BTreeMap<String, String>,
}

impl Spawn {
    fn prepare(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.cwd).env_clear().envs(&self.env);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }
}

#[derive(Debug)]
pub struct Pipes {
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
}

impl Pipes {
    fn take(child: &mut Child) -> Self {
        match (child.stdin.take(), child.stdout.take(), child.stderr.take()) {
            (Some(stdin), Some(stdout), Some(stderr)) => Self { stdin, stdout, stderr },
            _ => unreachable!("`Spawn::prepare` pipes all three"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    /// The process chose this itself, so it may hold any character.
    pub name: String,
}

/// How Pi ended. Its text completes the sentence "The child ...".
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Exit {
    #[error("exited with code {0}")]
    Code(i32),
    #[error("was killed by {0}")]
    Signal(String),
    #[error("could not be started: {0}")]
    NotStarted(String),
    /// Only its session ended, for a reason that would have ended a Pi of its own.
    #[error("was ended by {0}")]
    EndedBy(String),
    /// Its fate cannot be known, because whatever watched it failed.
    #[error("was lost: {0}")]
    Lost(String),
}

/// A path that starts this program again. On Linux it is this very build, even after the file was replaced.
pub fn own_program() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { env::current_exe() }
}

fn split_command(command: &[OsString]) -> io::Result<(&OsString, &[OsString])> {
    command.split_first().ok_or_else(|| io::Error::new(io::ErrorKind::InvalidInput, "the command is empty"))
}
