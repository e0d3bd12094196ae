//! Reads what the person typed after `/delegate`.

use crate::child::ChildRequest;
use crate::child::plan::PARENT;
use crate::error::{Result, refusal, refuse};
use crate::settings::agents::Agents;
use crate::text::one_line;

pub const USAGE: &str = "/delegate [FLAGS] [AGENT] TASK";
/// Each with the name of its value, if it takes one.
pub const FLAGS: [(&str, &str, &str); 9] = [
    ("--fork", "", "Start from this conversation"),
    ("--worktree", "", "Work in a git worktree, from HEAD"),
    ("--snapshot", "", "Work in a git worktree, from the files as they are now"),
    ("--in", "CHILD", "Work in the worktree of that child"),
    ("--gate", "COMMAND", "Fail unless this command passes afterwards. Put it in quotes"),
    ("--best-of", "N", "Make N attempts, each in a snapshot, and name the best"),
    ("--model", "MODEL", "Use this model"),
    ("--label", "LABEL", "Give the child a name"),
    ("--keep", "", "Go on after Pi quits"),
];
const WORD_IN_AN_ERROR: usize = 40;
const WORDS_IN_A_NAME: usize = 6;
/// Agents that other packages bring along, each with ours for the same job.
const PEERS_AGENTS: [(&str, &str); 7] = [
    ("scout", "explorer"),
    ("researcher", "explorer"),
    ("context-builder", "explorer"),
    ("oracle", "advisor"),
    ("evidence-auditor", "reviewer"),
    ("worker", "implementer"),
    ("delegate", "implementer"),
];

#[derive(Default)]
pub struct ClearTask {
    pub task: String,
    pub request: ChildRequest,
    pub attempts: Option<u32>,
    pub is_kept: bool,
}

pub enum TypedTask {
    Clear(Box<ClearTask>),
    /// The task begins with what may be an agent's name. A child with no agent has all of the parent's tools.
    Unclear {
        word: String,
        agent: String,
        with_agent: String,
        as_typed: String,
    },
}

pub fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
    (word, rest.trim_start())
}

/// The first word, or all that is between the quotes that `text` begins with.
fn first_name(text: &str) -> (&str, &str) {
    let quoted = ['"', '\''].into_iter().find_map(|quote| text.trim().strip_prefix(quote)?.split_once(quote));
    quoted.map_or_else(|| first_word(text), |(name, rest)| (name, rest.trim_start()))
}

pub fn takes_a_value(word: &str) -> bool {
    FLAGS.iter().any(|(flag, value, _)| *flag == word && !value.is_empty())
}

/// Flags and one agent's name may come in any order before the task. `--` ends them.
pub fn parse(typed: &str, agents: &Agents) -> Result<TypedTask> {
    let (mut request, mut text, mut is_literal) =
        (ChildRequest { expands_template: true, ..ChildRequest::default() }, typed.trim(), false);
    let (mut attempts, mut is_kept) = (None, false);
    while !is_literal {
        let (word, mut rest) = first_word(text);
        match word {
            "--fork" => request.fork = Some(PARENT.to_owned()),
            "--worktree" | "--snapshot" => request.isolation = Some(word.trim_start_matches('-').to_owned()),
            "--keep" => is_kept = true,
            flag if takes_a_value(flag) => {
                let value;
                (value, rest) = first_name(rest);
                if value.starts_with("--") {
                    refuse!(Invalid, "{flag} needs a value after it.");
                }
                let not_a_count = |_| refusal!(Invalid, "--best-of needs a number of attempts, such as 3.");
                match flag {
                    "--best-of" => attempts = Some(value.parse().map_err(not_a_count)?),
                    "--gate" => request.gate = Some(value.to_owned()),
                    "--model" => request.model = Some(value.to_owned()),
                    "--label" => request.label = Some(value.to_owned()),
                    _ => request.cwd = Some(value.to_owned()),
                }
            }
            "--" => is_literal = true,
            flag if flag.starts_with("--") => {
                let flag = one_line(flag, WORD_IN_AN_ERROR);
                refuse!(
                    Invalid,
                    "There is no flag {flag}. `/subagents help` lists them. Put -- before a task that starts with dashes."
                );
            }
            _ => match leading_agent(text, agents).filter(|_| request.agent.is_none()) {
                Some((name, after)) => (request.agent, rest) = (Some(name), after),
                None => break,
            },
        }
        text = rest;
    }
    if text.is_empty() {
        refuse!(Invalid, "Say what the child should do: {USAGE}");
    }
    match nearly_an_agent(text, agents).filter(|_| request.agent.is_none() && !is_literal) {
        None => Ok(TypedTask::Clear(Box::new(ClearTask { task: text.to_owned(), request, attempts, is_kept }))),
        Some((word, agent, rest)) => {
            let flags = typed.trim().strip_suffix(text).unwrap_or_default();
            let (with_agent, as_typed) = (format!("{flags}\"{agent}\" {rest}"), format!("{flags}-- {text}"));
            Ok(TypedTask::Unclear { word: one_line(&word, WORD_IN_AN_ERROR), agent, with_agent, as_typed })
        }
    }
}

