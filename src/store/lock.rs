//! A lock that the operating system releases when its holder dies.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::path::Path;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{blocking, is_absent, open_file};
use crate::error::{Error, FileContext, Result};

const POLL: Duration = Duration::from_millis(10);

/// The lock file is never replaced. It is empty unless its holder is about to let go.
#[derive(Debug)]
pub struct Lock(File);

impl Lock {
    /// `None` when someone else holds it.
    pub fn try_take(path: &Path) -> Result<Option<Self>> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        // For reading too, so that a pipe in its place cannot make this wait.
        let file = options.create(true).truncate(false).read(true).write(true).open(path).during("open", path)?;
        match file.try_lock() {
            // Its last holder deleted it after we had opened it, so another may hold a new file of this name.
            #[cfg(unix)]
            Ok(()) if file.metadata().is_ok_and(|it| std::os::unix::fs::MetadataExt::nlink(&it) == 0) => {
                Self::try_take(path)
            }
            Ok(()) => file.set_len(0).map(|()| Some(Self(file))).during("reset", path),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(source)) => Err(Error::Lock { path: path.to_owned(), source }),
        }
    }

    /// `None` when `patience` runs out, or as soon as `worth_waiting` says no.
    pub async fn take_within(
        path: &Path,
        patience: Duration,
        worth_waiting: fn(&Path) -> bool,
    ) -> Result<Option<Self>> {
        let deadline = Instant::now() + patience;
        loop {
            let path = path.to_owned();
            // Asked first: the holder may let go in between, and the next one clears its mark.
            let (is_worth_waiting, lock) = blocking(move || (worth_waiting(&path), Self::try_take(&path))).await;
            let lock = lock?;
            if lock.is_some() || Instant::now() >= deadline || !is_worth_waiting {
                return Ok(lock);
            }
            sleep(POLL).await;
        }
    }

    /// Looks without creating or touching the file. Two lookers share the lock, so neither passes for a holder.
    pub fn is_held(path: &Path) -> Result<bool> {
        match open_file(path).map(|file| file.try_lock_shared()) {
            Ok(Ok(())) => Ok(false),
            Ok(Err(TryLockError::WouldBlock)) => Ok(true),
            Err(error) if is_absent(&error) => Ok(false),
            Err(error) => Err(error).during("open", path),
            Ok(Err(TryLockError::Error(source))) => Err(Error::Lock { path: path.to_owned(), source }),
        }
    }

    pub fn announce_release(&self) {
        // Without the mark a waiter is refused a moment too early, and can try again.
        let _ = self.0.set_len(1);
    }

    pub fn release_is_announced(path: &Path) -> bool {
        fs::metadata(path).is_ok_and(|file| file.len() > 0)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a process that we are just starting still shares the descriptor.
        let _ = self.0.unlock();
    }
}
