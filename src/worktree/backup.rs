//! Copies of the files that an apply is about to change, to put back if it fails half way.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::files::{bulk, copy, has_file};
use super::stamp::stamp;
use crate::error::{FileContext, Result, refusal};

pub struct Backup {
    top: PathBuf,
    copies: TempDir,
    /// The files that were there, each with its stamp.
    saved: Vec<(PathBuf, String)>,
    /// The paths at which there was no file.
    vacant: Vec<PathBuf>,
}

impl Backup {
    /// `paths` lie below `top`.
    pub async fn take(top: &Path, paths: Vec<PathBuf>) -> Result<Self> {
        let top = top.to_owned();
        bulk(move || {
            let copies = TempDir::with_prefix("pi-subagent-backup-").during("back up", &top)?;
            let mut backup = Self { top, copies, saved: Vec::new(), vacant: Vec::new() };
            for path in paths {
                backup.save(&path).during("back up", &backup.top.join(&path))?;
            }
            Ok(backup)
        })
        .await
    }

    fn save(&mut self, path: &Path) -> io::Result<()> {
        if has_file(&self.top, path) {
            copy(&self.top.join(path), &self.copies.path().join(path))?;
            self.saved.push((path.to_owned(), self.stamp(path)?));
        } else {
            self.vacant.push(path.to_owned());
        }
        Ok(())
    }

    /// If it cannot, the copies are kept and the error says where.
    pub async fn restore(self) -> Result<()> {
        bulk(move || {
            self.put_back().map_err(|error| {
                let copies = self.copies.keep();
                refusal!("Your files could not be put back ({error}). Copies of them are in {}.", copies.display())
            })
        })
        .await
    }

    fn put_back(&self) -> io::Result<()> {
        for path in self.vacant.iter().filter(|path| has_file(&self.top, path)) {
            fs::remove_file(self.top.join(path))?;
            for folder in path.ancestors().skip(1) {
                // Only an empty folder goes.
                let _ = fs::remove_dir(self.top.join(folder));
            }
        }
        for (path, before) in &self.saved {
            if self.stamp(path)? != *before {
                if has_file(&self.top, path) {
                    fs::remove_file(self.top.join(path))?;
                }
                copy(&self.copies.path().join(path), &self.top.join(path))?;
            }
        }
        Ok(())
    }

    fn stamp(&self, path: &Path) -> io::Result<String> {
        stamp(&self.top.join(path), &CancellationToken::new())
    }
}
