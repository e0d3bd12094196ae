//! Which tools a child gets.

use serde::Serialize;

use super::notes::PlanNotes;
use super::tool_limits::ToolLimit;
use crate::error::{Result, refuse};
use crate::events::STRUCTURED_TOOL;
use crate::parent::Parent;
use crate::settings::agents::{
    Agent, AgentSettings, ExtensionTools, GIT_VIEW, OWN_TOOLS, RENAMED_WORKFLOW, is_among, is_built_in, is_meant_by,
    is_tool_name, overlap,
};
use crate::store::Metadata;
use crate::text::{one_line, some_of};

pub(super) const SHELLS: [&str; 2] = ["bash", "powershell"];
/// A ban on the first tool is a ban on its job, which the second does too.
const BANS_THAT_SPREAD: [(&str, &str); 5] = [
    ("bash", "powershell"),
    ("subagent", "workflow"),
    ("subagent", RENAMED_WORKFLOW),
    ("workflow", RENAMED_WORKFLOW),
    ("web_fetch", "fetch_content"),
];
/// The one tool through which `pi-mcp-adapter` reaches every tool of every server.
const MCP_PROXY: &str = "mcp";
/// Pi's tools that read the resources of every server.
const MCP_RESOURCE_TOOLS: [&str; 3] = ["read_mcp_resource", "list_mcp_resources", "list_mcp_resource_templates"];
/// Either reaches the tools that are not declared, and in a child only those that it may use.
const GATEWAYS: [&str; 2] = ["codemode", "tool_search"];
const READING_TOOLS: [&str; 4] = ["read", "grep", "find", "ls"];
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
    /// Named by an agent file, and unknown to the parent.
    #[serde(skip)]
    doubtful: Vec<String>,
}

impl ToolSet {
    pub fn inherited(parent: &Parent) -> Self {
        let others =
            |names: &[String]| names.iter().filter(|name| !is_own(name) && *name != STRUCTURED_TOOL).cloned().collect();
        Self { active: others(&parent.active_tools), indirect: others(&parent.indirect_tools), ..Self::default() }
    }

    pub(super) fn saved(metadata: &Metadata) -> Self {
        Self {
            active: metadata.tools.clone(),
            indirect: metadata.indirect_tools.clone(),
            denied: metadata.denied_tools.clone(),
            ..Self::default()
        }
    }

    /// Takes the tools that an agent lists in place of these. Gives the names that it denies, and its settings.
    pub(super) fn adopt(
        &mut self,
        agent: &Agent,
        parent: &Parent,
        notes: &mut PlanNotes,
    ) -> (Vec<String>, AgentSettings) {
        let grant = agent.grant(&[&parent.active_tools[..], &parent.indirect_tools[..]].concat());
        notes.extend(grant.caveats);
        let mut only_tools = grant.allowed.clone().filter(|_| agent.denies_unlisted_tools);
        match grant.allowed {
            Some(allowed) => {
                let (patterns, names): (Vec<_>, Vec<_>) = allowed.into_iter().partition(|name| name.ends_with('*'));
                let matched = Self::inherited(parent).active.into_iter().filter(|name| is_meant_by(&patterns, name));
                *self = Self::default();
                names.iter().cloned().chain(matched).for_each(|name| self.activate(name));
                self.indirect = patterns;
                // A file that both lists and denies a tool means to deny it, which needs no note.
                self.expected = self.active.iter().filter(|name| !is_meant_by(&grant.denied, name)).cloned().collect();
                self.doubtful = grant.unknown;
                // The child reports the names that it lacks, but not the patterns.
                let unmatched: Vec<_> = self.doubtful.iter().filter(|name| name.ends_with('*')).collect();
                if !unmatched.is_empty() && parent.process.is_some() {
                    notes.add(format!("no tool of the parent's matches {}", some_of(unmatched, NAMES_IN_AN_ERROR)));
                }
                if let Some(gateway) = self.missing_gateway(&grant.denied, parent, notes) {
                    only_tools.iter_mut().for_each(|only| only.push(gateway.to_owned()));
                    // It is of no use alone, so it does not count as the agent's one tool.
                    self.doubtful.push(gateway.to_owned());
                    self.activate(gateway.to_owned());
                }
            }
            None if agent.settings.is_read_only => {
                *self = Self { active: READING_TOOLS.map(str::to_owned).into(), ..Self::default() };
            }
            None if agent.settings.extension_tools != ExtensionTools::Inherited => {
                self.active.retain(|name| is_built_in(name));
                self.indirect.clear();
            }
            None => {}
        }
        (grant.denied, AgentSettings { only_tools, ..agent.settings.clone() })
    }

