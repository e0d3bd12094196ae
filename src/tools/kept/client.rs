//! The visitor's side: finds the hosts that have kept runs, and asks them.

use std::fs;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use interprocess::local_socket::tokio::Stream;
use interprocess::local_socket::traits::tokio::Stream as _;
use interprocess::local_socket::{GenericFilePath, ToFsName};
use tokio::time::timeout;

use super::listener::remove;
use super::protocol::{Ask, Connection, KeptOrder, KeptReply, Notice, notice_folder};
use crate::catalogue::names::KnownRun;
use crate::error::{Result, refusal, refuse};
use crate::runs::Actor;
use crate::store::{AgentDir, Bound, Lock, blocking, read_json};

/// A host answers at once, unless it is first ending runs.
const PATIENCE: Duration = Duration::from_secs(30);
const LIST_PATIENCE: Duration = Duration::from_secs(5);

/// Clears away the notices of hosts that have died.
async fn notices(agent_dir: &AgentDir) -> Vec<Notice> {
    let folder = notice_folder(agent_dir);
    let read = |path: PathBuf| {
        let notice: Notice = read_json(&path, Bound::Record).ok()??;
        let is_stale = Lock::is_held(&path.with_extension("lock")).is_ok_and(|is_held| !is_held);
        if is_stale {
            remove(&path, &notice.address);
        }
        (!is_stale).then_some(notice)
    };
    blocking(move || {
        let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        files.filter(|path| path.extension().is_some_and(|it| it == "json")).filter_map(read).collect()
    })
    .await
}

async fn ask(notice: &Notice, ask: &Ask, patience: Duration) -> Result<(KeptReply, Connection)> {
    let exchange = async {
        let stream = Stream::connect(notice.address.as_path().to_fs_name::<GenericFilePath>()?).await?;
        let mut connection = Connection::checked(stream)?;
        connection.send(ask).await?;
        io::Result::Ok((connection.receive::<KeptReply>().await?, connection))
    };
    match timeout(patience, exchange).await.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())) {
        Ok((KeptReply { refusal: Some(cause), .. }, _)) => refuse!(Failed, "{cause}"),
        Ok(answered) => Ok(answered),
        Err(error) => Err(refusal!(Failed, "The host at {} does not answer: {error}.", notice.address.display())),
    }
}

/// Each host's kept runs, or the reason why it could not be asked.
async fn survey(agent_dir: &AgentDir) -> Vec<(Notice, Result<Vec<KnownRun>>)> {
    let visit = |notice: Notice| async move {
        let runs = ask(&notice, &Ask::Runs, LIST_PATIENCE).await.map(|(answer, _)| answer.runs);
        (notice, runs)
    };
    futures_util::future::join_all(notices(agent_dir).await.into_iter().map(visit)).await
}

/// Every kept run of this user with its children, and the errors of the hosts that did not answer.
pub async fn all_runs(agent_dir: &AgentDir) -> (Vec<KnownRun>, Vec<crate::error::Error>) {
    let (mut runs, mut errors) = (Vec::new(), Vec::new());
    for (_, answer) in survey(agent_dir).await {
        answer.map_or_else(|error| errors.push(error), |its_runs| runs.extend(its_runs));
    }
    (runs, errors)
}

async fn host_of(agent_dir: &AgentDir, id: &str) -> Option<Notice> {
    let has_run = |runs: &Vec<KnownRun>| runs.iter().any(|run| run.id == id);
    survey(agent_dir).await.into_iter().find(|(_, runs)| runs.as_ref().is_ok_and(has_run)).map(|(notice, _)| notice)
}

/// Whether a host says that this run is kept there, and going on.
pub async fn is_running(agent_dir: &AgentDir, id: &str) -> bool {
    host_of(agent_dir, id).await.is_some()
}

/// False when no host says that it has this run.
pub async fn order(agent_dir: &AgentDir, id: &str, order: KeptOrder, by: Actor) -> Result<bool> {
    let Some(notice) = host_of(agent_dir, id).await else { return Ok(false) };
    ask(&notice, &Ask::Order { id: id.to_owned(), order, by }, PATIENCE).await.map(|_| true)
}

/// A connection to a host that is keeping runs for this session and has no Pi, if it accepts the request.
pub async fn attach(agent_dir: &AgentDir, session: &str, request: &Ask) -> Option<Connection> {
    for notice in notices(agent_dir).await.iter().filter(|notice| notice.session == session) {
        match ask(notice, request, PATIENCE).await {
            Ok((_, connection)) => return Some(connection),
            Err(error) => tracing::debug!(%error, "a host with kept runs was not taken over"),
        }
    }
    None
}
