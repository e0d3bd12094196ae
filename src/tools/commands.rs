//! What the person types after `/delegate`, `/subagents` and `/workflows`, and what is suggested as they type.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::agents;
use super::invocation::Caller;
use super::lifecycle::can_keep;
use super::state::Tools;
use super::typed_task::{self, ClearTask, FLAGS, TypedTask, USAGE, first_word, takes_a_value};
use super::worktrees::{self, WorktreeAction};
use crate::child::ChildRequest;
use crate::error::{Result, refuse};
use crate::parent::Parent;
use crate::runs::Waiter;
use crate::settings::agents::Agents;
use crate::settings::config::Config;
use crate::setup;
use crate::store::{AgentDir, blocking};
use crate::text::{one_line, printable};
use crate::workflow::{Params, forecast, saved};
use crate::worktree;

const DESCRIPTION_BYTES: usize = 120;
const COMMANDS: &str = "\
/subagents              Read, steer, stop, resume or keep children
/subagents background   Stop waiting for the calls that are running (ctrl+alt+b)
/subagents diff|apply|undo|discard CHILD   Act on the work in a child's worktree
/subagents worktrees [--clean]   List worktrees, or discard the empty and the applied
/subagents agents       List the agents, each with its model, tools and file
/subagents doctor       Check the set-up
/workflows              Inspect workflow runs
/workflows run NAME [ARGS]   Start a saved workflow in the background, such as review or audit
/workflows resume [RUN] [--model MODEL] [--yes]   Go on with a run. --yes pays again for outdated calls without asking";
const SUBAGENTS_WORDS: [(&str, &str); 9] = [
    ("background", "Stop waiting for the calls that are running"),
    ("diff", "Show the work in a child's worktree"),
    ("apply", "Merge a child's work into your files"),
    ("undo", "Take back the last apply of a child's work"),
    ("discard", "Delete a child's worktree"),
    ("worktrees", "List worktrees"),
    ("agents", "List the agents"),
    ("doctor", "Check the set-up"),
    ("help", "List the commands"),
];

#[derive(Clone, Copy, Debug, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
pub enum SlashCommand {
    Delegate,
    Subagents,
    Workflows,
}

/// What a command tells the person.
#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Said {
    said: String,
    has_started: bool,
    /// If there are any, `said` is a question, and nothing has been done. Each comes with the text to run the command with.
    answers: Vec<(String, String)>,
}

impl Said {
    fn text(text: String) -> Self {
        Self { said: printable(&text), has_started: false, answers: Vec::new() }
    }

    fn started(text: String) -> Self {
        Self { has_started: true, ..Self::text(text) }
    }

