//! What each key of an agent file means, in the spellings of the programs that people write them for.

use serde_json::Value;

use super::definition::Agent;
use super::settings::ExtensionTools;
use super::suspect::looks_like_a_restriction;
use super::values::{
    Fields, MAX_ENTRIES, Parsed, check_names, check_size, limit, names, prose, squashed, switch, text,
};
use super::{hooks, permissions, restrictions};
use crate::model::Thinking;
use crate::text::{nearest, one_line, some_of};
use crate::worktree::Isolation;

const DESCRIPTION_BYTES: usize = 160;
const SEARCHED_BYTES: usize = 4096;
const KEYS_IN_A_NOTE: usize = 8;
const QUOTE_BYTES: usize = 64;

type Setter = fn(&mut Agent, &Value) -> Parsed<()>;

/// Applied in this order, so that a later row wins over an earlier one for the same setting.
const KEYS: &[(&[&str], Setter)] = &[
    (&["name"], |a, v| text(v).map(|name| a.name = name)),
    (&["aliases"], |a, v| names(v).map(|aliases| a.aliases = aliases)),
    (&["description"], description),
    (&["defaultModel"], model),
    (&["model"], model),
    (&["fallbackModels"], fallback_models),
    (&["effort", "reasoningEffort", "defaultThinking"], effort),
    (&["thinking"], |a, v| level(v).map(|level| a.thinking = level)),
    (&["allowedTools"], restrictions::tools),
    (&["tools"], restrictions::tools),
    (&["disallowedTools", "excludeTools", "denyTools", "deniedTools"], restrictions::deny),
    (&["readonly"], |a, v| switch(v).map(|on| a.settings.is_read_only = on)),
    (&["permissionMode", "sandboxMode"], restrictions::permission_mode),
    (&["permission", "permissions"], permissions::permissions),
    (&["hooks"], hooks::hooks),
    (&["spawning", "allowNestedSubagents", "allowedSubagents", "allowedAgents"], restrictions::delegation),
    (&["extensions"], restrictions::extensions),
    (&["excludeExtensions"], restrictions::excluded_extensions),
    (&["skills"], skills),
    (&["skill"], |a, v| names(v).map(|skills| a.settings.prompt.skills.extend(skills))),
    (&["inheritSkills"], |a, v| switch(v).map(|on| a.settings.prompt.hides_skill_list = !on)),
    (&["inheritProjectContext"], |a, v| switch(v).map(|on| a.settings.prompt.hides_context_files = !on)),
    (&["noContextFiles", "omitClaudeMd"], |a, v| switch(v).map(|on| a.settings.prompt.hides_context_files = on)),
    (&["isolated"], isolated),
    (&["promptMode", "systemPromptMode", "systemPrompt"], prompt_mode),
    (&["inheritContext"], |a, v| switch(v).map(|on| a.forks_parent = on)),
    (&["defaultContext", "sessionMode"], context),
    (&["isolation"], isolation),
    (&["maxTurns", "maxSteps", "steps"], |a, v| limit(v).map(|n| a.settings.max_turns = n.map(|n| n.ceil() as u32))),
    (&["maxCost"], |a, v| limit(v).map(|dollars| a.settings.max_cost = dollars)),
    (&["timeoutMs"], |a, v| limit(v).map(|ms| a.settings.timeout_ms = ms)),
    (&["enabled"], |a, v| switch(v).map(|on| a.is_disabled = !on)),
    (&["disabled", "disable"], |a, v| switch(v).map(|on| a.is_disabled = on)),
    (&["runner", "cli", "launcher"], runner),
];

/// Keys that only label or draw an agent, so that ignoring them changes nothing that a child does.
#[rustfmt::skip]
const DECORATIONS: [&str; 21] = [
    "color", "colour", "displayname", "title", "emoji", "icon", "vibe", "version", "author", "license", "category",
    "tags", "examples", "example", "user", "assistant", "metadata", "mode", "argumenthint", "advertise",
    "autoexit",
];

impl Agent {
    /// Clauses that say where a child will not behave as the file is written, apart from its tools and model.
    pub fn differences(&self) -> Vec<String> {
        let keys: Vec<_> = self.ignored_keys.iter().filter(|key| !is_decoration(key)).collect();
        let ignored = (!keys.is_empty()).then(|| format!("these keys are ignored: {}", some_of(keys, KEYS_IN_A_NOTE)));
        self.caveats.iter().cloned().chain(ignored).collect()
    }
}

pub fn is_known(key: &str) -> bool {
    KEYS.iter().any(|(spellings, _)| is_among(spellings, key))
}

pub fn is_decoration(key: &str) -> bool {
    // `Context:` begins an example, while `context` is a setting elsewhere.
    key == "Context" || DECORATIONS.contains(&squashed(key).as_str())
}

pub fn nearest_known(key: &str) -> &'static str {
    nearest(key, &KEYS.iter().flat_map(|(spellings, _)| spellings.iter().copied()).collect::<Vec<_>>())
}

fn is_among(spellings: &[&str], key: &str) -> bool {
    let key = squashed(key);
    spellings.iter().any(|spelling| spelling.eq_ignore_ascii_case(&key))
}

