//! The helper's source, carried in the binary so that the command line works without the package.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::timeout;

use crate::error::Result;
use crate::store::{AgentDir, create_private_dir, write_atomic};

/// The path within `extension/` and the text of each file. `build.rs` lists them.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/carried.rs"));
const ENTRY: &str = "child/helper.ts";
/// A first start that is stuck holds up the others no longer than this.
const COMPILE_PATIENCE: Duration = Duration::from_secs(3);

static COMPILING: Compiling = Compiling::new();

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
            create_private_dir(path.parent().unwrap_or(&folder))?;
            write_atomic(&path, text.as_bytes())?;
            COMPILING.is_due.store(true, Ordering::Relaxed);
        }
    }
    Ok(folder.join(ENTRY))
}

/// The extension that makes a Pi a worker, from the same copy as `helper`.
pub fn worker_beside(helper: &Path) -> PathBuf {
    helper.ancestors().nth(2).unwrap_or(helper).join("worker").join("worker.ts")
}

/// Pi compiles the helper when it first loads it, and keeps the result. After an install this lets one
/// start go ahead, and the others wait until its guard is dropped. Hold the guard until Pi is ready.
pub async fn compile_once() -> Option<FirstStart<'static>> {
    COMPILING.enter().await
}

struct Compiling {
    is_due: AtomicBool,
    lock: Mutex<()>,
}

pub struct FirstStart<'a> {
    _lock: MutexGuard<'a, ()>,
}

impl Compiling {
    const fn new() -> Self {
        Self { is_due: AtomicBool::new(false), lock: Mutex::const_new(()) }
    }

    async fn enter(&self) -> Option<FirstStart<'_>> {
        let lock = timeout(COMPILE_PATIENCE, self.lock.lock()).await.ok()?;
        self.is_due.swap(false, Ordering::Relaxed).then_some(FirstStart { _lock: lock })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn siblings_wait_for_the_first_start_but_not_for_ever() {
        let compiling = Compiling::new();
        assert!(compiling.enter().await.is_none());
        compiling.is_due.store(true, Ordering::Relaxed);
        let first = compiling.enter().await.unwrap();

        let began = tokio::time::Instant::now();
        assert!(compiling.enter().await.is_none());
        assert_eq!(began.elapsed(), COMPILE_PATIENCE);
        drop(first);
        assert!(compiling.enter().await.is_none());
        assert_eq!(began.elapsed(), COMPILE_PATIENCE);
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
            assert_eq!(fs::read_to_string(entry.with_file_name("..").join(name)).unwrap(), *text);
        }
    }
}
