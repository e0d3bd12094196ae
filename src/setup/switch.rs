//! Puts this package in an old one's place in Pi's settings, and takes that back.
//!
//! Each entry that a switch touches goes into a record, as it was written. A revert replays the
//! record backwards on the file as it then is, so whatever else has changed since stays. The backup
//! is for people: nothing here reads it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::filter::{EXTENSION, surely_admits};
use super::settings::{Listing, PiLock, PiSettings};
use super::source::{NAME, Package, PackageSource};
use super::{PLAIN_JSON, conflicts};
use crate::error::{FileContext, Result, refusal, refuse};
use crate::store::{self, AgentDir};

const RECORD_VERSION: u32 = 1;
const RELOAD: &str = "Run /reload in each open Pi, or start it again.";

#[derive(Serialize, Deserialize)]
struct SwitchRecord {
    version: u32,
    /// By settings file, oldest first.
    edits: BTreeMap<PathBuf, Vec<Edit>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Edit {
    index: usize,
    source: String,
    text: String,
    /// None for an entry that was removed.
    replaced_by: Option<String>,
}

impl SwitchRecord {
    fn path(agent_dir: &AgentDir) -> PathBuf {
        agent_dir.own().join("switch.json")
    }

    fn read(agent_dir: &AgentDir) -> Result<Self> {
        let path = Self::path(agent_dir);
        let Some(value) = store::read_edited_json(&path)? else {
            return Ok(Self { version: RECORD_VERSION, edits: BTreeMap::new() });
        };
        serde_json::from_value(value).ok().filter(|record: &Self| record.version == RECORD_VERSION).ok_or_else(|| {
            refusal!(
                Unsupported,
                "{} is damaged or from a newer version. Delete it to forget earlier switches.",
                path.display()
            )
        })
    }

    fn write(&self, agent_dir: &AgentDir) -> Result<()> {
        store::create_private_dir(&agent_dir.own())?;
        store::write_json(&Self::path(agent_dir), self)
    }
}

impl Edit {
    fn of(entry: &Listing, replaced_by: Option<&str>) -> Self {
        let replaced_by = replaced_by.map(str::to_owned);
        Self { index: entry.index(), source: entry.source.clone(), text: entry.text(), replaced_by }
    }

