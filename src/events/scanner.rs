//! Takes the wanted parts of one JSON value as it streams past, in bounded memory.
//!
//! A [`Shape`] says which parts are wanted. The scanner trusts its input to come from
//! `JSON.stringify`, so it ignores commas and colons and only insists that brackets close.

use std::mem;

use serde_json::{Map, Value};

use super::unescape::{Unescaper, skip_string};

/// Longer keys and numbers are nothing that we look for.
const TOKEN_BYTES: usize = 128;
/// Kept containers nest no deeper, so dropping a value cannot overflow the stack.
const MAX_DEPTH: usize = 16;
/// What each kept value counts against the limit, beside its text.
const VALUE_BYTES: usize = 8;

#[derive(Debug)]
pub enum Shape {
    /// Keep all of it.
    Whole,
    /// Keep the named fields of an object. A value of another type is kept if it is a scalar.
    Fields(&'static [(&'static str, Shape)]),
    /// Keep each element of an array in this shape.
    Each(&'static Shape),
    /// Keep nothing, and send the `text` of each of these content blocks to the sink.
    TextBlocks,
    /// Keep nothing, and send this string to the sink.
    Text,
    /// Keep nothing, and send the bytes of this object or array to the sink's fingerprint.
    Fingerprinted,
    /// Use the first shape if the fields kept so far of the enclosing object pass the test, and else the second.
    Either(fn(&Map<String, Value>) -> bool, &'static Shape, &'static Shape),
    /// Use the shape only if the fields kept so far of the enclosing object pass the test.
    If(fn(&Map<String, Value>) -> bool, &'static Shape),
}

static TEXT_BLOCK: Shape =
    Shape::Fields(&[("text", Shape::Text), ("textSignature", Shape::Whole), ("arguments", Shape::Fingerprinted)]);
/// In a block's `textSignature`, where the provider says that the text is not the answer.
const COMMENTARY: &str = r#""phase":"commentary""#;

pub trait TextSink {
    fn start_block(&mut self);
    fn write(&mut self, text: &[u8]);
    /// The block just written turned out to be commentary.
    fn drop_block(&mut self) {}
    fn fingerprint(&mut self, _bytes: &[u8]) {}
}

#[derive(Debug)]
struct Container {
    shape: &'static Shape,
    value: Value,
    /// In an object, the key whose value comes next.
    key: Option<String>,
    /// The room that there was when it opened.
    room: usize,
}

#[derive(Debug)]
enum Token {
    None,
    Bare,
    Key,
    KeptString,
    DivertedString,
    SkippedString { escaped: bool },
}

#[derive(Debug)]
pub struct Scanner {
    shape: &'static Shape,
    /// Bytes that may still be kept. A string takes at most half, which leaves room for the fields after it.
    room: usize,
    open: Vec<Container>,
    /// How deep we are inside a container that is not wanted.
    skipped_depth: usize,
    /// Whether that container goes to the fingerprint.
    is_fingerprinting: bool,
    has_cut: bool,
    token: Token,
    buffer: Vec<u8>,
    unescaper: Unescaper,
    result: Option<Value>,
}

impl Scanner {
    pub fn new(shape: &'static Shape, max_bytes: usize) -> Self {
        Self {
            shape,
            room: max_bytes,
            open: Vec::new(),
            skipped_depth: 0,
            is_fingerprinting: false,
            has_cut: false,
            token: Token::None,
            buffer: Vec::new(),
            unescaper: Unescaper::default(),
            result: None,
        }
    }

    /// Whether something that was wanted did not fit.
    pub fn has_cut(&self) -> bool {
        self.has_cut || self.room == 0
    }

    /// The kept parts, or `None` if the value did not end.
    pub fn finish(self) -> Option<Value> {
        self.result
    }

    pub fn feed(&mut self, mut input: &[u8], sink: &mut impl TextSink) {
        while !input.is_empty() && self.result.is_none() {
            let used = match self.token {
                Token::None => self.start_token(input[0], sink),
                Token::Bare => self.continue_bare(input),
                Token::SkippedString { ref mut escaped } => match skip_string(input, escaped) {
                    Some(end) => {
                        self.complete(None);
                        end
                    }
                    None => input.len(),
                },
                Token::Key | Token::KeptString | Token::DivertedString => self.continue_string(input, sink),
            };
            if self.is_fingerprinting {
                sink.fingerprint(&input[..used]);
            }
            input = &input[used..];
        }
    }

    /// The shape of the value that starts here, if it is wanted.
    fn wanted(&self) -> Option<&'static Shape> {
        let Some(container) = self.open.last() else { return Some(self.shape) };
        if self.skipped_depth > 0 || self.room == 0 {
            return None;
        }
        let shape = match container.shape {
            Shape::Fields(fields) => &fields.iter().find(|(name, _)| Some(*name) == container.key.as_deref())?.1,
            Shape::Each(element) => element,
            Shape::TextBlocks => &TEXT_BLOCK,
            other => other,
        };
        match shape {
            Shape::If(test, then) => container.value.as_object().is_some_and(test).then_some(then),
            Shape::Either(test, then, other) => {
                Some(if container.value.as_object().is_some_and(test) { then } else { other })
            }
            _ => Some(shape),
        }
    }

    fn start_token(&mut self, byte: u8, sink: &mut impl TextSink) -> usize {
        match byte {
            b' ' | b'\t' | b'\r' | b'\n' | b',' | b':' => {}
            b'{' | b'[' => match self.wanted().filter(|_| self.open.len() < MAX_DEPTH) {
                Some(Shape::Fingerprinted) => {
                    self.skipped_depth = 1;
                    self.is_fingerprinting = true;
                }
                Some(shape) => {
                    let value = if byte == b'{' { Value::Object(Map::new()) } else { Value::Array(Vec::new()) };
                    self.open.push(Container { shape, value, key: None, room: self.room });
                }
                None => self.skipped_depth += 1,
            },
            b'}' | b']' if self.skipped_depth > 0 => {
                self.skipped_depth -= 1;
                self.complete(None);
            }
            b'}' | b']' => self.close_container(sink),
            b'"' if self.expects_key() => self.token = Token::Key,
            b'"' => {
                self.token = match self.wanted() {
                    None | Some(Shape::Fingerprinted) => Token::SkippedString { escaped: false },
                    Some(Shape::Text | Shape::TextBlocks) => {
                        sink.start_block();
                        Token::DivertedString
                    }
                    Some(_) => Token::KeptString,
                }
            }
            _ => {
                self.token = Token::Bare;
                return 0;
            }
        }
        1
    }

    fn close_container(&mut self, sink: &mut impl TextSink) {
        let Some(Container { shape, value, room, .. }) = self.open.pop() else { return self.complete(None) };
        if std::ptr::eq(shape, &TEXT_BLOCK) {
            if value["textSignature"].as_str().is_some_and(|signature| signature.contains(COMMENTARY)) {
                sink.drop_block();
            }
            // A block is not kept, so it uses up no room.
            self.room = room;
        }
        self.complete(Some(value));
    }

    fn expects_key(&self) -> bool {
        self.skipped_depth == 0 && self.open.last().is_some_and(|open| open.value.is_object() && open.key.is_none())
    }

    fn continue_bare(&mut self, input: &[u8]) -> usize {
        let end = input.iter().position(|byte| b",]}".contains(byte));
        let used = end.unwrap_or(input.len());
        self.buffer.extend_from_slice(&input[..used.min(TOKEN_BYTES - self.buffer.len())]);
        if end.is_some() {
            let value = self.wanted().and_then(|_| serde_json::from_slice(&self.buffer).ok());
            self.complete(value);
        }
        used
    }

    fn continue_string(&mut self, input: &[u8], sink: &mut impl TextSink) -> usize {
        let end = self.unescaper.decode(input, &mut self.buffer);
        if end.is_some() {
            self.unescaper.finish(&mut self.buffer);
        }
        match self.token {
            Token::Key => self.buffer.truncate(TOKEN_BYTES),
            Token::KeptString => {
                self.has_cut |= self.buffer.len() > self.room / 2;
                self.buffer.truncate(self.room / 2);
            }
            _ => {
                sink.write(&self.buffer);
                self.buffer.clear();
            }
        }
        let Some(end) = end else { return input.len() };
        let text = String::from_utf8_lossy(&self.buffer).into_owned();
        match (mem::replace(&mut self.token, Token::None), self.open.last_mut()) {
            (Token::Key, Some(object)) => {
                object.key = Some(text);
                self.buffer.clear();
            }
            (Token::KeptString, _) => self.complete(Some(Value::String(text))),
            _ => self.complete(None),
        }
        end
    }

    /// A value has ended. `None` stands for one that is not kept.
    fn complete(&mut self, value: Option<Value>) {
        self.token = Token::None;
        self.buffer.clear();
        if self.skipped_depth > 0 {
            return;
        }
        self.is_fingerprinting = false;
        let Some(container) = self.open.last_mut() else {
            self.result = value;
            return;
        };
        let key = container.key.take();
        let Some(value) = value.filter(|_| !matches!(container.shape, Shape::TextBlocks)) else { return };
        let text_bytes = value.as_str().map_or(0, str::len) + key.as_ref().map_or(0, String::len);
        self.room = self.room.saturating_sub(VALUE_BYTES + text_bytes);
        match (&mut container.value, key) {
            (Value::Object(fields), Some(key)) => drop(fields.insert(key, value)),
            (Value::Array(elements), _) => elements.push(value),
            _ => {}
        }
    }
}

