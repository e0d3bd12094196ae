//! Reads the options of one `agent()` call. `label` and `phase` arrive apart from them.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::contract::Acceptance;
use super::handoff::{LAYER_ADVICE, MAX_INPUTS};
use crate::error::{Result, refusal, refuse};
use crate::model::Thinking;
use crate::subagent::Request;
use crate::text::{nearest, one_line};

#[rustfmt::skip]
const NAMES: [&str; 17] = [
    "label", "phase", "model", "provider", "effort", "thinking", "tools", "working_dir", "cwd", "timeoutMs", "inputs",
    "replay", "schema", "acceptance", "operator", "agent_type", "isolation",
];
/// Of a name or a complaint that repeats what the script gave.
const QUOTE_BYTES: usize = 200;

pub struct Options {
    pub setup: Setup,
    pub timeout_ms: Option<f64>,
    pub inputs: Vec<Given>,
    pub replay: Option<bool>,
    pub schema: Option<Value>,
    pub acceptance: Option<Acceptance>,
    pub operator: Option<String>,
}

/// What a child session is started with, and keeps for good.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Setup {
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    pub tools: Option<Vec<String>>,
    pub cwd: Option<String>,
    pub agent: Option<String>,
    pub isolate: bool,
}

impl Setup {
    pub fn request(&self, base: Request) -> Request {
        let Self { model, thinking, tools, cwd, agent, isolate } = self.clone();
        Request { model, thinking: thinking.map(|level| level.to_string()), tools, cwd, agent, isolate, ..base }
    }
}

/// One of `inputs`, as the prelude shortened it.
#[derive(Deserialize)]
#[serde(untagged, expecting = "each input must be a result of agent(), its ref, or null")]
pub enum Given {
    Ref(String),
    Failed { id: Option<usize>, label: Option<String>, error: String },
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Isolation {
    Worktree,
}

impl Options {
    pub fn parse(json: &str) -> Result<Self> {
        let mut fields = Fields(serde_json::from_str(json).map_err(|error| refusal!("Bad options: {error}."))?);
        if let Some(name) = fields.0.keys().find(|name| !NAMES.contains(&name.as_str())) {
            let (nearest, name) = (nearest(name, &NAMES), one_line(name, QUOTE_BYTES));
            refuse!("Unknown option `{name}`. Did you mean `{nearest}`? The options are {}.", NAMES.join(", "));
        }
        let model = match (fields.take::<String>("provider")?, fields.take::<String>("model")?) {
            (Some(_), None) => refuse!("The option `provider` needs `model` too."),
            (Some(provider), Some(model)) if !model.starts_with(&format!("{provider}/")) => {
                Some(format!("{provider}/{model}"))
            }
            (_, model) => model,
        };
        let inputs: Vec<_> = fields.take("inputs")?.unwrap_or_default();
        if inputs.len() > MAX_INPUTS {
            refuse!("A call takes at most {MAX_INPUTS} inputs, and this one has {}. {LAYER_ADVICE}", inputs.len());
        }
        Ok(Self {
            setup: Setup {
                model,
                thinking: fields.take_either("effort", "thinking")?,
                tools: fields.take("tools")?,
                cwd: fields.take_either("working_dir", "cwd")?,
                agent: fields.take("agent_type")?,
                isolate: fields.take::<Isolation>("isolation")?.is_some(),
            },
            timeout_ms: fields.take("timeoutMs")?,
            inputs,
            replay: fields.take("replay")?,
            schema: fields.take("schema")?,
            acceptance: fields.take("acceptance")?,
            operator: fields.take("operator")?,
        })
    }
}

struct Fields(Map<String, Value>);

impl Fields {
    /// Models fill what they do not need with blanks, so `null` and `""` mean absent.
    fn take<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        let value = self.0.remove(name).filter(|value| value != "").unwrap_or_default();
        let complaint = |error: serde_json::Error| one_line(&error.to_string(), QUOTE_BYTES);
        serde_json::from_value(value).map_err(|error| refusal!("Bad option `{name}`: {}.", complaint(error)))
    }

    fn take_either<T: DeserializeOwned + PartialEq>(&mut self, name: &str, alias: &str) -> Result<Option<T>> {
        match (self.take(name)?, self.take(alias)?) {
            (Some(one), Some(other)) if one != other => refuse!("`{name}` and `{alias}` are one option. Give one."),
            (one, other) => Ok(one.or(other)),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(options: Value) -> Result<Options> {
        Options::parse(&options.to_string())
    }

    #[test]
    fn aliases_and_blanks_give_the_same_setup() {
        let plain = parse(json!({ "model": "p/m", "thinking": "low", "cwd": "src" })).unwrap();
        let other = json!({
            "provider": "p", "model": "m", "effort": "low", "thinking": "", "working_dir": "src",
            "tools": null, "timeoutMs": "", "operator": "",
        });
        let other = parse(other).unwrap();
        assert_eq!((other.setup, other.timeout_ms, other.operator), (plain.setup, None, None));
        assert_eq!(parse(json!({ "provider": "p", "model": "p/m" })).unwrap().setup.model.unwrap(), "p/m");
    }

    #[test]
    fn a_refusal_names_the_option() {
        for (options, expected) in [
            (json!({ "timeout": 5 }), "Unknown option `timeout`. Did you mean `timeoutMs`?"),
            (json!({ "timeoutMs": "soon" }), "Bad option `timeoutMs`"),
            (json!({ "tools": "read" }), "Bad option `tools`"),
            (json!({ "effort": "huge" }), "expected one of `off`"),
            (json!({ "effort": "low", "thinking": "high" }), "`effort` and `thinking` are one option"),
            (json!({ "isolation": "vm" }), "expected `worktree`"),
            (json!({ "provider": "p" }), "needs `model`"),
            (json!({ "inputs": [false] }), "each input must be a result of agent()"),
            (json!({ "inputs": vec!["ref"; 65] }), "rollup()"),
            (json!({ "acceptance": { "criteria": [{ "id": "a" }] } }), "missing field `description`"),
        ] {
            let error = parse(options).err().unwrap().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
