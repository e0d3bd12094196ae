//! The host as the extension sees it: requests in, replies and news out, one JSON line each.
//!
//! 1. If another host is keeping runs for this session, this process only relays its Pi's lines to that one.
//! 2. Otherwise it serves its Pi. Every request is a task of its own, and gets exactly one reply.
//! 3. When the Pi goes, every run that is not kept ends. With none kept, so does the host.
//! 4. Otherwise it waits for its kept runs to end, or for the session's next Pi, and goes on at step 2.
//!
//! Only this module knows the format of those lines.

mod dialogs;
mod inspector;
mod lines;
mod news;
mod server;
mod visitors;
mod wire;

use std::io;
use std::sync::Arc;

use futures_util::future::join_all;
use tokio::io::{AsyncWriteExt, stdin, stdout};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use self::lines::{Attachment, Outbox};
use self::server::Server;
use self::visitors::Arrivals;
use self::wire::Outbound;
use crate::child::{Host, Question};
use crate::error::{Result, refusal, refuse};
use crate::runs::{Handle, Waiter};
use crate::signals::cancel_on_request_to_end;
use crate::store::AgentDir;
use crate::text::one_line;
use crate::tools::Tools;
use crate::tools::kept::{self, Ask, Connection};
use crate::tools::models::Declarations;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    extension_version: String,
    /// The id of the parent's session
    #[arg(long, default_value = "")]
    session: String,
    /// Report what is running, several times a second
    #[arg(long)]
    live: bool,
}

pub async fn serve(Args { extension_version, session, live }: Args, agent_dir: &AgentDir) -> Result<()> {
    if extension_version != VERSION {
        let extension = one_line(&extension_version, 40);
        refuse!(
            Unsupported,
            "The pi-subagent-host extension is version {extension}, and its binary is {VERSION}. Make them the \
             same: in a checkout run `cargo build --release`, then /reload."
        );
    }
    let mut connection = Connection::over(stdin(), stdout());
    // This ends a line that a wrapper script may have left open, which would swallow the first reply.
    let _ = connection.output.write_all(b"\n").await;
    if let Some(host) = kept::attach(agent_dir, &session, &Ask::Attach { version: extension_version, live }).await {
        lines::relay(connection, host).await;
        return Ok(());
    }

    let (questions, mut asked) = mpsc::channel(1);
    let (connections, visitors) = mpsc::channel(1);
    let tools = Tools::new(Host::new(agent_dir.clone(), Some(questions)), session, connections);
    let (stop, arrivals) = (CancellationToken::new(), Arrivals::default());
    cancel_on_request_to_end(&stop);
    let serving = async {
        let mut result = attend(Attachment { connection, wants_live_view: live }, &tools, &mut asked, &stop).await;
        while let Some(Some(next)) = stop.run_until_cancelled(next_pi(&tools, &arrivals, &mut asked)).await {
            result = attend(next, &tools, &mut asked, &stop).await;
        }
        tools.host.shut_down().await;
        result
    };
    tokio::select! {
        result = serving => result,
        never = visitors::receive(visitors, &tools, &arrivals) => match never {},
    }
}

/// Serves one Pi until it goes, and then until all its runs but the kept ones have ended.
async fn attend(
    pi: Attachment,
    tools: &Arc<Tools>,
    asked: &mut mpsc::Receiver<Question>,
    stop: &CancellationToken,
) -> Result<()> {
    let Attachment { connection: Connection { input, output }, wants_live_view } = pi;
    let (outbox, writing) = Outbox::writing_to(output);
    let serving = async move {
        tools.pi_has_come();
        let server = Arc::new(Server::new(Arc::clone(tools), outbox));
        let announcements = tools.host.announcements.listen();
        let result = tokio::select! {
            result = lines::read_requests(input, |id, request| server.accept(id, request)) => result,
            () = stop.cancelled() => Ok(()),
            () = server.dialogs.relay(asked, &server.outbox) => Ok(()),
            () = news::of_wanted_keys(tools.host.command_keys.requests(), &server.outbox) => Ok(()),
            () = news::of_children(announcements, &server.outbox) => Ok(()),
            never = news::of_ended_runs(tools, &server.outbox) => match never {},
            never = news::of_live_runs(&tools.host, &server.outbox), if wants_live_view => match never {},
        };
        tokio::join!(biased; tools.pi_has_gone(), server.cancel_requests());
        // A request that was under way may have started one more.
        tools.pi_has_gone().await;
        if !stop.is_cancelled() && !tools.runs_of(Waiter::Kept).is_empty() {
            server.outbox.send(Outbound::Staying).await;
        }
        result
    };
    tokio::join!(serving, writing).0
}

/// `None` when the kept runs have ended first. With nobody there, every dialog is cancelled.
async fn next_pi(tools: &Tools, arrivals: &Arrivals, asked: &mut mpsc::Receiver<Question>) -> Option<Attachment> {
    let kept = tools.runs_of(Waiter::Kept);
    let cancel_dialogs = async { while asked.recv().await.is_some() {} };
    tokio::select! {
        biased;
        _ = join_all(kept.iter().map(Handle::ended)) => None,
        pi = arrivals.next() => Some(pi),
        () = cancel_dialogs => None,
    }
}

/// Reads the parent's snapshot from stdin, and returns the line that the extension expects.
pub fn declarations(agent_dir: &AgentDir) -> Result<String> {
    let unreadable = |error| refusal!(Invalid, "The extension's request cannot be read: {error}.");
    let parent = serde_json::from_reader(io::stdin().lock()).map_err(unreadable)?;
    let declarations = Declarations::load(agent_dir, &parent);
    serde_json::to_string(&declarations).map_err(unreadable)
}
