//! The keys that limit an agent's tools.
//!
//! A child never has more than the author allowed. Where a rule is finer than a whole tool, we cannot
//! enforce it, so the tool is taken away and the receipt says so.

use serde_json::Value;

use super::definition::Agent;
use super::patterns::{is_meant_by, is_pattern};
use super::settings::ExtensionTools;
use super::values::{Parsed, check_names, names, prose, squashed, switch};

/// To OpenCode these are one permission, which covers every change to a file.
const FILE_CHANGES: [&str; 5] = ["edit", "write", "patch", "applypatch", "multiedit"];

/// The tools that one of OpenCode's permissions is about.
pub fn tools_behind(action: &str) -> Vec<String> {
    match squashed(action).as_str() {
        _ if is_pattern(action) => vec![action.to_owned()],
        name if FILE_CHANGES.contains(&name) => vec!["edit".to_owned(), "write".to_owned()],
        // It runs a script of tool calls there, and is no shell.
        "execute" => vec!["codemode".to_owned()],
        _ => vec![action.to_owned()],
    }
}

pub fn tools(agent: &mut Agent, value: &Value) -> Parsed<()> {
    let entries = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    if entries.iter().any(Value::is_object) {
        let switches = entries.iter().map(switches_in).collect::<Parsed<Vec<_>>>()?.concat();
        check_names(&switches.iter().map(|(name, _)| name.clone()).collect::<Vec<_>>())?;
        switch_tools(agent, switches, entries.iter().all(Value::is_object));
        return Ok(());
    }
    agent.tools = match value.as_bool() {
        Some(on) => (!on).then(Vec::new),
        None => match names(value)?.as_slice() {
            [only] if only == "*" => None,
            [all, tools] if all.eq_ignore_ascii_case("all") && tools == "tools" => None,
            [only] if only.eq_ignore_ascii_case("none") => Some(Vec::new()),
            listed => {
                let taken_away = listed.iter().filter_map(|name| name.strip_prefix(['-', '!']));
                agent.denied_tools.extend(taken_away.map(str::to_owned));
                let given: Vec<_> = listed.iter().filter(|name| !name.starts_with(['-', '!'])).cloned().collect();
                (listed.is_empty() || !given.iter().all(|name| means_all(name))).then_some(given)
            }
        },
    };
    Ok(())
}

fn means_all(name: &str) -> bool {
    name.eq_ignore_ascii_case("all") || name.eq_ignore_ascii_case("inherit")
}

/// A plain name is a switch that is on.
fn switches_in(entry: &Value) -> Parsed<Vec<(String, bool)>> {
    let Some(map) = entry.as_object() else {
        let as_switch = |name: String| match name.strip_prefix(['-', '!']) {
            Some(name) => (name.to_owned(), false),
            None if means_all(&name) => ("*".to_owned(), true),
            None => (name, true),
        };
        return Ok(names(entry)?.into_iter().map(as_switch).collect());
    };
    let switches = map.iter().map(|(name, on)| Ok((name.clone(), switch(on)?))).collect::<Parsed<_>>();
    switches.map_err(|_| "names, or a map of names to true or false".to_owned())
}

/// A map that only switches tools off keeps the inherited rest. One that switches some on gives those.
fn switch_tools(agent: &mut Agent, mut switches: Vec<(String, bool)>, is_map: bool) {
    // Where a list says both, off wins.
    switches.sort_by_key(|(_, on)| *on);
    let state = |wanted: &str| switches.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, on)| *on);
    let named = |state: bool| {
        switches.iter().filter(move |(name, on)| *on == state && name != "*").map(|(name, _)| name.clone())
    };
    let mut granted: Vec<String> = named(true).collect();
    agent.denied_tools.extend(named(false));
    if named(false).any(|name| FILE_CHANGES.contains(&squashed(&name).as_str())) {
        let rest: Vec<_> = tools_behind("edit").into_iter().filter(|tool| state(tool) != Some(false)).collect();
        let overruled = rest.iter().filter(|tool| state(tool) == Some(true));
        agent
            .caveats
            .extend(overruled.map(|tool| format!("its `tools` rule out changes to files, so {tool} is denied")));
        agent.denied_tools.extend(rest);
    }
    agent.settings.prompt.hides_skill_list |= state("skill") == Some(false);
    match state("*") {
        Some(true) => {}
        Some(false) => (agent.tools, agent.denies_unlisted_tools) = (Some(granted), true),
        None if granted.is_empty() => {}
        None => {
            // Where such maps come from, a tool that is not mentioned stays on. Authors count on that for reading.
            granted.extend((is_map && state("read").is_none()).then(|| "read".to_owned()));
            agent.tools = Some(granted);
        }
    }
}

pub fn deny(agent: &mut Agent, value: &Value) -> Parsed<()> {
    let names = names(value)?;
    agent.settings.prompt.hides_skill_list |= names.iter().any(|name| is_meant_by(&["skill", "skill(*"], name));
    agent.denied_tools.extend(names);
    Ok(())
}

pub fn permission_mode(agent: &mut Agent, value: &Value) -> Parsed<()> {
    match squashed(&prose(value)).as_str() {
        "plan" | "readonly" => agent.settings.is_read_only = true,
        "dontask" => {
            agent.settings.is_read_only = true;
            agent.caveats.push("dontAsk denies all that was not approved before, so it can only read".to_owned());
        }
        // These only say when to ask, which is for the user's own guards to decide.
        "" | "inherit" | "default" | "manual" | "auto" | "acceptedits" | "bypasspermissions" | "dangerfullaccess" => {}
        _ => return Err("a mode that can be enforced: plan, read-only, dontAsk, default or acceptEdits".to_owned()),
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