    /// The tool that these patterns need, because Pi does not declare what they stand for.
    fn missing_gateway(&self, denied: &[String], parent: &Parent, notes: &mut PlanNotes) -> Option<&'static str> {
        let listed: Vec<_> = self.indirect.iter().filter(|name| !is_meant_by(denied, name)).cloned().collect();
        let undeclared = overlap(&listed, &parent.indirect_tools);
        // Nobody knows yet how a server that is still connecting will offer its tools, nor on the command line.
        let is_unknown = undeclared.iter().any(|name| name.ends_with('*'))
            || parent.process.is_none() && listed.iter().any(|name| name.starts_with("mcp__"));
        if undeclared.is_empty() && !is_unknown || GATEWAYS.iter().any(|gateway| self.has(gateway)) {
            return None;
        }
        let parents = GATEWAYS.into_iter().filter(|gateway| is_among(&parent.active_tools, gateway));
        let gateway = parents.chain(GATEWAYS.into_iter().filter(|_| is_unknown)).find(|it| !is_meant_by(denied, it));
        if gateway.is_none() {
            notes.add(format!("it has no codemode or tool_search to reach {}", some_of(listed, NAMES_IN_AN_ERROR)));
        }
        gateway
    }

    /// Takes away what no call can give back, and says which of those had been asked for by name.
    pub(super) fn restrict(&mut self, denied: &[String], settings: &AgentSettings) -> Vec<String> {
        let same_job =
            BANS_THAT_SPREAD.into_iter().filter(|(tool, other)| is_meant_by(denied, tool) && self.may_have(other));
        let bans_a_server = denied.iter().any(|name| name.ends_with("_*") || name.ends_with("/*"));
        let bans_an_mcp_tool = bans_a_server || denied.iter().any(|name| name.contains("mcp__"));
        let across_servers =
            MCP_RESOURCE_TOOLS.into_iter().filter(|_| bans_a_server).chain(bans_an_mcp_tool.then_some(MCP_PROXY));
        let same_job: Vec<_> =
            same_job.map(|(_, other)| other).chain(across_servers.filter(|tool| self.may_have(tool))).collect();
        for name in denied.iter().map(String::as_str).chain(same_job) {
            if !self.denied.iter().any(|known| known == name) {
                self.denied.push(name.to_owned());
            }
        }
        let is_beyond_settings = |name: &str| match settings.extension_tools {
            _ if settings.is_read_only => !only_reads(name),
            ExtensionTools::None => !is_built_in(name) && !is_own(name),
            ExtensionTools::Inherited | ExtensionTools::Named => false,
        };
        let denied = self.denied.clone();
        let only = settings.only_tools.as_deref();
        if let Some(only) = only {
            self.indirect = overlap(&self.indirect, only);
        }
        let is_listed = |name: &str| only.is_none_or(|only| is_among(only, name));
        let is_kept = |name: &str| is_listed(name) && !is_beyond_settings(name) && !is_meant_by(&denied, name);
        let was_named = |name: &&String| self.expected.contains(name) || self.required.contains(name);
        let withheld = self.active.iter().filter(was_named).filter(|name| !is_kept(name)).cloned().collect();
        self.retain(is_kept);
        withheld
    }

    /// Takes away what a Pi above would deny, and says which those were.
    pub(super) fn keep_within(&mut self, limit: &ToolLimit) -> Vec<String> {
        let before: Vec<_> = self.active.iter().chain(&self.indirect).cloned().collect();
        if let Some(only) = &limit.only {
            self.indirect = overlap(&self.indirect, only);
        }
        self.retain(|name| limit.allows(name));
        // Only the child will know which tools a pattern stands for.
        let patterns: Vec<_> = self.indirect.iter().filter(|name| name.contains('*')).collect();
        let may_meet = |name: &&String| !patterns.is_empty() && name.contains('*') || is_among(&patterns, name);
        self.denied.extend(limit.never.iter().filter(may_meet).cloned());
        let is_left = |name: &String| self.has(name) || self.indirect.iter().any(|left| is_among(&[name], left));
        before.into_iter().filter(|name| !is_left(name)).collect()
    }

    /// For a workflow's children.
    pub(super) fn forbid_delegation(&mut self, notes: &mut PlanNotes) -> Result<()> {
        if let Some(own) = self.required.iter().find(|name| is_own(name)) {
            refuse!(Denied, "A workflow's children cannot delegate. Remove \"{own}\" from `tools`.");
        }
        if self.expected.iter().any(|name| is_own(name)) {
            notes.add("a workflow's children cannot delegate".to_owned());
        }
        self.retain(|name| !is_own(name));
        Ok(())
    }

    /// Makes sure that an agent whose list names tools does not run without any.
    pub(super) fn insist_on_one(&mut self, agent: &str, written: &[String], parent: &Parent) -> Result<()> {
        let mut names = self.active.iter().chain(&self.indirect);
        if written.is_empty() || names.any(|name| !self.doubtful.contains(name)) {
            return Ok(());
        }
        // A tool that the parent has switched off may be there. Pi's own tool names have no capitals.
        let may_exist = |name: &String| parent.process.is_none() || !name.contains(char::is_uppercase);
        let may_connect = parent.process.is_none() && !self.indirect.is_empty();
        self.required = self.active.iter().filter(|name| may_exist(name)).cloned().collect();
        if self.required.is_empty() && !may_connect {
            let written = some_of(written.iter().map(|name| one_line(name, 80)), NAMES_IN_AN_ERROR);
            refuse!(
                Invalid,
                "The agent \"{agent}\" would have no tool: none of {written} can be given here. Correct `tools` in its file, or give `tools` in the call."
            );
        }
        Ok(())
    }

    fn retain(&mut self, is_kept: impl Fn(&str) -> bool) {
        for names in [&mut self.active, &mut self.indirect, &mut self.expected, &mut self.required] {
            names.retain(|name| is_kept(name));
        }
    }

    fn activate(&mut self, name: String) {
        if !self.has(&name) {
            self.active.push(name);
        }
    }

    /// A call's `tools`: an exact list, or changes.
    pub(super) fn apply(&mut self, given: &[String], parent: &Parent) -> Result<()> {
        if given.len() > MAX_NAMED {
            refuse!(TooLarge, "`tools` has more than {MAX_NAMED} entries. Omit it to inherit, or use +name and -name.");
        }
        let changes = given.iter().filter(|entry| entry.starts_with(['+', '-'])).count();
        if changes == 0 {
            *self = Self::default();
        } else if changes < given.len() {
            refuse!(
                Invalid,
                "`tools` mixes plain names with +name or -name. Give the exact list, or only changes to the inherited one."
            );
        }
        for entry in given {
            let name = entry.strip_prefix(['+', '-']).unwrap_or(entry);
            if !is_tool_name(name) {
                refuse!(
                    Invalid,
                    "\"{}\" is not a tool name. Give each name as its own entry of `tools`.",
                    one_line(entry, 80)
                );
            }
            if entry.starts_with('-') {
                self.expected.retain(|expected| expected != name);
                self.remove(name, parent)?;
            } else {
                self.denied.retain(|denied| denied != name);
                self.required.push(name.to_owned());
                self.activate(name.to_owned());
            }
        }
        Ok(())
    }

    /// A misspelt name must not leave the child with the tool that it was meant to lose.
    fn remove(&mut self, name: &str, parent: &Parent) -> Result<()> {
        let is_known = self.may_have(name)
            || parent.active_tools.iter().any(|active| active == name)
            || is_own(name)
            || is_built_in(name);
        if !is_known {
            refuse!(
                Invalid,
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

    fn may_have(&self, name: &str) -> bool {
        self.has(name) || is_among(&self.indirect, name)
    }

    /// A tool that we do not know is taken to write.
    pub fn can_write(&self) -> bool {
        self.active.iter().chain(&self.indirect).any(|name| !only_reads(name))
    }

    /// What the child must be started with.
    pub fn ceiling(&self) -> Vec<String> {
        self.active.iter().chain(&self.indirect).cloned().chain([STRUCTURED_TOOL.to_owned()]).collect()
    }
}

fn is_own(name: &str) -> bool {
    OWN_TOOLS.contains(&name)
}

fn only_reads(name: &str) -> bool {
    READING_TOOLS.contains(&name) || name == GIT_VIEW
}
