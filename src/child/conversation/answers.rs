//! A task's answer: every message that ended a run of it, in order.
//!
//! A follow-up from an extension, or a late steer, makes a child answer again. What it said first is still its report.

use std::mem;

use crate::events::{ModelReply, StopReason, TextStore};
use crate::store::Answer;

#[derive(Default)]
pub struct Answers {
    given: Answer,
    /// The newest text since then. It stands in when the child ends without a further answer.
    latest: Answer,
    /// Whether `latest` is from the last reply, which ends its run unless Pi goes on with it.
    latest_may_end_run: bool,
    has_answered: bool,
    /// The last reply ended at the limit on output, so the next text goes on from it.
    is_cut: bool,
    /// The same of the text in `given`.
    is_given_cut: bool,
}

impl Answers {
    pub fn has_answered(&self) -> bool {
        self.has_answered && !self.is_given_cut
    }

    pub fn add(&mut self, ModelReply { text, draft, stop, .. }: ModelReply<Answer>) {
        self.latest_may_end_run = !text.is_empty() && matches!(stop, StopReason::ToolUse | StopReason::Length);
        self.is_cut = stop == StopReason::Length;
        if stop == StopReason::ToolUse && mem::take(&mut self.is_given_cut) {
            // What stands before the call finishes the text that was cut, but the child is at work again.
            self.given.go_on_with(text);
            (self.has_answered, self.latest_may_end_run) = (false, false);
        } else if stop == StopReason::Stop {
            self.give(text);
            self.latest = Answer::default();
        } else {
            self.add_draft(if text.is_empty() { draft } else { text });
        }
    }

    pub fn add_draft(&mut self, text: Answer) {
        if !text.is_empty() {
            self.latest = text;
        }
    }

    /// Pi went on with the last reply, or dropped it to ask again.
    pub fn run_went_on(&mut self) {
        self.latest_may_end_run = false;
    }

    pub fn run_ended(&mut self) {
        if mem::take(&mut self.latest_may_end_run) {
            let text = mem::take(&mut self.latest);
            self.give(text);
        }
    }

    fn give(&mut self, text: Answer) {
        self.has_answered |= !text.is_empty();
        if mem::replace(&mut self.is_given_cut, self.is_cut) {
            self.given.go_on_with(text)
        } else {
            self.given.join(text)
        }
    }

    pub async fn spill(&mut self) {
        self.given.spill().await;
    }

    pub fn into_answer(self) -> Answer {
        self.given
    }

    pub fn into_all_so_far(mut self) -> Answer {
        let text = mem::take(&mut self.latest);
        self.give(text);
        self.given
    }
}

#[cfg(test)]
mod tests {
    use std::io::read_to_string;

    use super::*;

    fn reply(text: &str, stop: StopReason) -> ModelReply<Answer> {
        ModelReply { text: text.into(), draft: Answer::default(), stop, error: None }
    }

    #[test]
    fn a_cut_text_goes_on_only_until_the_next_tool_call() {
        for (before_call, whole) in [("ser.rs.", "In parser.rs.\n\nTests pass."), ("", "In par\n\nTests pass.")] {
            let mut answers = Answers::default();
            answers.add(reply("In par", StopReason::Length));
            answers.run_ended();
            answers.add(reply(before_call, StopReason::ToolUse));
            answers.run_went_on();
            assert!(!answers.has_answered());
            answers.add(reply("Tests pass.", StopReason::Stop));
            assert_eq!(read_to_string(answers.into_answer().reader().unwrap()).unwrap(), whole);
        }
    }
}
