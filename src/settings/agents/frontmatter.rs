//! Splits an agent file into its keys and its body.
//!
//! Many files that other programs accept are not valid YAML: a description holds `: `, or goes on over
//! unindented lines of examples. Such a frontmatter is cut at its keys, and each is read by itself.

use super::keys;
use super::suspect::looks_like_a_restriction;
use super::values::{Fields, MAX_ENTRIES, Parsed};
use crate::text::one_line;

const FENCE: &str = "---";
/// Room for the longest list of rules, at three lines each.
const MAX_LINES: usize = 4 * MAX_ENTRIES;
const FAULT_BYTES: usize = 160;

pub fn parse(text: &str) -> Parsed<(Fields, &str)> {
    let (frontmatter, body) = split(text)?;
    if frontmatter.lines().count() > MAX_LINES {
        return Err(format!("its frontmatter has more than {MAX_LINES} lines"));
    }
    let fields = yaml(frontmatter).or_else(|fault| key_by_key(frontmatter).ok_or(fault))?;
    Ok((fields, body.trim()))
}

/// The name that a file declares, for when the rest of it cannot be read.
pub fn name_in(text: &str) -> Option<&str> {
    let name = text.lines().find_map(|line| line.strip_prefix("name:"))?.trim().trim_matches(['"', '\'']);
    (!name.is_empty()).then_some(name)
}

/// The frontmatter starts at the line end of its fence, so that YAML's line numbers are the file's.
fn split(text: &str) -> Parsed<(&str, &str)> {
    let rest = after_comments(text);
    let mut lines = rest.split_inclusive('\n');
    let Some(opening) = lines.next().filter(|line| line.trim_end() == FENCE) else { return Ok(("", text)) };
    let mut at = opening.len();
    for line in lines {
        if line.trim_end() == FENCE {
            return Ok((&rest[opening.len() - 1..at], &rest[at + line.len()..]));
        }
        at += line.len();
    }
    Err(format!("its frontmatter has no closing {FENCE} line"))
}

/// Generators put a licence or a warning above the frontmatter.
fn after_comments(text: &str) -> &str {
    let mut rest = text.trim_start();
    while let Some((_, after)) = rest.strip_prefix("<!--").and_then(|comment| comment.split_once("-->")) {
        rest = after.trim_start();
    }
    rest
}

fn yaml(text: &str) -> Parsed<Fields> {
    // Otherwise a name such as `n` or `off` would be read as false.
    let options = serde_saphyr::options! { strict_booleans: true };
    serde_saphyr::from_str_with_options::<Option<Fields>>(text, options).map(Option::unwrap_or_default).map_err(
        |error| {
            let cause = one_line(error.to_string().lines().next().unwrap_or_default(), FAULT_BYTES);
            format!("its frontmatter is not valid YAML ({cause})")
        },
    )
}

/// `None` if a key that matters cannot be read, or has two values.
fn key_by_key(frontmatter: &str) -> Option<Fields> {
    let mut fields = Fields::new();
    for (key, text) in cut_at_keys(frontmatter)? {
        let is_prose = is_description(key) || !keys::is_known(key);
        let parsed = yaml(&format!("value:{}", text.replace('\t', "  "))).ok().filter(|parsed| parsed.len() == 1);
        let text = text.trim();
        let value = match parsed.and_then(|mut parsed| parsed.remove("value")) {
            Some(value) => value,
            None if is_prose || !text.starts_with(['[', '{']) && !text.contains('\n') => text.into(),
            None => return None,
        };
        if fields.insert(key.to_owned(), value.clone()).is_some_and(|earlier| earlier != value && !is_prose) {
            return None;
        }
    }
    Some(fields)
}

/// Each key with all that follows its colon. `None` if text comes before the first.
fn cut_at_keys(frontmatter: &str) -> Option<Vec<(&str, String)>> {
    let lines: Vec<&str> = frontmatter.split_inclusive('\n').collect();
    let last_example_end = lines.iter().rposition(|line| line.contains("</example>")).unwrap_or(0);
    let mut entries: Vec<(&str, String)> = Vec::new();
    let mut is_in_example = false;
    for (number, line) in lines.into_iter().enumerate() {
        let is_in_description = entries.last().is_some_and(|(key, _)| is_description(key));
        let start = key_of(line).filter(|(key, _)| !(is_in_example || is_in_description && is_example_label(key)));
        match (start, entries.last_mut()) {
            (Some((key, rest)), _) => entries.push((key, format!(" {rest}"))),
            (None, Some((_, text))) => text.push_str(line),
            (None, None) if line.trim().is_empty() || line.starts_with('#') => {}
            (None, None) => return None,
        }
        let (opened, closed) = (line.rfind("<example>"), line.rfind("</example>"));
        if opened != closed {
            is_in_example = opened > closed && number < last_example_end;
        }
    }
    Some(entries)
}

fn key_of(line: &str) -> Option<(&str, &str)> {
    let (key, rest) = line.split_once(':')?;
    let key = key.trim_end().trim_matches(['"', '\'']);
    let is_word = key.starts_with(|c: char| c.is_ascii_alphabetic())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    (is_word && (rest.starts_with(char::is_whitespace) || keys::is_known(key))).then_some((key, rest))
}

fn is_description(key: &str) -> bool {
    key.eq_ignore_ascii_case("description")
}

/// Such as `Context:` and `user:`.
fn is_example_label(key: &str) -> bool {
    let is_a_setting = keys::is_known(key) || looks_like_a_restriction(key, &"text".into());
    !is_a_setting && (key.starts_with(char::is_uppercase) || ["user", "assistant"].contains(&key))
}
