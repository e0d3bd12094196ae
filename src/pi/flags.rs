//! The parent's flags that a child needs too: what restricts the parent restricts its children.

use std::ffi::OsString;
use std::path::Path;

use crate::error::Result;
use crate::parent::{Flag, PROJECT_FLAG, ParentProgram};
use crate::store::expand_home;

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

/// The arguments that repeat the parent's flags, but for those named in `dropped`. A parent that is itself a child
/// has a `helper`, which stays behind with the extensions beside it, since each child is given its own.
pub fn inherited(parent: &ParentProgram, dropped: &[String], helper: Option<&Path>) -> Result<Vec<OsString>> {
    let is_ours = |source: &str| helper.is_some_and(|helper| helper.parent() == Path::new(source).parent());
    let mut arguments = Vec::new();
    for Flag { name, value } in &parent.flags {
        if is_named(name, dropped) || OWN_FLAGS.contains(&name.as_str()) {
            continue;
        }
        match value {
            None => arguments.push(format!("--{name}").into()),
            Some(source) if name == "extension" && is_ours(source) => {}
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
        let arguments = inherited(&parent, &dropped, Some(Path::new("/package/extension/child/helper.ts"))).unwrap();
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
        let helper = ("extension", Some("/package/extension/child/helper.ts"));
        let inherit = ("extension", Some("/package/extension/child/inherit.ts"));
        assert_eq!(arguments(&[helper, inherit, ("subagent-project", Some("/p")), ("plan", None)], &[]), "--plan");
    }

    #[test]
    fn an_extension_that_is_only_named_like_ours_is_handed_on() {
        for source in ["/mine/extension/child/helper.ts", "/agent/pi-subagent-host/guard.ts"] {
            assert_eq!(arguments(&[("extension", Some(source))], &[]), format!("--extension | {source}"));
        }
    }
}
