//! The inside of a JSON string, decoded in pieces.
//!
//! JavaScript writes half a surrogate pair as a lone `\ud83d`, which `serde_json` rejects. Here
//! two halves are joined even across strings, and a half that stays alone becomes U+FFFD.

use memchr::{memchr, memchr2};

#[derive(Debug, Default)]
pub struct Unescaper {
    escape: Escape,
    high_surrogate: Option<u16>,
}

#[derive(Clone, Copy, Debug, Default)]
enum Escape {
    #[default]
    None,
    Backslash,
    Unicode {
        digits: u8,
        unit: u16,
    },
}

impl Unescaper {
    /// Appends decoded bytes to `out`. Returns the offset after the closing quote, once it is seen.
    pub fn decode(&mut self, input: &[u8], out: &mut Vec<u8>) -> Option<usize> {
        let mut at = 0;
        while let Some(&byte) = input.get(at) {
            match self.escape {
                Escape::None if byte == b'"' => return Some(at + 1),
                Escape::None if byte == b'\\' => self.escape = Escape::Backslash,
                Escape::None => {
                    self.finish(out);
                    at += copy_plain(&input[at..], out);
                    continue;
                }
                Escape::Backslash if byte == b'u' => self.escape = Escape::Unicode { digits: 0, unit: 0 },
                Escape::Backslash => {
                    self.finish(out);
                    out.push(short_escape(byte));
                }
                Escape::Unicode { digits, unit } => {
                    let unit = unit << 4 | char::from(byte).to_digit(16).unwrap_or(0) as u16;
                    if digits < 3 {
                        self.escape = Escape::Unicode { digits: digits + 1, unit };
                    } else {
                        self.push_unit(unit, out);
                    }
                }
            }
            at += 1;
        }
        None
    }

    /// Ends the text: a first half that is still waiting has no second one.
    pub fn finish(&mut self, out: &mut Vec<u8>) {
        self.escape = Escape::None;
        if self.high_surrogate.take().is_some() {
            push_char(char::REPLACEMENT_CHARACTER, out);
        }
    }

    fn push_unit(&mut self, unit: u16, out: &mut Vec<u8>) {
        if (0xD800..0xDC00).contains(&unit) {
            self.finish(out);
            self.high_surrogate = Some(unit);
            return;
        }
        self.escape = Escape::None;
        for decoded in char::decode_utf16(self.high_surrogate.take().into_iter().chain([unit])) {
            push_char(decoded.unwrap_or(char::REPLACEMENT_CHARACTER), out);
        }
    }
}

/// Copies text and short escapes, which is nearly all of an answer, and returns how much of `input` that was.
fn copy_plain(input: &[u8], out: &mut Vec<u8>) -> usize {
    let mut rest = input;
    loop {
        let (run, special) = rest.split_at(memchr2(b'"', b'\\', rest).unwrap_or(rest.len()));
        out.extend_from_slice(run);
        match special {
            [b'\\', escaped, after @ ..] if *escaped != b'u' => {
                out.push(short_escape(*escaped));
                rest = after;
            }
            _ => return input.len() - special.len(),
        }
    }
}

fn short_escape(byte: u8) -> u8 {
    match byte {
        b'n' => b'\n',
        b't' => b'\t',
        b'r' => b'\r',
        b'b' => 0x08,
        b'f' => 0x0c,
        literal => literal,
    }
}

fn push_char(c: char, out: &mut Vec<u8>) {
    out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
}

/// Finds the end of a string without decoding it. Returns the offset after the closing quote.
/// `escaped` carries over to the next piece whether this one ended inside an escape.
pub fn skip_string(input: &[u8], escaped: &mut bool) -> Option<usize> {
    let ends_in_escape = |run: &[u8]| run.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
    let mut from = usize::from(*escaped);
    while let Some(quote) = memchr(b'"', input.get(from..)?) {
        let end = from + quote + 1;
        if !ends_in_escape(&input[from..end - 1]) {
            return Some(end);
        }
        from = end;
    }
    *escaped = ends_in_escape(&input[from..]);
    None
}
