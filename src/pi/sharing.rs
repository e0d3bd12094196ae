//! Decides whether a child may share a process, and says why.
//!
//! The worker has the last word: it sees which extensions a session would load, and may refuse it.

use std::path::PathBuf;

use crate::parent::Parent;
use crate::settings::config::{Config, ShareProcesses};
use crate::text::some_of;
use crate::tree::Branch;

const EXTENSIONS_IN_A_REASON: usize = 3;

/// What the config and the parent say about where children run.
#[derive(Clone)]
pub(super) struct Hosting {
    pub sharing: Result<Sharing, Obstacle>,
    /// Whether a process is started after a delegation, for the next.
    pub keeps_one_ready: bool,
    /// The command line's `run` has one child, which has nobody to share with.
    pub has_parent_pi: bool,
    pub stderr_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sharing {
    /// Only where nothing can tell.
    Unnoticeable,
    WithExtensions,
}

/// Why a child has a process of its own. The text completes "Each child has a process of its own, because ...".
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(super) enum Obstacle {
    #[error("\"shareProcesses\" is false")]
    TurnedOff,
    #[error("\"piCommand\" is set")]
    PiCommand,
    #[error("\"reuseChildren\" is false")]
    NoReuse,
    #[error("it loads {}", some_of(.0.iter().map(|path| path.display().to_string()), EXTENSIONS_IN_A_REASON))]
    Extensions(Vec<PathBuf>),
    #[error("it has an MCP tool")]
    Mcp,
    #[error("it has a shell, whose processes this system cannot tell from a sibling's")]
    Shell,
}

impl Hosting {
    pub fn new(config: &Config, parent: &Parent) -> Self {
        let others = parent.other_extensions.clone().unwrap_or_default();
        let sharing = match config.share_processes {
            ShareProcesses::Never => Err(Obstacle::TurnedOff),
            _ if config.pi_command.is_some() => Err(Obstacle::PiCommand),
            _ if !config.reuse_children => Err(Obstacle::NoReuse),
            ShareProcesses::Always => Ok(Sharing::WithExtensions),
            ShareProcesses::Auto if others.is_empty() => Ok(Sharing::Unnoticeable),
            ShareProcesses::Auto => Err(Obstacle::Extensions(others)),
        };
        let has_parent_pi = parent.process.is_some();
        Self {
            sharing,
            keeps_one_ready: config.early_start && has_parent_pi && parent.depth() == 0,
            has_parent_pi,
            stderr_bytes: config.stderr_bytes,
        }
    }
}

/// For `doctor`. `refusal` is a worker's, if one was asked.
pub(super) fn explain(sharing: &Result<Sharing, Obstacle>, refusal: Option<&str>) -> String {
    const OWN: &str = "Each child has a process of its own, because";
    const REMEDY: &str = "Set \"shareProcesses\" to true if your extensions can run side by side in one process.";
    let exception = if Branch::is_possible() {
        String::new()
    } else {
        format!(" A child also has its own if {}.", Obstacle::Shell)
    };
    match (sharing, refusal) {
        (Err(obstacle @ Obstacle::Extensions(_)), _) => format!("{OWN} {obstacle}. {REMEDY}"),
        (Err(obstacle), _) => format!("{OWN} {obstacle}."),
        (Ok(Sharing::Unnoticeable), Some(refusal)) if refusal.starts_with("it loads") => {
            format!("{OWN} {refusal}. {REMEDY}")
        }
        (Ok(_), Some(refusal)) => format!("{OWN} a worker cannot take it: {refusal}"),
        (Ok(Sharing::Unnoticeable), None) => format!(
            "Children share a process, because they load no extension but Pi's and ours. \
             A child has its own if {}.{exception}",
            Obstacle::Mcp
        ),
        (Ok(Sharing::WithExtensions), None) => format!(
            "Children share a process, because \"shareProcesses\" is true. \
             A child has its own if it loads your extensions in another folder than the parent's.{exception}"
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sharing(config: Config, extensions: &[&str]) -> Result<Sharing, Obstacle> {
        let other_extensions = Some(extensions.iter().map(PathBuf::from).collect());
        Hosting::new(&config, &Parent { other_extensions, ..Parent::default() }).sharing
    }

    #[test]
    fn auto_shares_only_without_extensions_and_the_older_keys_win() {
        let always = || Config { share_processes: ShareProcesses::Always, ..Config::default() };
        assert_eq!(sharing(Config::default(), &[]), Ok(Sharing::Unnoticeable));
        assert_eq!(sharing(always(), &["guard.ts"]), Ok(Sharing::WithExtensions));
        assert_eq!(sharing(Config { reuse_children: false, ..always() }, &[]), Err(Obstacle::NoReuse));
        assert_eq!(sharing(Config { pi_command: Some(vec!["pi".into()]), ..always() }, &[]), Err(Obstacle::PiCommand));
        assert_eq!(
            sharing(Config { share_processes: ShareProcesses::Never, ..always() }, &[]),
            Err(Obstacle::TurnedOff)
        );
        assert!(explain(&sharing(Config::default(), &["guard.ts"]), None).contains("because it loads guard.ts. Set"));
    }
}
