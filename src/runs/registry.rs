//! The list of what is running, and the owner's side of each run.

use std::mem;
use std::ops::Deref;
use std::path::PathBuf;

use tokio::sync::watch;
use tokio::time::Instant;
use tracing::Span;

use super::handle::{Handle, NewRun};
use super::state::{Actor, Outcome, State};
use crate::events::Activity;
use crate::model::Thinking;

#[derive(Clone, Default)]
pub struct Registry(watch::Sender<Runs>);

#[derive(Default)]
struct Runs {
    /// Oldest first.
    running: Vec<Handle>,
    is_shutting_down: bool,
}

/// The owner's side of a run. One that is dropped without an outcome, as in a panic, has failed.
#[must_use]
pub struct Run {
    handle: Handle,
    registry: Registry,
    span: Span,
}

impl Registry {
    pub fn register(&self, new: NewRun) -> Run {
        let handle = Handle::new(new);
        let span = tracing::info_span!("run", id = handle.id(), workflow = handle.parent().map(Handle::id));
        if self.0.borrow().is_shutting_down {
            handle.interrupt();
        }
        self.0.send_modify(|runs| runs.running.push(handle.clone()));
        Run { handle, registry: self.clone(), span }
    }

    /// Oldest first, with the children of workflows.
    pub fn running(&self) -> Vec<Handle> {
        self.0.borrow().running.clone()
    }

    pub fn find_running(&self, id: &str) -> Option<Handle> {
        self.0.borrow().running.iter().find(|run| run.id() == id).cloned()
    }

    /// Asks `holds` again whenever a run joins or leaves the list.
    pub async fn until(&self, mut holds: impl FnMut(&[Handle]) -> bool) {
        // It fails only when the sender is gone, and that is `self`.
        let _ = self.0.subscribe().wait_for(|runs| holds(&runs.running)).await;
    }

    /// Stops every run, and each that is registered later.
    pub fn shut_down(&self) {
        self.0.send_modify(|runs| runs.is_shutting_down = true);
        self.running().iter().for_each(Handle::interrupt);
    }
}

impl Run {
    /// For the task that carries the run out.
    pub fn span(&self) -> Span {
        self.span.clone()
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// An ended run stays ended.
    pub fn enter(&self, state: State) {
        self.shared().send_if_modified(|shared| {
            if matches!(shared.live.state, State::Ended(_)) || shared.live.state == state {
                return false;
            }
            tracing::debug!(parent: &self.span, ?state, "entered");
            shared.live.state = state;
            let started = *shared.started.get_or_insert_with(Instant::now);
            if let State::Ended(_) = state {
                shared.live.elapsed = started.elapsed();
                shared.started = None;
                shared.is_inbox_closed = true;
            }
            true
        });
    }

    pub fn end(&self, outcome: Outcome) {
        self.enter(State::Ended(outcome));
    }

    pub fn assign(&self, session: PathBuf, model: Option<String>, thinking: Option<Thinking>) {
        self.shared().send_modify(|shared| {
            shared.live.session = Some(session);
            shared.live.model = model;
            shared.live.thinking = thinking;
        });
    }

    pub fn change_model(&self, model: String) {
        self.shared().send_modify(|shared| shared.live.model = Some(model));
    }

    /// Waits until the person wants a command ended, and gives the id of its call. Cancel-safe.
    pub async fn command_to_end(&self) -> String {
        self.until_shared(|shared| !shared.commands_to_end.is_empty()).await;
        let mut call = None;
        self.shared().send_modify(|shared| call = shared.commands_to_end.pop());
        call.unwrap_or_default()
    }

    /// Wakes nobody: those who draw progress look at their own pace.
    pub fn show(&self, activity: &Activity, waiting_for: Option<String>, queued_messages: usize) {
        self.shared().send_if_modified(|shared| {
            shared.live.activity.clone_from(activity);
            shared.live.waiting_for = waiting_for;
            shared.live.queued_messages = queued_messages;
            false
        });
    }

    /// Waits until there is steering to take.
    pub async fn steered(&self) {
        self.until_shared(|shared| !shared.inbox.is_empty()).await;
    }

    pub fn take_steering(&self) -> Vec<(Actor, String)> {
        let mut messages = Vec::new();
        self.shared().send_if_modified(|shared| {
            messages = mem::take(&mut shared.inbox);
            false
        });
        messages
    }

    /// From here on, a message is refused.
    pub fn close_inbox(&self) {
        self.shared().send_modify(|shared| shared.is_inbox_closed = true);
    }
}

impl Deref for Run {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.handle
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.end(Outcome::Failed);
        self.registry.0.send_modify(|runs| runs.running.retain(|run| !run.is(&self.handle)));
        self.shared().send_modify(|shared| shared.is_released = true);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use futures_util::FutureExt;

    use super::*;
    use crate::runs::{Describe, Detail, Kind, RunRecord, Status, Stop, Waiter};

    struct Undescribed;

    impl Describe for Undescribed {
        fn describe(&self, _: Detail) -> RunRecord {
            RunRecord::default()
        }
    }

    fn register(registry: &Registry, kind: Kind, parent: Option<&Run>, waiter: Waiter) -> Run {
        let parent = parent.map(Run::handle);
        registry.register(NewRun { id: crate::store::new_id(), kind, label: None, name: "a".into(), parent, waiter })
    }

    #[test]
    fn the_first_cause_of_a_stop_counts_and_children_stop_with_their_workflow() {
        let registry = Registry::default();
        let workflow = register(&registry, Kind::Workflow(Arc::new(Undescribed)), None, Waiter::Foreground);
        let [first, second] = [(); 2].map(|()| register(&registry, Kind::Child, Some(&workflow), Waiter::Foreground));
        first.stop(Stop::Person);
        assert_eq!((workflow.stop_cause(), second.stop_cause()), (None, None));
        workflow.stop(Stop::Model);
        second.stop(Stop::Person);
        assert_eq!((first.stop_cause(), second.stop_cause()), (Some(Stop::Person), Some(Stop::Parent)));
    }

    #[test]
    fn a_shutdown_interrupts_what_is_picked_up_later() {
        let registry = Registry::default();
        let call = register(&registry, Kind::Child, None, Waiter::Foreground);
        registry.shut_down();
        let late = register(&registry, Kind::Child, None, Waiter::Background);
        let status = |run: &Run| Outcome::Stopped(run.stop_cause().unwrap()).status();
        assert_eq!((status(&call), status(&late)), (Status::Aborted, Status::Interrupted));
    }

    #[test]
    fn a_run_is_waited_for_until_its_owner_lets_go_and_then_takes_no_message() {
        let registry = Registry::default();
        let run = register(&registry, Kind::Child, None, Waiter::Foreground);
        let handle = run.handle();
        run.end(Outcome::Done);
        assert_eq!(handle.ended().now_or_never(), None);
        drop(run);
        assert_eq!(handle.ended().now_or_never(), Some(()));
        assert!(registry.running().is_empty() && handle.steer("late".into(), Actor::Model).is_err());
        assert_eq!(handle.live_state().state, State::Ended(Outcome::Done));
    }
}
