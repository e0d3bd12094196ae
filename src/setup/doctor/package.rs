//! Whether Pi's settings load this package, at this version, and no old one.

use super::report::{Check, Level};
use crate::parent::{Parent, Trust};
use crate::settings::agents::RENAMED_WORKFLOW;
use crate::setup::filter::{EXTENSION, surely_admits};
use crate::setup::settings::{Listing, PiSettings};
use crate::setup::source::{NAME, PackageSource, manifest_field};
use crate::setup::{PLAIN_JSON, conflicts};
use crate::store::AgentDir;

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn check(agent_dir: &AgentDir, parent: &Parent) -> Vec<Check> {
    // The command line does not know whether Pi trusts the project, so it looks.
    let project = (parent.trust != Trust::Declined).then(|| (PiSettings::of_project(&parent.cwd), " --local"));
    let program = std::env::current_exe().map_or(NAME.to_owned(), |path| format!("\"{}\"", path.display()));
    let (mut checks, mut is_listed) = (Vec::new(), false);

    for (path, scope) in [(agent_dir.settings(), "")].into_iter().chain(project) {
        let settings = match PiSettings::read(&path) {
            Ok(settings) => settings,
            Err(error) => {
                checks.push(finding(Level::Problem, error));
                continue;
            }
        };
        checks.extend(settings.unreadable_by_pi().map(|cause| finding(Level::Problem, cause).fix(PLAIN_JSON)));
        for entry in settings.packages().iter().filter(|entry| entry.is_ours()) {
            is_listed = true;
            checks.push(listed(entry, &settings));
        }
        let old = conflicts::in_packages(&settings, &format!("{program} switch{scope}"));
        let old = old.into_iter().chain(conflicts::outside_packages(&settings));
        checks.extend(old.map(|conflict| finding(Level::Problem, conflict.cause).fix(&conflict.remedy)));
    }
    if parent.active_tools.iter().any(|tool| tool == RENAMED_WORKFLOW) {
        checks
            .push(finding(Level::Ok, format!("Another extension has a workflow tool, so ours is {RENAMED_WORKFLOW}.")));
    }
    match (is_listed, &parent.process) {
        (true, _) => {}
        (false, Some(_)) => {
            checks.push(finding(Level::Ok, format!("{VERSION} is loaded, though not from `packages`.")))
        }
        (false, None) => {
            checks
                .push(finding(Level::Warning, format!("{} does not list {NAME}.", agent_dir.settings().display())).fix(
                "The command line works without it. For the tools in Pi, run `pi install` with this package's source.",
            ))
        }
    }
    checks
}

fn listed(entry: &Listing, settings: &PiSettings) -> Check {
    let place = format!("{:?} in {}", entry.source, settings.path().display());
    match manifest_field(&PackageSource::parse(&entry.source).folder(settings.base()), "version") {
        None => finding(Level::Warning, format!("{place} is not on disk.")).fix("Run `pi install` with that source."),
        Some(version) if version != VERSION => {
            finding(Level::Warning, format!("{place} is version {version}, and this binary is {VERSION}."))
                .fix("Update the older one. In a checkout, run `cargo build --release`.")
        }
        Some(_) if entry.filter().is_some_and(|patterns| !surely_admits(&patterns)) => {
            finding(Level::Warning, format!("The `extensions` filter of {place} may hide this package."))
                .fix(&format!("Set it to [{EXTENSION:?}], or remove it."))
        }
        Some(version) => finding(Level::Ok, format!("{version}, from {place}")),
    }
}

fn finding(level: Level, text: impl std::fmt::Display) -> Check {
    Check::new("package", level, text)
}
