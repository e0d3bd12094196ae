//! The text of the line being scanned, whose kind is known only at its end.

use std::hash::{DefaultHasher, Hasher};
use std::mem;

use super::scanner::TextSink;
use super::times::without_times;

/// More than Pi shows a model of a command's output.
const COMPARED_BYTES: usize = 64 * 1024;

/// Where a text of any length goes. The collector never reads it back.
pub trait TextStore: Default {
    fn append(&mut self, text: &[u8]);
    fn len(&self) -> u64;
    fn truncate(&mut self, bytes: u64);

    fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

#[derive(Debug, Default)]
pub struct LineText<T> {
    pub store: T,
    /// The start of the same text, enough for progress and for all of an ordinary delta.
    pub head: Vec<u8>,
    pub had_commentary: bool,
    /// Of tool calls' arguments, or of a tool's result.
    fingerprint: DefaultHasher,
    /// The start of the same bytes.
    fingerprinted: Vec<u8>,
    head_bytes: usize,
    block_start: u64,
    needs_separator: bool,
}

impl<T: TextStore> LineText<T> {
    pub fn keeping(head_bytes: usize) -> Self {
        Self { head_bytes, ..Self::default() }
    }

    pub fn add_fingerprint_to(&self, calls: &mut DefaultHasher, is_failure: bool) {
        match is_failure {
            true => calls.write(without_times(&String::from_utf8_lossy(&self.fingerprinted)).as_bytes()),
            false => calls.write_u64(self.fingerprint.finish()),
        }
    }
}

impl<T: TextStore> TextSink for LineText<T> {
    fn start_block(&mut self) {
        self.block_start = self.store.len();
        self.needs_separator = !self.store.is_empty();
    }

    fn write(&mut self, text: &[u8]) {
        if !text.is_empty() && mem::take(&mut self.needs_separator) {
            self.write(b"\n");
        }
        self.store.append(text);
        append_within(&mut self.head, text, self.head_bytes);
    }

    fn drop_block(&mut self) {
        self.had_commentary = true;
        self.store.truncate(self.block_start);
        self.head.truncate(self.block_start as usize);
    }

    fn fingerprint(&mut self, bytes: &[u8]) {
        self.fingerprint.write(bytes);
        append_within(&mut self.fingerprinted, bytes, COMPARED_BYTES);
    }
}

pub fn append_within(buffer: &mut Vec<u8>, bytes: &[u8], limit: usize) {
    buffer.extend_from_slice(&bytes[..bytes.len().min(limit.saturating_sub(buffer.len()))]);
}
