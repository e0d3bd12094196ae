//! What the person types after `/delegate`, `/subagents` and `/workflows`, and what is suggested as they type.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::context::{Caller, Tools};
use super::delegation::{self, TypedTask, first_word};
use super::lifecycle::Starter;
use super::workflow;
use super::worktrees::{self, WorktreeAction};
use crate::child::Call;
use crate::error::{Result, refuse};
use crate::parent::Parent;
use crate::runs::Waiter;
use crate::settings::agents::Agents;
use crate::settings::config::Config;
use crate::setup;
use crate::store::{AgentDir, blocking};
use crate::text::{one_line, printable};
use crate::workflow::{Params, saved};
use crate::worktree;

const DESCRIPTION_BYTES: usize = 120;
const HELP: &str = "\
/delegate [--fork] [--worktree] [--in CHILD] [AGENT] TASK   Start a child in the background
/subagents              Read, steer, stop, resume or keep children
/subagents background   Stop waiting for the calls that are running (ctrl+alt+b)
/subagents diff|apply|undo|discard CHILD   Act on the work in a child's worktree
/subagents worktrees [--clean]   List worktrees, or discard the empty and the applied
/subagents doctor       Check the set-up
/workflows              Inspect workflow runs
/workflows run NAME [ARGS]   Start a saved workflow in the background";
const FLAGS: [(&str, &str); 4] = [
    ("--fork", "Start from this conversation"),
    ("--worktree", "Work in a git worktree, from HEAD"),
    ("--snapshot", "Work in a git worktree, from the files as they are now"),
    ("--in", "Work in the worktree of the child that you name next"),
];
const SUBAGENTS_WORDS: [(&str, &str); 8] = [
    ("background", "Stop waiting for the calls that are running"),
    ("diff", "Show the work in a child's worktree"),
    ("apply", "Merge a child's work into your files"),
    ("undo", "Take back the last apply of a child's work"),
    ("discard", "Delete a child's worktree"),
    ("worktrees", "List worktrees"),
    ("doctor", "Check the set-up"),
    ("help", "List the commands"),
];

#[derive(Clone, Copy, Debug, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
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
    /// Nothing has been done. Each answer comes with the text to give the same command in its place.
    Question {
        question: String,
        answers: Vec<(String, String)>,
    },
}

/// As Pi's completion takes it.
#[derive(Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Suggestion {
    /// All the text after the command's name, with its last word completed.
    pub value: String,
    /// That word.
    pub label: String,
    pub description: String,
}

impl Tools {
    pub async fn command(
        self: &Arc<Self>,
        command: Command,
        text: String,
        caller: &Caller,
        cancel: &CancellationToken,
    ) -> Result<Said> {
        let agent_dir = &self.host.agent_dir;
        match (command, first_word(&text)) {
            (Command::Delegate, _) => self.delegate(&text, caller).await,
            (Command::Subagents, ("diff", name)) => self.on_worktree(WorktreeAction::Diff, name, caller, cancel).await,
            (Command::Subagents, ("apply", name)) => {
                self.on_worktree(WorktreeAction::Apply, name, caller, cancel).await
            }
            (Command::Subagents, ("undo", name)) => self.on_worktree(WorktreeAction::Undo, name, caller, cancel).await,
            (Command::Subagents, ("discard", name)) => {
                self.on_worktree(WorktreeAction::Discard, name, caller, cancel).await
            }
            (Command::Subagents, ("worktrees", "")) => worktrees::listing(agent_dir, cancel).await.map(Said::Text),
            (Command::Subagents, ("worktrees", "--clean")) => worktree::clean(agent_dir, cancel).await.map(Said::Text),
            (Command::Subagents, ("background", "")) => {
                self.send_to_background(self.runs_of(Waiter::Foreground), caller).await.map(Said::Text)
            }
            (Command::Subagents, ("doctor", "")) => {
                Ok(Said::Text(setup::doctor(agent_dir, &caller.parent).await.to_string()))
            }
            (Command::Workflows, ("run", rest)) => self.run_saved(rest, caller).await.map(Said::Started),
            (_, ("help", "")) => Ok(Said::Text(HELP.to_owned())),
            _ => refuse!(Invalid, "That is not one of these commands:\n{HELP}"),
        }
    }

    async fn delegate(self: &Arc<Self>, text: &str, caller: &Caller) -> Result<Said> {
        let (agent_dir, parent) = (self.host.agent_dir.clone(), caller.parent.clone());
        let agents = blocking(move || load_agents(&agent_dir, &parent)).await;
        match delegation::parse(text, &agents)? {
            TypedTask::Clear(args) => {
                let who = args.agent.clone().unwrap_or_else(|| "a child".to_owned());
                Ok(Said::Started(started(&who, &self.start_for_person(*args, caller).await?)))
            }
            TypedTask::Unclear { word, agent, .. } if !caller.parent.has_ui() => {
                refuse!(
                    NotFound,
                    "There is no agent \"{word}\". Name {agent} if you mean that, or put -- before the task."
                )
            }
            TypedTask::Unclear { word, agent, with_agent, as_typed } => Ok(Said::Question {
                question: format!("There is no agent \"{word}\". Did you mean {agent}?"),
                answers: vec![
                    (format!("Yes, start {agent}"), with_agent),
                    ("No, it is part of the task: start a child with all my tools".to_owned(), as_typed),
                ],
            }),
        }
    }

    async fn on_worktree(
        &self,
        action: WorktreeAction,
        name: &str,
        caller: &Caller,
        cancel: &CancellationToken,
    ) -> Result<Said> {
        if name.is_empty() {
            refuse!(Invalid, "Name a child, or a worktree. `/subagents worktrees` lists them.");
        }
        self.worktree_named(name, &caller.parent).await?.perform(action, cancel).await.map(Said::Text)
    }

    async fn run_saved(self: &Arc<Self>, text: &str, caller: &Caller) -> Result<String> {
        let (name, args) = first_word(text);
        if name.is_empty() {
            refuse!(Invalid, "Name a saved workflow or a script's path: /workflows run NAME [ARGS]");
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
        (Command::Delegate, _) if is_before_the_task(&earlier) => {
            let agents = load_agents(agent_dir, parent);
            let agents = agents.usable().map(|(name, agent)| (name.to_string(), agent.description.clone()));
            (agents.chain(owned(&FLAGS)).collect(), " ")
        }
        _ => return Vec::new(),
    };
    let fits = |word: &str| word.starts_with(start) && word != start && !earlier.contains(&word);
    let suggestion = |(word, description): (String, String)| Suggestion {
        value: printable(&format!("{before}{word}{ending}")),
        description: one_line(&description, DESCRIPTION_BYTES),
        label: printable(&word),
    };
    words.into_iter().filter(|(word, _)| fits(word)).map(suggestion).collect()
}

fn is_before_the_task(words: &[&str]) -> bool {
    match words {
        [] => true,
        ["--in", _child, rest @ ..] => is_before_the_task(rest),
        [word, rest @ ..] => *word != "--in" && FLAGS.iter().any(|(flag, _)| flag == word) && is_before_the_task(rest),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agents_are_suggested_after_flags_and_never_within_the_task() {
        let folder = tempfile::tempdir().unwrap();
        let agent_dir = AgentDir::at(folder.path()).unwrap();
        let suggested = |typed| suggest(Command::Delegate, typed, &agent_dir, &Parent::default());
        let [explorer] = &suggested("--fork ex")[..] else { panic!("one agent starts so") };
        assert_eq!((explorer.value.as_str(), explorer.description.is_empty()), ("--fork explorer ", false));
        assert_eq!(suggested("explorer find the re"), []);
    }
}
