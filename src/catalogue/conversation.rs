//! A conversation as plain text, for `show --transcript`.

use std::path::Path;

use crate::error::Result;
use crate::store::transcript::{Message, Position, Role, ToolCall, Transcript};
use crate::text::{one_line, printable};

const HEADING_BYTES: usize = 200;

/// Gives `print` one message at a time, whole, so memory grows with the longest message and not with the file.
pub fn for_each_message(session: &Path, mut print: impl FnMut(String) -> Result<()>) -> Result<()> {
    let mut transcript = Transcript::open(session, usize::MAX)?;
    let mut position = Position::START;
    while let Some(message) = transcript.first_from(position)? {
        print(sections(&message))?;
        position = message.next;
    }
    Ok(())
}

fn sections(Message { role, text, .. }: &Message) -> String {
    match role {
        Role::User => section("user", text),
        Role::Note { title } => section(&format!("note: {title}"), text),
        Role::ToolResult { tool, is_error, images, .. } => {
            let kind = if *is_error { "error" } else { "result" };
            section(&format!("{kind} of {tool}"), &(text.clone() + &"\n[image]".repeat(*images)))
        }
        Role::Assistant { thinking, calls, stop_reason, error } => {
            let said = [("thinking", thinking), ("assistant", text)].into_iter().filter(|(_, text)| !text.is_empty());
            let call = |ToolCall { name, arguments, .. }: &ToolCall| {
                section(&format!("call of {name}"), &format!("{arguments:#}"))
            };
            let ending = matches!(stop_reason.as_str(), "error" | "aborted" | "length")
                .then(|| section(&format!("ended: {stop_reason}"), error.as_deref().unwrap_or_default()));
            said.map(|(heading, text)| section(heading, text)).chain(calls.iter().map(call)).chain(ending).collect()
        }
    }
}

/// Only a heading starts at the margin, so no text can pass for one.
fn section(heading: &str, text: &str) -> String {
    let indented = |line: &str| if line.is_empty() { "\n".to_owned() } else { format!("  {line}\n") };
    let body: String = printable(text).lines().map(indented).collect();
    format!("[{}]\n{body}", one_line(heading, HEADING_BYTES))
}
