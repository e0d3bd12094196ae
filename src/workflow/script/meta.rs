//! Reads `export const meta = { ... }` without running the script, so that listing runs nobody's code.

use std::ops::Range;

use super::tokens::Token::{Sign, Text, Word};
use super::tokens::Tokens;

pub struct MetaStatement<'a> {
    tokens: &'a Tokens<'a>,
    /// The index of the token after `export const meta =`.
    start: usize,
}

/// A field of `meta` whose value is written out as a string.
pub struct Field {
    pub text: String,
    /// Where the value is in the source.
    pub span: Range<usize>,
}

impl<'a> MetaStatement<'a> {
    pub fn find(tokens: &'a Tokens<'a>) -> Option<Self> {
        let declaration = [Word("export"), Word("const"), Word("meta"), Sign('=')];
        let at = tokens.list.windows(declaration.len()).position(|window| window == declaration)?;
        Some(Self { tokens, start: at + declaration.len() })
    }

    /// The place in the source just after the opening brace. `None` if `meta` is not written out.
    pub fn opening(&self) -> Option<usize> {
        (self.tokens.list.get(self.start) == Some(&Sign('{'))).then(|| self.tokens.spans[self.start].end)
    }

    pub fn has(&self, name: &str) -> bool {
        self.value_of(name).is_some()
    }

    /// Strings that are joined with `+` count as one.
    pub fn field(&self, name: &str) -> Option<Field> {
        let first = self.value_of(name)?;
        let mut text = String::new();
        for (pair, tokens) in self.tokens.list[first..].chunks(2).enumerate() {
            let [Text(part), Sign(after @ ('+' | ',' | '}'))] = tokens else { break };
            text += &unescaped(part);
            if *after != '+' {
                let spans = &self.tokens.spans;
                return Some(Field { text, span: spans[first].start..spans[first + 2 * pair].end });
            }
        }
        None
    }

    /// The index of the first token of a field's value.
    fn value_of(&self, name: &str) -> Option<usize> {
        self.opening()?;
        let mut depth = 0;
        for (offset, window) in self.tokens.list[self.start..].windows(2).enumerate() {
            match *window {
                [Sign('{' | '[' | '('), _] => depth += 1,
                [Sign('}' | ']' | ')'), _] if depth == 1 => break,
                [Sign('}' | ']' | ')'), _] => depth -= 1,
                [Word(key) | Text(key), Sign(':')] if depth == 1 && key == name => {
                    return Some(self.start + offset + 2);
                }
                _ => {}
            }
        }
        None
    }
}

/// JSON has JavaScript's escapes, apart from those for its other quotes. Rarer ones stay as written.
fn unescaped(text: &str) -> String {
    let plain = text.replace("\\'", "'").replace("\\`", "`").replace("\\\"", "\"");
    serde_json::from_str(&format!("\"{}\"", plain.replace('"', "\\\""))).unwrap_or(plain)
}
