//! The helper's source, carried in the binary so that the command line works without the package.

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use sha2::{Digest, Sha256};

use crate::error::Result;
use crate::store::{AgentDir, create_private_dir, write_atomic};

macro_rules! carry {
    ($($name:literal,)*) => {
        &[$(($name, include_str!(concat!("../../../extension/child/", $name)))),*]
    };
}

/// The name and the text of each file.
const FILES: &[(&str, &str)] = carry![
    "child.ts",
    "ending.ts",
    "envelope.ts",
    "git-view.ts",
    "helper.ts",
    "pacing.ts",
    "prompt.ts",
    "provider.ts",
    "structured.ts",
    "tools.ts",
    "worktree.ts",
];
const ENTRY: &str = "helper.ts";

/// Named by content, so that two versions of the host can share an agent folder.
static FOLDER: LazyLock<String> = LazyLock::new(|| {
    let digest = FILES.iter().fold(Sha256::new(), |digest, (name, text)| digest.chain_update(name).chain_update(text));
    format!("child-{:.12x}", digest.finalize())
});

/// Writes each file that is missing or differs, and returns the one that Pi is to load.
pub fn install(agent_dir: &AgentDir) -> Result<PathBuf> {
    let folder = agent_dir.own().join(&*FOLDER);
    for (name, text) in FILES {
        let path = folder.join(name);
        if !fs::read(&path).is_ok_and(|found| found == text.as_bytes()) {
            create_private_dir(&folder)?;
            write_atomic(&path, text.as_bytes())?;
        }
    }
    Ok(folder.join(ENTRY))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_of_the_helper_is_carried() {
        let source = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/extension/child")).unwrap();
        let mut names: Vec<_> = source.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        assert_eq!(names, FILES.iter().map(|(name, _)| *name).collect::<Vec<_>>());
    }

    #[test]
    fn a_damaged_or_missing_file_is_written_again() {
        let home = tempfile::tempdir().unwrap();
        let agent_dir = AgentDir::at(home.path()).unwrap();
        let entry = install(&agent_dir).unwrap();
        let same_length = vec![0; fs::read(&entry).unwrap().len()];
        fs::write(&entry, same_length).unwrap();
        fs::write(entry.with_file_name("tools.ts"), "").unwrap();
        fs::remove_file(entry.with_file_name("envelope.ts")).unwrap();

        assert_eq!(install(&agent_dir).unwrap(), entry);
        for (name, text) in FILES {
            assert_eq!(fs::read_to_string(entry.with_file_name(name)).unwrap(), *text);
        }
    }
}
