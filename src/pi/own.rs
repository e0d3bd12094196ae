//! A session in a process of its own, which may have waited for it and may wait for another afterwards.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::launch::Launch;
use super::process::PiProcess;
use super::session::{ChildSession, Closing, Command, Event, Failure, Opening, Profile};
use super::standby::{Idle, Standbys};
use crate::events::Collector;
use crate::store::Answer;
use crate::tree::Process;

pub struct OwnSession {
    child: Idle,
    /// What the call asked for. The process may have been started with more.
    wanted: Launch,
    file: PathBuf,
    workflow: Option<String>,
    may_be_reused: bool,
    standbys: Arc<Standbys>,
}

impl OwnSession {
    pub async fn open(
        standbys: &Arc<Standbys>,
        wanted: Opening<'_>,
        cancel: &CancellationToken,
    ) -> Result<Self, Failure> {
        let Opening { launch, session: file, workflow, config } = wanted;
        // No other call works in the same worktree.
        let may_be_reused = workflow.is_some() && config.reuse_children && !launch.is_in_our_worktree();
        let child = match standbys.take(launch, workflow, &file, cancel).await {
            Some(idle) => idle,
            None => {
                let launch = if may_be_reused { launch.clone().with_any_tool() } else { launch.clone() };
                Idle::new(PiProcess::start_child(&launch, &file, cancel).await?, launch, 0)
            }
        };
        let workflow = workflow.map(str::to_owned);
        Ok(Self { child, wanted: launch.clone(), file, workflow, may_be_reused, standbys: Arc::clone(standbys) })
    }
}

#[async_trait]
impl ChildSession for OwnSession {
    fn profile(&self) -> Profile {
        self.child.process.profile()
    }

    fn collector(&mut self) -> &mut Collector<Answer> {
        self.child.process.collector()
    }

    fn send(&mut self, id: &str, command: &Command) {
        self.child.process.send(id, command);
    }

    fn answer_dialog(&mut self, id: &str, answer: Option<Value>) {
        self.child.process.answer_dialog(id, answer);
    }

    async fn next(&mut self) -> Event {
        self.child.process.next().await
    }

    fn take_stderr(&mut self) -> String {
        self.child.process.take_stderr()
    }

    async fn leftovers(&mut self) -> Vec<Process> {
        self.child.process.leftovers().await
    }

    async fn close(self: Box<Self>, closing: Closing) {
        let Self { mut child, wanted, file, workflow, may_be_reused, standbys } = *self;
        let takes_commands = child.process.profile.takes_commands;
        let is_reusable = closing == Closing::Clean && takes_commands && may_be_reused;
        // After a stop nothing may be left. And a child that could have shared says little about the next.
        let has_answered = matches!(closing, Closing::Clean | Closing::SparingLeftovers);
        let keeps_one =
            has_answered && takes_commands && wanted.hosting.keeps_one_ready && wanted.hosting.sharing.is_err();
        match workflow {
            Some(workflow) if is_reusable => {
                child.calls += 1;
                return standbys.reuse(child, workflow, &file).await;
            }
            None if keeps_one => standbys.keep_one(wanted),
            _ => {}
        }
        child.process.end(closing).await;
    }
}