/// Each name that `text` may begin with and the text after it, longest first. A name may have spaces.
fn beginnings(text: &str) -> Vec<(String, &str)> {
    let (mut beginnings, mut words, mut rest) = (Vec::new(), Vec::new(), text);
    while words.len() < WORDS_IN_A_NAME && !rest.is_empty() {
        let word;
        (word, rest) = first_word(rest);
        words.push(word);
        beginnings.push((words.join(" "), rest));
    }
    let (quoted, rest) = first_name(text);
    beginnings.push((quoted.to_owned(), rest));
    beginnings.sort_by_key(|(_, rest)| rest.len());
    beginnings
}

fn leading_agent<'a>(text: &'a str, agents: &Agents) -> Option<(String, &'a str)> {
    let is_agent = |name: &str| match name.contains(' ') {
        true => agents.resolve(name).is_some_and(|known| known.eq_ignore_ascii_case(name)),
        false => agents.knows(name),
    };
    beginnings(text).into_iter().find(|(name, _)| is_agent(name))
}

/// What was typed, the agent that it may have meant, and the text after it.
fn nearly_an_agent<'a>(text: &'a str, agents: &Agents) -> Option<(String, String, &'a str)> {
    let letters = |name: &str| name.chars().filter(|c| c.is_alphanumeric()).collect::<String>().to_lowercase();
    let mut candidates = Vec::new();
    for (word, rest) in beginnings(text) {
        let typed = letters(&one_line(&word, 2 * WORD_IN_AN_ERROR));
        let peers = PEERS_AGENTS.iter().find(|(theirs, _)| letters(theirs) == typed).map(|(_, ours)| *ours);
        let same_job = peers.or_else(|| agents.resolve(&typed).filter(|_| !word.contains(' ')));
        let slips = agents.usable().map(|(name, _)| (strsim::osa_distance(&typed, &letters(name)), name));
        let near = slips.filter(|(slips, name)| *slips <= (name.chars().count() / 4).clamp(1, 2)).min();
        candidates.extend(same_job.map(|agent| (0, agent)).or(near).map(|(slips, agent)| (slips, word, agent, rest)));
    }
    let (_, word, agent, rest) = candidates.into_iter().min_by_key(|(slips, word, ..)| (*slips, word.len()))?;
    Some((word, agent.to_owned(), rest))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parent::Parent;
    use crate::settings::config::Config;
    use crate::store::AgentDir;

    fn read(text: &str) -> Result<TypedTask> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("agents")).unwrap();
        std::fs::write(folder.path().join("agents/a.md"), "---\nname: Security Auditor\n---\nAudit.").unwrap();
        parse(text, &Agents::load(&AgentDir::at(folder.path()).unwrap(), &Config::default(), &Parent::default()))
    }

    fn clear(text: &str) -> (ChildRequest, String) {
        let Ok(TypedTask::Clear(typed)) = read(text) else { panic!("{text} is not clear") };
        (typed.request, typed.task)
    }

    #[test]
    fn flags_and_an_agent_come_before_a_task_that_stays_as_typed() {
        let (request, task) = clear(" --fork explorer --worktree --in 'the fix' find  the\nexplorer --fork ");
        let chosen = [request.fork, request.agent, request.isolation, request.cwd].map(Option::unwrap);
        assert_eq!(chosen, ["parent", "explorer", "worktree", "the fix"]);
        assert_eq!(task, "find  the\nexplorer --fork");
        for (text, task) in [("-- explorer is slow", "explorer is slow"), ("\"fix\" this", "\"fix\" this")] {
            let (request, rest) = clear(text);
            assert_eq!((request.agent, rest.as_str()), (None, task));
        }
    }

    #[test]
    fn a_name_may_have_spaces() {
        for text in ["Security Auditor look", "security  auditor look", "\"Security Auditor\" look"] {
            let (request, rest) = clear(text);
            assert_eq!((request.agent.unwrap().to_lowercase().as_str(), rest.as_str()), ("security auditor", "look"));
        }
    }

    #[test]
    fn a_near_miss_or_a_peers_name_is_a_question_with_two_clear_answers() {
        let meant = [
            ("reviwer", "reviewer"),
            ("Reviewer:", "reviewer"),
            ("@explorer", "explorer"),
            ("scout", "explorer"),
            ("Explore", "explorer"),
            ("planner", "advisor"),
            ("security-auditor", "Security Auditor"),
            ("Securty Auditor", "Security Auditor"),
        ];
        for (typed, meant) in meant {
            let text = format!("--fork {typed} check this");
            let Ok(TypedTask::Unclear { with_agent, as_typed, .. }) = read(&text) else { panic!("{typed}") };
            let ((with, short_task), (without, whole_task)) = (clear(&with_agent), clear(&as_typed));
            assert_eq!((with.agent.as_deref(), short_task.as_str()), (Some(meant), "check this"));
            assert_eq!(
                (without.agent, whole_task, without.fork.is_some()),
                (None, format!("{typed} check this"), true)
            );
        }
    }

    #[test]
    fn a_mistyped_flag_or_a_missing_task_is_refused() {
        let refused = [
            ("--frok go", "no flag --frok"),
            ("explorer", "Say what"),
            ("", "Say what"),
            ("--in", "Say what"),
            ("--best-of x go", "a number"),
            ("--label --fork go", "needs a value"),
        ];
        for (text, cause) in refused {
            assert!(read(text).err().unwrap().to_string().contains(cause), "{text}");
        }
    }
}
