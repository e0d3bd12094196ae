//! Which program is Pi.

use std::path::Path;

use crate::error::{Result, refusal};
use crate::parent::{Parent, ParentProgram};
use crate::settings::config::Config;

const PI_SCRIPTS: [&str; 2] = ["cli.js", "rpc-entry.js"];
const PI_PACKAGE: &str = "pi-coding-agent";
/// Where a program compiled by Bun says that its script is.
const BUN_ROOTS: [&str; 3] = ["/$bunfs/", "B:/~BUN/", "B:\\~BUN\\"];

/// The program and its leading arguments.
pub fn pi_command(config: &Config, parent: &Parent) -> Result<Vec<String>> {
    if let Some(command) = config.pi_command.clone().or_else(|| own_pi(parent.process.as_ref()?)) {
        return Ok(command);
    }
    let found = which::which_in("pi", parent.search_path(), &parent.cwd).map_err(|_| {
        refusal!(
            NotFound,
            "There is no `pi` on PATH. Install Pi, or name it with \"piCommand\" in pi-subagent-host/config.json."
        )
    })?;
    Ok(vec![found.to_string_lossy().into_owned()])
}

/// `None` for a program that only embeds Pi: starting that again would not give a child.
fn own_pi(process: &ParentProgram) -> Option<Vec<String>> {
    if BUN_ROOTS.iter().any(|root| process.script.starts_with(root)) {
        return (Path::new(&process.executable).file_stem()? == "pi").then(|| vec![process.executable.clone()]);
    }
    // `pi` on PATH is a link to the script.
    let script = dunce::canonicalize(&process.script).ok().filter(|script| is_pis_script(script))?;
    Some(vec![process.executable.clone(), script.to_str()?.to_owned()])
}

fn is_pis_script(script: &Path) -> bool {
    let package_name = |folder: &Path| {
        let manifest: serde_json::Value =
            serde_json::from_slice(&std::fs::read(folder.join("package.json")).ok()?).ok()?;
        manifest["name"].as_str().map(str::to_owned)
    };
    PI_SCRIPTS.iter().any(|name| script.ends_with(name))
        && script.ancestors().skip(1).find_map(package_name).is_some_and(|name| name.ends_with(PI_PACKAGE))
}

/// The parent's process, if its command line is Pi's. The flags of a program that embeds Pi mean something else.
pub fn parents_pi(parent: &Parent) -> Option<&ParentProgram> {
    parent.process.as_ref().filter(|process| own_pi(process).is_some())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn command(executable: &str, script: &str) -> Option<Vec<String>> {
        own_pi(&ParentProgram { executable: executable.into(), script: script.into(), ..ParentProgram::default() })
    }

    #[test]
    fn a_compiled_program_is_pi_only_if_it_is_named_so() {
        assert_eq!(command("/opt/pi", "/$bunfs/root/pi"), Some(vec!["/opt/pi".to_owned()]));
        assert_eq!(command("C:/pi.exe", "B:/~BUN/root/pi.exe"), Some(vec!["C:/pi.exe".to_owned()]));
        assert_eq!(command("/opt/bot", "/$bunfs/root/cli.js"), None);
        assert_eq!(command("C:/bot.exe", "B:/~BUN/root/cli.js"), None);
    }

    #[test]
    fn a_program_that_embeds_pi_is_not_started_and_lends_no_flags() {
        let folder = tempfile::tempdir().unwrap();
        let process = ParentProgram {
            executable: "/opt/bot".into(),
            script: "/$bunfs/root/cli.js".into(),
            ..ParentProgram::default()
        };
        let env = [("PATH".to_owned(), folder.path().display().to_string())].into();
        let parent = Parent { process: Some(process), env, ..Parent::default() };
        assert!(pi_command(&Config::default(), &parent).unwrap_err().to_string().contains("no `pi` on PATH"));
        assert!(parents_pi(&parent).is_none());
    }

    #[test]
    fn a_script_is_pi_only_inside_pis_package() {
        for (package, is_pi) in [("@earendil-works/pi-coding-agent", true), ("chat-bot", false)] {
            let folder = tempfile::tempdir().unwrap();
            let script = folder.path().join("cli.js");
            fs::write(&script, "").unwrap();
            fs::write(folder.path().join("package.json"), format!(r#"{{"name":"{package}"}}"#)).unwrap();
            assert_eq!(command("node", script.to_str().unwrap()).is_some(), is_pi);
        }
    }
}
