//! Runs git under a keeper, so that it and its hooks end when we say so, and when we die.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, future};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::files::path_from;
use crate::budget::suffix;
use crate::error::{Error, Result};
use crate::text::one_line;
#[cfg(not(test))]
use crate::tree::Tree;
use crate::tree::{Exit, Leftovers, Pipes, Spawn};
#[cfg(test)]
use unkept::Tree;

/// Enough to check out a very large repository.
pub const PATIENCE: Duration = Duration::from_secs(600);
/// How long a cancelled run waits for tidying up.
const GRACE: Duration = Duration::from_secs(2);
const REASON_BYTES: usize = 400;
const STDERR_BYTES: usize = 64 << 10;
/// Inside a git hook these name a repository, and would win over the folder that we name.
const LOCATING_VARIABLES: [&str; 4] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"];
/// An alias that runs its arguments as a program, with no trace of the git that started it.
/// It gives us the shell that git runs hooks with, on Windows too.
const RUN_ALIAS: &str = "alias.pi-subagent-run=!unset GIT_DIR GIT_WORK_TREE GIT_PREFIX GIT_CONFIG_PARAMETERS \
    GIT_CEILING_DIRECTORIES; exec >&2; exec";

/// Git in one folder. Dropping the future of a command ends the command too, but does not wait for that.
#[derive(Clone)]
pub struct Git {
    folder: PathBuf,
    settings: Vec<&'static str>,
    variables: BTreeMap<String, String>,
    cancel: CancellationToken,
}

/// A command that ran to its end, well or not.
pub struct Output {
    pub code: i32,
    pub stdout: Vec<u8>,
    /// Only its end, if it was long.
    pub stderr: Vec<u8>,
}

impl Git {
    /// For the repository that `folder` lies in.
    pub fn around(folder: &Path, cancel: &CancellationToken) -> Self {
        Self { folder: folder.to_owned(), settings: Vec::new(), variables: BTreeMap::new(), cancel: cancel.clone() }
    }

    /// For the repository whose top is `folder`. If it has lost its `.git`, one further up is not taken for it.
    pub fn at_top(folder: &Path, cancel: &CancellationToken) -> Self {
        Self::around(folder, cancel).with_variable("GIT_CEILING_DIRECTORIES", folder.parent().unwrap_or(folder))
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn with_settings(mut self, settings: &[&'static str]) -> Self {
        self.settings.extend(settings);
        self
    }

    pub fn with_variable(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.insert(name.to_owned(), value.as_ref().to_string_lossy().into_owned());
        self
    }

    /// What git printed.
    pub async fn run(&self, args: &[&str]) -> Result<Vec<u8>> {
        self.feed(args, &[]).await
    }

    pub async fn feed(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let output = self.output(args, input).await?;
        if output.code == 0 { Ok(output.stdout) } else { Err(output.into_error(args)) }
    }

    pub async fn line(&self, args: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run(args).await?).trim_end_matches('\n').to_owned())
    }

    /// The full path of one that git prints, which may be relative to its folder.
    pub async fn path(&self, args: &[&str]) -> Result<PathBuf> {
        let printed = self.run(args).await?;
        Ok(self.folder.join(path_from(printed.strip_suffix(b"\n").unwrap_or(&printed))))
    }

    /// For a command that says yes with 0 and no with 1.
    pub async fn ask(&self, args: &[&str]) -> Result<bool> {
        let output = self.output(args, &[]).await?;
        if matches!(output.code, 0 | 1) { Ok(output.code == 0) } else { Err(output.into_error(args)) }
    }

    /// The commit that `name` means, if it means one.
    pub async fn find_commit(&self, name: &str) -> Result<Option<String>> {
        let args = ["rev-parse", "--quiet", "--verify", &format!("{name}^{{commit}}")];
        let output = self.output(&args, &[]).await?;
        match output.code {
            0 => Ok(Some(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())),
            1 => Ok(None),
            _ => Err(output.into_error(&args)),
        }
    }

    /// Runs another program at the top of the repository. All that it prints counts as `stderr`.
    pub async fn run_program(&self, command: &[&str]) -> Result<Output> {
        self.clone().with_settings(&[RUN_ALIAS]).output(&[&["pi-subagent-run"], command].concat(), &[]).await
    }

    /// Makes a commit that no branch has. It needs neither the user's name nor their key.
    pub async fn commit(&self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        let mut git = self.clone();
        for role in ["AUTHOR", "COMMITTER"] {
            git = git.with_variable(&format!("GIT_{role}_NAME"), env!("CARGO_PKG_NAME"));
            git = git.with_variable(&format!("GIT_{role}_EMAIL"), "pi-subagent-host@localhost");
        }
        let mut args = vec!["commit-tree", "--no-gpg-sign", "-m", message, tree];
        args.extend(parents.iter().flat_map(|parent| ["-p", parent]));
        git.line(&args).await
    }

    /// Copies a commit from another repository on this disk, and gives it no name here.
    pub async fn fetch(&self, from: &Path, commit: &str) -> Result<()> {
        let git = self.clone().with_settings(&["protocol.file.allow=always", "protocol.version=2"]);
        let quietly = ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"];
        git.run(&[&quietly[..], &["--no-auto-gc", "--", &from.to_string_lossy(), commit]].concat()).await.map(drop)
    }