/// Sets what `fields` say, and leaves the rest of the agent as it is.
pub fn apply(agent: &mut Agent, fields: &Fields) -> Parsed<()> {
    if fields.len() > MAX_ENTRIES {
        return Err(format!("it has more than {MAX_ENTRIES} keys"));
    }
    // A bare `extensions:` means none, where any other bare key means nothing.
    let given = || fields.iter().filter(|(key, value)| !value.is_null() || *key == "extensions");
    for (spellings, set) in KEYS {
        for (key, value) in given().filter(|(key, _)| is_among(spellings, key)) {
            check_size(value)
                .and_then(|()| set(agent, value))
                .map_err(|expected| format!("`{key}` must be {expected}"))?;
        }
    }
    for (key, value) in given().filter(|(key, _)| !is_known(key)) {
        let quoted = one_line(key, QUOTE_BYTES);
        if !is_decoration(key) && looks_like_a_restriction(key, value) {
            return Err(format!(
                "`{quoted}` looks like a restriction, and is not one that can be enforced. Remove it, or say the \
                 same with `tools`, `disallowedTools`, `readonly` or `permission`"
            ));
        }
        agent.ignored_keys.push(quoted);
    }
    Ok(())
}

fn description(agent: &mut Agent, value: &Value) -> Parsed<()> {
    agent.full_description = one_line(&prose(value), SEARCHED_BYTES);
    agent.description = one_line(&agent.full_description, DESCRIPTION_BYTES);
    Ok(())
}

fn model(agent: &mut Agent, value: &Value) -> Parsed<()> {
    agent.models = models(value)?;
    if agent.models == ["inherit"] {
        agent.models.clear();
    }
    Ok(())
}

fn fallback_models(agent: &mut Agent, value: &Value) -> Parsed<()> {
    if agent.models.is_empty() {
        agent.models.push("inherit".to_owned());
    }
    models(value).map(|models| agent.models.extend(models))
}

/// Not `names`, since the name of a model may have spaces.
fn models(value: &Value) -> Parsed<Vec<String>> {
    let entries = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().map(text);
    let entries = entries.collect::<Parsed<Vec<_>>>()?;
    let names = entries.iter().flatten().flat_map(|entry| entry.split(',')).map(str::trim);
    let names: Vec<_> = names.filter(|name| !name.is_empty()).map(str::to_owned).collect();
    check_names(&names).map(|()| names)
}

fn level(value: &Value) -> Parsed<Option<Thinking>> {
    if switch(value) == Ok(false) {
        return Ok(Some(Thinking::Off));
    }
    let expected = || format!("one of {}", Thinking::list(&Thinking::ALL));
    let name = text(value).map_err(|_| expected())?.filter(|name| name != "inherit");
    name.map(|name| name.to_lowercase().parse().map_err(|_| expected())).transpose()
}

/// Other programs have levels that Pi lacks, and the agent is still of use without one.
fn effort(agent: &mut Agent, value: &Value) -> Parsed<()> {
    match level(value) {
        Ok(level) => agent.thinking = level,
        Err(_) => agent.caveats.push(format!("Pi has no thinking level {}", one_line(&prose(value), QUOTE_BYTES))),
    }
    Ok(())
}

fn skills(agent: &mut Agent, value: &Value) -> Parsed<()> {
    let prompt = &mut agent.settings.prompt;
    match (switch(value), names(value)) {
        (Ok(is_listed), _) => {
            prompt.hides_skill_list = !is_listed;
            prompt.skills.clear();
        }
        (_, Ok(skills)) => prompt.skills = skills,
        (Err(_), Err(expected)) => agent.caveats.push(format!("`skills` is ignored, since it must be {expected}")),
    }
    Ok(())
}

fn isolated(agent: &mut Agent, value: &Value) -> Parsed<()> {
    if switch(value)? {
        agent.settings.extension_tools = ExtensionTools::None;
        agent.settings.prompt.hides_skill_list = true;
    }
    Ok(())
}

fn prompt_mode(agent: &mut Agent, value: &Value) -> Parsed<()> {
    match value.as_str().map(squashed).as_deref() {
        Some("replace") => agent.settings.prompt.replaces = true,
        Some("append") => agent.settings.prompt.replaces = false,
        _ => agent.caveats.push("its prompt mode is neither replace nor append, so it is ignored".to_owned()),
    }
    Ok(())
}

fn context(agent: &mut Agent, value: &Value) -> Parsed<()> {
    agent.forks_parent = value.as_str().is_some_and(|mode| squashed(mode) == "fork");
    Ok(())
}

fn isolation(agent: &mut Agent, value: &Value) -> Parsed<()> {
    agent.isolation = match value.as_str() {
        _ if switch(value) == Ok(false) || value == "" => None,
        name => Some(name.and_then(|name| name.parse::<Isolation>().ok()).ok_or("snapshot, worktree or none")?),
    };
    Ok(())
}

fn runner(agent: &mut Agent, value: &Value) -> Parsed<()> {
    let named = ["command", "adapter", "type"].iter().find_map(|key| value.get(key)).unwrap_or(value);
    let program = one_line(&prose(named), QUOTE_BYTES);
    if !["pi", "native", "false", ""].contains(&program.to_lowercase().as_str()) {
        agent.other_program = Some(program);
    }
    Ok(())
}
