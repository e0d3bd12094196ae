//! Where agent files are looked for.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::project::trusted_folders;
use crate::parent::Parent;
use crate::settings::config::Config;
use crate::store::{AgentDir, expand_home, is_absent};

/// A link to a home folder must not make every call walk all of it.
const MAX_ENTRIES: usize = 20_000;

/// The user's folders, and then those of each trusted folder of the project. A later one wins.
/// A name that occurs twice in one scope is likely a mistake, while across scopes it is an override.
pub fn scopes(agent_dir: &AgentDir, config: &Config, parent: &Parent) -> Vec<Vec<PathBuf>> {
    let added = config.agent_folders.iter().filter_map(|folder| expand_home(folder).ok());
    let (mut users, relative): (Vec<_>, Vec<_>) = added.partition(|folder| folder.is_absolute());
    users.extend(expand_home(Path::new("~/.agents/agents")));
    users.push(agent_dir.path().join("agents"));

    let within = |root: PathBuf| {
        let usual = [".agents/agents", ".pi/agents"].map(Path::new);
        let folders = relative.iter().map(PathBuf::as_path).chain(usual).map(|folder| root.join(folder));
        folders.filter(|folder| !users.contains(folder)).collect()
    };
    let mut scopes: Vec<_> = trusted_folders(agent_dir, parent).into_iter().map(within).collect();
    scopes.insert(0, users);
    scopes
}

/// Sorted so that the same file always wins a contested name: the last, which is in the fewest subfolders.
pub fn agent_files(folder: &Path, problems: &mut Vec<String>) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let mut entries = WalkDir::new(folder).min_depth(1).follow_links(true).into_iter().filter_entry(is_wanted);
    for entry in entries.by_ref().take(MAX_ENTRIES) {
        match entry {
            Ok(entry) if is_markdown(&entry) => files.push((Reverse(entry.depth()), entry.into_path())),
            Err(error) if error.io_error().is_some_and(|cause| !is_absent(cause)) => {
                problems.push(format!("Some agents in {} cannot be listed: {error}.", folder.display()));
            }
            _ => {}
        }
    }
    if entries.next().is_some() {
        let folder = folder.display();
        problems.push(format!("Only {MAX_ENTRIES} entries of {folder} were searched for agents. Move the rest out."));
    }
    files.sort();
    files.into_iter().map(|(_, path)| path).collect()
}

fn is_wanted(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy().to_lowercase();
    !name.starts_with('.') && !name.starts_with("readme.") && name != "node_modules"
}

fn is_markdown(entry: &DirEntry) -> bool {
    entry.file_type().is_file()
        && entry.path().extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
}
