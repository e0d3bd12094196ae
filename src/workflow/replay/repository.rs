//! What git says of the repositories that a run's children work in.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use crate::store::blocking;
use crate::workflow::folder::Digest;
use crate::worktree::{Git, bulk};

/// A larger file is told by its size and time, so that a data set is not read whole.
const HASHED_FILE_BYTES: u64 = 4 << 20;

pub type IsLeftOut<'a> = &'a (dyn Fn(&Path) -> bool + Sync);

/// `None` outside git. A repository that git refuses is one all the same, of which nothing can be told.
pub async fn root_of(cwd: &Path) -> Option<PathBuf> {
    let said = git_in(cwd).path(&["rev-parse", "--show-toplevel"]).await.ok();
    let cwd = cwd.to_owned();
    blocking(move || match said {
        Some(root) => dunce::canonicalize(root).ok(),
        None => dunce::canonicalize(cwd).ok()?.ancestors().find(|top| top.join(".git").exists()).map(Path::to_owned),
    })
    .await
}

/// Its commands are cancelled by dropping them.
pub fn git_in(folder: &Path) -> Git {
    Git::around(folder, &CancellationToken::new())
}

/// Empty before the first commit. Here and below, `None` means that git could not tell.
pub async fn head(root: &Path) -> Option<String> {
    let output = git_in(root).output(&["rev-parse", "--quiet", "--verify", "HEAD"], &[]).await.ok()?;
    matches!(output.code, 0 | 1).then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// The files that differ between `commit` and HEAD.
pub async fn committed_since(root: &Path, commit: &str) -> Option<Vec<PathBuf>> {
    let diff = ["diff-tree", "-r", "--name-only", "-z", "--end-of-options", commit, "HEAD", "--"];
    let names = git_in(root).run(&diff).await.ok()?;
    Some(String::from_utf8_lossy(&names).split_terminator('\0').map(|name| root.join(name)).collect())
}

/// Of the staged changes, and of the branches and tags but those of worktrees.
pub async fn refs(root: &Path) -> Option<Digest> {
    let git = git_in(root);
    let refs = git.line(&["for-each-ref", "refs/heads", "refs/tags", "refs/remotes"]).await.ok()?;
    let refs: Vec<_> = refs.lines().filter(|line| !line.contains("\trefs/heads/pi-subagent")).collect();
    Some(Digest::of(&(refs, git.line(&["diff", "--cached", "--raw", "--no-renames"]).await.ok()?)))
}

/// Of HEAD and of every file that differs from it. Run folders keep it, so how it is computed is part of their format.
pub async fn fingerprint(root: &Path, is_left_out: IsLeftOut<'_>) -> Option<Digest> {
    // Fails before the first commit, which is a state like any other.
    let head = git_in(root).run(&["rev-parse", "HEAD"]).await.ok();
    Some(Digest::of(&(head, uncommitted(root, is_left_out).await?)))
}

/// Every file that differs from HEAD, with its content.
pub async fn uncommitted(root: &Path, is_left_out: IsLeftOut<'_>) -> Option<Vec<(String, Option<Digest>)>> {
    let status = ["status", "--porcelain", "-z", "--untracked-files=all", "--no-renames"];
    let status = git_in(root).run(&status).await.ok()?;
    // Each entry is two letters of status, a space and the path.
    let names = status.split(|&byte| byte == 0).filter_map(|entry| entry.get(3..));
    let paths = names.map(|name| root.join(&*String::from_utf8_lossy(name)));
    let paths: Vec<_> = paths.filter(|path| !is_left_out(path)).collect();

    let describe = |path: PathBuf| {
        let is_repository = !path.is_symlink() && path.join(".git").exists();
        (path.to_string_lossy().into_owned(), (!is_repository).then(|| content(&path)))
    };
    let contents: BTreeMap<_, _> = bulk(move || paths.into_iter().map(describe).collect()).await;
    let mut states = Vec::new();
    for (path, content) in contents {
        let state = match content {
            Some(content) => content,
            None => Box::pin(fingerprint(Path::new(&path), is_left_out)).await,
        };
        states.push((path, state));
    }
    Some(states)
}

/// `None` for a file that is gone or cannot be read. Blocks.
pub fn content(path: &Path) -> Option<Digest> {
    match fs::symlink_metadata(path).ok()? {
        meta if meta.is_file() && meta.len() <= HASHED_FILE_BYTES => File::open(path).and_then(Digest::read).ok(),
        meta => Some(Digest::of(&format!("{} {:?}", meta.len(), meta.modified().ok()))),
    }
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
        assert_eq!(
            fingerprint(&root, &|path| path.starts_with(root.join("agent"))).await,
            Digest::read(text.as_bytes()).ok()
        );
    }
}
