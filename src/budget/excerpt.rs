//! Both ends of a text of any size, and what is known about the whole.

use std::io::{self, Read};

use super::ends::suffix;

/// Kept beyond the window, so that a cut at its edge can see the grapheme cluster that it falls in.
const CONTEXT_BYTES: usize = 64;
const READ_BYTES: usize = 64 * 1024;

#[derive(Clone, Debug, Default)]
pub struct Excerpt {
    /// The largest projection that the two ends can supply.
    pub(super) window: usize,
    /// The whole text, if it is no longer than the window.
    pub(super) head: String,
    /// Starts between grapheme clusters, and may overlap `head`.
    pub(super) tail: String,
    bytes: usize,
    line_ends: usize,
    last_line_bytes: usize,
    longest_line_bytes: usize,
}

impl Excerpt {
    pub fn of(text: &str, window: usize) -> Self {
        let mut excerpt = Self { window, ..Self::default() };
        excerpt.push(text);
        excerpt
    }

    pub fn read(mut source: impl Read, window: usize) -> io::Result<Self> {
        let mut excerpt = Self::of("", window);
        let mut decoder = encoding_rs::UTF_8.new_decoder_without_bom_handling();
        let mut bytes = vec![0; READ_BYTES];
        let mut text = String::new();
        loop {
            let count = source.read(&mut bytes)?;
            text.clear();
            text.reserve(decoder.max_utf8_buffer_length(count).unwrap_or_default());
            let _ = decoder.decode_to_string(&bytes[..count], &mut text, count == 0);
            excerpt.push(&text);
            if count == 0 {
                excerpt.tail.shrink_to_fit();
                return Ok(excerpt);
            }
        }
    }

    fn push(&mut self, text: &str) {
        let kept = self.window.saturating_add(CONTEXT_BYTES);
        if self.head.len() == self.bytes {
            self.head.push_str(&text[..text.floor_char_boundary(kept - self.bytes)]);
        }
        self.tail.push_str(text);
        let surplus = self.tail.len() - suffix(&self.tail, kept).len();
        self.tail.drain(..surplus);

        self.bytes += text.len();
        for (index, line) in text.split('\n').enumerate() {
            if index > 0 {
                self.line_ends += 1;
                self.last_line_bytes = 0;
            }
            self.last_line_bytes += line.len();
            self.longest_line_bytes = self.longest_line_bytes.max(self.last_line_bytes);
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// A final line end opens no further line.
    pub fn lines(&self) -> usize {
        self.line_ends + usize::from(self.last_line_bytes > 0)
    }

    pub fn longest_line_bytes(&self) -> usize {
        self.longest_line_bytes
    }

    pub fn is_blank(&self) -> bool {
        self.head.len() == self.bytes && self.head.trim().is_empty()
    }
}
