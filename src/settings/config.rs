//! The user's settings for this package. They are read again at each call.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::budget::Keep;
use crate::error::{Result, refuse};
use crate::store::{AgentDir, read_edited_json};
use crate::text::{nearest, one_line};

const KIB: usize = 1024;
const MIB: usize = KIB * KIB;
/// The bound of the keys that have no smaller one. It keeps sums of budgets far from overflow.
const LARGEST: usize = i32::MAX as usize;
const HOURS_IN_A_YEAR: f64 = 365.0 * 24.0;

const ALIASES: &str = r#"an object of names and models, such as {"sonnet": "openai/gpt-5"}"#;
const FOLDERS: &str = r#"a list of folders, such as ["~/.claude/agents"]"#;
const ADJUSTMENTS: &str = r#"an object with an object for each agent, such as {"explorer": {"maxTurns": 20}}"#;

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub result_bytes: usize,
    pub result_lines: usize,
    pub result_keep: Keep,
    pub batch_bytes: usize,
    pub answer_files: bool,
    pub progress_bytes: usize,
    pub stderr_bytes: usize,
    pub event_bytes: usize,
    pub offline_children: bool,
    pub default_timeout: Option<Duration>,
    pub kill_leftovers: bool,
    pub max_children: usize,
    pub max_depth: usize,
    pub early_start: bool,
    pub pi_command: Option<Vec<String>>,
    pub workflows: bool,
    pub workflow_concurrency: usize,
    pub workflow_max_calls: usize,
    pub workflow_max_cost: Option<f64>,
    pub handoff_bytes: usize,
    pub reuse_children: bool,
    pub max_total_children: usize,
    /// Flags of the parent that no child gets, without their leading dashes.
    pub drop_flags: Vec<String>,
    pub model_aliases: BTreeMap<String, String>,
    pub agent_folders: Vec<PathBuf>,
    /// For each agent's name, keys that are read as if they ended its frontmatter.
    pub agents: BTreeMap<String, Map<String, Value>>,
    pub default_max_turns: Option<u32>,
    pub default_max_cost: Option<f64>,
    pub stop_loops: bool,
    /// How long a shell command may neither print nor work.
    pub stall: Option<Duration>,
    pub keep_running: bool,
    pub keep_running_for: Duration,
    /// A shell command.
    pub worktree_setup: Option<String>,
    pub share_processes: ShareProcesses,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShareProcesses {
    /// Only where no extension could tell the difference.
    Auto,
    Always,
    Never,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            result_bytes: 8 * KIB,
            result_lines: 200,
            result_keep: Keep::Both,
            batch_bytes: 48 * KIB,
            answer_files: true,
            progress_bytes: 2 * KIB,
            stderr_bytes: 4 * KIB,
            event_bytes: MIB,
            offline_children: false,
            default_timeout: None,
            kill_leftovers: false,
            max_children: 16,
            max_depth: 3,
            early_start: true,
            pi_command: None,
            workflows: true,
            workflow_concurrency: 8,
            workflow_max_calls: 128,
            workflow_max_cost: None,
            handoff_bytes: 48 * KIB,
            reuse_children: true,
            max_total_children: 64,
            drop_flags: Vec::new(),
            model_aliases: BTreeMap::new(),
            agent_folders: Vec::new(),
            agents: BTreeMap::new(),
            default_max_turns: None,
            default_max_cost: None,
            stop_loops: true,
            stall: Some(Duration::from_mins(10)),
            keep_running: false,
            keep_running_for: Duration::from_hours(12),
            worktree_setup: None,
            share_processes: ShareProcesses::Auto,
        }
    }
}

/// A value, or what it should have been.
type Checked<T> = std::result::Result<T, String>;
type Setter = fn(&mut Config, &Value) -> Checked<()>;

