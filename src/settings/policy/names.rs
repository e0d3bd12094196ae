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
    /// A clause that says so, when a name with no provider has led away from the parent's provider or profile.
    pub detour: Option<String>,
}

impl Meant {
    fn exactly(model: &str) -> Self {
        Self { model: Some(model.to_owned()), ..Self::default() }
    }
}

impl Author {
    /// Whether the meaning of `name` depends on which models the user has.
    pub fn needs_catalog(self, name: &str) -> bool {
        self == Self::AgentFile || is_alias(bare(name).0)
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
        let (provider, wanted) = (name.split_once('/').map(|(provider, _)| provider), id_words(name));
        let allowed = || parent.catalog.0.iter().filter(|model| self.allows(model));
        let is_same = |id: &str| undated(&id_words(id)) == undated(&wanted);
        let same = || allowed().filter(|model| is_same(&model.id) || is_same(without_vendor(&model.id)));
        let as_named = || same().filter(|model| provider.is_none_or(|provider| provider == model.provider));
        let family = FAMILIES.into_iter().find(|family| wanted.iter().any(|word| word == family));
        let kin = allowed().filter(|model| id_words(&model.id).iter().any(|word| Some(word.as_str()) == family));

        if parent.catalog.find(name).is_some() {
            return Meant::exactly(name);
        }
        let is_dated = undated(&wanted).len() < wanted.len();
        let to_the_day = as_named().filter(|model| is_dated && id_words(without_vendor(&model.id)) == wanted);
        // Pi would take a part of an id too, but from whichever provider and profile sorts last.
        let is_a_part = provider.is_none() && !is_alias(name) && matches!(self, Self::Open);
        let with_part = allowed().filter(|model| is_a_part && model.id.to_lowercase().contains(&name.to_lowercase()));
        let found = newest(to_the_day, parent).or_else(|| newest(as_named(), parent));
        if let Some(model) = found.or_else(|| newest(with_part, parent)) {
            let detour = detour(name, model, parent).filter(|_| provider != Some(&model.provider));
            return Meant { detour, ..Meant::exactly(&model.name()) };
        }
        // Pi takes an unlisted id of a provider that the user has.
        if matches!(self, Self::Open) && allowed().any(|model| provider == Some(&model.provider)) {
            return Meant::exactly(name);
        }
        let nearest = newest(same(), parent).or_else(|| newest(kin, parent));
        let detour = nearest.filter(|_| is_alias(name)).and_then(|model| detour(name, model, parent));
        let nearest = nearest.map(Model::name);
        let quoted = one_line(name, QUOTE_BYTES);
        let substitution = match &nearest {
            Some(_) if is_alias(name) => None,
            Some(model) => Some(format!("model {quoted} is not available, so {model} runs")),
            None => Some(format!("no model matches {quoted}, so the default runs (see modelAliases)")),
        };
        Meant { model: nearest, thinking: None, substitution, detour }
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

fn is_alias(name: &str) -> bool {
    FAMILIES.iter().any(|family| family.eq_ignore_ascii_case(name))
}

/// The words and numbers of a model's own name, without a provider or a router's vendor.
fn id_words(name: &str) -> Vec<String> {
    let id = name.rsplit('/').next().unwrap_or(name);
    id.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

fn undated(words: &[String]) -> &[String] {
    let is_date = |word: &String| word.len() == DATE_DIGITS && word.bytes().all(|byte| byte.is_ascii_digit());
    &words[..words.iter().position(is_date).unwrap_or(words.len())]
}

/// Bedrock's ids are `[profile.]vendor.model`. A profile, such as `eu`, says where requests may be served.
fn profile(model: &Model) -> Option<&str> {
    let (profile, rest) = model.id.split_once('.')?;
    let is_name = |part: &str| part.chars().all(|c| c.is_ascii_lowercase() || c == '-');
    (is_name(profile) && is_name(rest.split_once('.')?.0)).then_some(profile)
}

/// Also without the `-v1` that ends some of Bedrock's ids.
fn without_vendor(id: &str) -> &str {
    let Some((_, model)) = id.split_once("anthropic.") else { return id };
    model.rsplit_once("-v").filter(|(_, rest)| rest.starts_with(char::is_numeric)).map_or(model, |(name, _)| name)
}

fn detour(name: &str, model: &Model, parent: &Parent) -> Option<String> {
    let own = parent.model.as_ref()?;
    let left = match profile(own) {
        _ if own.provider != model.provider => "provider",
        Some(own) if profile(model) != Some(own) => "inference profile",
        _ => return None,
    };
    Some(format!("{} is {}, which is not on the parent's {left}", one_line(name, QUOTE_BYTES), model.name()))
}

/// The parent's provider comes first, and then its profile, since those decide who is paid and who sees the data.
///
/// The catalog has no dates, so then the version in the id decides: 4.5 is newer than 4 and than 3.7. Among equals,
/// the global profile wins, as Bedrock refuses a newer model without one. Then an id with no date, then the latest
/// date, then the plainest id.
fn newest<'a>(models: impl Iterator<Item = &'a Model>, parent: &Parent) -> Option<&'a Model> {
    models.max_by_key(|model| {
        let words = id_words(model.id.split(':').next().unwrap_or(&model.id));
        let name = undated(&words);
        let version: Vec<u32> = name.iter().filter_map(|word| word.parse().ok()).collect();
        let own = parent.model.as_ref().filter(|own| own.provider == model.provider);
        let has_own_profile = own.and_then(profile).is_some_and(|own| profile(model) == Some(own));
        let (is_global, date) = (profile(model) == Some("global"), words.get(name.len()).cloned());
        (own.is_some(), has_own_profile, version, is_global, date.is_none(), date, std::cmp::Reverse(model.id.len()))
    })
}
