//! The two formats of the policy.

use serde_json::Value;

use super::{AllowedModel, Allowlist, NAME_BYTES, Policy};
use crate::error::{Result, refusal};
use crate::model::Thinking;
use crate::text::one_line;

const DESCRIPTION_BYTES: usize = 240;

/// A part of the policy, or what is wrong with it.
type Parsed<T> = std::result::Result<T, String>;

/// `models-allowlist.json`, of `pi-subagent` 2 and feather.
pub fn allowlist(json: &Value, source: String) -> Result<Policy> {
    if json["enabled"] == false {
        return Ok(Policy::Open);
    }
    let listed = |item: &Value| match (item.as_str(), item["id"].as_str()) {
        (Some(id), _) => entry(id, &Value::Object(Default::default())),
        (_, Some(id)) => entry(id, item),
        _ => AllowedModel { levels: Err("has no \"id\"".to_owned()), ..entry(&item.to_string(), item) },
    };
    let entries = match (&json["enabled"], json["allowed"].as_array()) {
        (Value::Null | Value::Bool(_), Some(allowed)) => Ok(allowed.iter().map(listed).collect()),
        (Value::Null | Value::Bool(_), None) => Err("\"allowed\" must be a list of models".to_owned()),
        _ => Err("\"enabled\" must be true or false".to_owned()),
    };
    restricted(json, "default", entries, source)
}

/// `subagent` in Pi's settings, of `pi-subagent` 3.
pub fn settings(json: &Value, source: String) -> Result<Policy> {
    let entries = json["models"].as_object().map(|models| {
        models.iter().filter(|(_, rules)| !rules.is_null()).map(|(id, rules)| entry(id, rules)).collect()
    });
    let entries = entries.ok_or_else(|| "\"models\" must be an object with a key for each model".to_owned());
    restricted(json, "defaultModel", entries, source)
}

fn restricted(json: &Value, default_key: &str, entries: Parsed<Vec<AllowedModel>>, source: String) -> Result<Policy> {
    let checked = entries.and_then(|entries| {
        if entries.is_empty() {
            return Err("it allows no model".to_owned());
        }
        let default_model = optional_text(json, default_key)?.map(str::to_owned);
        if let Some(model) = default_model.as_ref().filter(|model| entries.iter().all(|entry| entry.id != **model)) {
            return Err(format!("its default, {}, is not among its models", one_line(model, NAME_BYTES)));
        }
        let default_thinking = optional_text(json, "defaultThinking")?.map(level).transpose();
        let default_thinking = default_thinking.map_err(|fault| format!("\"defaultThinking\" {fault}"))?;
        Ok(Allowlist { source: source.clone(), default_model, default_thinking, entries })
    });
    checked
        .map(Policy::Restricted)
        .map_err(|fault| refusal!(Setting, "The model policy is not usable: {fault}. Correct {source}."))
}

fn optional_text<'a>(json: &'a Value, key: &str) -> Parsed<Option<&'a str>> {
    match &json[key] {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text.trim()).filter(|text| !text.is_empty())),
        _ => Err(format!("\"{key}\" must be a string")),
    }
}

fn entry(id: &str, rules: &Value) -> AllowedModel {
    // Each format's key counts in the other too, so that mixing them up cannot lift a limit.
    let levels = match rules.get("levels").or(rules.get("thinking")) {
        _ if !rules.is_object() => Err("must be an object".to_owned()),
        None | Some(Value::Null) => Ok(Vec::new()),
        Some(Value::Object(levels)) => levels.keys().map(|name| level(name)).collect(),
        Some(Value::Array(levels)) => levels.iter().map(|name| level(name.as_str().unwrap_or_default())).collect(),
        Some(_) => Err("must give its thinking levels as a list".to_owned()),
    };
    let description = one_line(rules["description"].as_str().unwrap_or_default(), DESCRIPTION_BYTES);
    AllowedModel { id: id.trim().to_owned(), description, levels }
}

fn level(name: &str) -> Parsed<Thinking> {
    let known = || Thinking::list(&Thinking::ALL);
    name.parse().map_err(|_| format!("names the level \"{}\", which is not one of {}", one_line(name, 40), known()))
}
