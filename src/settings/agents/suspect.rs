//! Tells which unknown keys look like a restriction. To ignore one would give a child more than its author allowed.

use serde_json::Value;

use super::values::{squashed, switch};

/// Words of a key that says what is permitted, so that only `true` takes nothing away.
#[rustfmt::skip]
const PERMITTING: [&str; 14] = [
    "allow", "allowed", "allowlist", "whitelist", "permit", "permitted", "permission", "permissions", "tools",
    "toolset", "toolsets", "access", "can", "writable",
];
/// Words of a key that says what is not, so that only `false` or an empty list takes nothing away.
#[rustfmt::skip]
const FORBIDDING: [&str; 35] = [
    "deny", "denied", "denylist", "disallow", "disallowed", "block", "blocked", "blocklist", "blacklist", "forbid",
    "forbidden", "prohibit", "prohibited", "ban", "banned", "exclude", "excluded", "disable", "disabled", "restrict",
    "restricted", "restriction", "restrictions", "readonly", "sandbox", "sandboxed", "protected", "policy", "policies",
    "guardrails", "approval", "confirm", "no", "never", "pretooluse",
];
/// Words of a key that restricts when it is switched off, such as the `bash: false` of a map that lost its indent.
#[rustfmt::skip]
const ABILITIES: [&str; 14] = [
    "read", "bash", "shell", "edit", "write", "patch", "grep", "glob", "task", "mcp", "network", "internet", "web",
    "webfetch",
];
/// Known keys, squashed, with how many slips of the finger still count as that key.
#[rustfmt::skip]
const MISSPELT: [(&str, usize); 10] = [
    ("tools", 1), ("hooks", 1), ("readonly", 2), ("permission", 2), ("permissions", 2), ("permissionmode", 2),
    ("allowedtools", 2), ("disallowedtools", 3), ("excludetools", 2), ("denytools", 2),
];
/// No key that a person misspells is longer.
const KEY_BYTES: usize = 64;

/// Also when a key inside its value does.
pub fn looks_like_a_restriction(key: &str, value: &Value) -> bool {
    let words = words_of(key);
    let has = |known: &[&str]| words.iter().any(|word| known.contains(&word.as_str()));
    let is_ruled_out = value == "deny" || value == "ask";
    let (is_on, is_off) = (switch(value) == Ok(true), switch(value) == Ok(false));
    let is_empty = value.as_array().is_some_and(Vec::is_empty);
    let holds_one = |value: &Value| {
        value.as_object().is_some_and(|map| map.iter().any(|(key, value)| looks_like_a_restriction(key, value)))
    };
    let by_its_name = match () {
        () if has(&FORBIDDING) || words.windows(2).any(|pair| pair == ["read", "only"]) => !is_off && !is_empty,
        () if is_misspelt(key) => true,
        () if has(&PERMITTING) => !is_on,
        () => has(&ABILITIES) && is_off,
    };
    by_its_name || is_ruled_out || holds_one(value) || value.as_array().is_some_and(|items| items.iter().any(holds_one))
}

fn is_misspelt(key: &str) -> bool {
    let key = squashed(key);
    let is_near = |(known, slips): &(&str, usize)| strsim::osa_distance(&key, known) <= *slips;
    key.len() <= KEY_BYTES && MISSPELT.iter().any(is_near)
}

/// In lower case, from `snake_case`, `kebab-case` or `camelCase`, and then all of them as one.
fn words_of(key: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (before, c) in " ".chars().chain(key.chars()).zip(key.chars()) {
        spaced.extend((before.is_lowercase() && c.is_uppercase()).then_some(' '));
        spaced.extend(c.to_lowercase());
    }
    spaced.split(|c: char| !c.is_alphanumeric()).map(str::to_owned).chain([squashed(key)]).collect()
}
