//! Turns the tool names of an agent file, which may be another program's, into Pi's.

use super::definition::Agent;
use super::patterns::{PUNCTUATION, is_among, is_meant_by, is_pattern};
use super::values::squashed;
use crate::text::{one_line, some_of};

/// Never inherited, so that a child delegates only when it is told that it may.
pub const OWN_TOOLS: [&str; 5] = ["subagent", "subagent_models", "subagent_control", "workflow", RENAMED_WORKFLOW];
/// What our `workflow` is called where another package has a tool of that name.
pub const RENAMED_WORKFLOW: &str = "subagent_workflow";
const BUILT_IN_TOOLS: [&str; 7] = ["read", "bash", "edit", "write", "grep", "find", "ls"];
/// The read-only view of git that `extension/child/git-view.ts` gives a child.
pub const GIT_VIEW: &str = "git_view";
/// The most that a provider accepts.
const NAME_BYTES: usize = 128;
const NAMES_IN_A_NOTE: usize = 8;

/// Pi's tools, and the squashed names that Claude Code, OpenCode, Gemini CLI and Copilot have for the same job.
const SAME_JOB: [(&[&str], &[&str]); 11] = [
    (&["read"], &["read", "readfile", "readmanyfiles", "view"]),
    (&["bash"], &["bash", "shell", "execute", "runshellcommand", "runcommands", "runinterminal"]),
    (&["powershell"], &["powershell"]),
    (&["edit"], &["edit", "multiedit", "editfile", "editfiles", "replace", "patch", "applypatch"]),
    (&["write"], &["write", "writefile", "create", "createfile"]),
    (&["grep"], &["grep", "grepsearch", "searchfilecontent", "textsearch"]),
    (&["find"], &["find", "glob", "filesearch"]),
    (&["ls"], &["ls", "list", "listdir", "listdirectory"]),
    (&["read", "grep", "find"], &["search", "codebase"]),
    (&["subagent"], &["subagent", "task", "agent", "runsubagent"]),
    (&[GIT_VIEW], &["gitview", "changes"]),
];

/// The names of Claude Code and OpenCode that a pattern may match without matching Pi's name for the tool.
#[rustfmt::skip]
const OTHER_NAMES: [(&str, &str); 8] = [
    ("glob", "find"), ("list", "ls"), ("shell", "bash"), ("task", "subagent"), ("agent", "subagent"),
    ("multiedit", "edit"), ("patch", "edit"), ("apply_patch", "edit"),
];
/// Claude Code holds a rule about paths for `Edit` or `Read` against these tools too.
const SAME_PATHS: [(&str, &[&str]); 2] = [("edit", &["write"]), ("read", &["grep", "find", GIT_VIEW])];

/// Copilot writes its own tools as `group/tool`.
const COPILOT_GROUPS: [&str; 5] = ["read", "edit", "search", "execute", "agent"];

/// An agent's tools under Pi's names. A name may end in `*`.
#[derive(Debug, Default)]
pub struct Grant {
    /// `None` inherits the parent's.
    pub allowed: Option<Vec<String>>,
    pub denied: Vec<String>,
    /// Those of `allowed` that neither Pi nor the parent is known to have. The child may have them all the same.
    pub unknown: Vec<String>,
    /// Clauses that say what could not be honoured.
    pub caveats: Vec<String>,
}

impl Agent {
    /// `present` are the parent's tools. One of them wins over another program's tool of the same name.
    pub fn grant(&self, present: &[String]) -> Grant {
        let mut grant = Grant { denied: self.denied_tools.clone(), ..Grant::default() };
        let mut patterns = Vec::new();
        for entry in &self.denied_tools {
            let (name, is_partial) = without_pattern(entry);
            patterns.extend(is_partial.then_some(entry));
            grant.deny(name, present);
            let same_paths = SAME_PATHS.iter().filter(|(tool, _)| is_partial && name.eq_ignore_ascii_case(tool));
            same_paths.flat_map(|(_, others)| *others).for_each(|other| grant.deny(other, present));
        }
        if !self.guarded_tools.is_empty() {
            grant.caveats.push(self.hooks_caveat(present));
        }
        if let Some(entries) = &self.tools {
            let (partial, whole): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| without_pattern(entry).1);
            grant.allow(whole.into_iter().map(|entry| without_pattern(entry).0), present);
            for entry in partial {
                let name = without_pattern(entry).0;
                let is_granted = |tool: &String| grant.allowed.iter().flatten().any(|allowed| allowed == tool);
                if !matches_of(name, present).iter().any(is_granted) {
                    patterns.push(entry);
                    grant.deny(name, present);
                }
            }
        }
        if !patterns.is_empty() {
            grant
                .caveats
                .push(format!("patterns are not enforced, so the whole tool is denied for {}", listed(patterns)));
        }
        grant
    }

    /// It names the tools that there are to deny, since a matcher may be for one that only Claude Code has.
    fn hooks_caveat(&self, present: &[String]) -> String {
        let mut guard = Grant::default();
        self.guarded_tools.iter().for_each(|name| guard.deny(name, present));
        let others = present.iter().map(String::as_str).filter(|tool| !BUILT_IN_TOOLS.contains(tool));
        let tools = BUILT_IN_TOOLS.into_iter().chain(others);
        match tools.filter(|tool| is_meant_by(&guard.denied, tool)).collect::<Vec<_>>() {
            denied if denied.is_empty() => "its hooks do not run".to_owned(),
            denied => format!("its hooks do not run, so the tools that they guard are denied: {}", listed(denied)),
        }
    }
}

