//! Reads the options of one `agent()` call. `label` and `phase` arrive apart from them.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::contract::Acceptance;
use super::handoff::{LAYER_ADVICE, MAX_INPUTS};
use crate::child::ChildRequest;
use crate::error::{Result, refusal, refuse};
use crate::model::Thinking;
use crate::text::{nearest, one_line};

#[rustfmt::skip]
const NAMES: [&str; 23] = [
    "label", "phase", "model", "provider", "effort", "thinking", "tools", "working_dir", "cwd", "timeoutMs", "maxTurns",
    "maxCost", "inputs", "replay", "schema", "acceptance", "gate", "operator", "resume", "fork", "agent_type",
    "agentType", "isolation",
];
/// Of a name or a complaint that repeats what the script gave.
const QUOTE_BYTES: usize = 200;

pub struct Options {
    pub setup: ChildOptions,
    /// The part of the child's request that may differ between calls that continue one session.
    pub request: ChildRequest,
    pub inputs: Vec<GivenInput>,
    pub replay: Option<bool>,
    pub schema: Option<Value>,
    pub acceptance: Option<Acceptance>,
    pub continues: Option<Continues>,
}

/// Which earlier call's session a call goes on in.
#[derive(Debug, PartialEq)]
pub enum Continues {
    /// That of the calls with this `operator`, if there have been any.
    Operator(String),
    /// That of the latest call with this label.
    Label(String),
}

/// What a child session is started with, and keeps for good.
///
/// Its JSON is part of a replay key. A new field must be left out where it is not given.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ChildOptions {
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    pub tools: Option<Vec<String>>,
    pub cwd: Option<String>,
    pub agent: Option<String>,
    pub isolation: Option<IsolationOption>,
    pub fork: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum IsolationOption {
    Worktree,
    Snapshot,
    None,
}

impl IsolationOption {
    fn name(self) -> &'static str {
        match self {
            Self::Worktree => "worktree",
            Self::Snapshot => "snapshot",
            Self::None => "none",
        }
    }
}

impl ChildOptions {
    pub fn request(&self, base: ChildRequest) -> ChildRequest {
        let Self { model, thinking, tools, cwd, agent, isolation, fork } = self.clone();
        let thinking = thinking.map(|level| level.to_string());
        let isolation = isolation.map(|kind| kind.name().to_owned());
        ChildRequest { model, thinking, tools, cwd, agent, isolation, fork, ..base }
    }
}

/// One of `inputs`, as the prelude shortened it.
#[derive(Deserialize)]
#[serde(untagged, expecting = "each input must be a result of agent(), its ref, or null")]
pub enum GivenInput {
    Ref(String),
    Failed { id: Option<usize>, label: Option<String>, error: String },
}

impl Options {
    pub fn parse(json: &str) -> Result<Self> {
        let mut fields =
            Fields(serde_json::from_str(json).map_err(|error| refusal!(Invalid, "Bad options: {error}."))?);
        if let Some(name) = fields.0.keys().find(|name| !NAMES.contains(&name.as_str())) {
            let (nearest, name) = (nearest(name, &NAMES), one_line(name, QUOTE_BYTES));
            refuse!(
                Invalid,
                "Unknown option `{name}`. Did you mean `{nearest}`? The options are {}.",
                NAMES.join(", ")
            );
        }
        let model = match (fields.take::<String>("provider")?, fields.take::<String>("model")?) {
            (Some(_), None) => refuse!(Invalid, "The option `provider` needs `model` too."),
            (Some(provider), Some(model)) if !model.starts_with(&format!("{provider}/")) => {
                Some(format!("{provider}/{model}"))
            }
            (_, model) => model,
        };
        let inputs: Vec<_> = fields.take("inputs")?.unwrap_or_default();
        if inputs.len() > MAX_INPUTS {
            refuse!(
                TooLarge,
                "A call takes at most {MAX_INPUTS} inputs, and this one has {}. {LAYER_ADVICE}",
                inputs.len()
            );
        }
        Ok(Self {
            setup: ChildOptions {
                model,
                thinking: fields.take_either("effort", "thinking")?,
                tools: fields.take("tools")?,
                cwd: fields.take_either("working_dir", "cwd")?,
                agent: fields.take_either("agent_type", "agentType")?,
                isolation: fields.take("isolation")?,
                fork: fields.take("fork")?,
            },
            request: ChildRequest {
                timeout_ms: fields.take("timeoutMs")?,
                max_turns: fields.take("maxTurns")?,
                max_cost: fields.take("maxCost")?,
                gate: fields.take("gate")?,
                ..ChildRequest::default()
            },
            inputs,
            replay: fields.take("replay")?,
            schema: fields.take("schema")?,
            acceptance: fields.take("acceptance")?,
            continues: match (fields.take("operator")?, fields.take("resume")?) {
                (Some(_), Some(_)) => {
                    refuse!(Invalid, "`operator` and `resume` each name a session to continue. Give one.")
                }
                (operator, label) => operator.map(Continues::Operator).or(label.map(Continues::Label)),
            },
        })
    }
}

struct Fields(Map<String, Value>);

impl Fields {
    /// Models fill what they do not need with blanks, so `null` and `""` mean absent.
    fn take<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        let value = self.0.remove(name).filter(|value| value != "").unwrap_or_default();
        let complaint = |error: serde_json::Error| one_line(&error.to_string(), QUOTE_BYTES);
        serde_json::from_value(value).map_err(|error| refusal!(Invalid, "Bad option `{name}`: {}.", complaint(error)))
    }

    fn take_either<T: DeserializeOwned + PartialEq>(&mut self, name: &str, alias: &str) -> Result<Option<T>> {
        match (self.take(name)?, self.take(alias)?) {
            (Some(one), Some(other)) if one != other => {
                refuse!(Invalid, "`{name}` and `{alias}` are one option. Give one.")
            }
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
        assert_eq!((other.setup, other.request.timeout_ms, other.continues), (plain.setup, None, None));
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
            (json!({ "isolation": "vm" }), "`worktree`, `snapshot`"),
            (json!({ "maxTurns": 1.5 }), "Bad option `maxTurns`"),
            (json!({ "gate": true }), "Bad option `gate`"),
            (json!({ "operator": "a", "resume": "b" }), "Give one"),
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
