//! The variables that keep a child's commands to its worktree: its code, the user's hooks, and a stash of its own.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;
use walkdir::WalkDir;

use super::command::Git;
use super::files::{bulk, exists, name_of};
use super::identity::Worktree;
use super::record::WorktreeRecord;
use crate::error::Result;
use crate::store::{blocking, install};

const GIT: &str = include_str!("git");
const SITECUSTOMIZE: &str = include_str!("sitecustomize.py");
/// Within a worktree's git folder. [`GIT`] makes it.
const OWN_STASH: &str = "own-stash";
const SEARCH_PATH_ENDINGS: [&str; 3] = ["PATH", "LIB", "DIRS"];
const PROJECT_FILE_VARIABLES: [&str; 2] = ["BUNDLE_GEMFILE", "GOWORK"];
/// Deep enough for `node_modules/@scope/package`.
const LINK_DEPTH: usize = 2;

#[derive(Default)]
pub struct Environment {
    /// Those that differ from the parent's.
    pub variables: BTreeMap<String, String>,
    /// What still leads to the checkout's code, by name.
    pub leaks: Vec<String>,
}

impl Environment {
    pub async fn of(
        worktree: &Worktree,
        record: &WorktreeRecord,
        parents: &BTreeMap<String, String>,
        cancel: &CancellationToken,
    ) -> Result<Self> {
        let [checkout, own] = [&worktree.repository, &worktree.path].map(|top| Git::at_top(top, cancel));
        let hooks = ["rev-parse", "--git-path", "hooks"];
        let (users_hooks, own_hooks, git_folder, python_files) = tokio::try_join!(
            checkout.path(&hooks),
            own.path(&hooks),
            own.path(&["rev-parse", "--absolute-git-dir"]),
            own.run(&["ls-files", "--", "*.py"]),
        )?;
        let given: Vec<_> = record.unversioned.keys().map(PathBuf::from).collect();
        let (worktree, parents) = (worktree.clone(), parents.clone());
        bulk(move || {
            let mut builder = Builder { worktree: &worktree, parents: &parents, environment: Self::default() };
            builder.move_search_paths();
            builder.find_links_to_checkout(&given);
            if cfg!(unix) {
                builder.put_first("PATH", &install(worktree.home(), "git", GIT)?);
            }
            if !python_files.is_empty() {
                builder.put_first("PYTHONPATH", &install(worktree.home(), "sitecustomize.py", SITECUSTOMIZE)?);
            }
            if real(&users_hooks) != real(&own_hooks) {
                builder.use_hooks(&users_hooks, &git_folder)?;
            }
            Ok(builder.environment)
        })
        .await
    }
}

struct Builder<'a> {
    worktree: &'a Worktree,
    parents: &'a BTreeMap<String, String>,
    environment: Environment,
}

