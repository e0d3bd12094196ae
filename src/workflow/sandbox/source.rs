//! Turns a script into a function without moving any of its text, so that positions stay its own.

use crate::text::one_line;

/// On the script's first line. The prelude passes the names that differ between a script and one that it
/// calls, and then `$$`, whose `meta` setter tells the host.
const OPENING: &str = "(({ agent, rollup, mergeFindings, pipeline, phase, workflow, args }) => async function ($$) {";
/// Takes the place of `export const meta`, which is just as long.
const ASSIGNMENT: &str = "let meta= $$.meta";
/// Each mention of those words costs a compilation, which must not add up on a large script.
const MAX_MENTIONS: usize = 16;
/// How much of the line at fault an error quotes, and how much of that lies before the fault.
const QUOTE_BYTES: usize = 120;
const QUOTE_LEAD_BYTES: usize = 60;
const MODULE_ADVICE: &str = "\nA script is the body of an async function, not a module: use `await` and `return` at its \
    top level, import nothing, and export only `const meta`.";

#[derive(PartialEq)]
pub struct Thrown {
    pub message: String,
    pub stack: String,
}

/// `export` is an error in a function, so the compiler itself tells the declaration from the same
/// words in a string or a comment: only replacing the real one changes the outcome.
pub fn compile<T>(script: &str, evaluate: impl Fn(String) -> Result<T, Thrown>) -> Result<T, Thrown> {
    let as_function = |body: &str| evaluate(format!("{OPENING}{body}\n}})"));
    as_function(script).or_else(|error| {
        let rewritten = script.match_indices("export").filter_map(|(at, _)| without_export(script, at));
        rewritten
            .take(MAX_MENTIONS)
            .map(|body| as_function(&body))
            .find(|outcome| outcome.as_ref().err() != Some(&error))
            .unwrap_or(Err(error))
    })
}

/// `None` unless `export const meta` stands at `at`.
fn without_export(script: &str, at: usize) -> Option<String> {
    let mut rest = &script[at..];
    for word in ["export", "const"] {
        rest = rest.strip_prefix(word)?.strip_prefix(char::is_whitespace)?.trim_start();
    }
    let rest = rest.strip_prefix("meta")?;
    let words = &script[at..script.len() - rest.len()];
    let (width, line_ends) = (words.len(), String::from_iter(words.matches('\n')));
    Some(format!("{}{ASSIGNMENT:width$}{line_ends}{rest}", &script[..at]))
}

impl Thrown {
    /// The message, with the line and column in `script` where the stack names them.
    pub fn explain(&self, script: &str, file_name: &str) -> String {
        let message = self.message.trim_end_matches('.');
        let Some((line, byte)) = self.position(file_name) else { return format!("{message}.") };
        let Some(text) = script.split('\n').nth(line - 1) else {
            let (lines, last) = (script.trim_end().lines().count(), script.trim_end().lines().last());
            let column = last.unwrap_or_default().chars().count() + 1;
            return format!("{message}, at line {lines}, column {column}, where the script ends with something open.");
        };
        let byte = text.floor_char_boundary(if line == 1 { byte.saturating_sub(OPENING.len()) } else { byte });
        let column = text[..byte].chars().count() + 1;
        let quote = one_line(&text[text.floor_char_boundary(byte.saturating_sub(QUOTE_LEAD_BYTES))..], QUOTE_BYTES);
        let is_module_syntax = matches!(text.split_whitespace().next(), Some("import" | "export"))
            && !text.contains("const meta")
            && message.starts_with("SyntaxError");
        let advice = if is_module_syntax { MODULE_ADVICE } else { "" };
        format!("{message}, at line {line}, column {column}: {quote}{advice}")
    }

    /// The innermost frame in the script: its line, from 1, and the byte in that line, from 0.
    fn position(&self, file_name: &str) -> Option<(usize, usize)> {
        let (_, frame) = self.stack.split_once(&format!("{file_name}:"))?;
        let mut numbers = frame.split(|c: char| !c.is_ascii_digit()).map(|digits| digits.parse::<usize>().ok());
        let line = numbers.next()??.max(1);
        Some((line, numbers.next()??.saturating_sub(1)))
    }
}
