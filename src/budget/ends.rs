//! The start or the end of a text, never cut inside what a reader sees as one character.

use unicode_segmentation::GraphemeCursor;

/// The longest start of `text` that is whole grapheme clusters within `max_bytes`.
pub fn prefix(text: &str, max_bytes: usize) -> &str {
    let at = text.floor_char_boundary(max_bytes);
    let mut cursor = GraphemeCursor::new(at, text.len(), true);
    match cursor.is_boundary(text, 0) {
        Ok(false) => &text[..cursor.prev_boundary(text, 0).ok().flatten().unwrap_or(0)],
        _ => &text[..at],
    }
}

/// The longest end of `text` that is whole grapheme clusters within `max_bytes`.
pub fn suffix(text: &str, max_bytes: usize) -> &str {
    let at = text.ceil_char_boundary(text.len().saturating_sub(max_bytes));
    let mut cursor = GraphemeCursor::new(at, text.len(), true);
    match cursor.is_boundary(text, 0) {
        Ok(false) => &text[cursor.next_boundary(text, 0).ok().flatten().unwrap_or(text.len())..],
        _ => &text[at..],
    }
}
