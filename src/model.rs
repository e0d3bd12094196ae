//! Models and thinking levels, as Pi describes them.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, refusal};
use crate::text::{one_line, some_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
pub enum Thinking {
    Off,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

impl Thinking {
    pub const ALL: [Self; 7] = [Self::Off, Self::Minimal, Self::Low, Self::Medium, Self::High, Self::Xhigh, Self::Max];

    pub fn list(levels: &[Self]) -> String {
        some_of(levels, Self::ALL.len())
    }
}

impl fmt::Display for Thinking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Thinking {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL.into_iter().find(|level| level.to_string() == name).ok_or_else(|| {
            refusal!(
                Invalid,
                "\"{}\" is not a thinking level. Use one of: {}.",
                one_line(name, 40),
                Self::list(&Self::ALL)
            )
        })
    }
}

/// The fields that we use of Pi's `Model`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default, rename_all = "camelCase")]
pub struct Model {
    pub provider: String,
    pub id: String,
    #[serde(deserialize_with = "whole_tokens")]
    pub context_window: Option<u64>,
    pub reasoning: bool,
    pub thinking_level_map: BTreeMap<String, Option<String>>,
}

/// Pi takes any number for a window.
fn whole_tokens<'de, D: serde::Deserializer<'de>>(number: D) -> Result<Option<u64>, D::Error> {
    Ok(Option::<f64>::deserialize(number)?.filter(|tokens| *tokens >= 1.0).map(|tokens| tokens as u64))
}

impl Model {
    /// `provider/id`.
    pub fn name(&self) -> String {
        format!("{}/{}", self.provider, self.id)
    }

    /// The rule of Pi's `getSupportedThinkingLevels`.
    pub fn supports(&self, level: Thinking) -> bool {
        if !self.reasoning {
            return level == Thinking::Off;
        }
        match self.thinking_level_map.get(&level.to_string()) {
            Some(mapped) => mapped.is_some(),
            None => level <= Thinking::High,
        }
    }
}

/// A model to go on with when the one before it cannot be had. Session metadata stores it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct NextModel {
    pub provider: String,
    pub id: String,
    pub thinking: Option<Thinking>,
}

impl NextModel {
    pub fn name(&self) -> String {
        format!("{}/{}", self.provider, self.id)
    }
}

/// The models that Pi has credentials for.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Catalog(pub Vec<Model>);

impl Catalog {
    pub fn find(&self, name: &str) -> Option<&Model> {
        let (provider, id) = name.split_once('/')?;
        self.0.iter().find(|model| model.provider == provider && model.id == id)
    }
}
