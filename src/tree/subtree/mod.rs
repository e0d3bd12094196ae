//! The part of a shared worker's tree that belongs to one session.
//!
//! The worker starts each process of a session through that session's prefix, which makes it a member.
//!
//! | Module | A member | Where |
//! |---|---|---|
//! | `tagged` | Has the session's tag | Linux |
//! | `tracked` | Is found by tracking the session's marker | macOS, and Linux where tags do not work |
//! | `joined` | Is in the session's Job Object | Windows |

#[cfg(windows)]
mod joined;
#[cfg(target_os = "linux")]
mod tagged;
#[cfg(unix)]
mod tracked;

use std::ffi::OsString;
use std::process::{self, ExitCode};
use std::sync::Arc;
use std::{env, io};

use tokio::task::spawn_blocking;
use tokio::time::timeout;

#[cfg(windows)]
use self::joined::run_as_member;
#[cfg(target_os = "linux")]
pub use self::tagged::run_tagged;
#[cfg(unix)]
use self::tracked::run_as_member;
use super::{END_DEADLINE, Process, Release, Tree};

/// The first argument of a prefix that has a marker or a job.
const JOIN: &str = "join";
/// What a shell exits with when it cannot run a program.
const CANNOT_RUN: u8 = 126;

/// One way to know the processes of a session.
trait Members: Send + Sync {
    /// Arguments that make this program run the command after them as a member.
    fn arguments(&self) -> [String; 2];

    /// What members have in their environment.
    fn variable(&self) -> Option<(String, String)> {
        None
    }

    /// Blocks.
    fn leftovers(&self) -> io::Result<Vec<Process>>;

    /// Blocks.
    fn end(&self, spared: &[Process]) -> io::Result<()>;

    fn release(&self, leftovers: &[Process]) -> Release;
}

/// Divides one tree.
#[derive(Clone)]
pub struct Subtrees {
    #[cfg(unix)]
    survey: Arc<tracked::Survey>,
}

impl Subtrees {
    #[cfg(unix)]
    pub fn of(tree: &Tree) -> io::Result<Self> {
        Ok(Self { survey: tracked::Survey::of(tree)? })
    }

    #[cfg(windows)]
    pub fn of(_tree: &Tree) -> io::Result<Self> {
        Ok(Self {})
    }

    /// A new and empty one.
    pub fn add(&self) -> io::Result<Subtree> {
        #[cfg(target_os = "linux")]
        if tagged::is_possible() {
            return Subtree::of(tagged::Tagged::new(self.survey.keeper));
        }
        #[cfg(unix)]
        let members = self.survey.track();
        #[cfg(windows)]
        let members = joined::Joined::new()?;
        Subtree::of(members)
    }
}

pub struct Subtree {
    members: Arc<dyn Members>,
    /// Goes in front of each command of the session. It works for as long as this process lives.
    pub command_prefix: Vec<String>,
}

impl Subtree {
    fn of(members: impl Members + 'static) -> io::Result<Self> {
        let program = if cfg!(target_os = "linux") {
            format!("/proc/{}/exe", process::id())
        } else {
            env::current_exe()?.into_os_string().into_string().map_err(|_| io::ErrorKind::InvalidFilename)?
        };
        let command_prefix = [program].into_iter().chain(members.arguments()).chain(["--".to_owned()]).collect();
        Ok(Self { members: Arc::new(members), command_prefix })
    }

    /// For the session's environment, so that a tree within this one extends its marker.
    pub fn variable(&self) -> Option<(String, String)> {
        self.members.variable()
    }

    /// The members that no longer descend from the worker: what finished commands left behind.
    pub async fn leftovers(&self) -> Vec<Process> {
        let members = Arc::clone(&self.members);
        spawn_blocking(move || members.leftovers()).await.ok().and_then(Result::ok).unwrap_or_default()
    }

    /// For [`Tree::release`].
    pub fn release(&self, leftovers: &[Process]) -> Release {
        self.members.release(leftovers)
    }

    /// Ends the members and their descendants, but for the families of `spared`.
    pub async fn end(self, spared: Vec<Process>) {
        let ending = spawn_blocking(move || self.members.end(&spared));
        if !matches!(timeout(END_DEADLINE, ending).await, Ok(Ok(Ok(())))) {
            tracing::warn!("a session's processes may not have ended yet");
        }
    }
}

/// Runs the command, if this process was started as a prefix.
/// No parser may see its arguments, since on Windows they are handed on as they were written.
pub fn join_if_asked() -> Option<ExitCode> {
    let arguments: Vec<OsString> = env::args_os().skip(1).collect();
    let [first, name, dashes, command @ ..] = &arguments[..] else { return None };
    (first == JOIN && dashes == "--").then(|| cannot_run(run_as_member(name, command)))
}

fn cannot_run(error: io::Error) -> ExitCode {
    eprintln!("{error}");
    ExitCode::from(CANNOT_RUN)
}

/// Replaces this process with the command, and so returns only if that cannot be run.
#[cfg(unix)]
fn exec(command: &[OsString], variable: Option<(&str, &OsString)>) -> io::Error {
    use std::os::unix::process::CommandExt;
    let (program, arguments) = match super::split_command(command) {
        Ok(parts) => parts,
        Err(error) => return error,
    };
    let error = process::Command::new(program).args(arguments).envs(variable).exec();
    io::Error::new(error.kind(), format!("{}: {error}", program.display()))
}
