//! What a child may take from the parent's project, given where it works.
//!
//! Pi reads a project's resources only in its root, so a child in a subfolder or a worktree would lose them,
//! guards included. `extension/child/inherit.ts` reads them from the root that this module names.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use crate::parent::{PROJECT_FLAG, Parent, Trust};
use crate::settings::agents::is_saved_as_trusted;
use crate::store::AgentDir;

#[derive(Clone, Debug, PartialEq)]
pub struct Project {
    /// Where the parent works, and what Pi decided about that folder.
    cwd: PathBuf,
    trust: Trust,
    /// The trusted root that the parent was given, being a child in a subfolder or a worktree itself.
    inherited_root: Option<PathBuf>,
}

impl Project {
    pub fn of(parent: &Parent) -> Self {
        Self { cwd: parent.cwd.clone(), trust: parent.trust, inherited_root: parent.inherited_root() }
    }

    /// The flags for a child in `cwd`, which must exist by now. Reads files.
    ///
    /// With neither `--approve` nor `--no-approve`, a child goes by the decision that Pi has saved for its folder.
    pub fn flags(&self, cwd: &Path, agent_dir: &AgentDir) -> Vec<OsString> {
        let cwd = real(cwd);
        let mut flags = Vec::new();
        let mut is_approved = self.trust == Trust::Approved && cwd == real(&self.cwd);
        let root = self.trusted_root(agent_dir);
        is_approved |= self.inherited_root.is_some() && root.as_ref() == Some(&cwd);
        if let Some(root) = root.filter(|root| *root != cwd) {
            let is_worktree = is_another_worktree(&cwd, &root);
            if is_worktree || cwd.starts_with(&root) {
                flags.push([format!("--{PROJECT_FLAG}=").as_ref(), root.as_os_str()].join("".as_ref()));
            }
            flags.extend(is_worktree.then(|| "--subagent-worktree".into()));
            // We made this one from the trusted checkout's own commit. Any other may hold a stranger's branch.
            is_approved |= is_worktree && cwd.starts_with(real(&agent_dir.own()));
        }
        if is_approved {
            flags.push("--approve".into());
        } else if self.trust == Trust::Declined {
            flags.push("--no-approve".into());
        }
        flags
    }

    fn trusted_root(&self, agent_dir: &AgentDir) -> Option<PathBuf> {
        let cwd = real(&self.cwd);
        let is_trusted = match self.trust {
            Trust::Approved => true,
            Trust::Unknown => is_saved_as_trusted(&cwd, agent_dir),
            Trust::Declined | Trust::Unasked => false,
        };
        self.inherited_root.as_deref().map(real).or(is_trusted.then_some(cwd))
    }
}

fn real(path: &Path) -> PathBuf {
    dunce::canonicalize(path).unwrap_or_else(|_| path.to_owned())
}

fn is_another_worktree(folder: &Path, root: &Path) -> bool {
    match [folder, root].map(Checkout::around) {
        [Some(one), Some(other)] => one.repository == other.repository && one.top != other.top,
        _ => false,
    }
}

/// One working tree of a git repository.
struct Checkout<'a> {
    top: &'a Path,
    /// The git folder that all of its worktrees share.
    repository: PathBuf,
}

