//! Claude Code's hooks. They do not run here, so a child is denied the tools that they guard.

use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Hir, HirKind, Look};
use serde::Deserialize;
use serde_json::Value;

use super::definition::Agent;
use super::values::{MAX_ENTRIES, Parsed, check_length, squashed, too_many};
use crate::text::one_line;

/// The events at which a hook can stop a tool call.
const GUARDING_EVENTS: [&str; 2] = ["pretooluse", "permissionrequest"];
const QUOTE_BYTES: usize = 64;

#[derive(Deserialize)]
struct Hook {
    matcher: Option<String>,
}

pub fn hooks(agent: &mut Agent, value: &Value) -> Parsed<()> {
    const EXPECTED: &str = "a map from events, such as PreToolUse, to lists of hooks that may each have a `matcher`";
    let events = value.as_object().ok_or(EXPECTED)?;
    let mut guarded = Vec::new();
    for (_, hooks) in events.iter().filter(|(event, _)| GUARDING_EVENTS.contains(&squashed(event).as_str())) {
        for Hook { matcher } in Option::<Vec<Hook>>::deserialize(hooks).map_err(|_| EXPECTED)?.unwrap_or_default() {
            guarded.extend(patterns_of(matcher.as_deref().unwrap_or_default().trim())?);
            if guarded.len() > MAX_ENTRIES {
                return Err(too_many(MAX_ENTRIES));
            }
        }
    }
    let (of_all, guarded): (Vec<_>, Vec<_>) = guarded.into_iter().partition(|name| name.trim_matches('*').is_empty());
    if !of_all.is_empty() {
        agent.settings.is_read_only = true;
        agent.caveats.push("its hooks do not run, and one guards every tool, so it can only read".to_owned());
    } else if guarded.is_empty() {
        agent.ignored_keys.push("hooks".to_owned());
    }
    agent.denied_tools.extend(guarded.iter().cloned());
    agent.guarded_tools.extend(guarded);
    Ok(())
}

/// A matcher is a list of exact names, or else a regular expression that may match any part of a name.
fn patterns_of(matcher: &str) -> Parsed<Vec<String>> {
    check_length(matcher)?;
    if matcher == "*" || matcher.chars().all(|c| c.is_ascii_alphanumeric() || "_-|, ".contains(c)) {
        return Ok(matcher.split(['|', ',']).map(|name| name.trim().to_owned()).collect());
    }
    let expression = ParserBuilder::new().unicode(false).utf8(false).build().parse(matcher).map_err(|_| {
        format!("hooks with a simpler `matcher` than {}, such as a list of tools", one_line(matcher, QUOTE_BYTES))
    })?;
    let anchored = |pattern: String| {
        let pattern = pattern.rsplit_once('^').map_or_else(|| format!("*{pattern}"), |(_, rest)| rest.to_owned());
        pattern.split_once('$').map_or_else(|| format!("{pattern}*"), |(start, _)| start.to_owned())
    };
    // People also write a permission rule here, such as `Bash(git *)`.
    let tool_of_a_rule = matcher.split_once('(').map(|(tool, _)| tool.to_owned());
    let tool_of_a_rule = tool_of_a_rule.filter(|tool| !tool.is_empty() && tool.chars().all(char::is_alphabetic));
    Ok(widened(&expression)?.into_iter().map(anchored).chain(tool_of_a_rule).collect())
}

/// Patterns that match all that the expression does, and perhaps more. `^` and `$` stay in them.
///
/// A session stores its denials as patterns, so that they also hold for a tool that appears later.
fn widened(expression: &Hir) -> Parsed<Vec<String>> {
    let one = |pattern: &str| Ok(vec![pattern.to_owned()]);
    match expression.kind() {
        HirKind::Literal(literal) => one(&String::from_utf8_lossy(&literal.0)),
        HirKind::Class(_) => one("?"),
        HirKind::Repetition(_) => one("*"),
        HirKind::Look(Look::Start) => one("^"),
        HirKind::Look(Look::End) => one("$"),
        HirKind::Look(_) | HirKind::Empty => one(""),
        HirKind::Capture(group) => widened(&group.sub),
        HirKind::Alternation(choices) => Ok(choices.iter().map(widened).collect::<Parsed<Vec<_>>>()?.concat()),
        HirKind::Concat(parts) => parts.iter().try_fold(vec![String::new()], |starts, part| {
            let ends = widened(part)?;
            if starts.len() * ends.len() > MAX_ENTRIES {
                return Err(too_many(MAX_ENTRIES));
            }
            Ok(starts.iter().flat_map(|start| ends.iter().map(move |end| format!("{start}{end}"))).collect())
        }),
    }
}
