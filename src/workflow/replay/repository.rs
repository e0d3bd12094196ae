//! Fingerprints of the git repositories that a run's children work in.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tokio_util::sync::CancellationToken;

use crate::store::AgentDir;
use crate::store::blocking;
use crate::workflow::folder::Digest;
use crate::worktree::{self, Git, bulk};

/// A larger changed file is told by its size and time, so that a data set is not read whole.
const HASHED_FILE_BYTES: u64 = 4 << 20;

pub async fn root_of(cwd: &Path) -> Option<PathBuf> {
    let root = git_in(cwd).path(&["rev-parse", "--show-toplevel"]).await.ok()?;
    blocking(move || dunce::canonicalize(root).ok()).await
}

/// Of HEAD and of every file that differs from it. `None` when git could not tell.
/// Run folders keep it, so how it is computed is part of their format.
pub async fn fingerprint(root: &Path, agent_dir: &AgentDir) -> Option<Digest> {
    fingerprint_without(root, left_out(root, agent_dir).await.as_deref()).await
}

/// Whether HEAD and every file that is not ignored are as they were at `time`. False when that cannot be told.
pub async fn is_untouched_since(root: &Path, time: SystemTime, agent_dir: &AgentDir) -> bool {
    worktree::is_untouched_since(root, time, left_out(root, agent_dir).await).await.unwrap_or(false)
}

/// Sessions and run folders change all the time, and may lie inside the repository.
async fn left_out(root: &Path, agent_dir: &AgentDir) -> Option<PathBuf> {
    let own = agent_dir.path().to_owned();
    blocking(move || dunce::canonicalize(own).ok()).await.filter(|own| !root.starts_with(own))
}

/// Its commands are cancelled by dropping them.
fn git_in(folder: &Path) -> Git {
    Git::around(folder, &CancellationToken::new())
}

async fn fingerprint_without(root: &Path, left_out: Option<&Path>) -> Option<Digest> {
    let git = git_in(root);
    // Fails before the first commit, which is a state like any other.
    let head = git.run(&["rev-parse", "HEAD"]).await.ok();
    let status = git.run(&["status", "--porcelain", "-z", "--untracked-files=all", "--no-renames"]).await.ok()?;
    // Each entry is two letters of status, a space and the path.
    let names = status.split(|&byte| byte == 0).filter_map(|entry| entry.get(3..));
    let paths = names.map(|name| root.join(&*String::from_utf8_lossy(name)));
    let paths: Vec<_> = paths.filter(|path| left_out.is_none_or(|own| !path.starts_with(own))).collect();

    let describe = |path: PathBuf| (path.to_string_lossy().into_owned(), content(&path));
    let contents: BTreeMap<_, _> = bulk(move || paths.into_iter().map(describe).collect()).await;
    let mut states = Vec::new();
    for (path, content) in contents {
        states.push(match content {
            Content::File(state) => (path, state),
            Content::Nested => (path.clone(), Box::pin(fingerprint_without(Path::new(&path), left_out)).await),
        });
    }
    Some(Digest::of(&(head, states)))
}

enum Content {
    /// `None` for one that is gone or cannot be read.
    File(Option<Digest>),
    /// A submodule, or another repository inside this one.
    Nested,
}

fn content(path: &Path) -> Content {
    Content::File(match fs::symlink_metadata(path) {
        Ok(meta) if meta.is_dir() && path.join(".git").exists() => return Content::Nested,
        Ok(meta) if meta.is_file() && meta.len() <= HASHED_FILE_BYTES => File::open(path).and_then(Digest::read).ok(),
        Ok(meta) => Some(Digest::of(&format!("{} {:?}", meta.len(), meta.modified().ok()))),
        Err(_) => None,
    })
}

#[cfg(all(test, unix))]
mod tests {
    use std::process::Command;

    use super::*;

    #[tokio::test]
    async fn a_fingerprint_hashes_the_text_that_run_folder_1_hashed() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let script = "git init -q; touch same gone; git add .; git -c user.name=a -c user.email=a@b commit -qm first
            rm gone; printf abc > new; mkdir agent; touch agent/session; git rev-parse HEAD";
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(&root).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        let head = serde_json::json!(shell.output().unwrap().stdout);

        let abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
        let text = format!(r#"[{head},[["{0}/gone",null],["{0}/new","{abc}"]]]"#, root.display());
        let agent_dir = AgentDir::at(&root.join("agent")).unwrap();
        assert_eq!(fingerprint(&root, &agent_dir).await, Digest::read(text.as_bytes()).ok());
    }
}
