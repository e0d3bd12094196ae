//! Decides from the start of a line whether it is worth reading.
//!
//! Pi happens to write `type` first but does not promise to. A start that tells nothing is
//! therefore scanned, which is slower and just as right.

use std::sync::LazyLock;

use memchr::memmem::Finder;

/// Enough to get past the usage that precedes the inner type of a `message_update`.
pub const PREFIX_BYTES: usize = 512;

static INNER_TYPE: LazyLock<Finder> = LazyLock::new(|| Finder::new(br#""assistantMessageEvent":{"type":""#));

#[derive(Debug, PartialEq, Eq)]
pub enum LineKind {
    Skip,
    Scan,
    /// A piece of a reply that is not its text.
    OtherDelta,
    /// Answer text, whose string begins at this offset. Most lines of a run are these.
    TextDelta {
        at: usize,
        block: u32,
    },
}

pub fn judge(start: &[u8]) -> LineKind {
    let Some(rest) = start.strip_prefix(br#"{"type":""#) else {
        return if start.starts_with(b"{") { LineKind::Scan } else { LineKind::Skip };
    };
    if rest.starts_with(br#"message_update""#) {
        return judge_update(start).unwrap_or(LineKind::Scan);
    }
    let (kind, rest) = rest.split_at(memchr::memchr(b'"', rest).unwrap_or(0));
    let has_role = |role: &str| {
        rest.strip_prefix(br#"","message":{"role":""#).is_some_and(|name| name.starts_with(role.as_bytes()))
    };
    let wanted = match kind {
        b"message_end" => !has_role("user\"") && !has_role("system\""),
        b"response"
        | b"extension_ui_request"
        | b"extension_error"
        | b"session_ended"
        | b"cannot_share"
        | b"worker_spent"
        | b"turn_start"
        | b"tool_execution_start"
        | b"tool_execution_update"
        | b"tool_execution_end"
        | b"queue_update"
        | b"auto_retry_start"
        | b"compaction_start"
        | b"compaction_end"
        | b"entry_appended"
        | b"agent_settled" => true,
        _ => false,
    };
    if wanted { LineKind::Scan } else { LineKind::Skip }
}

fn judge_update(start: &[u8]) -> Option<LineKind> {
    let inner = &start[INNER_TYPE.find(start)? + INNER_TYPE.needle().len()..];
    let Some(fields) = inner.strip_prefix(br#"text_delta""#) else {
        return inner.contains(&b'"').then_some(LineKind::OtherDelta);
    };
    let index = fields.strip_prefix(br#","contentIndex":"#)?;
    let (digits, rest) = index.split_at(index.iter().position(|byte| !byte.is_ascii_digit())?);
    let text = rest.strip_prefix(br#","delta":""#)?;
    Some(LineKind::TextDelta { at: start.len() - text.len(), block: str::from_utf8(digits).ok()?.parse().ok()? })
}
