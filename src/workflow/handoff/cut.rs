//! Cuts a result between its lines, so that no finding is shown in halves.

use crate::budget::{prefix, suffix};

/// A longer line is taken for running text, not for one finding, and may be cut inside.
pub const LONG_LINE_BYTES: usize = 1024;
/// The same for a result that is a single line, where the alternative is to show none of it.
const LONG_ONLY_LINE_BYTES: usize = 512;
/// Less than this of a result tells the reader nothing.
pub const FLOOR_BYTES: usize = 128;
pub const CUT_MARK: &str = "[...]";
/// The mark has a line of its own.
const MARK_BYTES: usize = CUT_MARK.len() + 2;

/// Both ends of a text. Each is the whole text, or reaches more than a long line past the largest share.
pub struct Ends {
    pub head: String,
    /// `None` when `head` is the whole text.
    pub tail: Option<String>,
    pub bytes: usize,
}

/// What a share shows of a text.
#[derive(Clone, Copy)]
pub enum Cut<'a> {
    Whole(&'a str),
    Partial { head: &'a str, tail: &'a str },
}

impl Ends {
    pub fn whole(text: String) -> Self {
        Self { bytes: text.len(), head: text, tail: None }
    }

    /// The smallest share that shows something of use: the first line, unless that may be cut.
    pub fn floor(&self) -> usize {
        let first_line = self.head.split_inclusive('\n').next().unwrap_or_default();
        let needed = if self.is_long(first_line) { 0 } else { first_line.len() + MARK_BYTES };
        needed.max(FLOOR_BYTES).min(self.bytes)
    }

    /// Gives about three quarters of `share` to the head, and the rest to the tail.
    pub fn within(&self, share: usize) -> Cut<'_> {
        if self.bytes <= share {
            return Cut::Whole(&self.head);
        }
        let room = share.saturating_sub(MARK_BYTES);
        let first_line = self.head.find('\n').map(|end| end + 1).filter(|&bytes| bytes <= room);
        let head = self.first_lines((room - room / 4).max(first_line.unwrap_or(0)));
        let tail = self.last_lines(room - head.len());
        let head = self.first_lines(room - tail.len());
        if 2 * (head.len() + tail.len()) >= room {
            return Cut::Partial { head, tail };
        }
        self.reaching_into_long_lines(head, tail, room)
    }

    /// For a text whose whole lines, `head` and `tail`, leave most of the room unused.
    fn reaching_into_long_lines<'a>(&'a self, mut head: &'a str, mut tail: &'a str, room: usize) -> Cut<'a> {
        let after_head = self.head[head.len()..].split_inclusive('\n').next();
        let before_tail = self.end()[..self.end().len() - tail.len()].split_inclusive('\n').next_back();
        if before_tail.is_some_and(|line| self.is_long(line)) && tail.len() < room / 4 {
            tail = suffix(self.end(), room / 4);
        }
        if after_head.is_some_and(|line| self.is_long(line)) {
            head = prefix(&self.head, (room - tail.len()).min(head.len() + after_head.map_or(0, str::len)));
        }
        Cut::Partial { head, tail }
    }

    fn is_long(&self, line: &str) -> bool {
        line.len() > if line.len() == self.bytes { LONG_ONLY_LINE_BYTES } else { LONG_LINE_BYTES }
    }

    fn end(&self) -> &str {
        self.tail.as_ref().unwrap_or(&self.head)
    }

    fn first_lines(&self, max_bytes: usize) -> &str {
        whole_lines(&self.head, max_bytes)
    }

    fn last_lines(&self, max_bytes: usize) -> &str {
        let end = self.end();
        let from = end.floor_char_boundary(end.len().saturating_sub(max_bytes + 1));
        end[from..].split_once('\n').map_or("", |(_, lines)| lines)
    }
}

/// The longest start of `text` that ends with a line end and is within `max_bytes`.
pub fn whole_lines(text: &str, max_bytes: usize) -> &str {
    text[..text.floor_char_boundary(max_bytes)].rfind('\n').map_or("", |end| &text[..=end])
}

impl Cut<'_> {
    /// How many of the text's own bytes it holds.
    pub fn shown_bytes(self) -> usize {
        match self {
            Self::Whole(text) => text.len(),
            Self::Partial { head, tail } => head.len() + tail.len(),
        }
    }

    /// The most that [`Self::text`] takes.
    pub fn bytes(self) -> usize {
        self.shown_bytes() + if matches!(self, Self::Whole(_)) { 0 } else { MARK_BYTES }
    }

    pub fn text(self) -> String {
        match self {
            Self::Whole(text) => text.to_owned(),
            Self::Partial { head, tail } => format!("{}\n{CUT_MARK}\n{tail}", head.strip_suffix('\n').unwrap_or(head)),
        }
    }
}
