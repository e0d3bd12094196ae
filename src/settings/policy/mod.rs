//! Which models and thinking levels a child may use.
//!
//! A policy that cannot be understood refuses every call: it never loosens. A fault in one entry
//! blocks only the calls that choose that entry.

mod names;
mod parse;
mod sources;

pub use names::{Author, Meant};

use crate::error::{Result, refusal, refuse};
use crate::model::{Catalog, Model, Thinking};
use crate::parent::Parent;
use crate::text::{one_line, some_of};

const MODELS_IN_AN_ERROR: usize = 12;
const NAME_BYTES: usize = 200;

#[derive(Debug, Default)]
pub enum Policy {
    #[default]
    Open,
    Restricted(Allowlist),
}

#[derive(Debug)]
pub struct Allowlist {
    /// Where the user can change it.
    pub source: String,
    pub default_model: Option<String>,
    pub default_thinking: Option<Thinking>,
    pub entries: Vec<AllowedModel>,
}

#[derive(Debug)]
pub struct AllowedModel {
    pub id: String,
    pub description: String,
    /// Empty allows every level. An error says what is wrong with the entry.
    pub levels: std::result::Result<Vec<Thinking>, String>,
}

/// `None` leaves a matter to the child's own settings.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Choice {
    pub model: Option<String>,
    /// Whether `model` is a full name. Pi takes any name as a pattern, and may match another model.
    pub is_exact: bool,
    pub thinking: Option<Thinking>,
}

impl Policy {
    pub fn choose(&self, model: Option<&str>, thinking: Option<Thinking>, parent: &Parent) -> Result<Choice> {
        let parents_model = parent.model.as_ref().map(Model::name);
        let parents_level = |name: &str| {
            parent.thinking.filter(|_| parent.model.as_ref().is_some_and(|own| own.name() == name || own.id == name))
        };
        let Self::Restricted(list) = self else {
            let Some(name) = model.or(parents_model.as_deref()) else {
                return Ok(Choice { thinking, ..Choice::default() });
            };
            if name.starts_with('-') || name.len() > NAME_BYTES || name.contains(char::is_control) {
                refuse!(
                    Invalid,
                    "\"{}\" is not a model name. Use provider/id; subagent_models lists them.",
                    one_line(name, 80)
                );
            }
            let is_exact = model.is_none() || parent.catalog.find(name).is_some();
            return Ok(Choice { model: Some(name.to_owned()), is_exact, thinking: thinking.or(parents_level(name)) });
        };
        let Some(name) = model.or(list.default_model.as_deref()).or(parents_model.as_deref()) else {
            refuse!(Setting, "The model policy has no default. Give `model` as one of: {}.", list.names());
        };
        let thinking = list.level(name, thinking, list.default_thinking.or(parents_level(name)), &parent.catalog)?;
        Ok(Choice { model: Some(name.to_owned()), is_exact: true, thinking })
    }

    /// What would block a call, one line for each entry.
    pub fn problems(&self, catalog: &Catalog) -> Vec<String> {
        let Self::Restricted(list) = self else { return Vec::new() };
        let problem = |entry: &AllowedModel| match entry.resolve(catalog) {
            Err(problem) => Some(problem),
            Ok((model, levels)) => {
                let unsupported = levels.iter().find(|level| !model.supports(**level))?;
                Some(format!("{} does not support thinking level {unsupported}", entry.name()))
            }
        };
        list.entries.iter().filter_map(problem).map(|problem| format!("{problem}. Correct {}.", list.source)).collect()
    }
}

impl Allowlist {
    fn names(&self) -> String {
        some_of(self.entries.iter().map(AllowedModel::name), MODELS_IN_AN_ERROR)
    }

    fn level(
        &self,
        name: &str,
        given: Option<Thinking>,
        default: Option<Thinking>,
        catalog: &Catalog,
    ) -> Result<Option<Thinking>> {
        let Some(entry) = self.entries.iter().find(|entry| entry.id == name) else {
            refuse!(
                Denied,
                "The model policy does not allow \"{}\". Allowed: {}.",
                one_line(name, NAME_BYTES),
                self.names()
            );
        };
        let (model, listed) = entry
            .resolve(catalog)
            .map_err(|problem| refusal!(Setting, "{problem}. Choose another model, or correct {}.", self.source))?;
        let is_allowed = |level: &Thinking| listed.is_empty() || listed.contains(level);
        let usable: Vec<Thinking> =
            Thinking::ALL.into_iter().filter(is_allowed).filter(|l| model.supports(*l)).collect();
        let choices = Thinking::list(&usable);
        match (given, default) {
            _ if usable.is_empty() => refuse!(
                Setting,
                "{name} supports none of its allowed levels ({}). Correct {}.",
                Thinking::list(listed),
                self.source
            ),
            (Some(level), _) | (None, Some(level)) if usable.contains(&level) => Ok(Some(level)),
            (Some(level), _) if is_allowed(&level) => {
                refuse!(Invalid, "{name} does not support thinking {level}. Use: {choices}.")
            }
            (Some(level), _) => {
                refuse!(Denied, "The model policy does not allow thinking {level} for {name}. Use: {choices}.")
            }
            (None, _) if listed.is_empty() => Ok(None),
            (None, _) if usable.len() == 1 => Ok(Some(usable[0])),
            (None, _) => {
                refuse!(
                    Setting,
                    "The model policy needs a thinking level for {name}. Give `thinking` as one of: {choices}."
                )
            }
        }
    }
}

impl AllowedModel {
    pub fn name(&self) -> String {
        one_line(&self.id, NAME_BYTES)
    }

    fn resolve<'a>(&'a self, catalog: &'a Catalog) -> std::result::Result<(&'a Model, &'a [Thinking]), String> {
        let levels = self.levels.as_ref().map_err(|fault| format!("The policy's entry {} {fault}", self.name()))?;
        let model = catalog.find(&self.id);
        let model = model.ok_or_else(|| format!("Pi does not know {}, or has no credentials for it", self.name()))?;
        Ok((model, levels))
    }
}

#[cfg(test)]
mod tests;
