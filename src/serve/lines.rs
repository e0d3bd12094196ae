//! The JSON lines between a Pi and its host, over pipes or a socket.

use serde_json::value::RawValue;
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;

use super::wire::{Inbound, Outbound, Request};
use crate::error::{Result, refusal};
use crate::tools::kept::{Connection, SocketInput, SocketOutput};
use crate::tree::json_lines;

/// A parent that stops reading makes senders wait. Children are drained all the same.
const WAITING_LINES: usize = 4;

/// The extension at the other end.
pub struct Attachment {
    pub connection: Connection,
    pub wants_live_view: bool,
}

pub struct Outbox(mpsc::Sender<Outbound>);

impl Outbox {
    /// The future writes until the outbox is dropped, or nobody reads.
    pub fn writing_to(mut output: SocketOutput) -> (Self, impl Future<Output = ()>) {
        let (sender, mut outgoing) = mpsc::channel(WAITING_LINES);
        let writing = async move {
            while let Some(message) = outgoing.recv().await {
                // Only a path that is not Unicode fails, and only in news: replies are values by now.
                let Ok(line) = json_lines::encode(&message) else { continue };
                if output.write_all(&line).await.and(output.flush().await).is_err() {
                    return;
                }
            }
        };
        (Self(sender), writing)
    }

    /// With the parent gone there is nobody to tell, and the end of its requests is about to say so.
    pub async fn send(&self, message: Outbound) {
        let _ = self.0.send(message).await;
    }
}

/// A line of `null` ends the requests too, since not every kind of socket can be closed in one direction.
pub async fn read_requests(mut input: SocketInput, accept: impl Fn(u64, Result<Request>)) -> Result<()> {
    let unreadable =
        |cause: &dyn std::error::Error| refusal!(Invalid, "The extension's request cannot be read: {cause}.");
    while let Some(Inbound { id, request }) = input.next().await.transpose().map_err(|it| unreadable(&it))?.flatten() {
        accept(id, serde_json::from_str(request.get()).map_err(|error| unreadable(&error)));
    }
    Ok(())
}

/// Carries a Pi's lines to and from another host, until that one lets go.
pub async fn relay(mut pi: Connection, mut host: Connection) {
    let requests = async {
        forward(&mut pi.input, &mut host.output).await;
        let _ = json_lines::write(&mut host.output, &()).await;
        std::future::pending().await
    };
    tokio::select! {
        () = requests => {}
        () = forward(&mut host.input, &mut pi.output) => {}
    }
}

async fn forward(from: &mut SocketInput, to: &mut SocketOutput) {
    while let Some(Ok(line)) = from.next::<Box<RawValue>>().await
        && json_lines::write(to, &line).await.is_ok()
    {}
}
