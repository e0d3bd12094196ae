//! The text that is piped to `run`.

use std::io::{self, BufRead, IsTerminal, Read};
use std::path::Path;
use std::time::Duration;

use tokio::time::timeout;

use super::output::print_note;
use crate::child::Task;
use crate::error::{FileContext, Result, refuse};
use crate::store::blocking;

/// Many callers leave a pipe open and never write to it.
const FIRST_BYTE_PATIENCE: Duration = Duration::from_secs(3);

/// `is_forced` is true for `--stdin`, and false for `--no-stdin`.
pub async fn task_with_input(task: Option<String>, is_forced: Option<bool>) -> Result<String> {
    let Some(task) = task.filter(|task| task != "-") else {
        if is_forced == Some(false) {
            refuse!(Invalid, "With --no-stdin, give the task as an argument.");
        }
        return blocking(read_all).await;
    };
    let is_read = match is_forced {
        Some(is_read) => is_read,
        None => !io::stdin().is_terminal() && has_begun().await,
    };
    let input = if is_read { blocking(read_all).await? } else { String::new() };
    Ok(if input.trim().is_empty() { task } else { format!("{task}\n\n{input}") })
}

async fn has_begun() -> bool {
    let first_byte =
        timeout(FIRST_BYTE_PATIENCE, blocking(|| io::stdin().lock().fill_buf().is_ok_and(|it| !it.is_empty())));
    first_byte.await.unwrap_or_else(|_| {
        let seconds = FIRST_BYTE_PATIENCE.as_secs();
        print_note(format!(
            "Nothing came on stdin in {seconds} s, so it was not read. --stdin waits for it, and --no-stdin does not."
        ));
        false
    })
}

fn read_all() -> Result<String> {
    // UTF-16 takes up to twice the bytes of the text that it holds.
    let (mut bytes, most) = (Vec::new(), 2 * Task::MAX_BYTES as u64 + 4);
    let was_cut = io::stdin().take(most).read_to_end(&mut bytes).during("read", Path::new("stdin"))? as u64 == most;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed && !was_cut {
        refuse!(
            Invalid,
            "The task on stdin is not UTF-8 text, nor UTF-16 with a byte order mark. Convert it to UTF-8."
        );
    }
    Ok(text.into_owned())
}
