//! Cuts a text to a limit, between grapheme clusters and on a line end when one is near.

use serde::Deserialize;

use super::ends::{prefix, suffix};
use super::excerpt::Excerpt;

/// The most that the marker between head and tail takes, for a text under 100 GB.
pub const MARKER_BYTES: usize = 37;
/// A cut moves to a line end if that costs at most this fraction of the piece.
const NEAR_FRACTION: usize = 8;
/// Smaller pieces are someone's guaranteed minimum, and give nothing up for neatness.
const NEAT_FROM_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Keep {
    Head,
    Tail,
    /// Three quarters head, one quarter tail, and a marker between.
    Both,
}

#[derive(Clone, Copy, Debug)]
pub struct TextLimit {
    pub bytes: usize,
    pub lines: usize,
}

impl TextLimit {
    pub fn bytes(bytes: usize) -> Self {
        Self { bytes, lines: usize::MAX }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Projection {
    /// Within the limit, marker included.
    pub text: String,
    /// How many of the original's bytes `text` holds.
    pub shown_bytes: usize,
    /// Counted from 1. `None` when nothing was cut.
    pub first_omitted_line: Option<usize>,
}

impl Excerpt {
    pub fn fits(&self, limit: TextLimit) -> bool {
        self.bytes() <= limit.bytes.min(self.window) && self.lines() <= limit.lines
    }

    pub fn project(&self, limit: TextLimit, keep: Keep) -> Projection {
        if self.fits(limit) {
            return Projection { text: self.head.clone(), shown_bytes: self.bytes(), first_omitted_line: None };
        }
        let limit = TextLimit { bytes: limit.bytes.min(self.window), ..limit };
        let (head, tail) = match keep {
            Keep::Both if limit.bytes >= 2 * MARKER_BYTES && limit.lines >= 3 => {
                let (bytes, lines) = (limit.bytes - marker(self.bytes()).len(), limit.lines - 1);
                let tail = TextLimit { bytes: bytes / 4, lines: (lines / 4).max(1) };
                let head = TextLimit { bytes: bytes - tail.bytes, lines: lines - tail.lines };
                (head_within(&self.head, head), Some(tail_within(&self.tail, tail)))
            }
            Keep::Head | Keep::Both => (head_within(&self.head, limit), None),
            Keep::Tail => ("", Some(tail_within(&self.tail, limit))),
        };
        let shown_bytes = head.len() + tail.map_or(0, str::len);
        let lines_before = head.matches('\n').count();
        let head = head.strip_suffix('\n').unwrap_or(head);
        let text = match tail {
            Some(tail) if keep == Keep::Both => format!("{head}{}{tail}", marker(self.bytes() - shown_bytes)),
            Some(tail) => tail.to_owned(),
            None => head.to_owned(),
        };
        Projection { text, shown_bytes, first_omitted_line: Some(lines_before + 1) }
    }
}

/// ASCII, so that a JavaScript string holding it can stay at one byte a character.
fn marker(omitted_bytes: usize) -> String {
    format!("\n[... {omitted_bytes} bytes omitted ...]\n")
}

fn head_within(text: &str, limit: TextLimit) -> &str {
    let head = prefix(text, limit.bytes);
    if let Some((end, _)) = head.match_indices('\n').nth(limit.lines.saturating_sub(1)) {
        return &head[..=end];
    }
    match head.rfind('\n') {
        Some(end) if is_near(head.len() - end - 1, head) => &head[..=end],
        _ => head,
    }
}

fn tail_within(text: &str, limit: TextLimit) -> &str {
    let tail = suffix(text, limit.bytes);
    let lines = tail.strip_suffix('\n').unwrap_or(tail);
    if let Some((end, _)) = lines.rmatch_indices('\n').nth(limit.lines.saturating_sub(1)) {
        return &tail[end + 1..];
    }
    match lines.find('\n') {
        Some(end) if is_near(end, tail) => &tail[end + 1..],
        _ => tail,
    }
}

fn is_near(lost_bytes: usize, piece: &str) -> bool {
    piece.len() >= NEAT_FROM_BYTES && lost_bytes <= piece.len() / NEAR_FRACTION
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use proptest::prelude::*;
    use unicode_segmentation::UnicodeSegmentation;

    use super::*;

    fn text() -> impl Strategy<Value = String> {
        let piece = prop::sample::select(vec!["a", "word ", "\n", "漢", "e\u{301}", "🇯🇵", "👩‍👩‍👧", "\r\n"]);
        prop::collection::vec(piece, 0..600).prop_map(|pieces| pieces.concat())
    }

    #[test]
    fn both_ends_are_kept_and_the_gap_is_located() {
        let text: String = (1..=100).map(|n| format!("line {n}\n")).collect();
        let cut = Excerpt::of(&text, 8192).project(TextLimit { bytes: 8192, lines: 5 }, Keep::Both);
        assert_eq!(cut.text, "line 1\nline 2\nline 3\n[... 762 bytes omitted ...]\nline 100\n");
        assert_eq!(cut.first_omitted_line, Some(4));
    }

    #[test]
    fn the_marker_has_a_known_bound() {
        assert_eq!(marker(99_999_999_999).len(), MARKER_BYTES);
    }

    proptest! {
        #![proptest_config(crate::budget::seeded())]

        #[test]
        fn a_projection_is_within_its_limit(
            text in text(),
            bytes in 0..2000_usize,
            lines in 1..80_usize,
            keep in prop::sample::select(vec![Keep::Head, Keep::Tail, Keep::Both]),
        ) {
            let cut = Excerpt::of(&text, bytes).project(TextLimit { bytes, lines }, keep);
            prop_assert!(cut.text.len() <= bytes);
            prop_assert!(cut.text.lines().count() <= lines);
            prop_assert_eq!(cut.first_omitted_line.is_none(), cut.text == text);
        }

        #[test]
        fn cuts_fall_between_grapheme_clusters(text in text(), bytes in 0..2000_usize) {
            let is_boundary = |at| at == text.len() || text.grapheme_indices(true).any(|(start, _)| start == at);
            let excerpt = Excerpt::of(&text, bytes);
            let head = excerpt.project(TextLimit::bytes(bytes), Keep::Head);
            let tail = excerpt.project(TextLimit::bytes(bytes), Keep::Tail);
            prop_assert!(text.starts_with(&head.text) && is_boundary(head.shown_bytes));
            prop_assert!(text.ends_with(&tail.text) && is_boundary(text.len() - tail.shown_bytes));
        }

        #[test]
        fn a_split_read_changes_nothing(text in text(), bytes in 0..500_usize, split in any::<prop::sample::Index>()) {
            let (first, second) = text.as_bytes().split_at(split.index(text.len() + 1));
            let streamed = Excerpt::read(first.chain(second), bytes).unwrap();
            let project = |excerpt: &Excerpt| excerpt.project(TextLimit::bytes(bytes), Keep::Both);
            prop_assert_eq!(project(&streamed), project(&Excerpt::of(&text, text.len())));
            prop_assert_eq!((streamed.bytes(), streamed.lines()), (text.len(), text.lines().count()));
        }
    }
}
