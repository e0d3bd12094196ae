//! One agent file: YAML frontmatter, and a body that is added to the child's system prompt.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use crate::error::{Result, refusal};
use crate::model::Thinking;
use crate::text::one_line;

const FENCE: &str = "---";
const DESCRIPTION_BYTES: usize = 160;

#[derive(Debug, Default, PartialEq)]
pub struct Agent {
    pub path: PathBuf,
    pub name: Option<String>,
    pub description: String,
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    /// `None` inherits the parent's.
    pub tools: Option<Vec<String>>,
    pub denied_tools: Vec<String>,
    pub isolate: bool,
    pub prompt: String,
    pub ignored_keys: Vec<String>,
}

type Parsed<T> = std::result::Result<T, String>;

impl Agent {
    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        let parsed = split(text).and_then(|(frontmatter, body)| {
            let fields: Option<Map<String, Value>> = serde_saphyr::from_str(frontmatter)
                .map_err(|error| format!("its frontmatter is not valid YAML ({})", first_line(&error.to_string())))?;
            let mut agent = Self { path: path.to_owned(), prompt: body.trim().to_owned(), ..Self::default() };
            for (key, value) in fields.iter().flatten().filter(|(_, value)| !value.is_null()) {
                agent.set(key, value).map_err(|expected| format!("`{key}` must be {expected}"))?;
            }
            Ok(agent)
        });
        parsed.map_err(|fault| refusal!("The agent file {} is broken: {fault}. Correct it there.", path.display()))
    }

    /// What a workflow's replay key holds of this agent.
    pub fn identity(&self) -> Value {
        serde_json::json!([self.prompt, self.model, self.thinking, self.tools, self.denied_tools, self.isolate])
    }

    fn set(&mut self, key: &str, value: &Value) -> Parsed<()> {
        match key {
            "name" => self.name = text(value)?,
            "description" => self.description = one_line(&text(value)?.unwrap_or_default(), DESCRIPTION_BYTES),
            "model" => self.model = text(value)?.filter(|model| model != "inherit"),
            // Older YAML reads a bare `off` as false.
            "thinking" if *value == false => self.thinking = Some(Thinking::Off),
            "thinking" => {
                let level = text(value)?.map(|level| level.parse()).transpose();
                self.thinking = level.map_err(|_| format!("one of {}", Thinking::list(&Thinking::ALL)))?;
            }
            "tools" => {
                self.tools = match names(value)?.as_slice() {
                    [only] if only == "all" || only == "*" => None,
                    [only] if only == "none" => Some(Vec::new()),
                    listed => Some(listed.to_vec()),
                }
            }
            "excludeTools" | "disallowed_tools" | "disallowedTools" => self.denied_tools.extend(names(value)?),
            "isolation" => {
                self.isolate = match value.as_str() {
                    Some("worktree") => true,
                    Some("none" | "off" | "") => false,
                    _ if *value == false => false,
                    _ => return Err("worktree or none".to_owned()),
                }
            }
            _ => self.ignored_keys.push(one_line(key, DESCRIPTION_BYTES)),
        }
        Ok(())
    }
}

/// The frontmatter starts at the line end of its fence, so that YAML's line numbers are the file's.
fn split(text: &str) -> Parsed<(&str, &str)> {
    let text = text.trim_start();
    let mut lines = text.split_inclusive('\n');
    let Some(opening) = lines.next().filter(|line| line.trim_end() == FENCE) else { return Ok(("", text)) };
    let mut at = opening.len();
    for line in lines {
        if line.trim_end() == FENCE {
            return Ok((&text[opening.len() - 1..at], &text[at + line.len()..]));
        }
        at += line.len();
    }
    Err(format!("its frontmatter has no closing {FENCE} line"))
}

fn first_line(message: &str) -> String {
    one_line(message.lines().next().unwrap_or_default(), DESCRIPTION_BYTES)
}

fn text(value: &Value) -> Parsed<Option<String>> {
    let text = value.as_str().ok_or("text")?.trim();
    Ok((!text.is_empty()).then(|| text.to_owned()))
}

fn names(value: &Value) -> Parsed<Vec<String>> {
    let items: Option<Vec<&str>> = match value {
        Value::String(list) => Some(list.split(',').collect()),
        Value::Array(items) => items.iter().map(Value::as_str).collect(),
        _ => None,
    };
    let items = items.ok_or("a list of tool names, or one string of them with commas between")?;
    Ok(items.into_iter().map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Agent> {
        Agent::parse(text, Path::new("a.md"))
    }

    #[test]
    fn lists_read_the_same_in_every_spelling() {
        let plain = parse("---\ntools: [read, ls]\nexcludeTools: [bash]\nthinking: 'off'\n---\nBody").unwrap();
        let loose = parse("\n--- \n# why\ntools: read, ls,\ndisallowed_tools:\n  - bash\nthinking: off\n---\n\nBody\n");
        assert_eq!(plain.tools, Some(vec!["read".to_owned(), "ls".to_owned()]));
        assert_eq!(loose.unwrap(), plain);
    }

    #[test]
    fn frontmatter_is_optional_and_other_keys_are_noted() {
        assert_eq!(parse("Just a prompt").unwrap().prompt, "Just a prompt");
        assert_eq!(parse("---\ncolor: red\n---\nA\n---\nB").unwrap().ignored_keys, ["color"]);
    }

    #[test]
    fn a_broken_file_says_what_to_correct() {
        for (text, expected) in [
            ("---\nname: x\n", "no closing"),
            ("---\ntools: [read\n---\n", "not valid YAML"),
            ("---\ndisallowedTools: 3\n---\n", "`disallowedTools` must be a list"),
            ("---\nisolation: worktre\n---\n", "worktree or none"),
        ] {
            let message = parse(text).unwrap_err().to_string();
            assert!(message.contains(expected) && message.contains("a.md"), "{message}");
        }
    }
}
