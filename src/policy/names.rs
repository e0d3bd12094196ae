//! Finds the model that a name means when it is not one of Pi's: an alias, or another set-up's model.

use std::collections::BTreeMap;

use super::Policy;
use crate::model::{Model, Thinking};
use crate::parent::Parent;
use crate::text::one_line;

/// Claude Code's aliases, each for the newest model of a family.
const FAMILIES: [&str; 4] = ["sonnet", "opus", "haiku", "fable"];
const DATE_DIGITS: usize = 8;
const QUOTE_BYTES: usize = 80;

/// Who named the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    /// A call knows this set-up, so a name that is no alias stays as it is.
    Call,
    /// A file may have been written for any set-up.
    AgentFile,
}

#[derive(Debug, Default, PartialEq)]
pub struct Meant {
    /// `None` is the default model.
    pub model: Option<String>,
    /// From a name that ends in `:level`.
    pub thinking: Option<Thinking>,
    /// A clause that says so, when the model is not the one that was named.
    pub substitution: Option<String>,
}

impl Meant {
    fn exactly(model: &str) -> Self {
        Self { model: Some(model.to_owned()), ..Self::default() }
    }
}

impl Author {
    /// Whether the meaning of `name` depends on which models the user has.
    pub fn needs_catalog(self, name: &str) -> bool {
        self == Self::AgentFile || FAMILIES.contains(&words(bare(name).0).concat().as_str())
    }
}

impl Policy {
    pub fn interpret(&self, name: &str, author: Author, aliases: &BTreeMap<String, String>, parent: &Parent) -> Meant {
        let (plain, thinking) = bare(name);
        if let Some((_, target)) = aliases.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(plain)) {
            let (model, level) = bare(target);
            return Meant { thinking: thinking.or(level), ..Meant::exactly(model) };
        }
        if ["inherit", "default"].contains(&plain.to_lowercase().as_str()) {
            return Meant::default();
        }
        if !author.needs_catalog(name) || parent.catalog.find(name).is_some() {
            return Meant::exactly(name);
        }
        Meant { thinking, ..self.nearest_model(plain, parent) }
    }

    fn nearest_model(&self, name: &str, parent: &Parent) -> Meant {
        let wanted = words(name.rsplit('/').next().unwrap_or(name));
        let provider = name.split_once('/').map(|(provider, _)| provider);
        let models = || parent.catalog.0.iter();
        let allowed = || models().filter(|model| self.allows(model));
        let family = FAMILIES.into_iter().find(|family| wanted.iter().any(|word| word == family));
        let is_alias = family.is_some() && wanted.len() == 1 && provider.is_none();

        // Pi takes an unlisted id of a provider that the user has, and any part of an id as a pattern.
        let is_pis_to_resolve = match provider {
            Some(provider) => models().any(|model| model.provider == provider),
            None => matches!(self, Self::Open) && models().any(|model| model.id.contains(name)),
        };
        let is_same =
            |model: &&Model| undated(&words(model.id.rsplit('/').next().unwrap_or(&model.id))) == undated(&wanted);
        let is_its_provider = |model: &&Model| !is_pis_to_resolve || provider.is_none_or(|own| own == model.provider);
        let same = newest(allowed().filter(is_same).filter(is_its_provider), parent);
        if parent.catalog.find(name).is_some() || is_pis_to_resolve && !is_alias && same.is_none() {
            return Meant::exactly(name);
        }
        let is_kin = |model: &&Model| family.is_some_and(|family| words(&model.id).iter().any(|word| word == family));
        let name = one_line(name, QUOTE_BYTES);
        match same.or_else(|| newest(allowed().filter(is_kin), parent)) {
            Some(model) if is_alias || same.is_some() && provider.is_none_or(|own| own == model.provider) => {
                Meant::exactly(&model.name())
            }
            Some(model) => Meant {
                substitution: Some(format!("model {name} is not available, so {} runs", model.name())),
                ..Meant::exactly(&model.name())
            },
            None => Meant {
                substitution: Some(format!(
                    "no model matches {name}, so the default runs; `modelAliases` can name one"
                )),
                ..Meant::default()
            },
        }
    }

    fn allows(&self, model: &Model) -> bool {
        let Self::Restricted(list) = self else { return true };
        list.entries.iter().any(|entry| entry.levels.is_ok() && entry.id == model.name())
    }
}

/// The name without Pi's `:level` or Claude Code's `[1m]`.
fn bare(name: &str) -> (&str, Option<Thinking>) {
    let with_level = name.rsplit_once(':').and_then(|(model, level)| Some((model, Some(level.parse().ok()?))));
    let (name, level) = with_level.unwrap_or((name, None));
    (name.trim_end_matches("[1m]"), level)
}

fn words(id: &str) -> Vec<String> {
    id.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

fn undated(words: &[String]) -> &[String] {
    let is_date = |word: &String| word.len() == DATE_DIGITS && word.bytes().all(|byte| byte.is_ascii_digit());
    &words[..words.iter().position(is_date).unwrap_or(words.len())]
}

/// The catalog has no dates, so the version in the id decides: 4.5 is newer than 4 and than 3.7.
/// Among equals, the parent's provider wins, then an id with no date, then the latest date, then the plainest id.
fn newest<'a>(models: impl Iterator<Item = &'a Model>, parent: &Parent) -> Option<&'a Model> {
    models.max_by_key(|model| {
        let words = words(model.id.split(':').next().unwrap_or(&model.id));
        let name = undated(&words);
        let version: Vec<u32> = name.iter().filter_map(|word| word.parse().ok()).collect();
        let is_parents = parent.model.as_ref().is_some_and(|own| own.provider == model.provider);
        let date = words.get(name.len()).cloned();
        (version, is_parents, date.is_none(), date, std::cmp::Reverse(model.id.len()))
    })
}
