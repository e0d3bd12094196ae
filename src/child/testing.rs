//! A host with in-memory children and a scratch agent folder, for the tests of every module from here up.

use std::sync::Arc;

use tempfile::TempDir;

use super::host::Host;
use super::situation::Situation;
use crate::parent::Parent;
use crate::pi::fake::{Fake, Reply, Request};
use crate::settings::config::Config;
use crate::store::AgentDir;

pub struct Scene {
    pub fake: Arc<Fake>,
    /// Change its `config` and `parent` at will.
    pub situation: Situation,
    /// The agent folder, and the parent's too.
    pub folder: TempDir,
}

impl Scene {
    pub fn new(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let (fake, folder) = (Fake::new(script), tempfile::tempdir().unwrap());
        let host = Host::faked(AgentDir::at(folder.path()).unwrap(), Arc::clone(&fake));
        let parent = Parent {
            session_id: "parent".to_owned(),
            cwd: folder.path().to_owned(),
            active_tools: vec!["read".to_owned(), "bash".to_owned()],
            ..Parent::default()
        };
        let config = Config { pi_command: Some(vec!["fake".to_owned()]), ..Config::default() };
        Self { fake, situation: Situation { host, parent, config, policy: Default::default() }, folder }
    }
}