impl Grant {
    fn allow<'a>(&mut self, names: impl Iterator<Item = &'a str>, present: &[String]) {
        let mut allowed = Vec::new();
        let mut unusable = Vec::new();
        for name in names {
            match matches_of(name, present) {
                matches if !matches.is_empty() => allowed.extend(matches),
                _ if is_tool_name(name.strip_suffix('*').unwrap_or(name)) => allowed.push(name.to_owned()),
                _ => unusable.push(name),
            }
        }
        if !unusable.is_empty() {
            self.caveats.push(format!("Pi has no tool for {}", listed(unusable)));
        }
        self.unknown = allowed.iter().filter(|name| !is_known(name, present)).cloned().collect();
        self.allowed = Some(allowed);
    }

    fn deny(&mut self, name: &str, present: &[String]) {
        let mut matches = if name == "*" { Vec::new() } else { matches_of(name, present) };
        let is_missed = |(other, tool): &(&str, &str)| is_meant_by(&[name], other) && !is_meant_by(&[name], tool);
        matches.extend(OTHER_NAMES.into_iter().filter(is_missed).map(|(_, tool)| tool.to_owned()));
        for tool in matches.into_iter().chain([name.to_owned()]) {
            if !self.denied.iter().any(|denied| denied.eq_ignore_ascii_case(&tool)) {
                self.denied.push(tool);
            }
        }
    }
}

fn is_known(name: &str, present: &[String]) -> bool {
    let is_present = is_among(present, name) || present.iter().any(|tool| is_meant_by(&[name], tool));
    is_present || is_built_in(name) || OWN_TOOLS.contains(&name)
}

/// Whether a child has the tool with no extension of the user's.
pub fn is_built_in(name: &str) -> bool {
    BUILT_IN_TOOLS.contains(&name) || name == "powershell" || name == GIT_VIEW
}

/// Whether it can go into Pi's `--tools` list.
pub fn is_tool_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_graphic() && !",*".contains(c);
    (1..=NAME_BYTES).contains(&name.len()) && name.chars().all(is_plain) && !name.starts_with(['+', '-'])
}

/// The tool of an entry such as `Bash(git diff:*)`, and whether the entry means only some of its uses.
fn without_pattern(entry: &str) -> (&str, bool) {
    match entry.split_once('(') {
        Some((name, pattern)) => (name, !["*)", "**)", ":*)", "**/*)"].contains(&pattern)),
        None => (entry, false),
    }
}

/// Nothing, if no known tool answers to the name.
fn matches_of(name: &str, present: &[String]) -> Vec<String> {
    let owned = |names: &[&str]| names.iter().map(|name| (*name).to_owned()).collect();
    if name == "*" {
        return owned(&BUILT_IN_TOOLS);
    }
    if present.iter().any(|tool| tool == name) {
        return owned(&[name]);
    }
    if let Some(rest) = name.strip_prefix("mcp:").or(name.strip_prefix("mcp__")) {
        return mcp_matches(rest, present);
    }
    // OpenCode names a server's tools `server_tool`, and Copilot `server/tool`.
    let of_servers = present.iter().filter(|tool| tool.starts_with("mcp__") && !is_among(&[name], tool));
    let of_servers: Vec<_> = of_servers.filter(|tool| is_meant_by(&[name], tool)).cloned().collect();
    let names_a_server = name.contains(['_', '/']) && !of_servers.is_empty();
    if names_a_server {
        return of_servers;
    }
    if is_pattern(name) || !name.starts_with(char::is_alphanumeric) {
        return Vec::new();
    }
    let (group, own) = name.rsplit_once('/').map_or((None, name), |(group, own)| (Some(group), own));
    let own = squashed(own);
    match SAME_JOB.iter().find(|(_, others)| others.contains(&own.as_str())) {
        Some((tools, _)) if group.is_none_or(|group| COPILOT_GROUPS.contains(&group)) => owned(tools),
        // Any other group is an extension or a server, whose `write` is not Pi's.
        _ => present.iter().filter(|tool| !is_built_in(tool) && squashed(tool) == own).cloned().collect(),
    }
}

/// For `server/tool`, `server__tool` or a whole `server`. Versions of Pi differ in whether a name keeps its hyphens.
fn mcp_matches(rest: &str, present: &[String]) -> Vec<String> {
    let name = format!("mcp__{}", rest.replacen('/', "__", 1));
    let is_server = !rest.contains('/') && !rest.contains("__") && !rest.ends_with('*');
    let name = if is_server { format!("{name}__*") } else { name };
    let mut spellings = vec![name.replace(PUNCTUATION, "_"), name];
    spellings.dedup();
    if !spellings[0].ends_with('*') && spellings.iter().any(|name| present.contains(name)) {
        spellings.retain(|name| present.contains(name));
    }
    spellings.retain(|name| is_tool_name(name.trim_end_matches('*')));
    spellings
}

fn listed(names: Vec<impl AsRef<str>>) -> String {
    some_of(names.iter().map(|name| one_line(name.as_ref(), NAME_BYTES / 2)), NAMES_IN_A_NOTE)
}