impl Builder<'_> {
    fn get(&self, name: &str) -> Option<&String> {
        self.environment.variables.get(name).or(self.parents.get(name))
    }

    fn set_list(&mut self, name: &str, entries: &[PathBuf]) {
        match env::join_paths(entries) {
            Ok(list) => drop(self.environment.variables.insert(name.to_owned(), list.to_string_lossy().into_owned())),
            Err(_) => self.environment.leaks.push(name.to_owned()),
        }
    }

    fn put_first(&mut self, name: &str, folder: &Path) {
        let others = self.get(name).filter(|list| !list.is_empty()).into_iter().flat_map(env::split_paths);
        let entries: Vec<_> = [folder.to_owned()].into_iter().chain(others.filter(|it| it != folder)).collect();
        self.set_list(name, &entries);
    }

    /// The part of `path` below the top of the checkout, if it leads there. Our own folder may lie in it too.
    fn in_checkout(&self, path: &Path) -> Option<PathBuf> {
        let (path, checkout, home) = (real(path), &self.worktree.repository, real(self.worktree.home()));
        let is_ours = path.starts_with(&home) && !checkout.starts_with(&home);
        Some(path.strip_prefix(checkout).ok().filter(|_| !is_ours)?.to_owned())
    }

    fn move_search_paths(&mut self) {
        let is_search_path = |name: &str| {
            let name = name.to_uppercase();
            SEARCH_PATH_ENDINGS.iter().any(|ending| name.ends_with(ending)) || PROJECT_FILE_VARIABLES.contains(&&*name)
        };
        for (name, list) in self.parents.iter().filter(|(name, _)| is_search_path(name)) {
            let (mut entries, mut has_moved) = (env::split_paths(list).collect::<Vec<_>>(), false);
            for entry in entries.iter_mut().filter(|entry| entry.is_absolute()) {
                let Some(inside) = self.in_checkout(entry) else { continue };
                let own: PathBuf = self.worktree.path.components().chain(inside.components()).collect();
                if exists(&own) || !exists(entry) {
                    (*entry, has_moved) = (own, true);
                } else if !holds_installed_tools(entry) {
                    self.environment.leaks.push(format!("{name} ({})", name_of(&inside)));
                }
            }
            if has_moved {
                self.set_list(name, &entries);
            }
        }
    }

    /// Such as a `node_modules` that the setup command linked to the checkout's, with its links to workspaces.
    fn find_links_to_checkout(&mut self, given: &[PathBuf]) {
        for root in given.iter().map(|path| self.worktree.path.join(path.components().as_path())) {
            for entry in WalkDir::new(&root).max_depth(LINK_DEPTH).into_iter().flatten() {
                let Some(inside) = entry.path_is_symlink().then(|| self.in_checkout(entry.path())).flatten() else {
                    continue;
                };
                let own = self.worktree.path.join(inside);
                if exists(&own) && real(&own) != real(entry.path()) {
                    self.environment
                        .leaks
                        .push(name_of(entry.path().strip_prefix(&self.worktree.path).unwrap_or(&root)));
                }
            }
        }
    }

    /// A relative `core.hooksPath` is looked up in each worktree, which lacks an ignored folder such as husky's.
    /// The setting is given to the repository's worktrees alone, since the child's tests may make other repositories.
    fn use_hooks(&mut self, hooks: &Path, git_folder: &Path) -> Result<()> {
        let quoted = name_of(hooks).replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        let folder = install(self.worktree.home(), "config", &format!("[core]\nhooksPath = \"{quoted}\"\n"))?;
        let escape = |c: char| if "*?[\\".contains(c) { format!("\\{c}") } else { c.to_string() };
        let pattern: String = name_of(git_folder.parent().unwrap_or(git_folder)).chars().map(escape).collect();
        let number: usize = self.get("GIT_CONFIG_COUNT").and_then(|count| count.parse().ok()).unwrap_or_default();
        self.environment.variables.extend([
            ("GIT_CONFIG_COUNT".to_owned(), (number + 1).to_string()),
            (format!("GIT_CONFIG_KEY_{number}"), format!("includeIf.gitdir:{pattern}/*.path")),
            (format!("GIT_CONFIG_VALUE_{number}"), name_of(&folder.join("config"))),
        ]);
        Ok(())
    }
}

/// Programs that were installed for the project are not its code.
fn holds_installed_tools(folder: &Path) -> bool {
    folder.ends_with("node_modules/.bin")
        || ["pyvenv.cfg", "conda-meta"].iter().any(|name| exists(&folder.with_file_name(name)))
}

fn real(path: &Path) -> PathBuf {
    dunce::canonicalize(path).unwrap_or_else(|_| path.to_owned())
}

/// The commits in the stash of the worktree that `git` works in.
pub async fn stashed(git: &Git) -> Result<Vec<String>> {
    let folder = git.path(&["rev-parse", "--git-path", OWN_STASH]).await?;
    let option = format!("--git-dir={}", folder.display());
    if !blocking(move || folder.is_dir()).await {
        return Ok(Vec::new());
    }
    let commits = git.line(&[&option, "rev-list", "--walk-reflogs", "--ignore-missing", "refs/stash"]).await?;
    Ok(commits.lines().map(str::to_owned).collect())
}
