//! The extensions that were seen to do what cannot be kept apart, each for one version.
//!
//! The file only saves finding them again. So one that cannot be read counts as empty, and so does a later format.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::events::Misfit;
use crate::store::{AgentDir, Bound, changed_at, read_json, write_json};
use crate::text::one_line;

const FORMAT: u32 = 1;
const MAX_MISFITS: usize = 256;
const REASON_BYTES: usize = 300;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    /// Newest first.
    findings: Vec<Sighting>,
}

#[derive(Serialize, Deserialize)]
struct Sighting {
    #[serde(flatten)]
    misfit: Misfit,
    /// RFC 3339.
    at: String,
}

fn path(agent_dir: &AgentDir) -> PathBuf {
    agent_dir.own().join("sharing.json")
}

fn sightings(agent_dir: &AgentDir) -> Vec<Sighting> {
    let stored = read_json::<Stored>(&path(agent_dir), Bound::Record).ok().flatten();
    stored.filter(|stored| stored.version == FORMAT).map(|stored| stored.findings).unwrap_or_default()
}

/// Only a worker can tell which of these versions a session would load. Blocks.
pub fn known_misfits(agent_dir: &AgentDir) -> Vec<Misfit> {
    sightings(agent_dir).into_iter().map(|sighting| sighting.misfit).collect()
}

/// For a person: without those that have been removed or replaced since. Blocks.
pub fn unchanged_misfits(agent_dir: &AgentDir) -> Vec<Misfit> {
    let is_unchanged = |Sighting { misfit, at }: &Sighting| {
        let changed = misfit.extension.metadata().and_then(|file| changed_at(&file));
        changed.is_ok_and(|changed| humantime::parse_rfc3339(at).is_ok_and(|seen| changed <= seen))
    };
    sightings(agent_dir).into_iter().filter(is_unchanged).map(|sighting| sighting.misfit).collect()
}

/// Takes the place of what was known of that extension. Blocks.
pub fn remember(agent_dir: &AgentDir, mut misfit: Misfit) -> Result<()> {
    // What a race with another host loses is found again.
    static WRITING: Mutex<()> = Mutex::new(());
    let _writing = WRITING.lock().unwrap_or_else(PoisonError::into_inner);
    let mut findings = sightings(agent_dir);
    misfit.reason = one_line(&misfit.reason, REASON_BYTES);
    findings.retain(|known| known.misfit.extension != misfit.extension);
    findings.insert(0, Sighting { misfit, at: humantime::format_rfc3339_nanos(SystemTime::now()).to_string() });
    findings.truncate(MAX_MISFITS);
    write_json(&path(agent_dir), &Stored { version: FORMAT, findings })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn agent_dir_with(stored: &str) -> (tempfile::TempDir, AgentDir) {
        let home = tempfile::tempdir().unwrap();
        let agent_dir = AgentDir::at(home.path()).unwrap();
        fs::create_dir(agent_dir.own()).unwrap();
        fs::write(path(&agent_dir), stored).unwrap();
        (home, agent_dir)
    }

    fn versions(misfits: Vec<Misfit>) -> Vec<String> {
        misfits.into_iter().map(|misfit| misfit.version).collect()
    }

    #[test]
    fn format_1_opens_and_a_new_version_takes_the_place_of_the_old() {
        let (home, agent_dir) = agent_dir_with(include_str!("../../../fixtures/sharing-1.json"));
        let extension = home.path().join("patch.ts");
        fs::write(&extension, "").unwrap();
        for version in ["1", "2"] {
            let misfit = Misfit { extension: extension.clone(), version: version.into(), reason: "patches".into() };
            remember(&agent_dir, misfit).unwrap();
        }
        assert_eq!(versions(known_misfits(&agent_dir)), ["2", "3.1.0"]);
        assert_eq!(versions(unchanged_misfits(&agent_dir)), ["2"]);
    }

    #[test]
    fn a_damaged_file_is_written_afresh() {
        let (_home, agent_dir) = agent_dir_with("{");
        assert!(known_misfits(&agent_dir).is_empty());
        remember(&agent_dir, Misfit { extension: "a.ts".into(), version: "1".into(), reason: "a\nb".into() }).unwrap();
        assert_eq!(known_misfits(&agent_dir)[0].reason, "a b");
    }
}
