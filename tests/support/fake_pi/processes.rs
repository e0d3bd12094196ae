//! The processes that a child's shell commands might start. Each is this program again.
//!
//! | Kind | What it is |
//! |---|---|
//! | `child` | Stays a child of Pi, as an MCP server does |
//! | `bare` | The same, in a session of its own and with an empty environment |
//! | `daemon` | An orphan in a session of its own, which ignores SIGTERM |
//! | `noisy` | A daemon that holds Pi's stdout and stderr, and keeps printing |
//! | `forker` | A daemon that keeps starting daemons |
//! | `hopper` | A daemon that keeps starting its successor and exiting. Unix only |
//!
//! None outlives the file that it marks, so a test that fails leaves nothing behind.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::{self, Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{env, thread};

pub const SUBCOMMAND: &str = "play";
pub const TICK: Duration = Duration::from_millis(5);
/// Longer than any deadline in the tests.
pub const LIFETIME: Duration = Duration::from_secs(120);
const PAUSE: Duration = Duration::from_millis(50);
const MAX_FORKS: usize = 100;
/// Plays the shell that starts a daemon and exits.
const SHELL_OF: &str = "shell-of-";
const SUCCESSOR: &str = "successor";

static LOCKS: Mutex<Vec<File>> = Mutex::new(Vec::new());

fn append_line(path: &str, line: impl ToString) {
    let mut file = File::options().create(true).append(true).open(path).unwrap();
    file.write_all(format!("{}\n", line.to_string()).as_bytes()).unwrap();
}

/// A lock shows that a process lives, with no confusion from zombies or from a pid that was reused.
pub fn mark(path: &str) {
    let lock =
        File::options().create(true).truncate(false).read(true).write(true).open(format!("{path}.lock")).unwrap();
    lock.lock_shared().unwrap();
    LOCKS.lock().unwrap().push(lock);
    append_line(path, process::id());
}

fn command(kind: &str, path: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([SUBCOMMAND, kind, path]).stdin(Stdio::null());
    if !kind.ends_with("noisy") {
        command.stdout(Stdio::null()).stderr(Stdio::null());
    }
    command
}

pub fn run(command: Vec<String>) {
    let arguments = command[1..].iter().map(|argument| argument.replace("[[", "<<").replace("]]", ">>"));
    let status = Command::new(&command[0]).args(arguments).stdin(Stdio::null()).stdout(Stdio::null()).status();
    assert!(status.unwrap().success());
}

pub fn spawn(kind: &str, path: &str) {
    match kind {
        "child" => drop(command(kind, path).spawn().unwrap()),
        "bare" => drop(command(kind, path).env_clear().spawn().unwrap()),
        _ => assert!(command(&format!("{SHELL_OF}{kind}"), path).status().unwrap().success()),
    }
}

pub fn play(kind: &str, path: &str) {
    if let Some(kind) = kind.strip_prefix(SHELL_OF) {
        return drop(command(kind, path).spawn().unwrap());
    }
    #[cfg(unix)]
    if kind != "child" {
        rustix::process::setsid().unwrap();
        survive_sigterm("");
    }
    if kind == SUCCESSOR {
        return hop(path, Stdio::inherit());
    }
    mark(path);
    let (born, mut forks) = (Instant::now(), 0..MAX_FORKS);
    while Path::new(path).exists() && born.elapsed() < LIFETIME {
        match kind {
            "hopper" => return hop(path, LOCKS.lock().unwrap().remove(0).into()),
            "noisy" => crate::print(b"still here\n"),
            "forker" if forks.next().is_some() => spawn("daemon", path),
            _ => {}
        }
        thread::sleep(PAUSE);
    }
}

/// The lock passes from each to the next as its stdin, so that it is held without a gap.
fn hop(path: &str, lock: Stdio) {
    let marked = Path::new(path).metadata().and_then(|file| file.modified());
    if marked.is_ok_and(|time| time.elapsed().unwrap_or_default() < LIFETIME) {
        drop(command(SUCCESSOR, path).stdin(lock).spawn().unwrap());
    }
}

#[cfg(unix)]
pub fn survive_sigterm(log: &str) {
    use tokio::signal::unix::{SignalKind, signal};

    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    let mut sigterms = runtime.block_on(async { signal(SignalKind::terminate()) }).unwrap();
    let log = log.to_owned();
    thread::spawn(move || {
        while runtime.block_on(sigterms.recv()).is_some() && !log.is_empty() {
            append_line(&log, "SIGTERM");
        }
    });
}

#[cfg(windows)]
pub fn survive_sigterm(_log: &str) {}

#[cfg(windows)]
pub fn has_console_window() -> bool {
    // SAFETY: the call takes no arguments.
    !unsafe { windows_sys::Win32::System::Console::GetConsoleWindow() }.is_null()
}
