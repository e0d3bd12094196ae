//! `switch`, `doctor` and `prune`.

use std::process::ExitCode;
use std::time::Duration;

use indicatif::HumanBytes;

use super::output::{print, print_error, print_json};
use super::standalone::Standalone;
use crate::error::Result;
use crate::setup::{self, PiSettings, PruneMode};
use crate::store::AgentDir;

#[derive(clap::Args)]
pub struct SwitchArgs {
    /// This package's folder, tarball, or npm: or git: source [default: the package that this binary lies in]
    #[arg(long, value_name = "SOURCE", conflicts_with = "revert")]
    to: Option<String>,
    /// Change .pi/settings.json in the current folder
    #[arg(long)]
    local: bool,
    /// Put the old package back, and keep every other change made since
    #[arg(long)]
    revert: bool,
}

pub fn switch(args: &SwitchArgs, standalone: &Standalone) -> Result<ExitCode> {
    let (agent_dir, cwd) = (&standalone.host.agent_dir, standalone.parent()?.cwd);
    let file = if args.local { PiSettings::of_project(&cwd) } else { agent_dir.settings() };
    let lines = if args.revert {
        setup::revert(agent_dir, &file)
    } else {
        setup::switch(agent_dir, &file, args.to.as_deref(), &cwd)
    };
    print(lines?.join("\n")).map(|()| ExitCode::SUCCESS)
}

#[derive(clap::Args)]
pub struct DoctorArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn doctor(args: &DoctorArgs, standalone: &Standalone) -> Result<ExitCode> {
    let report = setup::doctor(&standalone.host.agent_dir, &standalone.parent()?).await;
    if args.json { print_json(&report) } else { print(&report) }?;
    Ok(if report.is_healthy() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

#[derive(clap::Args)]
pub struct PruneArgs {
    /// Time since the last write, such as 12h or 30d
    #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration)]
    older_than: Duration,
    /// Delete, where the default is only to list
    #[arg(long)]
    yes: bool,
}

pub fn prune(args: &PruneArgs, agent_dir: &AgentDir) -> Result<ExitCode> {
    let pruned = setup::prune(agent_dir, args.older_than, if args.yes { PruneMode::Delete } else { PruneMode::List })?;
    for (path, bytes) in &pruned.old {
        print(format_args!("{:>11}  {}", HumanBytes(*bytes).to_string(), path.display()))?;
    }
    for (path, reason) in &pruned.kept {
        print(format_args!("{:>11}  {}: {reason}", "kept", path.display()))?;
    }
    pruned.failures.iter().for_each(print_error);

    let total =
        format!("{} item(s), {}", pruned.old.len(), HumanBytes(pruned.old.iter().map(|(_, bytes)| bytes).sum()));
    print(match (pruned.old.is_empty(), args.yes) {
        (true, _) => "There is nothing to delete.".to_owned(),
        (false, true) => format!("Deleted {total}."),
        (false, false) => format!("Would delete {total}. Add --yes to do it."),
    })?;
    Ok(if pruned.failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
