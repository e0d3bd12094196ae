//! The parent's flags that a child needs too: what restricts the parent restricts its children.

use std::ffi::OsString;
use std::path::Path;

use super::helper::is_helpers;
use crate::error::Result;
use crate::parent::{Flag, PROJECT_FLAG, ParentProgram};
use crate::store::{AgentDir, expand_home};

/// Pi's flags whose value is a path or a package.
const SOURCE_FLAGS: [&str; 3] = ["extension", "skill", "prompt-template"];
/// Sources that are not paths, by Pi's `isLocalPath`. A `file:` URL is absolute already.
const SCHEMES: [&str; 8] = ["npm:", "git:", "github:", "http:", "https:", "ssh:", "builtin:", "file:"];
/// Those of `extension/child/inherit.ts`, which a parent has if it is a child. They are decided for each child anew.
const OWN_FLAGS: [&str; 3] = [PROJECT_FLAG, "subagent-worktree", "subagent-no-ui"];
const SHORT_NAMES: [(&str, &str); 5] = [
    ("e", "extension"),
    ("ne", "no-extensions"),
    ("ns", "no-skills"),
    ("np", "no-prompt-templates"),
    ("nc", "no-context-files"),
];

/// The arguments that repeat the parent's flags, but for those named in `dropped`.
pub fn inherited(parent: &ParentProgram, dropped: &[String], agent_dir: &AgentDir) -> Result<Vec<OsString>> {
    let mut arguments = Vec::new();
    for Flag { name, value } in &parent.flags {
        if is_named(name, dropped) || OWN_FLAGS.contains(&name.as_str()) {
            continue;
        }
        match value {
            None => arguments.push(format!("--{name}").into()),
            // A parent that is itself a child has our helper, which each child is given anew.
            Some(source) if name == "extension" && is_helpers(Path::new(source), agent_dir) => {}
            Some(source) if SOURCE_FLAGS.contains(&name.as_str()) => {
                arguments.extend([format!("--{name}").into(), located(source, &parent.start_dir)?]);
            }
            // One argument, so that no value can pass for a flag.
            Some(value) => arguments.push(format!("--{name}={value}").into()),
        }
    }
    Ok(arguments)
}

fn is_named(flag: &str, names: &[String]) -> bool {
    names.iter().any(|name| name == flag || SHORT_NAMES.contains(&(name, flag)))
}

/// The child may start in another folder than the parent did.
fn located(source: &str, start_dir: &Path) -> Result<OsString> {
    if SCHEMES.iter().any(|scheme| source.trim().starts_with(scheme)) {
        return Ok(source.into());
    }
    Ok(start_dir.join(expand_home(Path::new(source))?).into())
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn arguments(flags: &[(&str, Option<&str>)], dropped: &[&str]) -> String {
        let flags = flags.iter().map(|(name, value)| Flag { name: (*name).into(), value: value.map(String::from) });
        let parent = ParentProgram { start_dir: "/start".into(), flags: flags.collect(), ..ParentProgram::default() };
        let dropped: Vec<_> = dropped.iter().map(|name| (*name).to_owned()).collect();
        let arguments = inherited(&parent, &dropped, &AgentDir::at(Path::new("/agent")).unwrap()).unwrap();
        arguments.join(" | ".as_ref()).into_string().unwrap()
    }

    #[test]
    fn a_value_stays_one_argument_and_a_path_keeps_its_meaning() {
        assert_eq!(arguments(&[("plan", None), ("ssh", Some("--approve"))], &[]), "--plan | --ssh=--approve");
        assert_eq!(
            arguments(&[("skill", Some("skills/a")), ("extension", Some("npm:guard"))], &[]),
            "--skill | /start/skills/a | --extension | npm:guard"
        );
    }

    #[test]
    fn dropped_flags_are_held_back_by_either_name() {
        let flags = [("plan", None), ("no-skills", None), ("port", Some("80")), ("no-context-files", None)];
        assert_eq!(arguments(&flags, &["port", "ns"]), "--plan | --no-context-files");
    }

    #[test]
    fn what_we_gave_a_child_is_not_handed_on() {
        let helper = ("extension", Some("/agent/pi-subagent-host/child-1/child/helper.ts"));
        let from_a_package = ("extension", Some("/package/extension/child/inherit.ts"));
        assert_eq!(
            arguments(&[helper, from_a_package, ("subagent-project", Some("/p")), ("plan", None)], &[]),
            "--plan"
        );
    }
}
