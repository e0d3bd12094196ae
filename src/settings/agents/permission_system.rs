//! The rules that `@gotgenes/pi-permission-system` has for one agent, and whether they only tighten the user's own.
//!
//! That package applies them once it is told the agent's name, over the user's, whether they are stricter or not.
//! It cannot be asked about all inputs at once, so this follows how version 20 reads and merges rules. Doubt is "no".

use std::path::Path;

use serde_json::{Map, Value};

use crate::store::{AgentDir, read_edited_json};

const CONFIG: &str = "extensions/pi-permission-system/config.json";
const ALL: &str = "*";
/// Each rule is compared with each pair of others.
const MAX_RULES: usize = 512;
const MAX_FILE_BYTES: u64 = 1 << 20;
/// Elsewhere one input has several spellings, so two patterns may meet however they begin.
const SURFACES_OF_PLAIN_TEXT: [&str; 2] = ["bash", "skill"];

/// From a tool or a like surface to an action, or to a map from patterns to actions.
type Permission = Map<String, Value>;

#[derive(Debug, PartialEq)]
pub enum AgentRules {
    None,
    /// With the rules of the file that has the last word, if the user has set the package up.
    Tighten(Option<Permission>),
    /// With a clause that says how.
    MayLoosen(String),
}

/// For a child in `cwd`. The package reads that folder's files whether or not it is trusted. Blocks.
pub fn rules_for(agent: &str, agent_dir: &AgentDir, cwd: &Path) -> AgentRules {
    let scopes = [agent_dir.path().to_owned(), cwd.join(".pi")];
    let files = scopes.iter().map(|scope| scope.join("agents").join(format!("{agent}.md")));
    let mut agents = Vec::new();
    for file in files {
        let Some(size) = file.metadata().ok().filter(|found| found.is_file()).map(|found| found.len()) else {
            continue;
        };
        match (size <= MAX_FILE_BYTES).then(|| std::fs::read(&file)) {
            Some(Ok(bytes)) => agents.extend(permission_in(&String::from_utf8_lossy(&bytes))),
            _ => return AgentRules::MayLoosen(format!("{} cannot be read", file.display())),
        }
    }
    if agents.is_empty() {
        return AgentRules::None;
    }
    let mut users = Vec::new();
    for scope in &scopes {
        match read_edited_json(&scope.join(CONFIG)) {
            Ok(config) => {
                users.extend(config.map(|config| config["permission"].as_object().cloned().unwrap_or_default()))
            }
            Err(_) => return AgentRules::MayLoosen(format!("{} cannot be read", scope.join(CONFIG).display())),
        }
    }
    match loosening(&users, &agents) {
        Some(how) => AgentRules::MayLoosen(how),
        None => AgentRules::Tighten(agents.pop().filter(|_| !users.is_empty())),
    }
}

/// The package knows only indented `key: value` lines, and passes over a value that is no action.
fn permission_in(file: &str) -> Option<Permission> {
    let file = file.replace("\r\n", "\n");
    let entries = file.strip_prefix("---\n")?.split_once("\n---")?.0.lines().filter_map(entry).collect::<Vec<_>>();
    let Value::Object(mut permission) = nest(&mut &entries[..], None, 0).remove("permission")? else { return None };
    let is_action = |value: &Value| value.is_string() && Decision::of(value).is_some();
    permission.retain(|_, rules| match rules {
        Value::Object(patterns) => {
            patterns.retain(|_, action| Decision::of(action).is_some());
            !patterns.is_empty()
        }
        rule => is_action(rule),
    });
    Some(permission).filter(|permission| !permission.is_empty())
}

/// A line's indentation, key and value.
fn entry(line: &str) -> Option<(usize, &str, &str)> {
    const QUOTES: [char; 2] = ['"', '\''];
    let text = line.trim_start();
    let (key, value) = text.split_once(':').filter(|(key, _)| !key.is_empty() && !key.starts_with('#'))?;
    let key = key.trim_end();
    let key = key.strip_prefix(QUOTES).unwrap_or(key);
    Some((line[..line.len() - text.len()].chars().count(), key.strip_suffix(QUOTES).unwrap_or(key), value.trim()))
}

