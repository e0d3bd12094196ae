//! Settles what a run will run: its script, its dialect and its arguments.

use std::path::PathBuf;

use serde::de::IgnoredAny;
use serde_json::Value;

use super::folder::{DialectRule, Folder, WorkflowRecord, stored_record};
use super::script::{Script, saved};
use crate::error::{Result, refuse};
use crate::parent::Parent;
use crate::store::AgentDir;

const ARGS_MIB: usize = 8;

/// At most one of `script`, `name` and `file`. With none, the script is that of the run to resume.
#[derive(Debug, Default)]
pub struct Params {
    pub script: Option<String>,
    /// Of a saved script, or the path of any.
    pub name: Option<String>,
    /// As the command line gives it. Unless it lies among the saved scripts, it counts as `script` does.
    pub file: Option<PathBuf>,
    pub args: Option<String>,
    pub dialect: Option<String>,
    pub resume_from_run_id: Option<String>,
    /// For every call that is not replayed.
    pub model: Option<String>,
}

pub struct Resolved {
    /// As it was given.
    pub text: String,
    pub script: Script,
    pub rule: DialectRule,
    pub warning: Option<String>,
    /// For a script whose `meta` gives none.
    pub name: String,
    /// JSON text.
    pub args: String,
    pub resumed: Option<(Folder, WorkflowRecord)>,
}

impl Params {
    /// Blocks.
    pub(super) fn resolve(self, agent_dir: &AgentDir, parent: &Parent) -> Result<Resolved> {
        // Models fill the fields that they do not need with blanks.
        let [script, name, dialect, run_id] = [self.script, self.name, self.dialect, self.resume_from_run_id]
            .map(|given| given.filter(|given| !given.trim().is_empty()));
        let resumed = run_id.map(|run_id| stored_record(agent_dir, &run_id)).transpose()?;
        let earlier = resumed.as_ref().map(|(_, record)| record);
        let inherited_rule = earlier.map(|record| record.dialect_rule).unwrap_or_default();

        let mut warning = None;
        let (text, rule) = match (script, &name, &self.file, &resumed) {
            (Some(_), Some(_), ..) => refuse!(Invalid, "Give `script` or `name`, not both."),
            (Some(text), ..) => (text, inherited_rule),
            (_, Some(name), ..) => {
                let found = saved::read(agent_dir, parent, name)?;
                warning = found.warning;
                (found.text, DialectRule::Saved)
            }
            (_, _, Some(file), _) if saved::is_in_a_saved_folder(agent_dir, file) => {
                (saved::read_file(file)?, DialectRule::Saved)
            }
            (_, _, Some(file), _) => (saved::read_file(file)?, inherited_rule),
            (.., Some((folder, _))) => (folder.script()?, inherited_rule),
            _ => refuse!(Invalid, "Give a script, the name of a saved one, or the id of a run to resume."),
        };
        let given = dialect.map(|name| name.parse()).transpose()?;
        let mut script = Script::new(&text, given, rule)?;
        let mut rule = if given.is_some() { DialectRule::Given } else { rule };
        if let Some((folder, record)) = resumed.as_ref().filter(|_| given.is_none())
            && record.dialect_rule == DialectRule::Given
            && (!script.declares_its_dialect || folder.script().is_ok_and(|before| before == text))
        {
            script = Script { dialect: record.dialect, is_certain: true, ..script };
            rule = DialectRule::Given;
        }

        let args = match (self.args, &resumed) {
            (None, Some((folder, _))) => as_json(folder.args()?),
            (args, _) => args.map_or_else(|| Value::Null.to_string(), as_json),
        };
        if args.len() > ARGS_MIB << 20 {
            refuse!(
                TooLarge,
                "`args` has {} bytes, and the limit is {ARGS_MIB} MiB. Let the agents read files.",
                args.len()
            );
        }
        let name = name.or(earlier.map(|record| record.name.clone())).unwrap_or_default();
        Ok(Resolved { text, script, rule, warning, name, args, resumed })
    }
}

/// A text that is not JSON stands for itself.
fn as_json(args: String) -> String {
    let is_json = serde_json::from_str::<IgnoredAny>(&args).is_ok() && !is_a_commit_id(args.trim());
    if is_json { args } else { Value::String(args).to_string() }
}

/// One in fifty, such as `1234e56`, also reads as a number, and would not be the same when written again.
fn is_a_commit_id(text: &str) -> bool {
    const SHORTEST: usize = 7;
    const EXACT_DIGITS: usize = 15;
    let would_change = text.contains('e') || text.len() > EXACT_DIGITS;
    text.len() >= SHORTEST && would_change && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_id_stays_text_and_a_number_stays_a_number() {
        for text in ["1234e56", "12e4567", "12345678901234567890", "src"] {
            assert_eq!(as_json(text.to_owned()), format!("\"{text}\""));
        }
        for json in ["1234567", "1e3", "1798611084272", "false", "[1234e56]"] {
            assert_eq!(as_json(json.to_owned()), json);
        }
    }
}
