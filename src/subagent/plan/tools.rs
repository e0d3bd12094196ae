//! Which tools a child gets.

use serde::Serialize;

use crate::agents::Agent;
use crate::error::{Result, refuse};
use crate::events::STRUCTURED_TOOL;
use crate::parent::Parent;
use crate::text::{one_line, some_of};

/// Never inherited, so that a child delegates only when it is told that it may.
pub const OWN_TOOLS: [&str; 4] = ["subagent", "subagent_models", "subagent_control", "workflow"];
pub const BUILT_IN_TOOLS: [&str; 7] = ["read", "bash", "edit", "write", "grep", "find", "ls"];
const READ_ONLY_TOOLS: [&str; 4] = ["read", "grep", "find", "ls"];
/// The most that a provider accepts.
const NAME_BYTES: usize = 128;
/// They go on a command line, which cmd.exe ends at 8,191 characters.
const MAX_NAMED: usize = 256;
const NAMES_IN_AN_ERROR: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ToolSet {
    /// Declared to the model, in this order.
    pub active: Vec<String>,
    /// Reached through codemode or tool search. A name may end in `*`, here and in `denied`.
    pub indirect: Vec<String>,
    pub denied: Vec<String>,
    /// Named by an agent file, which may have been written for another set-up.
    pub expected: Vec<String>,
    /// Named by the call.
    pub required: Vec<String>,
}

impl ToolSet {
    pub fn inherited(parent: &Parent) -> Self {
        let others =
            |names: &[String]| names.iter().filter(|name| !is_own(name) && *name != STRUCTURED_TOOL).cloned().collect();
        Self { active: others(&parent.active_tools), indirect: others(&parent.indirect_tools), ..Self::default() }
    }

    pub fn resolve(
        given: Option<&[String]>,
        agent: Option<&Agent>,
        parent: &Parent,
        may_delegate: bool,
    ) -> Result<Self> {
        let mut set = match agent.and_then(|agent| agent.tools.as_deref()) {
            Some(names) => {
                let (patterns, names): (Vec<_>, Vec<_>) = names.iter().cloned().partition(|name| name.ends_with('*'));
                Self { active: names.clone(), indirect: patterns, expected: names, ..Self::default() }
            }
            None => Self::inherited(parent),
        };
        if let Some(given) = given {
            set.apply(given, parent)?;
        }
        if let Some(own) = set.required.iter().find(|name| !may_delegate && is_own(name)) {
            refuse!("A workflow's children cannot delegate. Remove \"{own}\" from `tools`.");
        }
        set.denied.extend(agent.iter().flat_map(|agent| agent.denied_tools.iter().cloned()));
        let Self { active, indirect, denied, expected, required } = &mut set;
        for names in [active, indirect, expected, required] {
            names.retain(|name| (may_delegate || !is_own(name)) && !is_among(denied, name));
        }
        Ok(set)
    }

    fn apply(&mut self, given: &[String], parent: &Parent) -> Result<()> {
        if given.len() > MAX_NAMED {
            refuse!("`tools` has more than {MAX_NAMED} entries. Omit it to inherit, or use +name and -name.");
        }
        let changes = given.iter().filter(|entry| entry.starts_with(['+', '-'])).count();
        if changes == 0 {
            *self = Self::default();
        } else if changes < given.len() {
            refuse!(
                "`tools` mixes plain names with +name or -name. Give the exact list, or only changes to the inherited one."
            );
        }
        for entry in given {
            let name = entry.strip_prefix(['+', '-']).unwrap_or(entry);
            if name.is_empty()
                || name.len() > NAME_BYTES
                || name.contains(|c: char| !c.is_ascii_graphic() || ",*".contains(c))
            {
                refuse!("\"{}\" is not a tool name. Give each name as its own entry of `tools`.", one_line(entry, 80));
            }
            if entry.starts_with('-') {
                self.remove(name, parent)?;
            } else {
                self.denied.retain(|denied| denied != name);
                self.required.push(name.to_owned());
                if !self.has(name) {
                    self.active.push(name.to_owned());
                }
            }
        }
        Ok(())
    }

    /// A misspelt name must not leave the child with the tool that it was meant to lose.
    fn remove(&mut self, name: &str, parent: &Parent) -> Result<()> {
        let is_known = self.has(name)
            || parent.active_tools.iter().any(|active| active == name)
            || is_among(&self.indirect, name)
            || is_own(name)
            || BUILT_IN_TOOLS.contains(&name);
        if !is_known {
            refuse!(
                "There is no tool \"{name}\" to remove. The child would inherit: {}.",
                some_of(&self.active, NAMES_IN_AN_ERROR)
            );
        }
        self.denied.push(name.to_owned());
        Ok(())
    }

    pub fn has(&self, name: &str) -> bool {
        self.active.iter().any(|active| active == name)
    }

    /// A tool that we do not know is taken to write.
    pub fn can_write(&self) -> bool {
        self.active.iter().chain(&self.indirect).any(|name| !READ_ONLY_TOOLS.contains(&name.as_str()))
    }

    /// What the child must be started with.
    pub fn ceiling(&self) -> Vec<String> {
        self.active.iter().chain(&self.indirect).cloned().chain([STRUCTURED_TOOL.to_owned()]).collect()
    }
}

fn is_own(name: &str) -> bool {
    OWN_TOOLS.contains(&name)
}

/// Case is ignored, because agent files written for other tools deny `Bash` and mean `bash`.
fn is_among(patterns: &[String], name: &str) -> bool {
    let name = name.to_lowercase();
    patterns.iter().map(|pattern| pattern.to_lowercase()).any(|pattern| match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => pattern == name,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(list: &str) -> Vec<String> {
        list.split_whitespace().map(str::to_owned).collect()
    }

    fn resolve(given: Option<&str>, agent: Option<&Agent>) -> String {
        let parent = Parent { active_tools: names("read bash subagent workflow"), ..Parent::default() };
        let set = ToolSet::resolve(given.map(names).as_deref(), agent, &parent, true);
        set.map_or_else(|error| error.to_string(), |set| set.active.join(" "))
    }

    #[test]
    fn a_list_replaces_the_inherited_tools_and_changes_amend_them() {
        assert_eq!(resolve(None, None), "read bash");
        assert_eq!(resolve(Some(""), None), "");
        assert_eq!(resolve(Some("ls subagent ls"), None), "ls subagent");
        assert_eq!(resolve(Some("-bash +grep -write"), None), "read grep");
    }

    #[test]
    fn what_could_widen_the_set_by_mistake_is_refused() {
        assert!(resolve(Some("read +grep"), None).contains("mixes"));
        assert!(resolve(Some("read,bash"), None).contains("not a tool name"));
        assert!(resolve(Some("*"), None).contains("not a tool name"));
        assert!(resolve(Some("-bsh"), None).contains("no tool \"bsh\""));
    }

    #[test]
    fn nothing_overrides_an_agents_deny_list() {
        let agent = Agent { tools: Some(names("read grep")), denied_tools: names("Bash mcp__*"), ..Agent::default() };
        assert_eq!(resolve(Some("+bash +ls"), Some(&agent)), "read grep ls");
        assert_eq!(resolve(Some("bash mcp__db__drop edit"), Some(&agent)), "edit");
    }
}
