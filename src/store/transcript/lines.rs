//! The lines of a session file, reached by byte offset from either direction.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use memchr::{memchr, memrchr};
use serde_json::Value;

use crate::error::{FileContext, Result, refuse};
use crate::events::Shape::{self, Fields, Whole};
use crate::events::{Scanner, TextSink};
use crate::store::open_file;

const CHUNK_BYTES: usize = 16 * 1024;
const HEADER_BYTES: usize = 256;

static HEADER: Shape = Fields(&[("type", Whole), ("inheritedBytes", Whole)]);

pub struct Lines {
    path: PathBuf,
    file: BufReader<File>,
    /// The offset of the next byte that `file` gives.
    cursor: u64,
    /// As it was opened. A running child's file grows.
    size: u64,
    own_part_start: u64,
}

pub struct Line {
    /// The wanted fields. Null for a damaged line.
    pub entry: Value,
    /// Whether they were too long to keep whole.
    pub is_cut: bool,
    /// Where the next line starts.
    pub end: u64,
}

impl Lines {
    /// Refuses a file that does not open as a Pi session does.
    pub fn open(path: &Path) -> Result<Self> {
        let file = open_file(path).during("read", path)?;
        let size = file.metadata().during("read", path)?.len();
        let file = BufReader::with_capacity(CHUNK_BYTES, file);
        let mut lines = Self { path: path.to_owned(), file, cursor: 0, size, own_part_start: 0 };
        let Some(header) = lines.first_entry()?.filter(|line| line.entry["type"] == "session") else {
            refuse!(
                Invalid,
                "{} does not begin with Pi's session header. Give the `session` path of a receipt.",
                path.display()
            );
        };
        let inherited_bytes = header.entry["inheritedBytes"].as_u64().unwrap_or(0);
        lines.own_part_start = header.end.saturating_add(inherited_bytes).min(size);
        Ok(lines)
    }

    fn first_entry(&mut self) -> Result<Option<Line>> {
        let mut offset = 0;
        loop {
            match self.read(offset, &HEADER, HEADER_BYTES, &mut Vec::new())? {
                Some(line) if line.entry.is_null() => offset = line.end,
                line => return Ok(line),
            }
        }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// After the header, and in a fork after the conversation that it inherited.
    pub fn own_part_start(&self) -> u64 {
        self.own_part_start
    }

    /// `None` at the end of the file, and for a last line that Pi is still writing.
    pub fn read(
        &mut self,
        start: u64,
        shape: &'static Shape,
        max_bytes: usize,
        text: &mut impl TextSink,
    ) -> Result<Option<Line>> {
        let mut scanner = Scanner::new(shape, max_bytes);
        let has_line_end = self.feed_line(start, |chunk| scanner.feed(chunk, text)).during("read", &self.path)?;
        let is_cut = scanner.has_cut();
        let entry = scanner.finish().or(has_line_end.then_some(Value::Null));
        Ok(entry.map(|entry| Line { entry, is_cut, end: self.cursor }))
    }

    /// False when the file ends before the line does.
    fn feed_line(&mut self, start: u64, mut feed: impl FnMut(&[u8])) -> io::Result<bool> {
        self.seek(start)?;
        loop {
            let chunk = self.file.fill_buf()?;
            let line_end = memchr(b'\n', chunk);
            let used = line_end.map_or(chunk.len(), |end| end + 1);
            feed(&chunk[..used]);
            self.file.consume(used);
            self.cursor += used as u64;
            if line_end.is_some() || used == 0 {
                return Ok(line_end.is_some());
            }
        }
    }

    /// The start of the line that ends at `end`. `None` when the own part has no earlier line.
    pub fn start_before(&mut self, end: u64) -> Result<Option<u64>> {
        let end = end.min(self.size);
        if end <= self.own_part_start {
            return Ok(None);
        }
        self.start_of_line_at(end - 1).map(Some).during("read", &self.path)
    }

    fn start_of_line_at(&mut self, mut offset: u64) -> io::Result<u64> {
        let mut buffer = [0; CHUNK_BYTES];
        while offset > self.own_part_start {
            let start = offset.saturating_sub(CHUNK_BYTES as u64).max(self.own_part_start);
            let chunk = &mut buffer[..(offset - start) as usize];
            self.seek(start)?;
            self.file.read_exact(chunk)?;
            self.cursor = offset;
            if let Some(line_end) = memrchr(b'\n', chunk) {
                return Ok(start + line_end as u64 + 1);
            }
            offset = start;
        }
        Ok(self.own_part_start)
    }

    /// A relative seek keeps the buffer, so reading line after line reads each byte once.
    fn seek(&mut self, offset: u64) -> io::Result<()> {
        self.file.seek_relative(offset.wrapping_sub(self.cursor).cast_signed())?;
        self.cursor = offset;
        Ok(())
    }
}