/// Blocks are joined by a line end.
impl TextSink for Vec<u8> {
    fn start_block(&mut self) {
        if !self.is_empty() {
            self.push(b'\n');
        }
    }

    fn write(&mut self, text: &[u8]) {
        self.extend_from_slice(text);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    static MESSAGE: Shape = Shape::Fields(&[("content", Shape::TextBlocks), ("after", Shape::Whole)]);

    fn scan(shape: &'static Shape, json: &str, max_bytes: usize, chunk: usize) -> (Option<Value>, String) {
        let (mut scanner, mut text) = (Scanner::new(shape, max_bytes), Vec::new());
        json.as_bytes().chunks(chunk).for_each(|piece| scanner.feed(piece, &mut text));
        (scanner.finish(), String::from_utf8(text).unwrap())
    }

    fn string() -> impl Strategy<Value = String> {
        r#"[a-c"\\\n\x00\x08{}\[\],:漢😀\u{2028}]{0,12}"#
    }

    fn value() -> impl Strategy<Value = Value> {
        let scalar = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            string().prop_map(Value::from),
        ];
        scalar.prop_recursive(4, 40, 5, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
                prop::collection::vec((string(), inner), 0..5).prop_map(Value::from_iter),
            ]
        })
    }

    #[test]
    fn surrogates_are_joined_or_repaired() {
        let line = r#"{"content":[{"text":"\ud83d\ude00 \ud83d \ude00 \ud83d\ud83d\ude00\ud83d\n\ud83d"}]}"#;
        assert_eq!(scan(&MESSAGE, line, 1000, 1).1, "😀 \u{fffd} \u{fffd} \u{fffd}😀\u{fffd}\n\u{fffd}");
    }

    #[test]
    fn a_long_string_leaves_room_for_the_fields_after_it() {
        let line = json!({ "error": "x".repeat(9000), "stop": "error" }).to_string();
        let kept = scan(&Shape::Whole, &line, 200, 64).0.unwrap();
        assert_eq!(kept, json!({ "error": "x".repeat(100), "stop": "error" }));
    }

    #[test]
    fn an_unfinished_value_gives_nothing() {
        assert_eq!(scan(&Shape::Whole, r#"{"a":{"b":1}"#, 200, 64).0, None);
    }

    proptest! {
        #![proptest_config(crate::budget::seeded())]

        #[test]
        fn any_split_agrees_with_serde_json(value in value(), chunk in 1..40_usize) {
            let document = json!({ "value": value });
            prop_assert_eq!(scan(&Shape::Whole, &document.to_string(), 1 << 20, chunk).0, Some(document));
        }

        #[test]
        fn unwanted_values_are_passed_over(noise in value(), after in value(), text in string(), chunk in 1..40_usize) {
            let line = json!({ "noise": noise, "content": [{ "arguments": noise }, { "text": text }], "after": after });
            let kept = json!({ "content": [], "after": after });
            prop_assert_eq!(scan(&MESSAGE, &line.to_string(), 1 << 20, chunk), (Some(kept), text));
        }

        #[test]
        fn broken_input_is_never_kept_beyond_the_limit(noise in r#"[{}\[\]",:\\u0a ]{0,400}"#, chunk in 1..40_usize) {
            let kept = scan(&Shape::Whole, &noise, 64, chunk).0;
            prop_assert!(kept.map_or(0, |value| value.to_string().len()) <= 1024);
        }
    }
}
