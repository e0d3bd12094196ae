//! A child's text, of any size, in a bounded amount of memory.
//!
//! New text collects in memory, and moves to a temporary file that has no name, and so cannot be left behind.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::mem;
use std::path::{Path, PathBuf};

use super::files::write_atomic;
use super::open_file;
use crate::budget::Excerpt;
use crate::error::{FileContext, Result};
use crate::events::{TextSink, TextStore};

/// What [`Answer::spill`] leaves in memory.
const SPILL_BYTES: usize = 64 * 1024;
/// Past this, adding text writes to the file at once. Code on the runtime's thread spills long before.
const MOST_IN_MEMORY: usize = 4 * SPILL_BYTES;
/// Pi's `read` tool refuses a longer line.
pub const PAGEABLE_LINE_BYTES: usize = 50 * 1024;
const WRAP_BYTES: usize = 2000;

#[derive(Debug, Default)]
pub struct Answer {
    /// Whole answers that this one follows.
    earlier: Vec<Answer>,
    /// Its first `filed` bytes come before `tail`.
    file: Option<File>,
    filed: u64,
    tail: Vec<u8>,
    /// Where the last text block began.
    block_start: u64,
    /// A write that failed. It is reported on reading, so that a part never passes for the whole.
    damage: Option<io::ErrorKind>,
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
        self.tail.extend_from_slice(text);
        if self.tail.len() > MOST_IN_MEMORY {
            self.write_tail();
        }
    }

    fn len(&self) -> u64 {
        self.filed + self.tail.len() as u64
    }

    fn truncate(&mut self, bytes: u64) {
        self.filed = self.filed.min(bytes);
        self.tail.truncate((bytes - self.filed) as usize);
    }
}

impl TextSink for Answer {
    fn start_block(&mut self) {
        self.block_start = self.len();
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
    /// A copy, so that it stays as it is whatever happens to the file.
    pub fn load(path: &Path) -> Result<Self> {
        let mut source = BufReader::new(open_file(path).during("read", path)?);
        let mut answer = Self::default();
        while let chunk @ [_, ..] = source.fill_buf().during("read", path)? {
            let bytes = chunk.len();
            answer.append(chunk);
            source.consume(bytes);
        }
        Ok(answer)
    }

    /// Moves a long text out of memory, without blocking the runtime's thread.
    pub async fn spill(&mut self) {
        if self.tail.len() > SPILL_BYTES {
            let mut moved = mem::take(self);
            // Not `blocking`, whose few workers may be busy with slow work while a child waits to be drained.
            let written = tokio::task::spawn_blocking(move || {
                moved.write_tail();
                moved
            });
            *self = written.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        }
    }

    fn write_tail(&mut self) {
        let mut write = || -> io::Result<()> {
            let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
            let file = self.file.insert(file);
            file.seek(SeekFrom::Start(self.filed))?;
            file.write_all(&self.tail)
        };
        if let Err(error) = write() {
            self.damage = Some(error.kind());
        }
        self.filed += self.tail.len() as u64;
        self.tail.clear();
    }

    /// Adds `next` as a further paragraph.
    pub fn join(&mut self, next: Self) {
        if !self.is_empty() && !next.is_empty() {
            self.append(b"\n\n");
        }
        self.go_on_with(next);
    }

    /// Adds `next` with nothing between.
    pub fn go_on_with(&mut self, mut next: Self) {
        if self.is_empty() {
            *self = next;
        } else if !next.is_empty() {
            if next.filed == 0 && next.earlier.is_empty() {
                return self.append(&next.tail);
            }
            let mut earlier = mem::take(&mut self.earlier);
            earlier.push(mem::take(self));
            earlier.append(&mut next.earlier);
            *self = Self { earlier, ..next };
        }
    }

    pub fn reader(&mut self) -> Result<impl Read> {
        spooling(self.all_parts())
    }

    fn all_parts(&mut self) -> io::Result<Box<dyn Read + Send + '_>> {
        if let Some(kind) = self.damage {
            return Err(kind.into());
        }
        let mut reader: Box<dyn Read + Send> = Box::new(io::empty());
        for earlier in &mut self.earlier {
            reader = Box::new(reader.chain(earlier.all_parts()?));
        }
        if let Some(file) = &mut self.file {
            file.rewind()?;
            reader = Box::new(reader.chain(file.take(self.filed)));
        }
        Ok(Box::new(reader.chain(self.tail.as_slice())))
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

    #[tokio::test]
    async fn a_text_reads_the_same_wherever_its_parts_lie() {
        let parts = [1, SPILL_BYTES + 1, 2, 3 * MOST_IN_MEMORY, 3]
            .map(|bytes| bytes.to_string().repeat(bytes)[..bytes].to_owned());
        let mut joined = Answer::default();
        for part in &parts {
            let mut answer = Answer::from(part.as_str());
            answer.start_block();
            answer.write(&[b'-'; SPILL_BYTES]);
            answer.spill().await;
            answer.drop_block();
            joined.join(answer);
        }
        assert!(io::read_to_string(joined.reader().unwrap()).unwrap() == parts.join("\n\n"));
    }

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
