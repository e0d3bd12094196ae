//! What the config and the parent say about where children run.
//!
//! A shared worker has the last word: it sees what a session would load, and may refuse it.

use crate::parent::Parent;
use crate::settings::config::{Config, ShareProcesses};

#[derive(Clone)]
pub(super) struct PoolSettings {
    pub sharing: Result<Sharing, Obstacle>,
    /// Whether a spare is started after a delegation, for the next.
    pub keeps_a_spare: bool,
    /// The command line's `run` has one child, which has nobody to share with.
    pub has_parent_pi: bool,
    pub stderr_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sharing {
    /// Unless an extension does what cannot be kept apart.
    IfSafe,
    Regardless,
}

/// Why each child has a process of its own. The text follows "because".
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Obstacle {
    #[error("\"shareProcesses\" is false")]
    TurnedOff,
    #[error("\"piCommand\" is set")]
    PiCommand,
    #[error("\"reuseChildren\" is false")]
    NoReuse,
}

impl PoolSettings {
    pub fn new(config: &Config, parent: &Parent) -> Self {
        let sharing = match config.share_processes {
            ShareProcesses::Never => Err(Obstacle::TurnedOff),
            _ if config.pi_command.is_some() => Err(Obstacle::PiCommand),
            _ if !config.reuse_children => Err(Obstacle::NoReuse),
            ShareProcesses::Always => Ok(Sharing::Regardless),
            ShareProcesses::Auto => Ok(Sharing::IfSafe),
        };
        let has_parent_pi = parent.process.is_some();
        Self {
            sharing,
            keeps_a_spare: config.early_start && has_parent_pi && parent.depth() == 0,
            has_parent_pi,
            stderr_bytes: config.stderr_bytes,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn children_share_by_default_and_the_older_keys_win() {
        let sharing = |config| PoolSettings::new(&config, &Parent::default()).sharing;
        let always = || Config { share_processes: ShareProcesses::Always, ..Config::default() };
        assert_eq!(sharing(Config::default()), Ok(Sharing::IfSafe));
        assert_eq!(sharing(always()), Ok(Sharing::Regardless));
        assert_eq!(sharing(Config { reuse_children: false, ..always() }), Err(Obstacle::NoReuse));
        assert_eq!(sharing(Config { pi_command: Some(vec!["pi".into()]), ..always() }), Err(Obstacle::PiCommand));
        assert_eq!(sharing(Config { share_processes: ShareProcesses::Never, ..always() }), Err(Obstacle::TurnedOff));
    }
}
