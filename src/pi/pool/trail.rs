//! Follows what a shared session is sent and says, to know whether and how it could go on in another process.

use std::collections::VecDeque;
use std::mem;

use crate::events::{Signal, StopReason};
use crate::pi::helper::Assignment;
use crate::pi::session::{ChildCommand, Order};
use crate::store::Answer;

const GO_ON: &str =
    "Your process was restarted, and whatever your commands left running has ended. Go on with the task.";
/// The id of the prompt that sets the work going again, when nobody waits for its response.
const RESTART: &str = "restart";

/// What a new process would have to be told.
#[derive(Default)]
pub struct Trail {
    milestone: Milestone,
    assignment: Option<Box<Assignment>>,
    /// Until the model has replied to it.
    task: Option<String>,
    /// Messages that Pi has taken, and to which the model has not replied yet.
    messages: VecDeque<String>,
    /// Whether the request in flight holds the first of them. Pi adds one to each request.
    is_message_in_request: bool,
    /// Those that hold for the rest of the task.
    pub standing_orders: Vec<Order>,
    pub unanswered: Vec<(String, ChildCommand)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Milestone {
    #[default]
    AwaitingReply,
    CallingTools,
    Answered,
    Settled,
}

/// What to do with a session whose worker has gone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Recovery {
    End,
    /// The model has answered, and only Pi's word that it has settled is missing.
    Settle,
    /// The model has not replied to the task yet.
    BeginAgain,
    GoOn,
}

impl Trail {
    pub fn note_command(&mut self, id: &str, command: &ChildCommand) {
        match command {
            ChildCommand::Task { assignment, text } => {
                self.assignment = Some(assignment.clone());
                self.task = Some(text.clone());
            }
            ChildCommand::Order(order @ (Order::Pace | Order::WrapUp)) => self.standing_orders.push(order.clone()),
            _ => {}
        }
        self.unanswered.push((id.to_owned(), command.clone()));
    }

    pub fn note_signal(&mut self, signal: &Signal<Answer>) {
        match signal {
            Signal::Response(response) => {
                let Some(index) = self.unanswered.iter().position(|(id, _)| *id == response.id) else { return };
                if let (_, ChildCommand::Message { text, .. }) = self.unanswered.remove(index)
                    && response.success
                    && !response.was_handled()
                {
                    self.messages.push_back(text);
                }
            }
            Signal::TurnStarted { .. } => {
                self.milestone = Milestone::AwaitingReply;
                self.is_message_in_request = !self.messages.is_empty();
            }
            Signal::Replied(reply) if !matches!(reply.stop, StopReason::Error | StopReason::Aborted) => {
                self.milestone =
                    if reply.stop == StopReason::ToolUse { Milestone::CallingTools } else { Milestone::Answered };
                self.task = None;
                self.messages.pop_front_if(|_| mem::take(&mut self.is_message_in_request));
            }
            Signal::Settled => self.milestone = Milestone::Settled,
            _ => {}
        }
    }

    /// A gate's command is like a tool call, and after an abort nobody wants the work to go on.
    pub fn forbids_restart(&self) -> bool {
        let is_final = |(_, command): &(_, ChildCommand)| {
            matches!(command, ChildCommand::Abort | ChildCommand::Order(Order::Gate(_)))
        };
        self.milestone == Milestone::CallingTools || self.unanswered.iter().any(is_final)
    }

    pub fn recovery(&self, is_tool_running: bool) -> Recovery {
        let is_message = |(_, command): &(_, ChildCommand)| matches!(command, ChildCommand::Message { .. });
        let has_message = !self.messages.is_empty() || self.unanswered.iter().any(is_message);
        match self.milestone {
            _ if self.forbids_restart() || self.assignment.is_none() => Recovery::End,
            Milestone::Settled if !has_message => Recovery::End,
            Milestone::AwaitingReply | Milestone::Answered if is_tool_running => Recovery::End,
            Milestone::Answered if !has_message => Recovery::Settle,
            _ if self.task.is_some() => Recovery::BeginAgain,
            _ => Recovery::GoOn,
        }
    }

    /// The prompt that sets the work going again, and its id.
    pub fn take_restart(&mut self) -> (String, ChildCommand) {
        let task = self.unanswered.iter().position(|(_, command)| matches!(command, ChildCommand::Task { .. }));
        let id = task.map_or_else(|| RESTART.to_owned(), |index| self.unanswered.remove(index).0);
        let mut text = self.task.take().unwrap_or_else(|| GO_ON.to_owned());
        self.messages.drain(..).for_each(|message| text.extend(["\n\n", &message]));
        (id, ChildCommand::Task { assignment: self.assignment.take().unwrap_or_default(), text })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::{ModelReply, Response, ResponseData};

    /// Each step is a command that is sent and taken, a command that is only `sent`, or something that Pi says.
    fn after(steps: &str) -> Trail {
        let mut trail = Trail::default();
        let reply =
            |stop| Signal::Replied(ModelReply { text: Answer::default(), draft: Answer::default(), stop, error: None });
        for step in steps.split(' ') {
            let command = match step.trim_start_matches("sent:") {
                "task" => Some(ChildCommand::Task { assignment: Box::default(), text: "the task".into() }),
                "steer" => Some(ChildCommand::message("the steer".into())),
                "gate" => Some(ChildCommand::Order(Order::Gate("make".into()))),
                "abort" => Some(ChildCommand::Abort),
                _ => None,
            };
            command.inspect(|command| trail.note_command(step, command));
            trail.note_signal(&match step {
                "turn" => Signal::TurnStarted { calls: None, cost: 0.0 },
                "calls" => reply(StopReason::ToolUse),
                "answer" => reply(StopReason::Stop),
                "error" => reply(StopReason::Error),
                "settled" => Signal::Settled,
                _ if step.starts_with("sent:") => continue,
                id => Signal::Response(Response {
                    id: id.into(),
                    success: true,
                    error: None,
                    data: ResponseData::default(),
                }),
            });
        }
        trail
    }

    #[test]
    fn a_session_goes_on_only_where_nothing_can_run_twice() {
        for (steps, recovery) in [
            ("sent:task", Recovery::BeginAgain),
            ("task turn error turn", Recovery::BeginAgain),
            ("task turn calls", Recovery::End),
            ("task turn calls turn", Recovery::GoOn),
            ("task turn calls turn sent:abort", Recovery::End),
            ("task turn answer", Recovery::Settle),
            ("task turn steer answer", Recovery::GoOn),
            ("task turn answer settled", Recovery::End),
            ("task turn answer settled sent:steer", Recovery::GoOn),
            ("task turn answer settled sent:gate", Recovery::End),
        ] {
            assert_eq!(after(steps).recovery(false), recovery, "{steps}");
        }
        assert_eq!(after("task turn answer").recovery(true), Recovery::End);
    }

    #[test]
    fn the_new_process_is_told_what_the_model_has_not_replied_to() {
        let restart = |steps| match after(steps).take_restart() {
            (id, ChildCommand::Task { text, .. }) => format!("{id}: {text}"),
            _ => unreachable!(),
        };
        assert_eq!(restart("sent:task"), "sent:task: the task");
        assert_eq!(restart("task turn steer calls turn"), format!("restart: {GO_ON}\n\nthe steer"));
        assert_eq!(restart("task turn steer calls turn calls turn"), format!("restart: {GO_ON}"));
    }
}
