//! The little that we ask of git.

mod record;
mod worktree;

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

pub use record::{Isolation, Worktree};
use tokio::process::Command;
use tokio::time::timeout;
pub use worktree::{Work, plan_worktree};

use crate::error::{Error, Result};
use crate::text::one_line;

/// Enough to check out a very large repository.
const PATIENCE: Duration = Duration::from_secs(600);
const REASON_BYTES: usize = 400;

/// Runs git in `dir` and returns what it printed.
pub async fn run(dir: &Path, args: &[&str]) -> Result<Vec<u8>> {
    let mut command = Command::new("git");
    command.arg("--no-optional-locks").arg("-C").arg(dir).args(args).stdin(Stdio::null()).kill_on_drop(true);
    // Inside a git hook these name a repository, and would win over `dir`.
    command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    #[cfg(windows)]
    command.creation_flags(windows_sys::Win32::System::Threading::CREATE_NO_WINDOW);
    let reason = match timeout(PATIENCE, command.output()).await {
        Ok(Ok(output)) if output.status.success() => return Ok(output.stdout),
        Ok(Ok(output)) => one_line(&String::from_utf8_lossy(&output.stderr), REASON_BYTES),
        Ok(Err(error)) => format!("git could not be started ({error}). Install it, or put it on PATH."),
        Err(_) => format!("it did not finish within {}", humantime::format_duration(PATIENCE)),
    };
    Err(Error::Git { command: one_line(&args.join(" "), REASON_BYTES), reason })
}

async fn line(dir: &Path, args: &[&str]) -> Result<String> {
    Ok(String::from_utf8_lossy(&run(dir, args).await?).trim_end_matches('\n').to_owned())
}