impl<'a> Checkout<'a> {
    /// Reads git's own files, which is much quicker than asking it.
    fn around(folder: &'a Path) -> Option<Self> {
        let top = folder.ancestors().find(|folder| folder.join(".git").exists())?;
        let dot_git = top.join(".git");
        let Ok(link) = fs::read_to_string(&dot_git) else { return Some(Self { top, repository: real(&dot_git) }) };
        let git_dir = top.join(link.strip_prefix("gitdir:")?.trim());
        let named_in = |file: &str| Some(real(&git_dir.join(fs::read_to_string(git_dir.join(file)).ok()?.trim())));
        match named_in("commondir") {
            // Any folder can claim to be a worktree. The repository must name it too.
            Some(repository) => (named_in("gitdir")? == dot_git).then_some(Self { top, repository }),
            None => Some(Self { top, repository: real(&git_dir) }),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    struct Folders(PathBuf, #[expect(dead_code, reason = "removes the folders when dropped")] tempfile::TempDir);

    impl Folders {
        fn new() -> Self {
            let temporary = tempfile::tempdir().unwrap();
            let folders = Self(real(temporary.path()), temporary);
            for file in ["project/.git/HEAD", "project/sub/file", "project-2/file"] {
                folders.write(file, "");
            }
            folders.add_worktree("agent/pi-subagent-host/worktrees/a", "a");
            folders.add_worktree("by-hand", "b");
            folders
        }

        fn write(&self, path: &str, text: &str) {
            fs::create_dir_all(self.0.join(path).parent().unwrap()).unwrap();
            fs::write(self.0.join(path), text).unwrap();
        }

        fn add_worktree(&self, path: &str, name: &str) {
            let record = format!("project/.git/worktrees/{name}");
            self.write(&format!("{path}/.git"), &format!("gitdir: {}\n", self.0.join(&record).display()));
            self.write(&format!("{record}/commondir"), "../..\n");
            self.write(&format!("{record}/gitdir"), &format!("{}\n", self.0.join(path).join(".git").display()));
        }

        fn project(&self, trust: Trust) -> Project {
            Project { cwd: self.0.join("project"), trust, inherited_root: None }
        }

        fn flags(&self, project: &Project, cwd: &str) -> String {
            let flags = project.flags(&self.0.join(cwd), &AgentDir::at(&self.0.join("agent")).unwrap());
            let flags = flags.join(" ".as_ref()).into_string().unwrap();
            flags.replace(self.0.join("project").to_str().unwrap(), "ROOT")
        }
    }

    #[test]
    fn a_trusted_project_reaches_its_subfolders_and_worktrees_and_no_other_folder() {
        let folders = Folders::new();
        let flags = |cwd| folders.flags(&folders.project(Trust::Approved), cwd);
        assert_eq!(flags("project"), "--approve");
        assert_eq!(flags("project/sub"), "--subagent-project=ROOT");
        assert_eq!(flags("by-hand"), "--subagent-project=ROOT --subagent-worktree");
        assert_eq!(
            flags("agent/pi-subagent-host/worktrees/a"),
            "--subagent-project=ROOT --subagent-worktree --approve"
        );
        assert_eq!(flags("project-2"), "");

        folders.write("impostor/.git", &fs::read_to_string(folders.0.join("by-hand/.git")).unwrap());
        assert_eq!(flags("impostor"), "");
    }

    #[test]
    fn a_project_that_is_not_trusted_gives_nothing() {
        let folders = Folders::new();
        for cwd in ["project", "project/sub", "by-hand", "agent/pi-subagent-host/worktrees/a"] {
            assert_eq!(folders.flags(&folders.project(Trust::Declined), cwd), "--no-approve");
            assert_eq!(folders.flags(&folders.project(Trust::Unasked), cwd), "");
            assert_eq!(folders.flags(&folders.project(Trust::Unknown), cwd), "");
        }
    }

    #[test]
    fn the_command_line_goes_by_the_nearest_saved_decision() {
        let folders = Folders::new();
        let flags = || folders.flags(&folders.project(Trust::Unknown), "project/sub");
        let [above, root] = [folders.0.clone(), folders.0.join("project")].map(|path| path.display().to_string());
        folders.write("agent/trust.json", &json!({ &above: true, &root: null }).to_string());
        assert_eq!(flags(), "--subagent-project=ROOT");
        folders.write("agent/trust.json", &json!({ above: true, root: false }).to_string());
        assert_eq!(flags(), "");
    }

    #[test]
    fn a_child_hands_its_project_on() {
        let folders = Folders::new();
        let inherited_root = Some(folders.0.join("project"));
        let child = Project { cwd: folders.0.join("project/sub"), trust: Trust::Unasked, inherited_root };
        assert_eq!(folders.flags(&child, "project/sub"), "--subagent-project=ROOT");
        assert_eq!(folders.flags(&child, "project"), "--approve");
    }
}
