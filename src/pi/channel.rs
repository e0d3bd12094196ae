//! The way to one session, wherever it runs.

use async_trait::async_trait;

use super::rpc::Rpc;
use super::session::{ChildEvent, Closing};
use crate::tree::Process;

/// What it has in common with [`super::ChildSession`] is documented there.
#[async_trait]
pub trait Channel: Send {
    fn rpc(&mut self) -> &mut Rpc;

    async fn next(&mut self) -> ChildEvent;

    /// Once it has gone: whether that was the end of a worker that it shared, and none of its own doing.
    fn has_lost_its_worker(&self) -> bool;

    fn take_stderr(&mut self) -> String;

    async fn leftovers(&mut self) -> Vec<Process>;

    async fn close(self: Box<Self>, closing: Closing);
}
