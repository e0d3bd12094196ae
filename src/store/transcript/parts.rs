//! Splits a message's text into parts as it streams past, so that a text of any length can be shown piece by piece.

use memchr::memrchr;

use crate::events::TextSink;

/// Gives each part but the last to `visit`, with its number. The same text always splits the same way.
pub struct Splitter<F> {
    part_bytes: usize,
    visit: F,
    finished_parts: u32,
    unfinished: Vec<u8>,
}

impl<F: FnMut(u32, &str)> Splitter<F> {
    pub fn new(part_bytes: usize, visit: F) -> Self {
        Self { part_bytes, visit, finished_parts: 0, unfinished: Vec::new() }
    }

    /// The last part, which is the only one of nearly every message.
    pub fn finish(self) -> (u32, String) {
        (self.finished_parts, String::from_utf8_lossy(&self.unfinished).into_owned())
    }

    /// After a line if possible, else after a word, else between two characters.
    fn end_of_part(&self) -> usize {
        let half = self.part_bytes / 2;
        let second_half = &self.unfinished[half..self.part_bytes];
        let starts_character = |index: &usize| self.unfinished[*index] & 0xC0 != 0x80;
        memrchr(b'\n', second_half)
            .or_else(|| memrchr(b' ', second_half))
            .map(|index| half + index + 1)
            .or_else(|| (half..=self.part_bytes).rfind(starts_character))
            .unwrap_or(self.part_bytes)
    }
}

impl<F: FnMut(u32, &str)> TextSink for Splitter<F> {
    fn start_block(&mut self) {
        if !self.unfinished.is_empty() {
            self.write(b"\n");
        }
    }

    fn write(&mut self, text: &[u8]) {
        self.unfinished.extend_from_slice(text);
        while self.unfinished.len() > self.part_bytes {
            let end = self.end_of_part();
            (self.visit)(self.finished_parts, &String::from_utf8_lossy(&self.unfinished[..end]));
            self.unfinished.drain(..end);
            self.finished_parts += 1;
        }
    }
}
