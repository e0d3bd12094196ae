//! Worktrees of real repositories, with shell commands for the user and the child.

mod apart;
mod applying;
mod bases;
mod making;
mod random;
mod undoing;
mod using;

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::*;
use crate::error::Result;
use crate::store::AgentDir;

const FIRST_COMMIT: &str = "git init -q -b main; seq 20 > a; echo b > b; mkdir src; echo c > src/c
    printf '*.log\nbuild/\n' > .gitignore; git add .; git commit -qm first";
const SUBMODULE: &str = "git init -q ../lib; (cd ../lib; seq 20 > code; git add .; git commit -qm lib)
    git -c protocol.file.allow=always submodule -q add ../lib vendor/lib; git commit -qm submodule";

struct Project {
    root: TempDir,
    top: PathBuf,
    agent_dir: AgentDir,
    setup: Option<&'static str>,
}

fn sh(folder: &Path, script: &str) -> String {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(folder).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    command.env("GIT_CONFIG_NOSYSTEM", "1").env("EMAIL", "test@example.com");
    let output = command.env("GIT_AUTHOR_NAME", "Test").env("GIT_COMMITTER_NAME", "Test").output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
}

fn never() -> CancellationToken {
    CancellationToken::new()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in {text:?}");
    }
}

impl Project {
    /// A repository with one commit, in which the user has then run `script`.
    fn new(script: &str) -> Self {
        let root = TempDir::new().unwrap();
        let top = root.path().canonicalize().unwrap().join("the project");
        std::fs::create_dir(&top).unwrap();
        sh(&top, &format!("{FIRST_COMMIT}\n{script}"));
        Self { agent_dir: AgentDir::at(&root.path().join("agent")).unwrap(), root, top, setup: None }
    }

    fn sh(&self, script: &str) -> String {
        sh(&self.top, script)
    }

    fn hook(&self, script: &str) {
        self.sh(&format!(
            "cat > .git/hooks/post-checkout <<'END'\n#!/bin/sh\n{script}\nEND\nchmod +x .git/hooks/post-checkout"
        ));
    }

    async fn plan(&self, isolation: Isolation) -> Worktree {
        plan_worktree(&self.top, &self.agent_dir, None, isolation).await.unwrap().0
    }

    async fn enter(&self, worktree: &Worktree, name: &str, can_write: bool) -> Result<Stay> {
        let recipe = Recipe { worktree, cwd: &worktree.path, agent_dir: &self.agent_dir, setup: self.setup };
        enter(&recipe, Child { name: name.to_owned(), session: name.into() }, can_write, &never()).await
    }

    async fn make(&self, worktree: &Worktree) -> Result<Stay> {
        self.enter(worktree, "writer", true).await
    }

    /// Ends a run of the child that it was made for.
    async fn finish(&self, worktree: &Worktree) -> Work {
        leave(self.make(worktree).await.unwrap()).await.work
    }

    async fn states(&self) -> Vec<String> {
        list(&self.agent_dir, &never()).await.unwrap().1.iter().map(|row| row.state.to_string()).collect()
    }

    /// A new worktree in which a child has run `script`.
    async fn child(&self, isolation: Isolation, script: &str) -> Worktree {
        let worktree = self.plan(isolation).await;
        self.make(&worktree).await.unwrap();
        sh(&worktree.path, script);
        Worktree { is_new: false, ..worktree }
    }

    /// Every file with its mode and content, the index and HEAD.
    fn state(&self) -> String {
        self.sh("find . -name .git -prune -o -print | sort; cksum .git/index; git rev-parse HEAD
            find . -name .git -prune -o -type f -exec cksum {} + -perm -100 -print | sort")
    }

    #[track_caller]
    fn assert_nothing_is_left(&self) {
        assert_eq!(self.sh("git for-each-ref --format='%(refname)' | grep 'subagent.' || true"), "");
        assert_eq!(self.sh("git worktree list | wc -l").trim(), "1");
        assert_eq!(sh(&self.agent_dir.own(), "find worktrees -mindepth 1 -type d ! -name '*.applies'"), "");
    }
}

async fn leave(stay: Stay) -> Left {
    stay.leave(Vec::new(), &never()).await.unwrap()
}

async fn applied(worktree: &Worktree) -> String {
    apply(worktree, &never()).await.unwrap()
}

async fn not_applied(worktree: &Worktree) -> String {
    apply(worktree, &never()).await.unwrap_err().to_string()
}
