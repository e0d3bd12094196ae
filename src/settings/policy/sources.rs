//! Finds the policy. Settings are read from their files, since Pi's copy is stale until a reload.

use std::path::Path;

use serde_json::Value;

use super::{Policy, parse};
use crate::error::Result;
use crate::parent::Parent;
use crate::store::{AgentDir, parse_edited_json, read_edited};

const SETTINGS_KEY: &str = "subagent";

impl Policy {
    pub fn load(agent_dir: &AgentDir, parent: &Parent) -> Result<Self> {
        let project = parent.trusted_project_dir().map(|folder| folder.join("settings.json"));
        let (mut merged, mut files) = (None, Vec::new());
        for path in [agent_dir.settings()].into_iter().chain(project) {
            if let Some(layer) = layer_in(&path)? {
                merge(merged.get_or_insert(Value::Null), layer);
                files.push(path.display().to_string());
            }
        }
        if let Some(settings) = merged {
            return parse::settings(&settings, format!("\"{SETTINGS_KEY}\" in {}", files.join(" and ")));
        }
        // A program that embeds Pi can hold its settings in memory alone.
        if let Some(settings) = &parent.policy_settings {
            return parse::settings(settings, format!("\"{SETTINGS_KEY}\" in the settings that Pi has loaded"));
        }
        let path = agent_dir.path().join("pi-subagent").join("models-allowlist.json");
        let Some(text) = read_edited(&path)? else { return Ok(Self::Open) };
        parse::allowlist(&parse_edited_json(&text, &path)?.unwrap_or_default(), path.display().to_string())
    }
}

fn layer_in(path: &Path) -> Result<Option<Value>> {
    let text = read_edited(path)?.unwrap_or_default();
    match parse_edited_json(&text, path) {
        // Broken settings that hold no policy are not ours to judge.
        Err(_) if !text.contains(&format!("\"{SETTINGS_KEY}\"")) => Ok(None),
        parsed => Ok(parsed?.and_then(|mut settings| settings.get_mut(SETTINGS_KEY).map(Value::take))),
    }
}

/// As Pi merges settings: objects key by key, anything else replaced.
fn merge(base: &mut Value, layer: Value) {
    match (base, layer) {
        (Value::Object(base), Value::Object(layer)) => {
            for (key, value) in layer {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, layer) => *base = layer,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn layer(settings: &str) -> Result<Option<Value>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, settings).unwrap();
        layer_in(file.path())
    }

    #[test]
    fn a_policy_is_never_passed_over_for_the_way_it_is_written() {
        for settings in ["{ subagent: {} }", "{ 'subagent': {} }"] {
            assert_eq!(layer(settings).unwrap(), Some(json!({})), "{settings}");
        }
        assert!(layer(r#"{ "subagent": {"#).is_err());
        assert_eq!(layer(r#"{ "packages": ["npm:pi-subagent-host""#).unwrap(), None);
    }
}