const KEYS: &[(&str, Setter)] = &[
    ("resultBytes", |c, v| count(v, 50 * KIB).map(|n| c.result_bytes = n)),
    ("resultLines", |c, v| count(v, 2000).map(|n| c.result_lines = n)),
    ("resultKeep", |c, v| typed(v, r#""head", "tail" or "both""#).map(|keep| c.result_keep = keep)),
    ("batchBytes", |c, v| count(v, LARGEST).map(|n| c.batch_bytes = n)),
    ("answerFiles", |c, v| switch(v).map(|on| c.answer_files = on)),
    ("progressBytes", |c, v| count(v, LARGEST).map(|n| c.progress_bytes = n)),
    ("stderrBytes", |c, v| count(v, LARGEST).map(|n| c.stderr_bytes = n)),
    ("eventBytes", |c, v| count(v, 64 * MIB).map(|n| c.event_bytes = n)),
    ("offlineChildren", |c, v| switch(v).map(|on| c.offline_children = on)),
    ("defaultTimeoutMs", |c, v| optional(v, milliseconds).map(|limit| c.default_timeout = limit)),
    ("killLeftovers", |c, v| switch(v).map(|on| c.kill_leftovers = on)),
    ("maxChildren", |c, v| count(v, 64).map(|n| c.max_children = n)),
    ("maxDepth", |c, v| count(v, LARGEST).map(|n| c.max_depth = n)),
    ("earlyStart", |c, v| switch(v).map(|on| c.early_start = on)),
    ("piCommand", |c, v| optional(v, command).map(|words| c.pi_command = words)),
    ("workflows", |c, v| switch(v).map(|on| c.workflows = on)),
    ("workflowConcurrency", |c, v| count(v, 64).map(|n| c.workflow_concurrency = n)),
    ("workflowMaxCalls", |c, v| count(v, 1024).map(|n| c.workflow_max_calls = n)),
    ("workflowMaxCost", |c, v| optional(v, dollars).map(|limit| c.workflow_max_cost = limit)),
    ("handoffBytes", |c, v| count(v, LARGEST).map(|n| c.handoff_bytes = n)),
    ("reuseChildren", |c, v| switch(v).map(|on| c.reuse_children = on)),
    ("maxTotalChildren", |c, v| count(v, 1024).map(|n| c.max_total_children = n)),
    ("dropFlags", |c, v| flags(v).map(|names| c.drop_flags = names)),
    ("modelAliases", |c, v| typed(v, ALIASES).map(|aliases| c.model_aliases = aliases)),
    ("agentFolders", |c, v| typed(v, FOLDERS).map(|folders| c.agent_folders = folders)),
    ("agents", |c, v| typed(v, ADJUSTMENTS).map(|agents| c.agents = agents)),
    ("defaultMaxTurns", |c, v| optional(v, turns).map(|limit| c.default_max_turns = limit)),
    ("defaultMaxCost", |c, v| optional(v, dollars).map(|limit| c.default_max_cost = limit)),
    ("stopLoops", |c, v| switch(v).map(|on| c.stop_loops = on)),
    ("stallMs", |c, v| stall(v).map(|limit| c.stall = limit)),
    ("keepRunning", |c, v| switch(v).map(|on| c.keep_running = on)),
    ("keepRunningHours", |c, v| hours(v).map(|limit| c.keep_running_for = limit)),
    ("worktreeSetup", |c, v| optional(v, shell_command).map(|line| c.worktree_setup = line)),
    ("shareProcesses", |c, v| sharing(v).map(|choice| c.share_processes = choice)),
];

impl Config {
    /// Each overrides the one before.
    pub fn files(agent_dir: &AgentDir) -> [PathBuf; 2] {
        [agent_dir.path().join("pi-subagent-feather"), agent_dir.own()].map(|folder| folder.join("config.json"))
    }

    pub fn load(agent_dir: &AgentDir) -> Result<Self> {
        let mut config = Self::default();
        for path in Self::files(agent_dir) {
            if let Some(json) = read_edited_json(&path)? {
                config.apply(&json, &path)?;
            }
        }
        Ok(config)
    }

    fn apply(&mut self, json: &Value, path: &Path) -> Result<()> {
        let path = path.display();
        let Some(settings) = json.as_object() else {
            refuse!(Setting, r#"{path} must hold one JSON object, such as {{"resultBytes": 8192}}."#);
        };
        for (key, value) in settings {
            let Some((_, set)) = KEYS.iter().find(|(name, _)| name == key) else {
                let known: Vec<&str> = KEYS.iter().map(|(name, _)| *name).collect();
                let (given, meant) = (one_line(key, 64), nearest(key, &known));
                refuse!(
                    Setting,
                    r#"{path} has an unknown key, "{given}". Remove it, or use the nearest known key, "{meant}"."#
                );
            };
            if let Err(expected) = set(self, value) {
                refuse!(Setting, r#"In {path}, "{key}" must be {expected}, not {}."#, one_line(&value.to_string(), 64));
            }
        }
        Ok(())
    }
}

fn typed<T: DeserializeOwned>(value: &Value, expected: &str) -> Checked<T> {
    T::deserialize(value).map_err(|_| expected.to_owned())
}

fn switch(value: &Value) -> Checked<bool> {
    typed(value, "true or false")
}

fn count(value: &Value, max: usize) -> Checked<usize> {
    let number = value.as_f64().filter(|number| number.fract() == 0.0 && (1.0..=max as f64).contains(number));
    number.map(|number| number as usize).ok_or_else(|| format!("a whole number from 1 to {max}"))
}

fn milliseconds(value: &Value) -> Checked<Duration> {
    count(value, LARGEST).map(|ms| Duration::from_millis(ms as u64))
}

fn stall(value: &Value) -> Checked<Option<Duration>> {
    let limit = if value.as_f64() == Some(0.0) { Ok(None) } else { milliseconds(value).map(Some) };
    limit.map_err(|expected| format!("0 for never, or {expected}"))
}

fn hours(value: &Value) -> Checked<Duration> {
    let hours = value.as_f64().filter(|hours| *hours > 0.0 && *hours <= HOURS_IN_A_YEAR);
    hours
        .map(|hours| Duration::from_secs_f64(hours * 3600.0))
        .ok_or_else(|| format!("a positive number of hours, at most {HOURS_IN_A_YEAR}"))
}

fn turns(value: &Value) -> Checked<u32> {
    count(value, LARGEST).map(|turns| turns as u32)
}

fn flags(value: &Value) -> Checked<Vec<String>> {
    let flags: Vec<String> = typed(value, r#"a list of flags, such as ["--plan"]"#)?;
    Ok(flags.iter().map(|flag| flag.trim().trim_start_matches('-').to_owned()).collect())
}

fn shell_command(value: &Value) -> Checked<String> {
    let line = value.as_str().filter(|line| !line.trim().is_empty());
    line.map(str::to_owned).ok_or_else(|| r#"a shell command, such as "npm ci""#.to_owned())
}

fn sharing(value: &Value) -> Checked<ShareProcesses> {
    match value {
        Value::Bool(true) => Ok(ShareProcesses::Always),
        Value::Bool(false) => Ok(ShareProcesses::Never),
        _ if value == "auto" => Ok(ShareProcesses::Auto),
        _ => Err(r#""auto", true or false"#.to_owned()),
    }
}

fn dollars(value: &Value) -> Checked<f64> {
    value.as_f64().filter(|dollars| *dollars > 0.0).ok_or_else(|| "a positive number of dollars".to_owned())
}

fn command(value: &Value) -> Checked<Vec<String>> {
    const EXPECTED: &str = r#"a list of a program and its arguments, such as ["pi"]"#;
    let words: Vec<String> = typed(value, EXPECTED)?;
    if words.first().is_none_or(String::is_empty) { Err(EXPECTED.to_owned()) } else { Ok(words) }
}

fn optional<T>(value: &Value, read: fn(&Value) -> Checked<T>) -> Checked<Option<T>> {
    if value.is_null() { Ok(None) } else { read(value).map(Some) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn apply(json: Value) -> Result<Config> {
        let mut config = Config::default();
        config.apply(&json, Path::new("config.json")).map(|()| config)
    }

    #[test]
    fn a_key_changes_its_own_setting_alone() {
        let config = apply(json!({ "resultBytes": 100.0, "resultKeep": "tail", "defaultTimeoutMs": null })).unwrap();
        assert_eq!(config, Config { result_bytes: 100, result_keep: Keep::Tail, ..Config::default() });
    }

    #[test]
    fn values_are_read_in_their_own_units() {
        let json = json!({ "keepRunningHours": 0.5, "dropFlags": ["--plan", "ssh"], "shareProcesses": false });
        let config = apply(json).unwrap();
        assert_eq!(config.keep_running_for, Duration::from_mins(30));
        assert_eq!(config.drop_flags, ["plan", "ssh"]);
        assert_eq!(config.share_processes, ShareProcesses::Never);
    }

    #[test]
    fn the_docs_have_every_key() {
        let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/config.md")).unwrap();
        for (key, _) in KEYS {
            assert!(page.contains(&format!("| `{key}` |")), "{key}");
        }
    }

    #[test]
    fn a_mistake_is_named_with_its_remedy() {
        for (json, expected) in [
            (
                json!({ "resultbyte": 1 }),
                r#"unknown key, "resultbyte". Remove it, or use the nearest known key, "resultBytes""#,
            ),
            (json!({ "resultBytes": 51201 }), "from 1 to 51200, not 51201"),
            (json!({ "resultLines": 1.5 }), "a whole number"),
            (json!({ "maxChildren": 0 }), "from 1 to 64"),
            (json!({ "earlyStart": "no" }), "true or false"),
            (json!({ "piCommand": [] }), "a list of a program"),
            (json!({ "shareProcesses": "yes" }), r#""auto", true or false"#),
            (json!({ "keepRunningHours": 1e300 }), "a positive number of hours"),
            (json!({ "agents": { "explorer": "small" } }), "an object for each agent"),
            (json!({ "worktreeSetup": " " }), "a shell command"),
            (json!([]), "one JSON object"),
        ] {
            let message = apply(json).unwrap_err().to_string();
            assert!(message.contains(expected) && message.contains("config.json"), "{message}");
        }
    }
}