    /// `listed` holds the sources that the file had when the revert began.
    fn undo(&self, settings: &PiSettings, listed: &[String]) -> String {
        let entries = settings.packages();
        let is_back = listed.contains(&self.source) || entries.iter().any(|entry| entry.text() == self.text);
        // `pi install` may have spelled our source another way since.
        let successor = self.replaced_by.as_ref().and_then(|source| {
            let is_ours = |entry: &Listing| entry.source == *source || (entry.is_ours() && entry.source != self.source);
            entries.into_iter().filter(is_ours).min_by_key(|entry| entry.source != *source)
        });
        match (successor, is_back) {
            (Some(successor), false) => successor.set_text(&self.text),
            (Some(successor), true) => successor.remove(),
            (None, false) => settings.insert(self.index, &self.text),
            (None, true) => {}
        }
        format!("Restored {:?}.", self.source)
    }
}

/// Returns the lines to show.
pub fn switch(agent_dir: &AgentDir, file: &Path, to: Option<&str>, cwd: &Path) -> Result<Vec<String>> {
    let to = to.map(|given| checked_source(given, cwd)).transpose()?;
    let (_lock, settings) = open(file)?;
    let mut record = SwitchRecord::read(agent_dir)?;
    let earlier = record.edits.entry(file.to_owned()).or_default();

    // A git source that Pi has not cloned yet is known only from the record.
    let is_ours = |entry: &Listing| {
        entry.is_ours() || earlier.iter().any(|edit| edit.replaced_by.as_ref() == Some(&entry.source))
    };
    let mut retired: Vec<_> =
        settings.packages().into_iter().filter(|entry| entry.is_old() || is_ours(entry)).collect();
    let kept = retired.iter().position(|entry| !entry.is_old() && to.as_ref().is_none_or(|to| *to == entry.source));
    let kept = kept.map(|index| retired.remove(index));
    if retired.is_empty() {
        let Some(kept) = kept else {
            refuse!(
                Setting,
                "{} lists no package to replace. To add this one, use `pi install`. For a project's settings, add --local.",
                file.display()
            );
        };
        return Ok(vec![format!("{} already lists {:?} and no old package.", file.display(), kept.source)]);
    }

    let old: BTreeSet<_> = retired.iter().filter_map(|entry| entry.package).collect();
    let mut successor = match kept {
        Some(_) => None,
        None => Some(to.map_or_else(own_source, Ok)?),
    };
    let mut lines = Vec::new();
    for entry in retired {
        let successor = successor.take();
        earlier.push(Edit::of(&entry, successor.as_deref()));
        let Some(successor) = successor else {
            lines.push(format!("Removed {:?}.", entry.source));
            entry.remove();
            continue;
        };
        lines.push(format!("Replaced {:?} with {successor:?}.", entry.source));
        if entry.filter().is_some_and(|patterns| !surely_admits(&patterns)) {
            entry.set_filter(EXTENSION);
            lines.push(format!("Its `extensions` filter could have hidden this package, and is now [{EXTENSION:?}]."));
        }
        entry.set_source(&successor);
    }

    let backup = settings.back_up()?;
    // The record goes first: undoing an edit that was never saved changes nothing.
    record.write(agent_dir)?;
    settings.save()?;

    lines.push(format!("Saved {}. Its backup is {}.", file.display(), backup.display()));
    lines.extend(settings.unreadable_by_pi().map(|cause| format!("{cause} {PLAIN_JSON}")));
    lines.extend(conflicts::outside_packages(&settings).iter().map(|conflict| conflict.to_string()));
    lines.extend(changed_defaults(agent_dir, &old));
    lines.push(format!("\n{RELOAD} To undo this, run the same command with --revert."));
    Ok(lines)
}

/// Returns the lines to show.
pub fn revert(agent_dir: &AgentDir, file: &Path) -> Result<Vec<String>> {
    let (_lock, mut settings) = open(file)?;
    let mut record = SwitchRecord::read(agent_dir)?;
    let Some(edits) = record.edits.remove(file) else {
        return Ok(vec![format!("No switch of {} is on record, so there is nothing to revert.", file.display())]);
    };
    let listed: Vec<_> = settings.packages().into_iter().map(|entry| entry.source).collect();
    let mut lines = Vec::new();
    for edit in edits.iter().rev() {
        lines.push(edit.undo(&settings, &listed));
        settings.reparse()?;
    }
    settings.save()?;
    record.write(agent_dir)?;

    for ours in settings.packages().iter().filter(|entry| entry.is_ours()) {
        lines.push(format!("{:?} was listed before the switch, and still is. `pi remove` takes it out.", ours.source));
    }
    lines.push(format!("Saved {}. {RELOAD}", file.display()));
    Ok(lines)
}

fn open(file: &Path) -> Result<(PiLock, PiSettings)> {
    if !file.exists() {
        refuse!(NotFound, "There is no {}. If Pi keeps its files elsewhere, set PI_CODING_AGENT_DIR.", file.display());
    }
    Ok((PiLock::take(file)?, PiSettings::read(file)?))
}

/// Turns `--to` into a source that Pi will load, whichever folder its settings are in.
fn checked_source(given: &str, cwd: &Path) -> Result<String> {
    let source = PackageSource::parse(given);
    let path = source.folder(cwd);
    let absolute = || dunce::canonicalize(&path).during("find", &path).map(|path| path.display().to_string());
    match (&source, source.package(cwd)) {
        // Pi installs a bare `npm:<tarball>` and then never loads it.
        (PackageSource::Local(_), _) if given.ends_with(".tgz") => {
            let tarball = dunce::canonicalize(cwd.join(given)).during("find", Path::new(given))?;
            Ok(format!("npm:{NAME}@file:{}", tarball.display()))
        }
        (PackageSource::Local(_), _) if Package::in_folder(&path) == Some(Package::Ours) => absolute(),
        (PackageSource::Npm { .. }, Some(Package::Ours)) => Ok(given.to_owned()),
        (PackageSource::Git { repository, .. }, None | Some(Package::Ours)) if !repository.is_empty() => {
            Ok(given.to_owned())
        }
        _ => {
            refuse!(Invalid, "{given:?} is not {NAME}. Give --to its folder, its tarball, or its npm: or git: source.")
        }
    }
}

/// The checkout or unpacked tarball that this binary lies in.
fn own_source() -> Result<String> {
    let binary = std::env::current_exe().and_then(dunce::canonicalize).during("find", Path::new(NAME))?;
    let package = binary.ancestors().find(|folder| Package::in_folder(folder) == Some(Package::Ours));
    package.map(|folder| folder.display().to_string()).ok_or_else(|| {
        refusal!(
            Invalid,
            "This binary was installed without the extension. Give --to the package's folder, tarball or git: source."
        )
    })
}

fn changed_defaults(agent_dir: &AgentDir, old: &BTreeSet<Package>) -> Vec<String> {
    const FROM_BOTH: [&str; 3] = [
        r#"A cut answer is also saved whole, in a file that the receipt names ("answerFiles")."#,
        r#"Parallel calls share 49152 bytes of receipts ("batchBytes"), and 16 run at once ("maxChildren")."#,
        r#"Delegation nests at most 3 deep ("maxDepth")."#,
    ];
    let particular = old.iter().filter_map(|package| match package {
        Package::Upstream => Some(r#"An answer is cut to 8192 bytes and 200 lines ("resultBytes", "resultLines")."#),
        Package::Feather => Some(r#"A long answer keeps its start and its end, unless "resultKeep" is "head"."#),
        Package::Ours => None,
    });
    let particular: Vec<_> = particular.collect();
    if particular.is_empty() {
        return Vec::new();
    }
    let heading =
        format!("\nThese defaults differ. Set their keys in {}.", agent_dir.own().join("config.json").display());
    std::iter::once(heading).chain(particular.iter().chain(&FROM_BOTH).map(|line| format!("- {line}"))).collect()
}