    fn question(question: String, answers: Vec<(String, String)>) -> Self {
        Self { answers, ..Self::text(question) }
    }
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
        command: SlashCommand,
        text: String,
        caller: &Caller,
        cancel: &CancellationToken,
    ) -> Result<Said> {
        let agent_dir = &self.host.agent_dir;
        match (command, first_word(&text)) {
            (SlashCommand::Delegate, _) => self.delegate(&text, caller).await,
            (SlashCommand::Subagents, ("diff", name)) => {
                self.on_worktree(WorktreeAction::Diff, name, caller, cancel).await
            }
            (SlashCommand::Subagents, ("apply", name)) => {
                self.on_worktree(WorktreeAction::Apply, name, caller, cancel).await
            }
            (SlashCommand::Subagents, ("undo", name)) => {
                self.on_worktree(WorktreeAction::Undo, name, caller, cancel).await
            }
            (SlashCommand::Subagents, ("discard", name)) => {
                self.on_worktree(WorktreeAction::Discard, name, caller, cancel).await
            }
            (SlashCommand::Subagents, ("worktrees", "")) => worktrees::listing(agent_dir, cancel).await.map(Said::text),
            (SlashCommand::Subagents, ("worktrees", "--clean")) => {
                worktree::clean(agent_dir, cancel).await.map(Said::text)
            }
            (SlashCommand::Subagents, ("background", "")) => {
                self.send_to_background(self.runs_of(Waiter::Foreground), caller).await.map(Said::text)
            }
            (SlashCommand::Subagents, ("doctor", "")) => {
                Ok(Said::text(setup::doctor(agent_dir, &caller.parent).await.to_string()))
            }
            (SlashCommand::Subagents, ("agents" | "models", "")) => {
                let (agent_dir, parent) = (agent_dir.clone(), caller.parent.clone());
                Ok(Said::text(blocking(move || agents::as_text(&load_agents(&agent_dir, &parent), &parent)).await))
            }
            (SlashCommand::Workflows, ("run", rest)) => self.run_saved(rest, caller).await.map(Said::started),
            (SlashCommand::Workflows, ("resume", rest)) => self.resume_workflow(rest, caller).await,
            (_, ("help", "")) => Ok(Said::text(help())),
            _ => refuse!(Invalid, "That is not one of these commands:\n{}", help()),
        }
    }

    async fn delegate(self: &Arc<Self>, text: &str, caller: &Caller) -> Result<Said> {
        let (agent_dir, parent) = (self.host.agent_dir.clone(), caller.parent.clone());
        let agents = blocking(move || load_agents(&agent_dir, &parent)).await;
        match typed_task::parse(text, &agents)? {
            TypedTask::Clear(delegation) => self.start_delegation(*delegation, caller).await.map(Said::started),
            TypedTask::Unclear { word, agent, .. } if !caller.parent.has_ui() => {
                refuse!(
                    NotFound,
                    "There is no agent \"{word}\". Name {agent} if you mean that, or put -- before the task."
                )
            }
            TypedTask::Unclear { word, agent, with_agent, as_typed } => Ok(Said::question(
                format!("There is no agent \"{word}\". Did you mean {agent}?"),
                vec![
                    (format!("Yes, start {agent}"), with_agent),
                    ("No, it is part of the task: start a child with all my tools".to_owned(), as_typed),
                ],
            )),
        }
    }

    async fn start_delegation(
        self: &Arc<Self>,
        ClearTask { task, request, attempts, is_kept }: ClearTask,
        caller: &Caller,
    ) -> Result<String> {
        if is_kept && !can_keep(caller) {
            refuse!(
                Unsupported,
                "This session cannot be opened again, so a kept run's result would have nowhere to go. Omit --keep."
            );
        }
        let (who, reply) = match attempts {
            Some(count) => (
                format!("{count} attempts"),
                self.start_workflow_for_person(best_of(&task, request, count)?, caller).await?,
            ),
            None => (
                request.agent.clone().unwrap_or_else(|| "a child".to_owned()),
                self.start_for_person(task, request, caller).await?,
            ),
        };
        if let Some(run) =
            reply.details.started_id.as_ref().filter(|_| is_kept).and_then(|id| self.host.runs.find_running(id))
        {
            self.keep(&run, caller).await?;
        }
        Ok(started(&who, &reply.texts.concat()))
    }

    async fn resume_workflow(self: &Arc<Self>, text: &str, caller: &Caller) -> Result<Said> {
        let (mut words, mut id, mut model, mut is_agreed) = (text.split_whitespace(), None, None, false);
        while let Some(word) = words.next() {
            match word {
                "--yes" => is_agreed = true,
                "--model" if let Some(name) = words.next() => model = Some(name.to_owned()),
                _ if id.is_none() && !word.starts_with('-') => id = Some(word.to_owned()),
                _ => refuse!(Invalid, "Use /workflows resume [RUN] [--model MODEL] [--yes]."),
            }
        }
        let id = match id {
            Some(id) => id,
            None => self.latest_unfinished_workflow(caller).await?,
        };
        let forecast = forecast(&self.host.agent_dir, &id).await?;
        if forecast.pays_again && !is_agreed && caller.parent.has_ui() {
            let again =
                format!("resume {id} --yes{}", model.map(|name| format!(" --model {name}")).unwrap_or_default());
            return Ok(Said::question(forecast.text, vec![("Resume".to_owned(), again)]));
        }
        let params = Params { resume_from_run_id: Some(id.clone()), model, ..Params::default() };
        let reply = self.start_workflow_for_person(params, caller).await?;
        Ok(Said::started(format!("{} {}", forecast.text, started(&format!("the rest of {id}"), &reply.texts.concat()))))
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
        self.act_on_worktree(action, name, caller, cancel).await.map(Said::text)
    }

    async fn run_saved(self: &Arc<Self>, text: &str, caller: &Caller) -> Result<String> {
        let (name, args) = first_word(text);
        if name.is_empty() {
            refuse!(Invalid, "Name a saved workflow or a script's path: /workflows run NAME [ARGS]");
        }
        let args = (!args.is_empty()).then(|| args.to_owned());
        let reply = self
            .start_workflow_for_person(Params { name: Some(name.to_owned()), args, ..Params::default() }, caller)
            .await?;
        Ok(started(name, &reply.texts.concat()))
    }

    pub async fn suggest(&self, command: SlashCommand, typed: String, parent: Parent) -> Vec<Suggestion> {
        let agent_dir = self.host.agent_dir.clone();
        blocking(move || suggest(command, &typed, &agent_dir, &parent)).await
    }
}

