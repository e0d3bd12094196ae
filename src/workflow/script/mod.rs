//! A script before it runs: where it is saved, and which dialect it is written in.

mod meta;
pub mod saved;
mod signs;
mod tokens;

use serde::Serialize;

use self::meta::MetaStatement;
use self::signs::Signs;
use self::tokens::{Token, Tokens};
use super::folder::{Dialect, DialectRule};
use crate::error::{Result, refuse};

const MAX_KIB: usize = 512;

/// A script as the sandbox gets it.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Script {
    /// With no code fence around it. Every line has the number that it had inside one.
    pub code: String,
    pub dialect: Dialect,
    /// If not, the script fails where it does something that has a different meaning in each dialect, such as
    /// reading `.ok` of a result whose structured value has an `ok` too.
    pub is_certain: bool,
    #[serde(skip)]
    pub declares_its_dialect: bool,
}

impl Script {
    /// The dialect is `given`, or else the one in `meta`, or else what `rule` makes of the code.
    pub fn new(text: &str, given: Option<Dialect>, rule: DialectRule) -> Result<Self> {
        if text.len() > MAX_KIB << 10 {
            refuse!(
                TooLarge,
                "The script has {} bytes, and the limit is {MAX_KIB} KiB. Pass data in `args`.",
                text.len()
            );
        }
        let code = without_fence(text);
        let tokens = Tokens::of(&code);
        let meta = MetaStatement::find(&tokens);
        let declared = meta.as_ref().map(declared_dialect).transpose()?.flatten();
        let (dialect, is_certain) = match given.or(declared) {
            Some(dialect) => (dialect, true),
            None => guess(&Signs::of(&tokens.list), meta.as_ref(), rule),
        };
        Ok(Self { code, dialect, is_certain, declares_its_dialect: declared.is_some() })
    }
}

fn declared_dialect(meta: &MetaStatement) -> Result<Option<Dialect>> {
    match meta.field("dialect") {
        None if meta.has("dialect") => {
            refuse!(
                Invalid,
                "`meta.dialect` is read before the script runs. Write it out as \"results\" or \"answers\"."
            )
        }
        field => field.map(|field| field.text.parse()).transpose(),
    }
}

/// Also says whether that is certain.
///
/// The strongest sign decides. `.ok` is a weaker one than `agentType`, since scripts give their own objects an `ok`.
fn guess(signs: &Signs, meta: Option<&MetaStatement>, rule: DialectRule) -> (Dialect, bool) {
    let is_saved = rule == DialectRule::Saved;
    let leans_to_answers = signs.resumes_by_label || (meta.is_some() && (is_saved || signs.has_agent_type_key));
    if signs.uses_results_api {
        (Dialect::Results, true)
    } else if signs.uses_answers_api || (leans_to_answers && !signs.reads_result_fields) {
        (Dialect::Answers, false)
    } else {
        (Dialect::Results, false)
    }
}

/// A Markdown fence around a script would parse, as a call of an empty template.
fn without_fence(text: &str) -> String {
    let inside = || {
        let (before, fenced) = text.split_once("```").filter(|(before, _)| before.trim().is_empty())?;
        let (_language, body) = fenced.trim_end().strip_suffix("```")?.split_once('\n')?;
        Some(format!("{before}\n{body}"))
    };
    inside().unwrap_or_else(|| text.to_owned())
}

/// The script with `dialect` written into its `meta`, so that no rule has to guess it again.
fn with_dialect(text: &str, name: &str, dialect: Dialect) -> Result<String> {
    let mut code = without_fence(text);
    let tokens = Tokens::of(&code);
    let meta = MetaStatement::find(&tokens);
    let declared = meta.as_ref().and_then(|meta| meta.field("dialect"));
    let is_meta_free = !tokens.list.contains(&Token::Word("meta"));
    let (place, addition) = match (declared, meta.and_then(|meta| meta.opening())) {
        (Some(field), _) => (field.span, format!("\"{dialect}\"")),
        (None, Some(at)) => (at..at, format!(" dialect: \"{dialect}\",")),
        (None, None) if is_meta_free => {
            (0..0, format!("export const meta = {{ name: \"{name}\", dialect: \"{dialect}\" }};\n"))
        }
        (None, None) if Script::new(text, None, DialectRule::Saved)?.dialect == dialect => return Ok(code),
        (None, None) => refuse!(
            Invalid,
            "The script would lose its dialect. Give it `export const meta = {{ dialect: \"{dialect}\" }}`, and run it \
             again."
        ),
    };
    code.replace_range(place, &addition);
    Ok(code)
}

#[cfg(test)]
mod tests;
