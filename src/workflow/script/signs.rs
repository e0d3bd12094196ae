//! What the code of a script gives away about its dialect.

use super::tokens::Token::{self, Sign, Text, Word};

#[derive(Default)]
pub struct Signs {
    /// `.ok`, `.output` or `.ref`, which could also be fields of a child's own value.
    pub reads_result_fields: bool,
    /// `.structured`, `inputs`, `rollup()` or `usage()`.
    pub uses_results_api: bool,
    /// `agentType` in the options of `agent()`, or the global `budget`.
    pub uses_answers_api: bool,
    /// `resume` in those options, which came from `answers` and is also of use with `results`.
    pub resumes_by_label: bool,
    /// `agentType` in any other object, such as options that are built apart from their call.
    pub has_agent_type_key: bool,
}

#[derive(PartialEq)]
enum Bracket {
    AgentCall,
    AgentOptions,
    Object,
    Other,
}

impl Signs {
    pub fn of(tokens: &[Token]) -> Self {
        let mut signs = Self { uses_answers_api: uses_the_global_budget(tokens), ..Self::default() };
        let mut open = Vec::new();
        for (at, token) in tokens.iter().enumerate() {
            let (before, after) = (&tokens[..at], &tokens[at + 1..]);
            match token {
                Sign('(') if before.ends_with(&[Word("agent")]) => open.push(Bracket::AgentCall),
                Sign('{') if open.last() == Some(&Bracket::AgentCall) => open.push(Bracket::AgentOptions),
                Sign('{') => open.push(Bracket::Object),
                Sign('(' | '[') => open.push(Bracket::Other),
                Sign(')' | ']' | '}') => drop(open.pop()),
                Word(name) if is_field(before) => signs.note_field(name, before),
                Word("rollup" | "usage") if after.starts_with(&[Sign('(')]) => signs.uses_results_api = true,
                Word(name) | Text(name) if is_key(before, after) => signs.note_key(name, open.last()),
                _ => {}
            }
        }
        signs
    }

    fn note_field(&mut self, name: &str, before: &[Token]) {
        if !matches!(before, [.., Word("args"), Sign('.')] | [.., Word("args"), Sign('?'), Sign('.')]) {
            self.reads_result_fields |= matches!(name, "ok" | "output" | "ref");
            self.uses_results_api |= name == "structured";
        }
    }

    fn note_key(&mut self, name: &str, within: Option<&Bracket>) {
        match (name, within) {
            ("agentType", Some(Bracket::AgentOptions)) => self.uses_answers_api = true,
            ("resume", Some(Bracket::AgentOptions)) => self.resumes_by_label = true,
            ("agentType", Some(Bracket::Object)) => self.has_agent_type_key = true,
            ("inputs", Some(Bracket::AgentOptions | Bracket::Object)) => self.uses_results_api = true,
            _ => {}
        }
    }
}

fn is_field(before: &[Token]) -> bool {
    before.ends_with(&[Sign('.')])
}

/// A key whose value is an object describes a field in a schema, and is no option.
fn is_key(before: &[Token], after: &[Token]) -> bool {
    matches!(before, [.., Sign('{' | ',')])
        && matches!(after, [Sign(':' | ',' | '}'), ..])
        && !after.starts_with(&[Sign(':'), Sign('{')])
}

/// A script's own `budget` is declared somewhere, and so stands at least once with no field after it.
fn uses_the_global_budget(tokens: &[Token]) -> bool {
    let mut is_read = false;
    for at in (0..tokens.len()).filter(|&at| tokens[at] == Word("budget") && !is_field(&tokens[..at])) {
        match tokens[at + 1..] {
            [Sign('.'), Word(field), ..] | [Sign('?'), Sign('.'), Word(field), ..] => {
                is_read |= matches!(field, "total" | "spent" | "remaining");
            }
            [Sign(':' | '&' | '!' | '?'), ..] | [Sign('='), Sign('='), ..] => {}
            _ => return false,
        }
    }
    is_read
}
