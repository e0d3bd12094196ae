//! A child's text, of any size, in a bounded amount of memory.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tempfile::SpooledTempFile;

use super::write_atomic;
use crate::budget::Excerpt;
use crate::error::{FileContext, Result};
use crate::events::{TextSink, TextStore};

/// Longer texts go to a temporary file that has no name, and so cannot be left behind.
const IN_MEMORY_BYTES: usize = 64 * 1024;
/// Pi's `read` tool refuses a longer line.
pub const PAGEABLE_LINE_BYTES: usize = 50 * 1024;
const WRAP_BYTES: usize = 2000;

#[derive(Debug)]
pub struct Answer {
    spool: SpooledTempFile,
    bytes: u64,
    /// Where the last text block began.
    block_start: u64,
    /// A write that failed. It is reported on reading, so that a part never passes for the whole.
    damage: Option<io::ErrorKind>,
}

impl Default for Answer {
    fn default() -> Self {
        Self { spool: SpooledTempFile::new(IN_MEMORY_BYTES), bytes: 0, block_start: 0, damage: None }
    }
}

impl From<&str> for Answer {
    fn from(text: &str) -> Self {
        let mut answer = Self::default();
        answer.append(text.as_bytes());
        answer
    }
}

impl TextStore for Answer {
    fn append(&mut self, text: &[u8]) {
        if text.is_empty() {
            return;
        }
        self.bytes += text.len() as u64;
        if let Err(error) = self.spool.seek(SeekFrom::End(0)).and_then(|_| self.spool.write_all(text)) {
            self.damage = Some(error.kind());
        }
    }

    fn len(&self) -> u64 {
        self.bytes
    }

    fn truncate(&mut self, bytes: u64) {
        self.bytes = bytes;
        if let Err(error) = self.spool.set_len(bytes) {
            self.damage = Some(error.kind());
        }
    }
}

impl TextSink for Answer {
    fn start_block(&mut self) {
        self.block_start = self.bytes;
        if !self.is_empty() {
            self.append(b"\n");
        }
    }

    fn write(&mut self, text: &[u8]) {
        self.append(text);
    }

    fn drop_block(&mut self) {
        self.truncate(self.block_start);
    }
}

impl Answer {
    pub fn load(path: &Path) -> Result<Self> {
        let mut answer = Self::default();
        let copied = std::fs::File::open(path).and_then(|mut file| io::copy(&mut file, &mut answer.spool));
        answer.bytes = copied.during("read", path)?;
        Ok(answer)
    }

    /// Adds `next` as a further paragraph.
    pub fn join(&mut self, mut next: Self) {
        if self.is_empty() {
            *self = next;
        } else if !next.is_empty() {
            self.append(b"\n\n");
            self.bytes += next.bytes;
            let copied = next.spool.rewind().and_then(|()| io::copy(&mut next.spool, &mut self.spool));
            self.damage = self.damage.or(next.damage).or(copied.err().map(|error| error.kind()));
        }
    }

    pub fn reader(&mut self) -> Result<impl Read> {
        spooling(self.damage.map_or_else(|| self.spool.rewind(), |kind| Err(kind.into())))?;
        Ok(&mut self.spool)
    }

    pub fn excerpt(&mut self, window: usize) -> Result<Excerpt> {
        spooling(Excerpt::read(self.reader()?, window))
    }

    /// Writes the exact text. If Pi could not page it, also writes a wrapped copy and returns its path.
    pub fn save(&mut self, path: &Path) -> Result<Option<PathBuf>> {
        write_atomic(path, self.reader()?)?;
        if self.excerpt(0)?.longest_line_bytes() <= PAGEABLE_LINE_BYTES {
            return Ok(None);
        }
        let copy = wrapped_copy_of(path);
        write_atomic(&copy, Wrapped { source: BufReader::new(self.reader()?), column: 0 })?;
        Ok(Some(copy))
    }
}

pub fn wrapped_copy_of(path: &Path) -> PathBuf {
    path.with_extension("wrapped.txt")
}

fn spooling<T>(result: io::Result<T>) -> Result<T> {
    result.during("keep a long answer in", &tempfile::env::temp_dir())
}

/// Breaks long lines between characters.
struct Wrapped<R> {
    source: R,
    column: usize,
}

impl<R: BufRead> Read for Wrapped<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let input = self.source.fill_buf()?;
        let (mut used, mut written) = (0, 0);
        while let (Some(&byte), Some(slot)) = (input.get(used), out.get_mut(written)) {
            let continues_a_character = byte & 0xc0 == 0x80;
            if self.column >= WRAP_BYTES && !continues_a_character && byte != b'\n' {
                *slot = b'\n';
            } else {
                *slot = byte;
                used += 1;
            }
            self.column = if *slot == b'\n' { 0 } else { self.column + 1 };
            written += 1;
        }
        self.source.consume(used);
        Ok(written)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_a_line_that_pi_cannot_page_gets_a_wrapped_copy() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("answer.txt");
        assert_eq!(Answer::from(&*"x".repeat(PAGEABLE_LINE_BYTES)).save(&path).unwrap(), None);

        let text = "漢".repeat(40_000);
        let copy = Answer::from(&*text).save(&path).unwrap().unwrap();
        assert_eq!(fs::read_to_string(path).unwrap(), text);
        let wrapped = fs::read_to_string(copy).unwrap();
        assert!(wrapped.lines().all(|line| line.len() < WRAP_BYTES + 4));
        assert_eq!(wrapped.replace('\n', ""), text);
    }
}
