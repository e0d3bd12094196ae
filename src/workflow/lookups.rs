//! What a script may learn of the world without an agent. None of it changes anything.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};
use walkdir::WalkDir;

use super::context::RunContext;
use super::handoff::Budget;
use super::options::Options;
use super::sandbox::Lookup;
use crate::budget::prefix;
use crate::error::{Error, FileContext, Result, refusal, refuse};
use crate::pi::Touch;
use crate::store::{Bound, blocking, read_text};
use crate::text::one_line;
use crate::worktree::{self, Git, Work, bulk};

const MAX_FILES: usize = 100_000;
const PATCH_BYTES: usize = 16 * 1024;
const NAME_BYTES: usize = 200;

pub async fn answer(context: Arc<RunContext>, lookup: Lookup) -> Value {
    let value = match lookup {
        Lookup::Files(folder) => files(&context, &folder).await,
        Lookup::Changes(name) => changes(&context, name.trim()).await,
        Lookup::FilesRead(reference) => files_read(&context, reference).await,
        Lookup::WholeText(reference) => whole_text(&context, reference).await,
        Lookup::Room(prompt, options) => room(&context, &prompt, &options).await,
    };
    value.map_or_else(|error| json!({ "error": error.to_string() }), |value| json!({ "value": value }))
}

async fn files(context: &RunContext, given: &str) -> Result<Value> {
    let project = context.situation.parent.cwd.clone();
    let (named, shown) = (project.join(given), one_line(given, NAME_BYTES));
    let (project, folder, is_in_git) = blocking(move || {
        let folder = dunce::canonicalize(named).ok().filter(|folder| folder.is_dir());
        let project = dunce::canonicalize(&project).during("resolve", &project)?;
        let Some(folder) = folder.filter(|folder| folder.starts_with(&project)) else {
            refuse!(NotFound, "\"{shown}\" is not a folder in {}.", project.display());
        };
        let is_in_git = folder.ancestors().any(|folder| folder.join(".git").exists());
        Ok((project, folder, is_in_git))
    })
    .await?;
    let listed = match is_in_git {
        true => Some(names(context, &folder, &["ls-files", "-z", "--cached", "--others", "--exclude-standard"]).await?),
        false => None,
    };
    bulk(move || {
        let mut paths: Vec<_> = match listed {
            Some(names) => names.iter().map(|name| folder.join(name)).collect(),
            None => walk(&folder),
        };
        if paths.len() > MAX_FILES {
            refuse!(TooLarge, "{} has more than {MAX_FILES} files. Name a smaller folder.", folder.display());
        }
        paths.sort();
        paths.dedup();
        let describe = |path: &PathBuf| {
            let size = path.symlink_metadata().ok().filter(|file| file.is_file())?.len();
            Some(json!({ "path": as_seen_from(&project, path)?, "size": size }))
        };
        Ok(paths.iter().filter_map(describe).collect())
    })
    .await
}

/// With forward slashes on every platform. `None` for a path that is elsewhere.
fn as_seen_from(project: &Path, path: &Path) -> Option<String> {
    let steps: Vec<_> = path.strip_prefix(project).ok()?.iter().map(|step| step.to_string_lossy()).collect();
    Some(steps.join("/"))
}

/// Spelled as [`files`] spells them, by whatever link the child came to them.
async fn files_read(context: &RunContext, reference: String) -> Result<Value> {
    let session = {
        let live = context.monitor.live();
        let id = live.refs.resolve_one(reference)?.id;
        id.and_then(|id| live.record.agents[id - 1].session.clone())
    };
    let project = context.situation.parent.cwd.clone();
    blocking(move || {
        let (project, mut paths) = (dunce::canonicalize(&project).during("resolve", &project)?, BTreeSet::new());
        // A replayed call's session may have been pruned.
        if let Some(session) = session.filter(|session| session.exists()) {
            Touch::each_in(&session, |touch| {
                if let Touch::Read { path } = touch {
                    paths.extend(dunce::canonicalize(path).ok().and_then(|path| as_seen_from(&project, &path)));
                }
            })?;
        }
        Ok(paths.into_iter().collect())
    })
    .await
}

/// Outside git nothing says what is the project's own, so what is hidden or installed is left out.
fn walk(folder: &Path) -> Vec<PathBuf> {
    let is_own = |name: &str| !name.starts_with('.') && name != "node_modules";
    let entries =
        WalkDir::new(folder).min_depth(1).into_iter().filter_entry(|it| is_own(&it.file_name().to_string_lossy()));
    entries.flatten().take(MAX_FILES + 1).map(walkdir::DirEntry::into_path).collect()
}

async fn names(context: &RunContext, folder: &Path, args: &[&str]) -> Result<Vec<String>> {
    let output = Git::around(folder, &context.closing).run(args).await?;
    Ok(String::from_utf8_lossy(&output).split('\0').filter(|name| !name.is_empty()).map(str::to_owned).collect())
}

/// A child's name wins over a revision's.
async fn changes(context: &RunContext, name: &str) -> Result<Value> {
    let project = &context.situation.parent.cwd;
    if name.is_empty() {
        let lines =
            names(context, project, &["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all"]).await?;
        return Ok(json!({ "files": Vec::from_iter(lines.iter().filter_map(|line| line.get("XY ".len()..))) }));
    }
    match context.worktree_named(name).await {
        Ok(worktree) => {
            let Work { changed, path, .. } = Work::inspect(&worktree, &context.closing).await?;
            let patch = worktree::diff(&worktree, &context.closing).await?;
            Ok(json!({ "files": changed, "cwd": path.to_string_lossy(), "patch": prefix(&patch, PATCH_BYTES) }))
        }
        Err(no_child @ Error::NotFound(_)) => {
            let command: &[_] =
                if name.contains("..") { &["diff"] } else { &["show", "--format=", "-m", "--first-parent"] };
            let args = [command, &["--name-only", "-z", "--end-of-options", name, "--"]].concat();
            let neither = |error| refusal!(NotFound, "{no_child} Nor is it a revision: {error}");
            Ok(json!({ "files": names(context, project, &args).await.map_err(neither)?, "revision": name }))
        }
        Err(error) => Err(error),
    }
}

async fn whole_text(context: &RunContext, reference: String) -> Result<Value> {
    let upstream = context.monitor.live().refs.resolve_one(reference)?;
    let path = context.folder.results().join(upstream.result.map_err(|cause| refusal!(NotFound, "{cause}"))?.answer);
    blocking(move || read_text(&path, Bound::Record)).await.map(Value::from)
}

async fn room(context: &RunContext, prompt: &str, options: &str) -> Result<Value> {
    let recipient = context.recipient(&Options::parse(options)?.setup).await?;
    Ok(Budget::new(context.situation.config.handoff_bytes, recipient.window, prompt.len()).bytes.into())
}
