//! A scratch home whose config names the fake child. `tests/support/fake_pi/main.rs` lists its directives.

use std::env::{self, consts::EXE_SUFFIX};
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use sysinfo::{Pid, ProcessesToUpdate, System};
use tempfile::TempDir;

/// Only a test that fails waits this long, so it can suit the busiest machine.
const DEADLINE: Duration = Duration::from_secs(60);
/// Windows cannot start programs without these.
const INHERITED: [&str; 4] = ["PATH", "PATHEXT", "SystemRoot", "ComSpec"];

pub fn host_program() -> PathBuf {
    dunce::canonicalize(env!("CARGO_BIN_EXE_pi-subagent-host")).unwrap()
}

pub fn fake_pi() -> PathBuf {
    let program = host_program().with_file_name("examples").join(format!("fake_pi{EXE_SUFFIX}"));
    assert!(program.exists(), "`cargo test --test cli` does not build the fake child. Run `cargo build --examples`.");
    program
}

#[track_caller]
pub fn wait_until(what: &str, is_so: impl FnMut() -> bool) {
    wait_within(DEADLINE, what, is_so);
}

#[track_caller]
fn wait_within(deadline: Duration, what: &str, mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

pub fn with_process<T>(pid: u32, action: impl FnOnce(&sysinfo::Process) -> T) -> T {
    let (mut system, pid) = (System::new().unwrap(), Pid::from_u32(pid));
    system.refresh_processes(ProcessesToUpdate::Some(&[pid]), true);
    action(system.process(pid).expect("the process lives"))
}

/// Commands run in its root, where the fake child's relative paths lead too.
pub struct Scratch {
    root: PathBuf,
    _removed_on_drop: TempDir,
}

impl Scratch {
    pub fn new() -> Self {
        Self::with_config(json!({}))
    }

    pub fn with_config(config: Value) -> Self {
        let directory = TempDir::new().unwrap();
        let scratch = Self { root: dunce::canonicalize(&directory).unwrap(), _removed_on_drop: directory };
        scratch.configure(config);
        scratch
    }

    /// Replaces the config. `piCommand` is the fake child unless it is given.
    pub fn configure(&self, mut config: Value) {
        config.as_object_mut().unwrap().entry("piCommand").or_insert(json!([fake_pi()]));
        self.write("agent/pi-subagent-host/config.json", config.to_string());
    }

    /// The agent folder is `agent`.
    pub fn path(&self, relative: &str) -> PathBuf {
        relative.split('/').fold(self.root.clone(), |path, name| path.join(name)).components().collect()
    }

    pub fn write(&self, relative: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// The host with these arguments, in a clean environment.
    pub fn command(&self, arguments: &[&str]) -> Command {
        self.command_of(&host_program(), arguments)
    }

    pub fn command_of(&self, program: &Path, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&self.root).env_clear();
        command.envs(INHERITED.iter().filter_map(|name| Some((name, env::var_os(name)?))));
        command.envs(["HOME", "USERPROFILE", "TMPDIR", "TEMP"].map(|name| (name, &self.root)));
        command.env("PI_CODING_AGENT_DIR", self.path("agent"));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs the host to its end.
    #[track_caller]
    pub fn host(&self, arguments: &[&str]) -> Finished {
        Running::start(&mut self.command(arguments)).finish()
    }

    /// The processes that marked this file, for the directives `mark` and `spawn`.
    pub fn marked(&self, relative: &str) -> Marked {
        Marked(self.path(relative))
    }
}

/// A process that is killed if the test ends first.
pub struct Running(pub Child);

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }

    #[track_caller]
    pub fn finish(self) -> Finished {
        self.finish_within(DEADLINE)
    }

    #[track_caller]
    pub fn finish_within(mut self, deadline: Duration) -> Finished {
        let stdout = self.0.stdout.take().map(|pipe| thread::spawn(|| std::io::read_to_string(pipe).unwrap()));
        let stderr = self.0.stderr.take().map(|pipe| thread::spawn(|| std::io::read_to_string(pipe).unwrap()));
        wait_within(deadline, "the host exits", || self.0.try_wait().unwrap().is_some());
        let [stdout, stderr] = [stdout, stderr].map(|reader| {
            wait_until("the host's output ends", || reader.as_ref().is_none_or(|reader| reader.is_finished()));
            reader.map(|reader| reader.join().unwrap()).unwrap_or_default()
        });
        Finished { code: self.0.wait().unwrap().code(), stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    /// A receipt, less its status line, its note on what the child did, and the last line end.
    #[track_caller]
    pub fn body(&self) -> String {
        let (_, body) = self.stdout.split_once('\n').expect("a receipt has a status line");
        let body: String = body.split_inclusive('\n').filter(|line| !line.starts_with("[Did: ")).collect();
        body.strip_suffix('\n').unwrap_or(&body).to_owned()
    }

    /// The path in a receipt's status line.
    #[track_caller]
    pub fn session(&self) -> &str {
        let path = self.stdout.lines().next().and_then(|line| line.split_once(" session=")?.1.strip_suffix(']'));
        path.unwrap_or_else(|| panic!("the receipt names no session: {self:#?}"))
    }
}

pub struct Marked(PathBuf);

impl Marked {
    pub fn pids(&self) -> Vec<u32> {
        fs::read_to_string(&self.0).unwrap_or_default().lines().map(|pid| pid.parse().unwrap()).collect()
    }

    /// Waits for the first process, and gives its pid.
    #[track_caller]
    pub fn started(&self) -> u32 {
        wait_until(&format!("{} is marked", self.0.display()), || !self.pids().is_empty());
        self.pids()[0]
    }

    /// Whether any of them lives. One must have started.
    pub fn lives(&self) -> bool {
        matches!(File::open(self.0.with_added_extension("lock")).unwrap().try_lock(), Err(TryLockError::WouldBlock))
    }
}
