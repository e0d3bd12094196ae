//! The helper's source, carried in the binary so that the command line works without the package.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use sha2::{Digest, Sha256};

use crate::error::Result;
use crate::store::{AgentDir, create_private_dir, write_atomic};

/// The path within `extension/` and the text of each file. `build.rs` lists them.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/carried.rs"));
const ENTRY: &str = "child/helper.ts";

/// Named by content, so that two versions of the host can share an agent folder.
static FOLDER: LazyLock<String> = LazyLock::new(|| {
    let digest = FILES.iter().fold(Sha256::new(), |digest, (name, text)| digest.chain_update(name).chain_update(text));
    format!("child-{:.12x}", digest.finalize())
});

/// The file that Pi is to load. Pi caches what it compiles by path, so the parent's `extension/` serves if it has
/// these very files: then no agent folder but the first waits for a compiler, or holds one in its worker.
pub fn locate(agent_dir: &AgentDir, parents_folder: Option<&Path>) -> Result<PathBuf> {
    let has = |folder: &Path, name, text: &str| fs::read(folder.join(name)).is_ok_and(|it| it == text.as_bytes());
    if let Some(folder) = parents_folder.filter(|folder| FILES.iter().all(|(name, text)| has(folder, name, text))) {
        return Ok(folder.join(ENTRY));
    }
    let folder = agent_dir.own().join(&*FOLDER);
    for (name, text) in FILES.iter().filter(|(name, text)| !has(&folder, name, text)) {
        let path = folder.join(name);
        create_private_dir(path.parent().unwrap_or(&folder))?;
        write_atomic(&path, text.as_bytes())?;
    }
    Ok(folder.join(ENTRY))
}

/// The extension that makes a Pi a worker, from the same copy as `helper`.
pub fn worker_beside(helper: &Path) -> PathBuf {
    helper.ancestors().nth(2).unwrap_or(helper).join("worker").join("worker.ts")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parents_files_serve_only_while_they_are_the_same() {
        let [package, home] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let [other, agent_dir] = [&package, &home].map(|folder| AgentDir::at(folder.path()).unwrap());
        let theirs = locate(&other, None).unwrap();
        let folder = theirs.ancestors().nth(2);
        assert_eq!(locate(&agent_dir, folder).unwrap(), theirs);
        fs::write(worker_beside(&theirs), "edited").unwrap();
        assert!(locate(&agent_dir, folder).unwrap().starts_with(agent_dir.own()));
    }

    #[test]
    fn a_damaged_or_missing_file_is_written_again() {
        let home = tempfile::tempdir().unwrap();
        let agent_dir = AgentDir::at(home.path()).unwrap();
        let entry = locate(&agent_dir, None).unwrap();
        let same_length = vec![0; fs::read(&entry).unwrap().len()];
        fs::write(&entry, same_length).unwrap();
        fs::write(entry.with_file_name("tools.ts"), "").unwrap();
        fs::remove_file(entry.with_file_name("envelope.ts")).unwrap();

        assert_eq!(locate(&agent_dir, None).unwrap(), entry);
        for (name, text) in FILES {
            assert_eq!(fs::read_to_string(entry.with_file_name("..").join(name)).unwrap(), *text);
        }
    }
}
