//! Takes in what a child says.

use super::{Conversation, End, Pi, TaskStage};
use crate::child::conversation::loops::Looping;
use crate::child::conversation::notes;
use crate::child::structured::Structured;
use crate::events::{Activity, HelperReport, ModelReply, Response, Signal, StopReason};
use crate::pi::{ChildCommand, ChildEvent, Order};
use crate::runs::Stop;
use crate::store::Answer;
use crate::tree::Exit;

impl Conversation {
    pub fn hear(&mut self, event: ChildEvent, activity: &Activity) {
        match event {
            ChildEvent::Signal(signal) => self.hear_signal(signal),
            ChildEvent::Gone(exit) => self.hear_exit(&exit, activity),
            ChildEvent::Output => {}
        }
    }

    pub fn count_cost(&mut self, dollars_so_far: f64) {
        self.meter.set_cost(dollars_so_far);
    }

    fn take_task(&mut self) {
        if self.stage == TaskStage::Sent {
            self.stage = TaskStage::Working;
        }
    }

    fn hear_signal(&mut self, signal: Signal<Answer>) {
        match signal {
            Signal::Response(response) => self.hear_response(&response),
            Signal::TurnStarted { calls, cost } => {
                self.count_cost(cost);
                self.start_turn(calls);
            }
            Signal::Replied(reply) => self.hear_reply(reply),
            Signal::Submission(json) => self.submit(json.as_deref()),
            Signal::Helper(HelperReport::Submission(json)) => self.submit(Some(&json)),
            Signal::Helper(HelperReport::Rejection(fault)) => {
                self.structured.iter_mut().for_each(|structured| structured.note_rejection(&fault))
            }
            Signal::Helper(HelperReport::Note(text)) => self.notes.add(&format!("Note: {text}")),
            Signal::Helper(HelperReport::AwaitsRetry(request)) => self.failed_request = Some(request),
            Signal::Queued(count) => self.steering.in_pis_queue = count,
            Signal::Retrying => self.hear_of_pis_retry(),
            Signal::Helper(report) => self.report = Some(report),
            Signal::CompactionStarted => self.is_compacting = true,
            Signal::CompactionEnded { will_retry } => self.end_compaction(will_retry),
            Signal::Settled => {
                self.pi = Pi::Settled;
                self.pacer.drop_request();
                self.answers.run_ended();
                // Pi settles by itself only with an empty queue, and a Pi that took over from another never said so.
                if self.last_stop == Some(StopReason::Stop) {
                    self.steering.in_pis_queue = 0;
                }
            }
            Signal::Alert(alert) => self.notes.alert(&alert),
            Signal::Dialog { .. } | Signal::Worker(_) => {}
        }
    }

    fn end_compaction(&mut self, will_retry: bool) {
        self.is_compacting = false;
        self.commands.extend_patience();
        if will_retry {
            self.answers.run_went_on();
        }
        if self.pi != Pi::Running {
            self.linger();
        }
    }

    fn start_turn(&mut self, calls: Option<u64>) {
        self.pi = Pi::Running;
        self.take_task();
        // Tools that the task needs would have held it back, so these are only an agent file's.
        if let Some(HelperReport::MissingTools(names)) = self.report.take() {
            self.notes.add(&format!(
                "Note: tools of the agent file that the child does not have: {}",
                notes::tool_list(&names)
            ));
        }
        match calls {
            Some(_) => self.answers.run_went_on(),
            None => self.answers.run_ended(),
        }
        if calls.is_some_and(|calls| self.meter.count_calls(calls) == Looping::Warn) {
            self.send(ChildCommand::message(notes::LOOP_WARNING.to_owned()));
            // So that the stop, if it comes to that, is not a request late.
            self.pace();
        }
        match (&self.stage, self.meter.reached()) {
            (TaskStage::Working | TaskStage::LettingToolsFinish { .. }, Some(limit)) => self.interrupt(limit),
            (TaskStage::Interrupting(_), _) => {}
            (TaskStage::WrappingUp(limit), _) if self.has_had_last_request => {
                self.end(End::Stopped(Stop::Limit(*limit)))
            }
            _ => self.pacer.begin_request(),
        }
    }

