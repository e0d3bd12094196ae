//! A conversation in pages, so that showing one costs the same however long it is.

use std::path::Path;

use crate::error::Result;
use crate::store::transcript::{Message, Position, Role, Transcript};

/// More than Pi lets a built-in tool return, so nearly every message is one part.
const PART_BYTES: usize = 64 * 1024;
/// A page ends with the message that takes it past either limit.
const PAGE_BYTES: u64 = 32 * 1024;
const PAGE_MESSAGES: usize = 24;
/// A page that reads backwards goes on for up to this many messages, to reach the call that its results belong to.
const MAX_PAGE_MESSAGES: usize = 64;

#[derive(Clone, Copy, Debug)]
pub enum Direction {
    /// From a position on.
    Later,
    /// Up to a position, without it.
    Earlier,
}

#[derive(Debug, Default)]
pub struct Page {
    /// Oldest first, each with how much of the conversation lies before it, from 0 to 1.
    pub messages: Vec<(Message, f64)>,
    /// Whether more lies in the direction of reading.
    pub has_more: bool,
}

pub fn page(session: &Path, mut position: Position, direction: Direction) -> Result<Page> {
    // Pi writes the file with the first task.
    if !session.exists() {
        return Ok(Page::default());
    }
    let mut transcript = Transcript::open(session, PART_BYTES)?;
    let mut page = Page::default();
    let mut bytes = 0;
    while let Some(message) = step(&mut transcript, &mut position, direction)? {
        if page.is_full(bytes, direction) {
            page.has_more = true;
            break;
        }
        bytes += (message.next.offset - message.position.offset).max(message.text.len() as u64);
        let share = transcript.share_before(message.position);
        page.messages.push((message, share));
    }
    page.messages.sort_by_key(|(message, _)| message.position);
    Ok(page)
}

fn step(transcript: &mut Transcript, position: &mut Position, direction: Direction) -> Result<Option<Message>> {
    Ok(match direction {
        Direction::Later => transcript.first_from(*position)?.inspect(|message| *position = message.next),
        Direction::Earlier => transcript.last_before(*position)?.inspect(|message| *position = message.position),
    })
}

impl Page {
    fn is_full(&self, bytes: u64, direction: Direction) -> bool {
        let lacks_call = matches!(
            (direction, self.messages.last()),
            (
                Direction::Earlier,
                Some((Message { role: Role::ToolResult { .. }, position: Position { part: 0, .. }, .. }, _))
            )
        );
        if lacks_call {
            return self.messages.len() >= MAX_PAGE_MESSAGES;
        }
        bytes >= PAGE_BYTES || self.messages.len() >= PAGE_MESSAGES
    }
}

/// The nearest message that holds `words`, in any case. At one end the search goes on from the other.
pub fn search(session: &Path, words: &str, from: Position, direction: Direction) -> Result<Option<Message>> {
    let words = words.to_lowercase();
    let test = |text: &str| text.to_lowercase().contains(&words);
    let mut transcript = Transcript::open(session, PART_BYTES)?;
    let mut find = |from| match direction {
        Direction::Later => transcript.find_from(from, &test),
        Direction::Earlier => transcript.find_before(from, &test),
    };
    let other_end = match direction {
        Direction::Later => Position::START,
        Direction::Earlier => Position::END,
    };
    match find(from)? {
        None if from != other_end => find(other_end),
        found => Ok(found),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tempfile::NamedTempFile;

    use super::*;

    /// Each step is a call and its two results.
    fn session(steps: usize, result: &str) -> NamedTempFile {
        let line = |role, text: String| json!({ "type": "message", "message": { "role": role, "content": text } });
        let step = |number| {
            let result = line("toolResult", result.to_owned());
            format!("{}\n{result}\n{result}\n", line("assistant", format!("Step {number}.")))
        };
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, "{\"type\":\"session\"}\n".to_owned() + &(0..steps).map(step).collect::<String>())
            .unwrap();
        file
    }

    #[test]
    fn the_last_page_is_small_and_begins_with_the_call_of_its_results() {
        let file = session(20, &"x".repeat(40_000));
        let Page { messages, has_more } = page(file.path(), Position::END, Direction::Earlier).unwrap();
        assert_eq!((messages.len(), messages[0].0.text.as_str(), has_more), (3, "Step 19.", true));
        assert!((messages[0].1 - 0.95).abs() < 0.001);
    }

    #[test]
    fn pages_join_up_to_the_end() {
        let file = session(10, "ok");
        let first = page(file.path(), Position::START, Direction::Later).unwrap();
        let second = page(file.path(), first.messages.last().unwrap().0.next, Direction::Later).unwrap();
        assert_eq!((first.has_more, second.has_more, first.messages.len() + second.messages.len()), (true, false, 30));
    }

    #[test]
    fn a_search_ignores_case_and_goes_on_from_the_other_end() {
        let file = session(3, "ok");
        let find = |words, from, direction| search(file.path(), words, from, direction).unwrap();
        let second = find("STEP 1", Position::END, Direction::Earlier).unwrap();
        assert_eq!(find("step 0", second.next, Direction::Later).unwrap().text, "Step 0.");
        assert_eq!(find("step 2", second.position, Direction::Earlier).unwrap().text, "Step 2.");
        assert_eq!(find("step 3", second.next, Direction::Later), None);
    }
}
