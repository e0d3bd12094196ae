use std::io::Write;
use std::iter::successors;

use proptest::prelude::*;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::*;

const PART_BYTES: usize = 128;
const HEADER: &str = "{\"type\":\"session\"}\n";

fn line(role: &str, content: Value) -> String {
    format!("{}\n", json!({ "type": "message", "message": { "role": role, "content": content } }))
}

fn said(role: &str, text: &str) -> String {
    line(role, json!([{ "type": "text", "text": text }]))
}

fn file(content: &str) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(content.as_bytes()).unwrap();
    file
}

fn open(file: &NamedTempFile) -> Transcript {
    Transcript::open(file.path(), PART_BYTES).unwrap()
}

fn forwards(file: &NamedTempFile, from: Position) -> Vec<Message> {
    let mut transcript = open(file);
    successors(transcript.first_from(from).unwrap(), |last| transcript.first_from(last.next).unwrap()).collect()
}

fn backwards(file: &NamedTempFile) -> Vec<Message> {
    let mut transcript = open(file);
    let last = transcript.last_before(Position::END).unwrap();
    successors(last, |later| transcript.last_before(later.position).unwrap()).collect()
}

fn texts(messages: &[Message]) -> Vec<&str> {
    messages.iter().map(|message| message.text.as_str()).collect()
}

proptest! {
    #![proptest_config(crate::budget::seeded())]

    #[test]
    fn both_directions_give_every_byte_once(written in prop::collection::vec("[a 漢😀\n\"]{0,300}|漢{0,300}", 0..6)) {
        let lines: String = written.iter().map(|text| said("user", text) + "{\"torn\n\n").collect();
        let file = file(&(HEADER.to_owned() + &lines));
        let mut messages = forwards(&file, Position::START);
        prop_assert_eq!(texts(&messages).concat(), written.concat());
        prop_assert!(messages.iter().all(|message| message.text.len() <= PART_BYTES));
        messages.reverse();
        prop_assert_eq!(backwards(&file), messages);
    }
}

#[test]
fn a_line_that_is_being_written_is_read_once_it_is_whole() {
    let second = said("assistant", "second");
    let (start, rest) = second.split_at(30);
    let mut file = file(&[HEADER, &line("system", json!("prompt")), &line("user", json!("first")), start].concat());
    let seen = backwards(&file);
    assert_eq!(texts(&seen), ["first"]);
    assert_eq!(forwards(&file, seen[0].next), []);
    file.write_all(rest.as_bytes()).unwrap();
    assert_eq!(texts(&forwards(&file, seen[0].next)), ["second"]);
}

#[test]
fn a_fork_holds_only_its_own_part() {
    let inherited = said("user", "discussion") + &said("assistant", "plan");
    let header = json!({ "type": "session", "inheritedBytes": inherited.len() });
    let file = file(&format!("{header}\n{inherited}{}", said("user", "implement")));
    assert_eq!(texts(&forwards(&file, Position::START)), ["implement"]);
    assert_eq!(texts(&backwards(&file)), ["implement"]);
    assert_eq!(start_of_first_task(file.path()).unwrap(), "implement");
    assert!(last_answer(file.path()).unwrap().is_none());
}

#[test]
fn a_search_finds_the_part_with_the_text_the_thinking_or_the_arguments() {
    let filler = "x\n".repeat(PART_BYTES);
    let content = json!([
        { "type": "thinking", "thinking": "needle" },
        { "type": "text", "text": format!("{filler}needle{filler}needle{filler}") },
        { "type": "toolCall", "id": "1", "name": "bash", "arguments": { "edits": [{ "old": "needle" }] } },
    ]);
    let file = file(&[HEADER, &line("assistant", content), &said("user", "hay")].concat());
    let mut transcript = open(&file);
    let test = |text: &str| text.contains("needle");
    let first = transcript.find_from(Position::START, &test).unwrap();
    let found: Vec<_> = successors(first, |last| transcript.find_from(last.next, &test).unwrap()).collect();
    assert_eq!(found.iter().map(|message| message.position.part).collect::<Vec<_>>(), [0, 2, 4, 6]);
    assert_eq!(transcript.find_before(found[3].position, &test).unwrap().as_ref(), Some(&found[2]));
    assert_eq!(transcript.find_before(found[0].position, &test).unwrap(), None);
}

#[test]
fn arguments_that_are_too_long_are_cut_and_marked() {
    let call = |content: &str| json!([{ "type": "toolCall", "name": "write", "arguments": { "content": content } }]);
    let file = file(&[HEADER, &line("assistant", call("short")), &line("assistant", call(&"x".repeat(9000)))].concat());
    assert_eq!(forwards(&file, Position::START).iter().map(|it| it.is_cut).collect::<Vec<_>>(), [false, true]);
}

#[test]
fn a_file_that_is_no_session_is_refused() {
    for content in ["", "plain text\n", &said("user", "no header")] {
        let error = Transcript::open(file(content).path(), PART_BYTES).err().unwrap();
        assert!(error.to_string().contains("session header"), "{error}");
    }
}
