//! OpenCode's permission rules, of which the last that matches wins. Version 1 writes a map, and version 2 a list.

use serde::Deserialize;
use serde_json::Value;

use super::definition::Agent;
use super::patterns::{is_meant_by, is_pattern};
use super::restrictions::{deny, permission_mode, tools_behind};
use super::values::{Fields, MAX_ENTRIES, Parsed, check_length, squashed, too_many};

const ALL: &str = "*";
/// Rules that are about no tool.
const OTHER_FOLDERS: &str = "external_directory";
const LOOPS: &str = "doom_loop";

#[derive(Deserialize)]
struct Rule {
    action: String,
    resource: Option<String>,
    effect: Value,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Allowed,
    Denied,
    /// It depends on the call, or on a person's answer.
    Depends,
}

impl Rule {
    fn new(action: &str, resource: Option<&str>, effect: &Value) -> Self {
        Self { action: action.to_owned(), resource: resource.map(str::to_owned), effect: effect.clone() }
    }

    fn after(&self, earlier: Verdict) -> Verdict {
        let own = verdict_of(&self.effect);
        let is_whole = self.resource.as_deref().is_none_or(|resource| [ALL, "**"].contains(&resource));
        if is_whole || own == earlier { own } else { Verdict::Depends }
    }
}

fn verdict_of(effect: &Value) -> Verdict {
    match effect {
        _ if effect == "allow" || *effect == true => Verdict::Allowed,
        _ if effect == "deny" || *effect == false => Verdict::Denied,
        _ => Verdict::Depends,
    }
}

pub fn permissions(agent: &mut Agent, value: &Value) -> Parsed<()> {
    let rules = match value {
        Value::Array(_) => {
            Vec::deserialize(value).map_err(|_| "a list of rules with `action`, `resource` and `effect`")?
        }
        Value::Object(map) => rules_of_map(agent, map)?,
        _ if value.is_boolean() || ["allow", "ask", "deny"].iter().any(|effect| value == effect) => {
            vec![Rule::new(ALL, None, value)]
        }
        _ => return permission_mode(agent, value),
    };
    if rules.len() > MAX_ENTRIES {
        return Err(too_many(MAX_ENTRIES));
    }
    rules.iter().try_for_each(|rule| check_length(&rule.action))?;
    apply(agent, &rules)?;
    let is_ruled = |(tool, _): &(&String, &Value)| agent.caveats.contains(&unenforced(tool));
    agent.ruled_tools = value
        .as_object()
        .into_iter()
        .flatten()
        .filter(is_ruled)
        .map(|(tool, rules)| (tool.clone(), rules.clone()))
        .collect();
    Ok(())
}

fn unenforced(action: &str) -> String {
    format!("its permission rules for {action} cannot be enforced, so that tool is denied")
}

impl Agent {
    /// As it is where an extension enforces the rules of `ruled_tools`. What denies those for another reason stays.
    pub fn with_rules_enforced(&self) -> Self {
        let mut agent = self.clone();
        for action in self.ruled_tools.keys() {
            agent.caveats.retain(|caveat| *caveat != unenforced(action));
            for tool in tools_behind(action).iter().filter(|tool| self.ruled_tools.contains_key(*tool)) {
                if let Some(index) = agent.denied_tools.iter().position(|denied| denied == tool) {
                    agent.denied_tools.remove(index);
                }
            }
        }
        agent
    }
}

/// Claude Code's lists under `allow`, `ask` and `deny` share the map, and are applied here.
fn rules_of_map(agent: &mut Agent, map: &Fields) -> Parsed<Vec<Rule>> {
    let mut rules = Vec::new();
    for (action, rule) in in_order(map) {
        match (action.as_str(), rule) {
            ("allow" | "additionalDirectories", _) => {}
            ("deny" | "ask", _) => deny(agent, rule)?,
            ("defaultMode", _) => permission_mode(agent, rule)?,
            (_, Value::Object(resources)) => {
                rules.extend(in_order(resources).map(|(resource, effect)| Rule::new(action, Some(resource), effect)));
            }
            _ if rule.is_array() || squashed(action) == "tools" => {
                return Err("a map from tools to allow, ask, deny, or maps of patterns to those".to_owned());
            }
            _ => rules.push(Rule::new(action, None, rule)),
        }
    }
    Ok(rules)
}

/// Wherever a map has `"*": allow`, its author did not mean it to undo the rules above it.
fn in_order(map: &Fields) -> impl Iterator<Item = (&String, &Value)> {
    let allows_all = |(key, effect): &(&String, &Value)| *key == ALL && verdict_of(effect) == Verdict::Allowed;
    map.iter().filter(allows_all).chain(map.iter().filter(move |entry| !allows_all(entry)))
}

fn apply(agent: &mut Agent, rules: &[Rule]) -> Parsed<()> {
    let verdict = |action: &str| {
        let matching = rules.iter().filter(|rule| is_meant_by(&[&rule.action], action));
        matching.fold(Verdict::Allowed, |earlier, rule| rule.after(earlier))
    };
    let mut actions: Vec<&str> = Vec::new();
    for rule in rules {
        actions.extend((!actions.contains(&rule.action.as_str())).then_some(rule.action.as_str()));
    }
    let (mut allowed, mut denied_patterns) = (Vec::new(), Vec::new());
    for action in actions {
        match (action, verdict(action)) {
            (OTHER_FOLDERS | LOOPS | "skill" | ALL, Verdict::Allowed) | ("skill" | ALL, Verdict::Denied) => {}
            (OTHER_FOLDERS, _) => {
                return Err(format!(
                    "without a limit on `{OTHER_FOLDERS}`, since a child cannot be kept in one folder"
                ));
            }
            (LOOPS, _) => agent.ignored_keys.push(format!("permission.{action}")),
            ("skill", _) => agent.caveats.push("its rules for skills cannot be enforced, so none is listed".to_owned()),
            (ALL, _) => agent.caveats.push("it has only the tools that its permission rules allow whole".to_owned()),
            (_, Verdict::Allowed) => allowed.extend(tools_behind(action)),
            (_, verdict) => {
                agent.denied_tools.extend(tools_behind(action));
                denied_patterns.extend(is_pattern(action).then_some(action));
                agent.caveats.extend((verdict == Verdict::Depends).then(|| unenforced(action)));
            }
        }
    }
    let exceptions = allowed.iter().filter(|tool| is_meant_by(&denied_patterns, tool));
    agent.caveats.extend(exceptions.map(|tool| format!("a pattern denies {tool}, and can have no exception")));
    agent.settings.prompt.hides_skill_list |= verdict("skill") != Verdict::Allowed;
    if verdict(ALL) != Verdict::Allowed {
        if let Some(listed) = &agent.tools {
            allowed.retain(|tool| listed.iter().any(|name| squashed(name) == squashed(tool)));
        }
        agent.tools = Some(allowed);
        agent.denies_unlisted_tools = true;
    }
    Ok(())
}
