//! The sandbox process: one thread reads the host, one runs the script, and one watches the clock.

use std::env;
use std::fs::File;
use std::io::{self, BufRead, Write};
use std::process::{self, ExitCode};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, SystemTime};

use super::FromSandbox;
use super::engine::{self, Link};

/// The most that a script may compute between two awaited calls.
const COMPUTE_LIMIT: Duration = Duration::from_secs(10);
/// Ticks are counted instead of reading a clock, so that a suspended machine uses up no time.
const TICK: Duration = Duration::from_millis(100);

/// Names the file whose modification time is the run's last sign of life.
pub const SIGN_OF_LIFE_VARIABLE: &str = "PI_SUBAGENT_SIGN_OF_LIFE";
/// The children of a dead host take a moment to end, and what they write until then is the run's own work.
const CHILDREN_END_WITHIN: Duration = Duration::from_millis(100);

static WAITING: AtomicBool = AtomicBool::new(false);
static TICKS: AtomicU32 = AtomicU32::new(0);

struct Pipes(mpsc::Receiver<String>);

impl Link for Pipes {
    fn send(&self, line: &str) {
        write_line(line);
    }

    fn receive(&self) -> String {
        WAITING.store(true, Relaxed);
        let line = self.0.recv().unwrap_or_else(|_| process::exit(0));
        TICKS.store(0, Relaxed);
        WAITING.store(false, Relaxed);
        line
    }
}

pub fn main() -> ExitCode {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let _ = io::stdin().lock().lines().map_while(Result::ok).try_for_each(|line| sender.send(line));
        // The host is gone, and the script may be in a loop that would never notice.
        note_the_time_of_death();
        process::exit(0);
    });
    let script = thread::Builder::new().stack_size(engine::THREAD_STACK_BYTES);
    let script = match script.spawn(|| engine::run(Pipes(receiver)).unwrap_or_else(fail)) {
        Ok(script) => script,
        Err(error) => {
            fail(format!("Could not start the script's thread: {error}."));
            return ExitCode::FAILURE;
        }
    };
    while !script.is_finished() {
        thread::sleep(TICK);
        if !WAITING.load(Relaxed) && TICK * TICKS.fetch_add(1, Relaxed) >= COMPUTE_LIMIT {
            fail(format!(
                "The script computed for more than {} s without awaiting an agent. Look for an endless loop.",
                COMPUTE_LIMIT.as_secs()
            ));
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

/// A host that ends in good order kills this process first. So only this process can tell a resume when
/// a host died, and with that which changes in a repository came afterwards.
fn note_the_time_of_death() {
    thread::sleep(CHILDREN_END_WITHIN);
    if let Some(path) = env::var_os(SIGN_OF_LIFE_VARIABLE) {
        // Without it a resume goes by an earlier time, and replays less.
        let _ = File::options().write(true).open(path).and_then(|file| file.set_modified(SystemTime::now()));
    }
}

fn fail(reason: String) {
    write_line(&FromSandbox::Failed(reason).to_line());
}

/// A failure means that the host is gone, which the reading thread acts on.
fn write_line(line: &str) {
    let _ = writeln!(io::stdout().lock(), "{line}");
}