    fn hear_reply(&mut self, reply: ModelReply<Answer>) {
        let (stop, error) = (reply.stop, reply.error.clone());
        self.answers.add(reply);
        self.last_stop = Some(stop);
        if matches!(stop, StopReason::Stop | StopReason::ToolUse) {
            self.nudges_in_a_row = 0;
        }
        if matches!(stop, StopReason::Error | StopReason::Aborted) {
            self.last_error = error;
            return self.hear_failed_request();
        }
        self.last_error = None;
        self.failures = None;
        self.note_held_steering();
        self.pacer.succeeded();
        self.meter.count_reply();
        if let TaskStage::WrappingUp(limit) = self.stage {
            self.has_had_last_request = true;
            // A structured answer comes as a tool call, after the reply.
            if stop != StopReason::ToolUse || !self.awaits_value() {
                self.end(End::Stopped(Stop::Limit(limit)));
            }
        }
    }

    fn submit(&mut self, json: Option<&str>) {
        let is_wanted = !matches!(self.stage, TaskStage::Interrupting(_));
        if let Some(Err(cause)) =
            self.structured.as_mut().filter(|_| is_wanted).map(|structured| structured.submit(json))
        {
            let is_last = matches!(self.stage, TaskStage::WrappingUp(_));
            if !is_last {
                self.end(End::Failed(cause));
            }
        }
    }

    pub(super) fn awaits_value(&self) -> bool {
        self.structured.as_ref().is_some_and(Structured::is_awaited)
    }

    fn hear_response(&mut self, response: &Response) {
        let Some(pending) = self.commands.settle(response) else { return };
        let reached_model = response.success && !response.was_handled();
        match pending.command {
            ChildCommand::Task { .. } if reached_model => self.take_task(),
            ChildCommand::Task { .. } => {
                let swallowed =
                    || "An extension in the child took the task, and never passed it to the model.".to_owned();
                let refusal = response.error.clone().map(End::ProviderFailed);
                self.end(refusal.unwrap_or_else(|| End::Failed(self.helper_objection().unwrap_or_else(swallowed))));
            }
            ChildCommand::Message { text: message, .. } if reached_model => {
                self.pi = Pi::Running;
                self.steering.add(pending.author, message);
            }
            ChildCommand::Message { text: message, .. } if pending.author.is_some() => {
                self.notes
                    .message_lost(&message, response.error.as_deref().unwrap_or("an extension in the child took it."));
            }
            ChildCommand::Order(Order::Gate(command)) => self.finish_gate(&command, response),
            ChildCommand::Order(order) if !response.success => {
                let cause = response.error.as_deref().unwrap_or_default();
                self.end(End::Failed(format!("The child refused the order {order:?}: {cause}")));
            }
            ChildCommand::Abort => self.wrap_up(),
            ChildCommand::Message { .. } | ChildCommand::Order(_) | ChildCommand::Ping => {}
        }
    }

    fn finish_gate(&mut self, command: &str, response: &Response) {
        let output = match self.report.take() {
            Some(HelperReport::Gate { passed: true, .. }) => return self.end(End::Done),
            Some(HelperReport::Gate { output, .. } | HelperReport::Failure(output)) => output,
            _ => response.error.clone().unwrap_or_else(|| "the child did not run it.".to_owned()),
        };
        self.end(End::GateFailed(notes::gate_failed(command, &output)));
    }

    fn hear_exit(&mut self, exit: &Exit, activity: &Activity) {
        // An extension may shut Pi down as soon as it has settled.
        if self.pi != Pi::Running && self.stage == TaskStage::Working {
            self.has_exited = true;
            return self.finish();
        }
        let when = match (&self.stage, &activity.tool) {
            (TaskStage::Gating, _) => "during the gate".to_owned(),
            (_, Some(tool)) => format!("during a {tool} call"),
            (_, None) => "before it had answered".to_owned(),
        };
        let objection = self.helper_objection().filter(|_| self.last_stop.is_none());
        self.end(End::Failed(objection.unwrap_or_else(|| format!("The child {exit} {when}."))));
    }

    /// Why our helper held the task back.
    fn helper_objection(&self) -> Option<String> {
        match self.report.as_ref()? {
            HelperReport::MissingTools(names) => Some(format!(
                "The child has no tool named {}. Correct `tools`; names are case-sensitive.",
                notes::tool_list(names)
            )),
            HelperReport::Failure(cause) => Some(format!("The child could not be set up for its task: {cause}")),
            _ => None,
        }
    }
}
