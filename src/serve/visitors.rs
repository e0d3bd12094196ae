//! Answers those who connect while a run is kept: a shell, another host, or the session's next Pi.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::timeout;

use super::VERSION;
use super::lines::Attachment;
use crate::catalogue::names::KnownRun;
use crate::child::Task;
use crate::error::{Result, refusal, refuse};
use crate::runs::{Handle, Stop, Waiter};
use crate::tools::Tools;
use crate::tools::kept::{Ask, Connection, KeptOrder, KeptReply};

/// A Pi that has just gone takes this long at most to have its other runs ended.
const HANDOVER_PATIENCE: Duration = Duration::from_secs(4);

/// Where a visitor becomes the host's Pi. It holds a sender only while the host has none.
#[derive(Default)]
pub struct Arrivals(watch::Sender<Option<oneshot::Sender<Attachment>>>);

impl Arrivals {
    pub async fn next(&self) -> Attachment {
        loop {
            let (vacancy, arrival) = oneshot::channel();
            self.0.send_replace(Some(vacancy));
            if let Ok(pi) = arrival.await {
                return pi;
            }
        }
    }

    async fn take_vacancy(&self) -> Option<oneshot::Sender<Attachment>> {
        let _ = timeout(HANDOVER_PATIENCE, self.0.subscribe().wait_for(Option::is_some)).await;
        self.0.send_replace(None).filter(|vacancy| !vacancy.is_closed())
    }
}

pub async fn receive(mut connections: mpsc::Receiver<Connection>, tools: &Tools, arrivals: &Arrivals) -> Infallible {
    let mut visits = FuturesUnordered::new();
    loop {
        tokio::select! {
            Some(connection) = connections.recv() => visits.push(visit(connection, tools, arrivals)),
            Some(ended) = visits.next() => if let Err(error) = ended {
                tracing::debug!(%error, "a visitor left early");
            },
        }
    }
}

async fn visit(mut connection: Connection, tools: &Tools, arrivals: &Arrivals) -> io::Result<()> {
    let answer = match connection.receive().await {
        Ok(Ask::Runs) => Ok(kept_runs(tools).iter().rev().map(KnownRun::from).collect()),
        Ok(Ask::Order { id, order, by }) => obey(tools, &id, order, by).await.map(|()| Vec::new()),
        Ok(Ask::Attach { version, live }) if version == VERSION => match arrivals.take_vacancy().await {
            Some(vacancy) => {
                connection.send(&KeptReply::default()).await?;
                let _ = vacancy.send(Attachment { connection, wants_live_view: live });
                return Ok(());
            }
            None => Err(refusal!(Busy, "Another Pi has this session open.")),
        },
        Ok(Ask::Attach { .. }) | Err(_) => {
            Err(refusal!(Unsupported, "That host is version {VERSION}, and cannot do this."))
        }
    };
    let refused = |error: crate::error::Error| KeptReply { refusal: Some(error.to_string()), ..KeptReply::default() };
    connection.send(&answer.map_or_else(refused, |runs| KeptReply { runs, refusal: None })).await
}

/// With the children of kept workflows.
fn kept_runs(tools: &Tools) -> Vec<Handle> {
    let mut runs = tools.host.runs.running();
    runs.retain(|run| run.parent().unwrap_or(run).waiter() == Waiter::Kept);
    runs
}

async fn obey(tools: &Tools, id: &str, order: KeptOrder, by: crate::runs::Actor) -> Result<()> {
    let Some(run) = kept_runs(tools).into_iter().find(|run| run.id() == id) else {
        refuse!(NotFound, "That run has ended.")
    };
    match order {
        KeptOrder::Steer { message } => run.steer(Task::new(message, "message")?.into_string(), by),
        KeptOrder::Stop => {
            run.stop(Stop::from(by));
            run.ended().await;
            Ok(())
        }
    }
}