fn help() -> String {
    let flags = FLAGS.map(|(flag, value, meaning)| format!("\n  {:<21} {meaning}", format!("{flag} {value}")));
    format!("{USAGE}   Start a child in the background{}\n{COMMANDS}", flags.concat())
}

fn best_of(task: &str, request: ChildRequest, attempts: u32) -> Result<Params> {
    let ChildRequest { gate, agent, model, fork, cwd, label, isolation, .. } = request;
    if fork.or(cwd).or(label).is_some() || isolation.is_some_and(|kind| kind != "snapshot") {
        refuse!(
            Invalid,
            "--best-of makes its own snapshots and labels. It takes only an agent, --gate, --model and --keep."
        );
    }
    if task.strip_prefix('/').is_some_and(|rest| !first_word(rest).0.contains('/')) {
        refuse!(Unsupported, "--best-of cannot expand a prompt template. Write the task out.");
    }
    let args = json!({ "task": task, "attempts": attempts, "gate": gate, "agent": agent, "model": model });
    Ok(Params { name: Some("best-of".to_owned()), args: Some(args.to_string()), ..Params::default() })
}

/// The reply's status line is for the model. What follows it is a warning.
fn started(who: &str, reply: &str) -> String {
    let warning = reply.split_once('\n').map_or("", |(_, warning)| warning);
    format!("Started {who} in the background. The result will be added to this conversation. {warning}")
        .trim_end()
        .to_owned()
}

fn load_agents(agent_dir: &AgentDir, parent: &Parent) -> Agents {
    Agents::load(agent_dir, &Config::load(agent_dir).unwrap_or_default(), parent)
}

fn suggest(command: SlashCommand, typed: &str, agent_dir: &AgentDir, parent: &Parent) -> Vec<Suggestion> {
    let start = typed.rsplit(char::is_whitespace).next().unwrap_or(typed);
    let before = &typed[..typed.len() - start.len()];
    let earlier: Vec<&str> = before.split_whitespace().collect();
    let owned = |words: &[(&str, &str)]| words.iter().map(|&(word, text)| (word.to_owned(), text.to_owned())).collect();
    let (words, ending): (Vec<(String, String)>, _) = match (command, &earlier[..]) {
        (SlashCommand::Subagents, []) => (owned(&SUBAGENTS_WORDS), ""),
        (SlashCommand::Workflows, []) => (
            owned(&[("run", "Start a saved workflow"), ("resume", "Go on with a run that failed or was stopped")]),
            " ",
        ),
        (SlashCommand::Workflows, ["run"]) => {
            (saved::list(agent_dir, parent).into_iter().map(|saved| (saved.name, saved.description)).collect(), " ")
        }
        (SlashCommand::Delegate, _) if is_before_the_task(&earlier) => {
            let agents = load_agents(agent_dir, parent);
            let agents = agents.usable().map(|(name, agent)| (name.to_string(), agent.description.clone()));
            (agents.chain(owned(&FLAGS.map(|(flag, _, meaning)| (flag, meaning)))).collect(), " ")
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
        [flag, _value, rest @ ..] if takes_a_value(flag) => is_before_the_task(rest),
        [word, rest @ ..] => {
            !takes_a_value(word) && FLAGS.iter().any(|(flag, ..)| flag == word) && is_before_the_task(rest)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agents_are_suggested_after_flags_and_never_within_the_task() {
        let folder = tempfile::tempdir().unwrap();
        let agent_dir = AgentDir::at(folder.path()).unwrap();
        let suggested = |typed| suggest(SlashCommand::Delegate, typed, &agent_dir, &Parent::default());
        let [explorer] = &suggested("--fork ex")[..] else { panic!("one agent starts so") };
        assert_eq!((explorer.value.as_str(), explorer.description.is_empty()), ("--fork explorer ", false));
        assert_eq!(suggested("explorer find the re"), []);
    }
}
