//! One child's session, in a worker of either kind.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::rescue::Rescue;
use super::seat::Seat;
use super::workers::Workers;
use crate::events::Collector;
use crate::pi::channel::Channel;
use crate::pi::launch::Launch;
use crate::pi::session::{ChildCommand, ChildEvent, ChildSession, Closing, Profile};
use crate::pi::start::{FailedStart, StartError, start_alone};
use crate::store::Answer;
use crate::tree::Process;

pub struct PooledSession {
    channel: Box<dyn Channel>,
    profile: Profile,
    /// For a session that began in a shared worker.
    rescue: Option<Rescue>,
    /// Where to keep a spare once this child has answered, and for what.
    successor: Option<(Arc<Workers>, Launch)>,
}

impl PooledSession {
    pub async fn shared(
        workers: &Workers,
        launch: &Launch,
        file: &Path,
        cancel: &CancellationToken,
    ) -> Result<Self, StartError> {
        let lease = workers.lease(launch);
        lease.count_call();
        let rescue = Rescue::new(launch, file).await;
        let (seat, profile) = Seat::open(lease, launch, Some(file), cancel).await?;
        Ok(Self { channel: Box::new(seat), profile, rescue: Some(rescue), successor: None })
    }

    pub async fn alone(
        workers: &Workers,
        launch: &Launch,
        file: &Path,
        cancel: &CancellationToken,
    ) -> Result<Self, FailedStart> {
        let (process, profile) = start_alone(launch, Some(file), workers.take_spare(launch), cancel).await?;
        Ok(Self { channel: Box::new(process), profile, rescue: None, successor: None })
    }

    pub fn leave_a_spare(&mut self, workers: &Arc<Workers>, launch: &Launch) {
        self.successor = Some((Arc::clone(workers), launch.clone()));
    }
}

#[async_trait]
impl ChildSession for PooledSession {
    fn profile(&self) -> Profile {
        self.profile.clone()
    }

    fn collector(&mut self) -> &mut Collector<Answer> {
        &mut self.channel.rpc().collector
    }

    fn send(&mut self, id: &str, command: &ChildCommand) {
        match &mut self.rescue {
            Some(rescue) => rescue.send(&mut *self.channel, id, command),
            None => self.channel.rpc().command(id, command),
        }
    }

    fn answer_dialog(&mut self, id: &str, answer: Option<Value>) {
        self.channel.rpc().answer_dialog(id, answer);
    }

    async fn next(&mut self) -> ChildEvent {
        match &mut self.rescue {
            Some(rescue) => rescue.next(&mut self.channel).await,
            None => self.channel.next().await,
        }
    }

    fn take_stderr(&mut self) -> String {
        self.channel.take_stderr()
    }

    async fn leftovers(&mut self) -> Vec<Process> {
        self.channel.leftovers().await
    }

    async fn close(self: Box<Self>, closing: Closing) {
        // After a stop nothing may be left.
        if let (Some((workers, launch)), Closing::Clean | Closing::SparingLeftovers) = (self.successor, closing) {
            workers.keep_a_spare(launch);
        }
        drop(self.rescue);
        self.channel.close(closing).await;
    }
}
