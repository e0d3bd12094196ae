//! What a call depends on, from what its child was seen to do.

use std::path::{Path, PathBuf};

use super::state::real;
use crate::child::Plan;
use crate::events::STRUCTURED_TOOL;
use crate::pi::Touch;
use crate::store::AgentDir;
use crate::workflow::folder::{Basis, Dependency, JournalLine};
use crate::worktree::{Isolation, Worktree};

/// A call that has more depends on its whole folder instead, and what it changed may be anywhere.
const MAX_PATHS: usize = 2000;

/// What is known of a call before its child starts.
pub struct CallStart {
    cwd: PathBuf,
    root: Option<PathBuf>,
    worktree: Option<Worktree>,
    can_write: bool,
    has_gate: bool,
    /// A handoff names files there, whose content is in the call's key already.
    run_folders: PathBuf,
}

impl CallStart {
    pub fn of(plan: &Plan, line: &JournalLine, agent_dir: &AgentDir) -> Self {
        let root = line.repository.as_ref().map(|repository| repository.root.clone());
        // To a call whose `cwd` lies in someone's worktree, that is a repository like any other.
        let is_own = |worktree: &Worktree| root.as_deref().and_then(Path::file_name) != worktree.path.file_name();
        Self {
            cwd: plan.cwd.clone(),
            worktree: plan.worktree.clone().filter(is_own),
            root,
            can_write: line.can_write,
            has_gate: plan.gate.is_some(),
            run_folders: agent_dir.workflows(),
        }
    }

    /// Blocks.
    pub fn basis(&self, session: Option<&Path>) -> Basis {
        let mut seen = Seen::default();
        if session.is_some_and(|session| Touch::each_in(session, |touch| seen.add(touch)).is_err()) {
            seen.has_unseen_files = true;
        }
        let Seen { mut basis, has_unseen_files, has_viewed_git } = seen;
        let folder = self.root.as_ref().unwrap_or(&self.cwd);
        if basis.changed.len() > MAX_PATHS || self.has_gate || (self.can_write && has_unseen_files) {
            basis.changed = [self.worktree.as_ref().map(|worktree| real(&worktree.path)).unwrap_or_default()].into();
        }

        // Running such a call again repeats its effects, and a temporary file that it read is no reason for that.
        let has_acted = !basis.changed.is_empty();
        let (run_folders, real_folder) = (real(&self.run_folders), real(folder));
        let own_worktree = self.worktree.as_ref().map(|worktree| real(&worktree.path));
        basis.dependencies.retain(|dependency| {
            let path = real(dependency.path());
            let counts = match &own_worktree {
                Some(worktree) => !has_acted && (worktree.is_dir() || !path.starts_with(worktree)),
                None => !has_acted || path.starts_with(&real_folder),
            };
            counts && !path.starts_with(&run_folders)
        });
        if basis.dependencies.len() > MAX_PATHS {
            basis.dependencies = [Dependency::Contents(folder.clone())].into();
            basis.is_partial = true;
        }

        let needs_repository = self.can_write || has_unseen_files || has_viewed_git;
        match (&self.worktree, &self.root) {
            (Some(Worktree { base, isolation, .. }), Some(root)) => {
                basis.dependencies.insert(Dependency::Base(root.clone(), base.clone()));
                basis
                    .dependencies
                    .extend((*isolation == Isolation::Snapshot).then(|| Dependency::Uncommitted(root.clone())));
            }
            (_, Some(root)) if needs_repository => {
                basis.dependencies.extend(Dependency::repository(root));
                basis.dependencies.extend((has_viewed_git && !has_acted).then(|| Dependency::Refs(root.clone())));
            }
            _ => basis.is_partial |= needs_repository,
        }
        basis
    }
}

#[derive(Default)]
struct Seen {
    basis: Basis,
    has_unseen_files: bool,
    has_viewed_git: bool,
}

impl Seen {
    fn add(&mut self, touch: Touch) {
        let dependency = match touch {
            Touch::Read { path } => Dependency::File(path),
            Touch::Missed { path } => Dependency::Absence(path),
            Touch::Listed { path } => Dependency::Listing(path),
            Touch::SearchedNames { path } => Dependency::Names(path),
            Touch::Searched { path } => Dependency::Contents(path),
            Touch::Wrote { path } => {
                self.basis.changed.insert(path.clone());
                Dependency::File(path)
            }
            Touch::Used { tool } if tool == STRUCTURED_TOOL => return,
            Touch::Used { tool } if tool == "git_view" => return self.has_viewed_git = true,
            Touch::Used { .. } => return self.has_unseen_files = true,
            Touch::Replaced { .. } => return self.basis.is_partial = true,
        };
        self.basis.dependencies.insert(dependency);
    }
}
