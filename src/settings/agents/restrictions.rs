//! The keys that limit an agent's tools.
//!
//! A child never has more than the author allowed. Where a rule is finer than a whole tool, we cannot
//! enforce it, so the tool is taken away and the receipt says so.

use serde_json::Value;

use super::definition::Agent;
use super::settings::ExtensionTools;
use super::values::{Fields, Parsed, names, prose, squashed, switch};

const WRITING_TOOLS: [&str; 3] = ["bash", "edit", "write"];

pub fn tools(agent: &mut Agent, value: &Value) -> Parsed<()> {
    if let Some(map) = value.as_object() {
        let switches = map.iter().map(|(name, on)| Ok((name.clone(), switch(on)?))).collect::<Parsed<Vec<_>>>();
        return switches
            .map(|switches| switch_tools(agent, switches))
            .map_err(|_| "a map of names to true or false".into());
    }
    agent.tools = match value.as_bool() {
        Some(on) => (!on).then(Vec::new),
        None => match names(value)?.as_slice() {
            [only] if ["all", "*", "inherit"].contains(&only.to_lowercase().as_str()) => None,
            [all, tools] if all.eq_ignore_ascii_case("all") && tools == "tools" => None,
            [only] if only.eq_ignore_ascii_case("none") => Some(Vec::new()),
            listed => {
                let taken_away = listed.iter().filter_map(|name| name.strip_prefix(['-', '!']));
                agent.denied_tools.extend(taken_away.map(str::to_owned));
                let given: Vec<_> = listed.iter().filter(|name| !name.starts_with(['-', '!'])).cloned().collect();
                (listed.is_empty() || !given.is_empty()).then_some(given)
            }
        },
    };
    Ok(())
}

/// A map that only switches tools off keeps the inherited rest. One that switches some on gives those.
fn switch_tools(agent: &mut Agent, switches: Vec<(String, bool)>) {
    let state = |wanted: &str| switches.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, on)| *on);
    let named = |state: bool| {
        switches.iter().filter(move |(name, on)| *on == state && name != "*").map(|(name, _)| name.clone())
    };
    let mut granted: Vec<String> = named(true).collect();
    agent.denied_tools.extend(named(false));
    match state("*") {
        Some(true) => {}
        Some(false) => agent.tools = Some(granted),
        None if granted.is_empty() => {}
        None => {
            // Where such maps come from, a tool that is not mentioned stays on. Authors count on that for reading.
            granted.extend(state("read").is_none().then(|| "read".to_owned()));
            agent.tools = Some(granted);
        }
    }
}

pub fn deny(agent: &mut Agent, value: &Value) -> Parsed<()> {
    names(value).map(|names| agent.denied_tools.extend(names))
}

pub fn permission_mode(agent: &mut Agent, value: &Value) -> Parsed<()> {
    agent.settings.is_read_only |= ["plan", "readonly"].contains(&squashed(&prose(value)).as_str());
    Ok(())
}

/// For each tool, `allow`, `ask`, `deny`, or a map of patterns to those. Or else lists under those three words.
pub fn permissions(agent: &mut Agent, value: &Value) -> Parsed<()> {
    let Some(rules) = value.as_object() else { return permission_mode(agent, value) };
    for (tool, rule) in rules {
        match tool.as_str() {
            "allow" => {}
            "deny" | "ask" => deny(agent, rule)?,
            _ if allows_all(rule) => {}
            "*" => keep_only_permitted(agent, rules),
            "external_directory" | "doom_loop" => agent.ignored_keys.push(format!("permission.{tool}")),
            _ => {
                // There, `edit` stands for every change to a file.
                agent
                    .denied_tools
                    .extend([tool.clone()].into_iter().chain((tool == "edit").then(|| "write".to_owned())));
                if rule != "deny" && *rule != false {
                    agent.caveats.push(unenforced(tool));
                }
            }
        }
    }
    Ok(())
}

/// Where the rule for all other tools is not `allow`, a tool whose patterns leave out `*` is not allowed whole.
fn keep_only_permitted(agent: &mut Agent, rules: &Fields) {
    let is_whole = |rule: &Value| allows_all(rule) && (!rule.is_object() || rule.get("*").is_some());
    let is_listed = |tool: &String| {
        agent.tools.as_ref().is_none_or(|listed| listed.iter().any(|name| squashed(name) == squashed(tool)))
    };
    let (whole, partial): (Vec<_>, Vec<_>) =
        rules.iter().filter(|(_, rule)| allows_all(rule)).partition(|(_, rule)| is_whole(rule));
    agent.tools = Some(whole.into_iter().map(|(tool, _)| tool.clone()).filter(is_listed).collect());
    agent.caveats.extend(partial.into_iter().map(|(tool, _)| unenforced(tool)));
}

fn unenforced(tool: &str) -> String {
    format!("its permission rules for {tool} cannot be enforced, so that tool is denied")
}

fn allows_all(rule: &Value) -> bool {
    rule == "allow" || *rule == true || rule.as_object().is_some_and(|rules| rules.values().all(allows_all))
}

/// A `PreToolUse` hook is a guard on the tools that it matches.
pub fn hooks(agent: &mut Agent, value: &Value) -> Parsed<()> {
    let mut guarded: Vec<String> = Vec::new();
    for hook in value["PreToolUse"].as_array().into_iter().flatten() {
        let matcher = hook["matcher"].as_str().unwrap_or_default().replace(".*", "*").replace(['^', '$', '(', ')'], "");
        match matcher.trim() {
            "" | "*" => guarded.extend(WRITING_TOOLS.map(str::to_owned)),
            matcher => guarded.extend(matcher.split(['|', ',']).map(|name| name.trim().to_owned())),
        }
    }
    if guarded.is_empty() {
        agent.ignored_keys.push("hooks".to_owned());
    } else {
        agent
            .caveats
            .push(format!("its hooks do not run, so the tools that they guard are denied: {}", guarded.join(", ")));
        agent.denied_tools.extend(guarded);
    }
    Ok(())
}

pub fn delegation(agent: &mut Agent, value: &Value) -> Parsed<()> {
    match switch(value) {
        Ok(true) if agent.tools.iter().flatten().any(|tool| tool == "subagent") => return Ok(()),
        Ok(true) => {
            agent.caveats.push("it can delegate only if `tools` names subagent".to_owned());
            return Ok(());
        }
        Ok(false) => {}
        Err(_) => agent.caveats.push("its list of agents cannot be enforced, so it cannot delegate".to_owned()),
    }
    agent.denied_tools.extend(["subagent", "workflow"].map(str::to_owned));
    Ok(())
}

pub fn extensions(agent: &mut Agent, value: &Value) -> Parsed<()> {
    let is_empty = value.is_null() || names(value).is_ok_and(|names| names.is_empty());
    match switch(value) {
        Ok(true) => agent.settings.extension_tools = ExtensionTools::Inherited,
        Err(_) if !is_empty => return excluded_extensions(agent, value),
        _ => agent.settings.extension_tools = ExtensionTools::None,
    }
    Ok(())
}

/// Every extension loads, since any may be a guard, and Pi does not tell us whose tool is whose.
pub fn excluded_extensions(agent: &mut Agent, value: &Value) -> Parsed<()> {
    if !names(value)?.is_empty() && agent.settings.extension_tools == ExtensionTools::Inherited {
        agent.settings.extension_tools = ExtensionTools::Named;
        agent
            .caveats
            .push("extensions cannot be chosen, so it has only those of their tools that `tools` names".to_owned());
    }
    Ok(())
}
