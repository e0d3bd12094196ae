//! Writing to stdout and stderr, where a reader that has gone away is no error.

use std::fmt::Display;
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use serde::Serialize;

use crate::error::{Error, FileContext, Result};
use crate::text::printable;

/// One line or more, with no terminal control in it.
pub fn print(text: impl Display) -> Result<()> {
    print_exact(printable(&format!("{text}\n")).as_bytes())
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    let json = serde_json::to_string_pretty(value).map_err(io::Error::from).during("write", Path::new("JSON"))?;
    // JSON escapes the C0 controls alone. A terminal acts on DEL and the C1 ones too.
    let escape = |c: char| if c.is_control() && c != '\n' { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    print(json.chars().map(escape).collect::<String>())
}

pub fn print_exact(mut content: impl Read) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match io::copy(&mut content, &mut stdout).and_then(|_| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.during("write to", Path::new("stdout")),
    }
}

/// For the person, apart from what a program reads.
pub fn print_note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&text.to_string()));
}

pub fn print_error(error: &Error) {
    print_note(format!("error: {error}"));
}
