//! Steps through a child's conversation from any position, in either direction.
//!
//! Turning a page and searching are the same walk: find the nearest message with a text that passes a test.

use std::ops::Range;
use std::path::Path;

use super::lines::Lines;
use super::message::{ENTRY, Message, Position, Role, plain_content};
use super::parts::Splitter;
use crate::error::Result;
use crate::events::TextSink;

/// Beside its text, a message keeps this many parts' worth of thinking and arguments.
const KEPT_PARTS: usize = 8;

pub struct Transcript {
    lines: Lines,
    part_bytes: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pick {
    First,
    Last,
}

impl Transcript {
    /// A text longer than `part_bytes` comes as several messages.
    pub fn open(path: &Path, part_bytes: usize) -> Result<Self> {
        Ok(Self { lines: Lines::open(path)?, part_bytes })
    }

    /// How much of the conversation lies before `position`, from 0 to 1.
    pub fn share_before(&self, position: Position) -> f64 {
        let start = self.lines.own_part_start();
        let own_bytes = (self.lines.size() - start).max(1);
        position.offset.saturating_sub(start).min(own_bytes) as f64 / own_bytes as f64
    }

    pub fn first_from(&mut self, from: Position) -> Result<Option<Message>> {
        self.find_from(from, &|_| true)
    }

    pub fn last_before(&mut self, before: Position) -> Result<Option<Message>> {
        self.find_before(before, &|_| true)
    }

    pub fn find_from(&mut self, from: Position, test: &impl Fn(&str) -> bool) -> Result<Option<Message>> {
        let mut from = from.max(Position::of_line(self.lines.own_part_start()));
        while from.offset < self.lines.size() {
            match self.find_in_line(from.offset, from.part..u32::MAX, Pick::First, test)? {
                (None, Some(end)) => from = Position::of_line(end),
                (found, _) => return Ok(found),
            }
        }
        Ok(None)
    }

    pub fn find_before(&mut self, mut before: Position, test: &impl Fn(&str) -> bool) -> Result<Option<Message>> {
        loop {
            if before.part == 0 {
                let Some(offset) = self.lines.start_before(before.offset)? else { return Ok(None) };
                before = Position { offset, part: u32::MAX };
            }
            match self.find_in_line(before.offset, 0..before.part, Pick::Last, test)? {
                (None, _) => before.part = 0,
                (found, _) => return Ok(found),
            }
        }
    }

    /// Reads the line once, however many parts it has. Also gives its end, unless it is unfinished.
    fn find_in_line(
        &mut self,
        offset: u64,
        parts: Range<u32>,
        pick: Pick,
        test: &impl Fn(&str) -> bool,
    ) -> Result<(Option<Message>, Option<u64>)> {
        // The first and last parts are always candidates, since thinking and calls may pass where their text does not.
        let mut first = None;
        let mut picked = None;
        let mut text = Splitter::new(self.part_bytes, |part, text: &str| {
            if part == 0 {
                first = Some((part, text.to_owned()));
            } else if parts.contains(&part) && (pick == Pick::Last || picked.is_none()) && test(text) {
                picked = Some((part, text.to_owned()));
            }
        });
        let Some(line) = self.lines.read(offset, &ENTRY, self.part_bytes.saturating_mul(KEPT_PARTS), &mut text)? else {
            return Ok((None, None));
        };
        text.write(plain_content(&line.entry).as_bytes());
        let (last_part, last_text) = text.finish();

        let message = |(part, text): (u32, String)| {
            let is_last = part == last_part;
            let next = if is_last { Position::of_line(line.end) } else { Position { offset, part: part + 1 } };
            let role = Role::of(&line.entry, part, last_part)?;
            Some(Message { position: Position { offset, part }, next, role, text, is_cut: is_last && line.is_cut })
        };
        let mut passing = [first, picked, Some((last_part, last_text))]
            .into_iter()
            .flatten()
            .filter(|(part, _)| parts.contains(part))
            .filter_map(message)
            .filter(|message| message.has_text(test));
        let found = if pick == Pick::First { passing.next() } else { passing.next_back() };
        Ok((found, Some(line.end)))
    }
}
