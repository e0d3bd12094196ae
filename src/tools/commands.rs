//! What the person types after `/delegate`, `/subagents` and `/workflows`, and what is suggested as they type.

use std::sync::Arc;

use super::context::{Caller, Tools};
use super::lifecycle::Starter;
use super::{subagent, workflow};
use crate::child::Call;
use crate::error::{Result, refuse};
use crate::parent::Parent;
use crate::runs::Waiter;
use crate::settings::agents::Agents;
use crate::settings::config::Config;
use crate::setup;
use crate::store::{AgentDir, blocking};
use crate::text::one_line;
use crate::workflow::{Params, saved};

const WORD_IN_AN_ERROR: usize = 40;
const DESCRIPTION_BYTES: usize = 120;
const DELEGATE_USAGE: &str = "/delegate [--fork] [--worktree] [AGENT] TASK";
const HELP: &str = "\
/delegate [--fork] [--worktree] [AGENT] TASK   Start a child in the background
/subagents              Read, steer, stop, resume or keep children
/subagents background   Stop waiting for the calls that are running (ctrl+alt+b)
/subagents doctor       Check the set-up
/workflows              Inspect workflow runs
/workflows run NAME [ARGS]   Start a saved workflow in the background";
const FLAGS: [(&str, &str); 3] = [
    ("--fork", "Start from this conversation"),
    ("--worktree", "Work in a git worktree, from HEAD"),
    ("--snapshot", "Work in a git worktree, from the files as they are now"),
];
const SUBAGENTS_WORDS: [(&str, &str); 3] = [
    ("background", "Stop waiting for the calls that are running"),
    ("doctor", "Check the set-up"),
    ("help", "List the commands"),
];

#[derive(Clone, Copy, Debug)]
pub enum Command {
    Delegate,
    Subagents,
    Workflows,
}

#[derive(Debug)]
pub enum Said {
    Text(String),
    /// A run has been started, and this says so.
    Started(String),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Suggestion {
    /// All the text after the command's name, with its last word completed.
    pub line: String,
    pub word: String,
    pub description: String,
}

impl Tools {
    pub async fn command(self: &Arc<Self>, command: Command, text: String, caller: &Caller) -> Result<Said> {
        let agent_dir = &self.host.agent_dir;
        match (command, first_word(&text)) {
            (Command::Delegate, _) => self.delegate(text, caller).await.map(Said::Started),
            (Command::Subagents, ("background", "")) => {
                self.send_to_background(self.runs_of(Waiter::Foreground), caller).await.map(Said::Text)
            }
            (Command::Subagents, ("doctor", "")) => {
                Ok(Said::Text(setup::doctor(agent_dir, &caller.parent).await.to_string()))
            }
            (Command::Workflows, ("run", rest)) => self.run_saved(rest, caller).await.map(Said::Started),
            (_, ("help", "")) => Ok(Said::Text(HELP.to_owned())),
            _ => refuse!("That is not one of these commands:\n{HELP}"),
        }
    }

    async fn delegate(self: &Arc<Self>, text: String, caller: &Caller) -> Result<String> {
        let (agent_dir, parent) = (self.host.agent_dir.clone(), caller.parent.clone());
        let agents = blocking(move || load_agents(&agent_dir, &parent)).await;
        let args = parse_delegation(&text, |word| agents.knows(word))?;
        let who = args.agent.clone().unwrap_or_else(|| "a child".to_owned());
        Ok(started(&who, &self.start_for_person(args, caller).await?))
    }

    async fn run_saved(self: &Arc<Self>, text: &str, caller: &Caller) -> Result<String> {
        let (name, args) = first_word(text);
        if name.is_empty() {
            refuse!("Name a saved workflow or a script's path: /workflows run NAME [ARGS]");
        }
        let call = Arc::new(Call::load(&self.host, caller.parent.clone()).await?);
        self.check_ledger().await?;
        let args = (!args.is_empty()).then(|| args.to_owned());
        let work = workflow::prepare(call, Params { name: Some(name.to_owned()), args, ..Params::default() }).await?;
        let reply = self.in_background(work, caller, Starter::Person(text.to_owned())).await?;
        Ok(started(name, &reply.texts.concat()))
    }

