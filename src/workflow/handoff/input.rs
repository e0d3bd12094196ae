//! One input of a handoff: where it is stored, and as much of it as a handoff can show.

use std::fs;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::cut::{Ends, LONG_LINE_BYTES};
use crate::error::{FileContext, Result};
use crate::store::open_file;
use crate::text::Label;
use crate::workflow::folder::Digest;
use crate::workflow::folder::Grouping;

pub const MAX_INPUTS: usize = 64;
/// The most that one input takes, so that a few long ones do not drown the prompt. A rollup sets its own limit.
pub const INPUT_BYTES: usize = 16 * 1024;

/// An input that has not been read yet.
pub struct UnreadInput {
    pub label: Label,
    /// The error is why the call gave no result, on one line.
    pub evidence: Result<Evidence, String>,
    /// Its agent was stopped at a limit.
    pub is_unfinished: bool,
    pub portion: Option<Portion>,
}

/// The file that holds a result.
pub struct Evidence {
    pub path: PathBuf,
    /// The name of a copy beside it that has shorter lines.
    pub wrapped: Option<String>,
    pub digest: Digest,
}

/// What a rollup gives one report agent of a result.
#[derive(Clone, Debug)]
pub struct Portion {
    pub bytes: Range<usize>,
    /// `None` for a result that is not split.
    pub part: Option<Part>,
    /// Takes the place of [`INPUT_BYTES`].
    pub max_share: usize,
    pub grouping: Arc<Grouping>,
}

#[derive(Clone, Copy, Debug)]
pub struct Part {
    /// Counts from 1.
    pub number: usize,
    pub of: usize,
}

pub struct Input {
    pub(super) source: UnreadInput,
    /// For a failure, its reason.
    pub(super) text: Ends,
}

impl Portion {
    /// Stands for the portion in a replay key. `whole` is the digest of the result.
    pub fn digest(&self, whole: &Digest) -> Digest {
        let is_packed = matches!(*self.grouping, Grouping::Packed(_));
        Digest::of(&(whole, self.bytes.start, self.bytes.end, is_packed))
    }
}

impl Evidence {
    pub fn bytes(&self) -> Result<usize> {
        let length = fs::metadata(&self.path).during("read", &self.path)?.len();
        Ok(usize::try_from(length).unwrap_or(usize::MAX))
    }

    pub fn read(&self, range: Range<usize>) -> Result<String> {
        let read = || -> io::Result<_> {
            let mut file = open_file(&self.path)?;
            file.seek(SeekFrom::Start(range.start as u64))?;
            let mut bytes = Vec::with_capacity(range.len());
            file.take(range.len() as u64).read_to_end(&mut bytes)?;
            Ok(String::from_utf8_lossy(&bytes).into_owned())
        };
        read().during("read", &self.path)
    }

    fn ends(&self, range: Range<usize>, max_share: usize) -> Result<Ends> {
        let reach = max_share + 2 * LONG_LINE_BYTES;
        if range.len() <= 2 * reach {
            return self.read(range).map(Ends::whole);
        }
        let head = self.read(range.start..range.start + reach)?;
        let tail = self.read(range.end - reach..range.end)?;
        Ok(Ends { head, tail: Some(tail), bytes: range.len() })
    }
}

impl UnreadInput {
    /// Blocks.
    pub fn read(self) -> Result<Input> {
        let text = match (&self.evidence, &self.portion) {
            (Err(reason), _) => Ends::whole(reason.clone()),
            (Ok(evidence), Some(portion)) => evidence.ends(portion.bytes.clone(), portion.max_share)?,
            (Ok(evidence), None) => evidence.ends(0..evidence.bytes()?, INPUT_BYTES)?,
        };
        Ok(Input { source: self, text })
    }

    /// Tells any two inputs apart without their positions.
    pub fn identity(&self) -> (Digest, Label, Option<PathBuf>) {
        match &self.evidence {
            Ok(evidence) => (evidence.digest.clone(), self.label.clone(), Some(evidence.path.clone())),
            Err(_) => (Digest::of(&self.label), self.label.clone(), None),
        }
    }

    pub(super) fn part(&self) -> Option<Part> {
        self.portion.as_ref()?.part
    }
}

impl Input {
    pub(super) fn is_failure(&self) -> bool {
        self.source.evidence.is_err()
    }

    /// The size of the result, which a failure does not have.
    pub(super) fn bytes(&self) -> usize {
        if self.is_failure() { 0 } else { self.text.bytes }
    }

    /// More than this is of no use to it, or not allowed.
    pub(super) fn max_share(&self) -> usize {
        self.text.bytes.min(self.source.portion.as_ref().map_or(INPUT_BYTES, |portion| portion.max_share))
    }
}
