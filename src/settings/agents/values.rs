//! Reads the values of an agent file in each form that people give them. An error says what was expected.

use serde_json::{Map, Value};

pub type Fields = Map<String, Value>;
pub type Parsed<T> = Result<T, String>;

/// In a list of names. Those of tools go on a command line.
const MAX_NAMES: usize = 256;
/// In any other list or map, and among the keys of a file.
pub const MAX_ENTRIES: usize = 1024;
/// Of a name, a pattern or a matcher.
const MAX_ENTRY_BYTES: usize = 1024;

pub fn too_many(limit: usize) -> String {
    format!("shorter: the limit is {limit} entries, and a name such as mcp__server__* can stand for many")
}

/// Refuses a value whose size would make it slow to apply.
pub fn check_size(value: &Value) -> Parsed<()> {
    match value {
        Value::Array(items) if items.len() > MAX_ENTRIES => Err(too_many(MAX_ENTRIES)),
        Value::Object(map) if map.len() > MAX_ENTRIES => Err(too_many(MAX_ENTRIES)),
        Value::Array(items) => items.iter().try_for_each(check_size),
        Value::Object(map) => map.iter().try_for_each(|(key, value)| check_length(key).and(check_size(value))),
        _ => Ok(()),
    }
}

pub fn check_length(entry: &str) -> Parsed<()> {
    let too_long = || format!("shorter: the limit for one name or pattern is {MAX_ENTRY_BYTES} bytes");
    if entry.len() > MAX_ENTRY_BYTES { Err(too_long()) } else { Ok(()) }
}

pub fn check_names(names: &[String]) -> Parsed<()> {
    if names.len() > MAX_NAMES {
        return Err(too_many(MAX_NAMES));
    }
    names.iter().try_for_each(|name| check_length(name))
}

/// Lower case, and letters and digits alone, so that `max_turns`, `max-turns` and `maxTurns` are one name.
pub fn squashed(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// `None` for a blank.
pub fn text(value: &Value) -> Parsed<Option<String>> {
    let text = match value {
        Value::String(text) => text.trim().to_owned(),
        Value::Number(number) => number.to_string(),
        _ => return Err("text".to_owned()),
    };
    Ok((!text.is_empty()).then_some(text))
}

/// The words of a value that was meant as prose, whatever YAML made of its colons and dashes.
pub fn prose(value: &Value) -> String {
    match value {
        Value::String(text) => text.replace("\\n", " "),
        Value::Array(items) => items.iter().map(prose).collect::<Vec<_>>().join(" "),
        Value::Object(map) => map.iter().map(|(key, value)| format!("{key}: {} ", prose(value))).collect(),
        other => other.to_string(),
    }
}

pub fn switch(value: &Value) -> Parsed<bool> {
    match value.as_str().map(str::to_lowercase).as_deref() {
        Some("true" | "yes" | "on" | "all" | "*") => Ok(true),
        Some("false" | "no" | "off" | "none") => Ok(false),
        _ => value.as_bool().ok_or_else(|| "true or false".to_owned()),
    }
}

/// `None` for 0, which other programs read as no limit.
pub fn limit(value: &Value) -> Parsed<Option<f64>> {
    let number = value.as_f64().or_else(|| value.as_str()?.trim().trim_start_matches('$').parse().ok());
    let number = number.filter(|number| number.is_finite() && *number >= 0.0).ok_or("a number, or 0 for no limit")?;
    Ok((number > 0.0).then_some(number))
}

/// Commas and spaces part the names, except in a pattern such as `Bash(git diff:*)`.
pub fn names(value: &Value) -> Parsed<Vec<String>> {
    const EXPECTED: &str = "a list of names, or one string of them with commas between";
    let list = match value {
        Value::String(list) => list.clone(),
        Value::Array(items) => items.iter().map(Value::as_str).collect::<Option<Vec<_>>>().ok_or(EXPECTED)?.join(","),
        _ => return Err(EXPECTED.to_owned()),
    };
    let mut names = vec![String::new()];
    let mut depth = 0_usize;
    for c in list.replace(" (", "(").chars() {
        match c {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        match names.last_mut() {
            Some(name) if depth > 0 || c != ',' && !c.is_whitespace() => name.push(c),
            _ => names.push(String::new()),
        }
    }
    if depth > 0 {
        return Err("a list in which each ( has its )".to_owned());
    }
    let unquoted = names.iter().map(|name| name.trim_matches(['"', '\'', '`']));
    let names: Vec<_> = unquoted.filter(|name| !name.is_empty()).map(str::to_owned).collect();
    check_names(&names).map(|()| names)
}