/// Takes the entries that are indented further than `outer`.
fn nest(entries: &mut &[(usize, &str, &str)], outer: Option<usize>, depth: usize) -> Permission {
    /// `permission`, a surface, a pattern, and a denial with its reason.
    const DEEPEST: usize = 4;
    let mut map = Map::new();
    while let [(indent, key, value), rest @ ..] = *entries
        && Some(*indent) > outer
    {
        *entries = rest;
        let unquoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
        let is_map = value.is_empty() && depth < DEEPEST;
        let value =
            if is_map { nest(entries, Some(*indent), depth + 1).into() } else { unquoted.unwrap_or(value).into() };
        map.insert((*key).to_owned(), value);
    }
    map
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Decision {
    Allow,
    Ask,
    Deny,
}

impl Decision {
    fn of(value: &Value) -> Option<Self> {
        match value.as_str() {
            Some("allow") => Some(Self::Allow),
            Some("ask") => Some(Self::Ask),
            Some("deny") => Some(Self::Deny),
            _ => (value["action"] == "deny").then_some(Self::Deny),
        }
    }
}

struct PatternRule {
    surface: String,
    pattern: String,
    action: Decision,
}

impl PatternRule {
    /// True only if it matches every input that `other` does.
    fn covers(&self, other: &Self) -> bool {
        let covers = |wide: &str, narrow: &str| {
            wide == narrow
                || wide.strip_suffix('*').is_some_and(|start| start == plain_start(start) && narrow.starts_with(start))
        };
        covers(&self.surface, &other.surface) && covers(&self.pattern, &other.pattern)
    }

    /// False only if no input matches both.
    fn may_meet(&self, other: &Self) -> bool {
        let may_meet = |one: &str, two: &str| {
            let reaches = |pattern: &str, other: &str| {
                let start = plain_start(pattern);
                // "git *" matches a bare "git" too.
                start != pattern && plain_start(other).starts_with(start.trim_end())
            };
            one == two || reaches(one, two) || reaches(two, one)
        };
        let is_plain_text = SURFACES_OF_PLAIN_TEXT.contains(&self.surface.as_str());
        may_meet(&self.surface, &other.surface) && (!is_plain_text || may_meet(&self.pattern, &other.pattern))
    }
}

/// Up to the first wildcard, or the first name for the home folder.
fn plain_start(pattern: &str) -> &str {
    pattern.split(['*', '?', '~', '$']).next().unwrap_or_default()
}

/// In the order in which the last that matches wins. A later scope's map adds to a map, and replaces all else.
fn merged<'a>(scopes: impl IntoIterator<Item = &'a Permission>) -> Vec<PatternRule> {
    let mut all = Permission::new();
    for (surface, value) in scopes.into_iter().flatten() {
        match (all.get_mut(surface), value) {
            (Some(Value::Object(earlier)), Value::Object(later)) => earlier.extend(later.clone()),
            _ => drop(all.insert(surface.clone(), value.clone())),
        }
    }
    let fallback =
        all.shift_remove(ALL).filter(Value::is_string).as_ref().and_then(Decision::of).unwrap_or(Decision::Ask);
    let mut rules = vec![PatternRule { surface: ALL.into(), pattern: ALL.into(), action: fallback }];
    for (surface, value) in all {
        let patterns =
            if let Value::Object(patterns) = value { patterns } else { Map::from_iter([(ALL.into(), value)]) };
        rules.extend(patterns.into_iter().filter_map(|(pattern, action)| {
            Some(PatternRule { surface: surface.clone(), pattern, action: Decision::of(&action)? })
        }));
    }
    rules
}

/// Looks for a rule that may win with the agent's rules where a stricter one may win without them.
fn loosening(users: &[Permission], agents: &[Permission]) -> Option<String> {
    let (before, after) = (merged(users), merged(users.iter().chain(agents)));
    if before.len().max(after.len()) > MAX_RULES {
        return Some(format!("there are more than {MAX_RULES} rules to compare"));
    }
    for (old_at, old) in before.iter().enumerate() {
        for (new_at, new) in after.iter().enumerate().filter(|(_, new)| new.action < old.action && new.may_meet(old)) {
            let mut later = before[old_at + 1..].iter().chain(&after[new_at + 1..]);
            if !later.any(|rule| rule.covers(old) || rule.covers(new)) {
                return Some(format!("they may loosen the user's rule \"{}\" for {}", old.pattern, old.surface));
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// In `rules`, " | " begins a line, and a dot before a key indents it.
    fn read(rules: &str) -> Option<Permission> {
        let lines: String = rules.split(" | ").map(|line| format!("  {}\r\n", line.replacen(". ", "  ", 1))).collect();
        permission_in(&format!("---\r\nname: a\r\npermission:\r\n{lines}tools: bash\r\n---\r\nText"))
    }

    #[test]
    fn rules_pass_only_where_no_input_fares_better() {
        let open = json!({ "*": "allow", "bash": { "*": "allow", "rm *": "deny", "git push": "ask" }, "write": "ask",
            "path": { "~/.ssh/*": "deny" } });
        for (user, rules, loosens) in [
            (&open, "bash: deny | read: ask", false),
            (&open, "bash: | . 'curl *': deny | . \"git push\": deny", false),
            (&open, "bash: | . '*': ask", false),
            (&open, "bash: | . 'ls *': allow | . 'git *': ask", false),
            (&open, "'*': deny | read: allow", false),
            (&open, "bash: ask", true),
            (&open, "bash: | . 'rm *': ask", true),
            (&open, "bash: | . rm: allow", true),
            (&open, "bash: | . '* -f': ask", true),
            (&open, "bash: | . 'git *': allow", true),
            (&open, "'wr*': allow", true),
            // A map takes the place of a word, so all other paths would be allowed.
            (&open, "write: | . '*.env': deny", true),
            (&open, "path: | . '/home/*': ask", true),
            (&json!({}), "bash: deny", false),
            (&json!({}), "read: allow", true),
            (&json!({ "*": "deny" }), "'*': ask", true),
        ] {
            let found = loosening(&[user.as_object().unwrap().clone()], &[read(rules).unwrap()]);
            assert_eq!(found.is_some(), loosens, "{rules}: {found:?}");
        }
    }

    #[test]
    fn only_what_the_package_reads_counts() {
        assert_eq!(read("bash: {'rm *': deny} | read: deny # no | edit: | . 'a:b': deny"), None);
        assert_eq!(permission_in("\u{feff}---\npermission:\n  bash: deny\n---\n"), None);
        assert_eq!(json!(read("# note: x | bash: 'deny'")), json!({ "bash": "deny" }));
    }
}
