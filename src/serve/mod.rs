//! The host as the extension sees it: requests in, replies and news out, one JSON line each.
//!
//! Every request is a task of its own, and gets exactly one reply. The host ends when its stdin
//! does, once every child has ended. Only this module knows the wire format.

mod control;
mod delegation;
mod dialogs;
mod news;
mod server;
mod turn;
mod wire;
mod workflow;

use std::sync::Arc;

use futures_util::StreamExt;
use tokio::io::{AsyncWriteExt, stdin, stdout};
use tokio::sync::mpsc;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::sync::CancellationToken;

use self::server::Server;
use self::wire::{Inbound, MAX_LINE_BYTES, Outbound};
use crate::error::{Result, refusal, refuse};
use crate::signals::cancel_on_request_to_end;
use crate::store::AgentDir;
use crate::subagent::Host;
use crate::text::one_line;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// A parent that stops reading makes senders wait. Children are drained all the same.
const WAITING_LINES: usize = 4;

#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    extension_version: String,
    /// Report what is running, several times a second
    #[arg(long)]
    live: bool,
}

#[derive(Clone)]
struct Outbox(mpsc::Sender<Outbound>);

impl Outbox {
    /// With the parent gone there is nobody to tell, and the end of stdin is about to say so.
    async fn send(&self, message: Outbound) {
        let _ = self.0.send(message).await;
    }
}

pub async fn serve(args: &Args, agent_dir: &AgentDir) -> Result<()> {
    if args.extension_version != VERSION {
        let extension = one_line(&args.extension_version, 40);
        refuse!(
            "The pi-subagent-host extension is version {extension}, and its binary is {VERSION}. Make them the \
             same: in a checkout run `cargo build --release`, then /reload."
        );
    }
    let (lines, outgoing) = mpsc::channel(WAITING_LINES);
    let (questions, asked) = mpsc::channel(1);
    let server = Arc::new(Server::new(Host::new(agent_dir.clone(), Some(questions)), Outbox(lines)));
    let (stop, stopped) = (CancellationToken::new(), CancellationToken::new());
    cancel_on_request_to_end(&stop);

    let serving = async {
        let result = tokio::select! {
            result = read_requests(&server) => result,
            () = stop.cancelled() => Ok(()),
            () = server.dialogs.relay(asked, &server.outbox) => Ok(()),
            never = news::of_endings(&server) => match never {},
            never = news::of_live_runs(&server), if args.live => match never {},
        };
        server.shut_down().await;
        stopped.cancel();
        result
    };
    tokio::join!(serving, write_lines(outgoing, &stopped)).0
}

async fn read_requests(server: &Arc<Server>) -> Result<()> {
    let mut lines = FramedRead::new(stdin(), LinesCodec::new_with_max_length(MAX_LINE_BYTES));
    while let Some(line) = lines.next().await {
        let unreadable = |cause: &dyn std::error::Error| refusal!("The extension's request cannot be read: {cause}.");
        let line = line.map_err(|error| unreadable(&error))?;
        let Inbound { id, request } = serde_json::from_str(&line).map_err(|error| unreadable(&error))?;
        server.accept(id, serde_json::from_str(request.get()).map_err(|error| unreadable(&error)));
    }
    Ok(())
}

/// Returns when nothing more can come, or nobody reads.
async fn write_lines(mut outgoing: mpsc::Receiver<Outbound>, stopped: &CancellationToken) {
    let mut stdout = stdout();
    loop {
        let message = tokio::select! {
            biased;
            Some(message) = outgoing.recv() => message,
            () = stopped.cancelled() => return,
        };
        // Only a path that is not Unicode fails, and only in news: replies are values by now.
        let Ok(mut line) = serde_json::to_vec(&message) else { continue };
        line.push(b'\n');
        if stdout.write_all(&line).await.and(stdout.flush().await).is_err() {
            return;
        }
    }
}
