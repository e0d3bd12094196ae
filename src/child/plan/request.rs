//! What a caller asks for, before any of it has been checked.

use crate::error::{Result, refuse};

/// As `fork`, it overrides an agent file. As `isolation` it does not, since isolation is a restriction.
pub const NONE: &str = "none";
/// What `fork` is given to start from the parent's conversation.
pub const PARENT: &str = "parent";

/// Whether this value of `fork` names a child, and is not one of the two words.
pub fn is_a_child(fork: &str) -> bool {
    ![PARENT, NONE].contains(&fork)
}

#[derive(Clone, Debug, Default)]
pub struct ChildRequest {
    pub label: Option<String>,
    pub model: Option<String>,
    pub thinking: Option<String>,
    pub tools: Option<Vec<String>>,
    pub cwd: Option<String>,
    pub timeout_ms: Option<f64>,
    pub resume: Option<String>,
    pub agent: Option<String>,
    /// `worktree`, `snapshot` or `none`.
    pub isolation: Option<String>,
    /// `parent`, `none`, or the path of a child's session.
    pub fork: Option<String>,
    pub max_turns: Option<u32>,
    pub max_cost: Option<f64>,
    /// A shell command that must succeed once the child has answered.
    pub gate: Option<String>,
    /// Whether the child's Pi expands a prompt template that the task begins with, as it would for a person.
    pub expands_template: bool,
    /// Whether this package's own tools may be named in `tools`.
    pub may_delegate: bool,
}

impl ChildRequest {
    /// Models fill optional fields with blanks.
    pub fn without_blanks(mut self) -> Self {
        let Self { label, model, thinking, cwd, resume, agent, isolation, fork, gate, .. } = &mut self;
        for field in [label, model, thinking, cwd, resume, agent, isolation, fork, gate] {
            *field = field.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned);
        }
        self.tools = self.tools.and_then(|given| {
            let names: Vec<String> =
                given.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect();
            (given.is_empty() || !names.is_empty()).then_some(names)
        });
        self.timeout_ms = self.timeout_ms.filter(|ms| *ms != 0.0);
        self.max_turns = self.max_turns.filter(|turns| *turns != 0);
        if self.resume.is_some() {
            // Some providers make the model fill every field, and a list with `[]`.
            self.tools = self.tools.filter(|tools| !tools.is_empty());
            self.isolation = self.isolation.filter(|isolation| isolation != NONE);
            self.fork = self.fork.filter(|fork| fork != NONE);
        }
        self
    }
}

/// Text for a child's model that is neither blank nor too long.
#[derive(Debug)]
pub struct Task(String);

impl Task {
    pub const MAX_BYTES: usize = 8 * 1024 * 1024;

    /// `parameter` is the name under which the caller gave it.
    pub fn new(text: String, parameter: &str) -> Result<Self> {
        if text.len() > Self::MAX_BYTES {
            refuse!(
                TooLarge,
                "`{parameter}` is longer than 8 MiB. Put the material in a file, and name that file in it."
            );
        }
        if text.trim().is_empty() {
            refuse!(Invalid, "`{parameter}` is blank. Say what the child should do.");
        }
        Ok(Self(text))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn into_string(self) -> String {
        self.0
    }
}