    /// When this returns, git and all that it started have ended.
    pub async fn output(&self, args: &[&str], input: &[u8]) -> Result<Output> {
        let unstarted =
            |cause| failure(args, format!("git could not be started ({cause}). Install it, or put it on PATH."));
        let cancelled = || failure(args, "it was cancelled".to_owned());
        if self.cancel.is_cancelled() {
            return Err(cancelled());
        }
        let (mut tree, pipes) = Tree::spawn(&self.spawn(args)).map_err(|error| unstarted(error.to_string()))?;
        let Pipes { mut stdin, stdout, stderr } = pipes;
        let write = async move {
            // Git may exit without reading, and then says why itself.
            let _ = stdin.write_all(input).await;
            Ok(())
        };
        let watch = async {
            let code = tokio::select! {
                exit = tree.exited() => match exit {
                    Exit::Code(code) => Ok(code),
                    Exit::NotStarted(cause) => Err(unstarted(cause)),
                    other => Err(failure(args, format!("git {other}"))),
                },
                () = self.cancel.cancelled() => Err(cancelled()),
                () = sleep(PATIENCE) => {
                    Err(failure(args, format!("it did not finish within {}", humantime::format_duration(PATIENCE))))
                }
            };
            // What a hook left running would hold the pipes open.
            tree.end(Leftovers::End).await;
            code
        };
        let (code, stdout, stderr, ()) =
            tokio::try_join!(watch, read_all(stdout, args), read_end(stderr, args), write)?;
        Ok(Output { code, stdout, stderr })
    }

    fn spawn(&self, args: &[&str]) -> Spawn {
        let mut command: Vec<OsString> = vec!["git".into(), "--no-optional-locks".into(), "-C".into()];
        command.push(self.folder.clone().into());
        command.extend(
            self.settings.iter().flat_map(|setting| ["-c", setting]).chain(args.iter().copied()).map(Into::into),
        );
        let mut env: BTreeMap<_, _> = env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .filter(|(name, _)| !LOCATING_VARIABLES.contains(&name.as_str()))
            .collect();
        env.extend(self.variables.clone());
        // Not the folder itself: git explains better than a failed spawn that it is gone.
        let cwd = self.folder.ancestors().last().unwrap_or(&self.folder).to_owned();
        Spawn { command, cwd, env }
    }
}

impl Output {
    /// The end of what it printed, where the cause of a failure usually is.
    pub fn complaint(&self) -> String {
        let printed = String::from_utf8_lossy(if self.stderr.is_empty() { &self.stdout } else { &self.stderr });
        match one_line(suffix(&printed, REASON_BYTES), REASON_BYTES) {
            nothing if nothing.is_empty() => format!("it exited with code {}", self.code),
            complaint => complaint,
        }
    }

    pub fn into_error(self, args: &[&str]) -> Error {
        failure(args, self.complaint())
    }
}

fn failure(args: &[&str], reason: String) -> Error {
    Error::Git { command: one_line(&args.join(" "), REASON_BYTES), reason }
}

async fn read_all(mut pipe: impl AsyncRead + Unpin, args: &[&str]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.read_to_end(&mut bytes).await.map(|_| bytes).map_err(|error| failure(args, error.to_string()))
}

/// A hook or a setup command may print without end.
async fn read_end(mut pipe: impl AsyncRead + Unpin, args: &[&str]) -> Result<Vec<u8>> {
    let mut end = Vec::with_capacity(2 * STDERR_BYTES);
    while pipe.read_buf(&mut end).await.map_err(|error| failure(args, error.to_string()))? > 0 {
        end.drain(..end.len().saturating_sub(STDERR_BYTES));
    }
    Ok(end)
}

/// Runs `work`, and cancels `overdue`, which it should heed, a short while after `cancel`.
pub async fn with_grace<T>(
    cancel: &CancellationToken,
    overdue: &CancellationToken,
    work: impl Future<Output = T>,
) -> T {
    let timer = async {
        cancel.cancelled().await;
        sleep(GRACE).await;
        overdue.cancel();
        future::pending().await
    };
    tokio::select! {
        done = work => done,
        never = timer => never,
    }
}

/// A keeper is this program started again, and a unit test is another program. The real-Pi tests have keepers.
#[cfg(test)]
mod unkept {
    use std::io;
    use std::process::Stdio;

    use tokio::process::{Child, Command};

    use crate::tree::{Exit, Leftovers, Pipes, Spawn};

    pub struct Tree(Child);

    impl Tree {
        pub fn spawn(spawn: &Spawn) -> io::Result<(Self, Pipes)> {
            // With a bare name, each start would copy this whole process first.
            let mut command = Command::new(which::which(&spawn.command[0]).map_err(io::Error::other)?);
            command.args(&spawn.command[1..]).env_clear().envs(&spawn.env).kill_on_drop(true);
            command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
            let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
            let pipes = Pipes {
                stdin: child.stdin.take().unwrap(),
                stdout: child.stdout.take().unwrap(),
                stderr: child.stderr.take().unwrap(),
            };
            Ok((Self(child), pipes))
        }

        pub async fn exited(&mut self) -> Exit {
            Exit::Code(self.0.wait().await.unwrap().code().unwrap())
        }

        pub async fn end(mut self, _leftovers: Leftovers) {
            let _ = self.0.kill().await;
        }
    }
}
