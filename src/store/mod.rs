//! What is kept on disk: where it lies, and how it is read and replaced.

mod answer;
mod bounded;
mod edited;
mod files;
mod lock;
mod metadata;
pub mod sessions;
mod support;
pub mod transcript;

use std::env;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use tokio::sync::Semaphore;

pub use answer::{Answer, PAGEABLE_LINE_BYTES, wrapped_copy_of};
pub use bounded::{Bound, read_json, read_json_lines, read_text};
pub use edited::{parse_edited_json, read_edited, read_edited_json, read_given};
pub use files::{changed_at, create_private_dir, is_absent, open_file, write_atomic, write_json, write_unsynced};
pub use lock::Lock;
pub use metadata::Metadata;
pub use support::install;

use crate::error::{FileContext, Result, refusal};

const FILE_WORKERS: usize = 2;

/// Pi's own folder, `~/.pi/agent` unless the environment says otherwise.
#[derive(Clone, Debug)]
pub struct AgentDir(PathBuf);

impl AgentDir {
    pub const VARIABLE: &str = "PI_CODING_AGENT_DIR";

    pub fn from_env() -> Result<Self> {
        let given = env::var_os(Self::VARIABLE).filter(|value| !value.is_empty());
        Self::at(Path::new(&given.unwrap_or_else(|| "~/.pi/agent".into())))
    }

    pub fn at(path: &Path) -> Result<Self> {
        path::absolute(expand_home(path)?).map(Self).during("resolve", path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The folder that belongs to this package alone.
    pub fn own(&self) -> PathBuf {
        self.0.join(env!("CARGO_PKG_NAME"))
    }

    pub fn workflows(&self) -> PathBuf {
        self.own().join("workflows")
    }

    pub fn deliveries(&self) -> PathBuf {
        self.own().join("deliveries")
    }

    pub fn settings(&self) -> PathBuf {
        self.0.join("settings.json")
    }
}

/// Replaces a leading `~`, as Pi does.
pub fn expand_home(path: &Path) -> Result<PathBuf> {
    let Ok(rest) = path.strip_prefix("~") else { return Ok(path.to_owned()) };
    let folders = directories::BaseDirs::new().ok_or_else(|| {
        refusal!(Setting, "There is no home folder to resolve {}. Give an absolute path.", path.display())
    })?;
    Ok(folders.home_dir().components().chain(rest.components()).collect())
}

/// Twelve random hex digits.
pub fn new_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()[..12].to_owned()
}

/// Runs file work off the runtime's only thread, which must keep draining children.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    // A thousand replayed calls must not become as many threads, each with its buffers.
    // One count for each runtime, so that tests with paused clocks do not wait for each other.
    thread_local!(static WORKERS: Arc<Semaphore> = Arc::new(Semaphore::new(FILE_WORKERS)));
    let _worker = WORKERS.with(Arc::clone).acquire_owned().await;
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