    pub async fn suggest(&self, command: Command, typed: String, parent: Parent) -> Vec<Suggestion> {
        let agent_dir = self.host.agent_dir.clone();
        blocking(move || suggest(command, &typed, &agent_dir, &parent)).await
    }
}

/// The reply's status line is for the model. What follows it is a warning.
fn started(who: &str, reply: &str) -> String {
    let warning = reply.split_once('\n').map_or("", |(_, warning)| warning);
    format!("Started {who} in the background. Its result will be added to this conversation. {warning}")
        .trim_end()
        .to_owned()
}

fn load_agents(agent_dir: &AgentDir, parent: &Parent) -> Agents {
    Agents::load(agent_dir, &Config::load(agent_dir).unwrap_or_default(), parent)
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
    (word, rest.trim_start())
}

/// Flags and one agent's name may come in any order before the task. `--` ends them.
fn parse_delegation(mut text: &str, is_agent: impl Fn(&str) -> bool) -> Result<subagent::Args> {
    let mut args = subagent::Args::default();
    loop {
        let (word, rest) = first_word(text);
        match word {
            "--fork" => args.fork = Some(subagent::PARENT.to_owned()),
            "--worktree" | "--snapshot" => args.isolation = Some(word.trim_start_matches('-').to_owned()),
            "--" => {
                text = rest;
                break;
            }
            flag if flag.starts_with("--") => {
                let flag = one_line(flag, WORD_IN_AN_ERROR);
                refuse!(
                    "There is no flag {flag}. Use {DELEGATE_USAGE}, with -- before a task that starts with dashes."
                );
            }
            name if args.agent.is_none() && is_agent(name) => args.agent = Some(name.to_owned()),
            _ => break,
        }
        text = rest;
    }
    if text.trim().is_empty() {
        refuse!("Say what the child should do: {DELEGATE_USAGE}");
    }
    Ok(subagent::Args { task: text.trim().to_owned(), ..args })
}

fn suggest(command: Command, typed: &str, agent_dir: &AgentDir, parent: &Parent) -> Vec<Suggestion> {
    let start = typed.rsplit(char::is_whitespace).next().unwrap_or(typed);
    let before = &typed[..typed.len() - start.len()];
    let earlier: Vec<&str> = before.split_whitespace().collect();
    let owned = |words: &[(&str, &str)]| words.iter().map(|&(word, text)| (word.to_owned(), text.to_owned())).collect();
    let (words, ending): (Vec<(String, String)>, _) = match (command, &earlier[..]) {
        (Command::Subagents, []) => (owned(&SUBAGENTS_WORDS), ""),
        (Command::Workflows, []) => (owned(&[("run", "Start a saved workflow")]), " "),
        (Command::Workflows, ["run"]) => {
            (saved::list(agent_dir, parent).into_iter().map(|saved| (saved.name, saved.description)).collect(), " ")
        }
        (Command::Delegate, _) if earlier.iter().all(|word| FLAGS.iter().any(|(flag, _)| flag == word)) => {
            let agents = load_agents(agent_dir, parent);
            let agents = agents.usable().map(|(name, agent)| (name.to_string(), agent.description.clone()));
            (agents.chain(owned(&FLAGS)).collect(), " ")
        }
        _ => return Vec::new(),
    };
    let fits = |word: &str| word.starts_with(start) && word != start && !earlier.contains(&word);
    let suggestion = |(word, description): (String, String)| Suggestion {
        line: format!("{before}{word}{ending}"),
        description: one_line(&description, DESCRIPTION_BYTES),
        word,
    };
    words.into_iter().filter(|(word, _)| fits(word)).map(suggestion).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<subagent::Args> {
        parse_delegation(text, |word| word == "explorer")
    }

    #[test]
    fn flags_and_an_agent_come_before_a_task_that_stays_as_typed() {
        let args = parse(" --fork explorer --worktree find  the\nexplorer --fork ").unwrap();
        let chosen = [args.fork, args.agent, args.isolation].map(Option::unwrap);
        assert_eq!(chosen, ["parent", "explorer", "worktree"]);
        assert_eq!(args.task, "find  the\nexplorer --fork");
        let args = parse("-- explorer is slow").unwrap();
        assert_eq!((args.agent, args.task.as_str()), (None, "explorer is slow"));
    }

    #[test]
    fn a_mistyped_flag_or_a_missing_task_is_refused() {
        for (text, cause) in [("--frok go", "no flag --frok"), ("explorer", "Say what"), ("", "Say what")] {
            assert!(parse(text).err().unwrap().to_string().contains(cause), "{text}");
        }
    }

    #[test]
    fn agents_are_suggested_after_flags_and_never_within_the_task() {
        let folder = tempfile::tempdir().unwrap();
        let agent_dir = AgentDir::at(folder.path()).unwrap();
        let suggested = |typed| suggest(Command::Delegate, typed, &agent_dir, &Parent::default());
        let [explorer] = &suggested("--fork ex")[..] else { panic!("one agent starts so") };
        assert_eq!((explorer.line.as_str(), explorer.description.is_empty()), ("--fork explorer ", false));
        assert_eq!(suggested("explorer find the re"), []);
    }
}
