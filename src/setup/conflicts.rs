//! Finds the places from which Pi would load an old package.

use std::fmt;
use std::fs;

use super::settings::{Listing, PiSettings};
use super::source::Package;

pub struct Conflict {
    pub cause: String,
    pub remedy: String,
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.cause, self.remedy)
    }
}

/// `switch` is the command line that mends this file.
pub fn in_packages(settings: &PiSettings, switch: &str) -> Vec<Conflict> {
    let is_disabled = |entry: &Listing| entry.filter().is_some_and(|patterns| patterns.is_empty());
    let loaded = settings.packages().into_iter().filter(|entry| entry.is_old() && !is_disabled(entry));
    loaded.map(|entry| listed(&entry, "packages", settings, format!("Remove that entry, or run: {switch}"))).collect()
}

pub fn outside_packages(settings: &PiSettings) -> Vec<Conflict> {
    let is_loaded = |entry: &Listing| entry.is_old() && !entry.source.starts_with(['-', '!']);
    let entries = settings.extensions().into_iter().filter(is_loaded);
    let entries = entries.map(|entry| listed(&entry, "extensions", settings, "Remove that entry.".to_owned()));

    let folders = fs::read_dir(settings.base().join("extensions")).into_iter().flatten().flatten();
    let folders =
        folders.map(|entry| entry.path()).filter(|path| Package::in_folder(path).is_some_and(Package::is_old));
    let folders = folders.map(|path| Conflict {
        cause: format!("{} holds an old package, whose tools have the same names.", path.display()),
        remedy: "Move it out of that folder.".to_owned(),
    });
    entries.chain(folders).collect()
}

fn listed(entry: &Listing, key: &str, settings: &PiSettings, remedy: String) -> Conflict {
    let (source, file) = (&entry.source, settings.path().display());
    Conflict { cause: format!("`{key}` in {file} lists {source:?}, whose tools have the same names."), remedy }
}
