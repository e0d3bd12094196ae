//! The host's side: a socket and its notice, which exist only while somebody holds them.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use interprocess::local_socket::tokio::Listener as LocalListener;
use interprocess::local_socket::traits::tokio::Listener as _;
use interprocess::local_socket::{GenericFilePath, ListenerOptions, ToFsName};
use tokio::sync::{Mutex, mpsc};
use tokio_util::task::AbortOnDropHandle;

use super::protocol::{Connection, Notice, notice_folder};
use crate::error::{Result, refusal};
use crate::store::{AgentDir, Lock, blocking, create_private_dir, new_id, write_json};

/// After a failed accept, such as with no file descriptor left.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub struct Listener {
    agent_dir: AgentDir,
    session: String,
    connections: mpsc::Sender<Connection>,
    open: Mutex<Weak<Socket>>,
}

/// Dropping it removes its files, which blocks.
pub struct Socket {
    notice_path: PathBuf,
    address: PathBuf,
    lock: Option<Lock>,
    accepting: Option<AbortOnDropHandle<()>>,
}

impl Listener {
    pub fn new(agent_dir: AgentDir, session: String, connections: mpsc::Sender<Connection>) -> Self {
        Self { agent_dir, session, connections, open: Mutex::default() }
    }

    /// The host listens until the last holder has dropped the result.
    pub async fn listen(&self) -> Result<Arc<Socket>> {
        let mut open = self.open.lock().await;
        if let Some(socket) = open.upgrade() {
            return Ok(socket);
        }
        let (folder, session, connections) =
            (notice_folder(&self.agent_dir), self.session.clone(), self.connections.clone());
        let socket = Arc::new(blocking(move || Socket::open(&folder, session, connections)).await?);
        *open = Arc::downgrade(&socket);
        Ok(socket)
    }
}

impl Socket {
    fn open(folder: &Path, session: String, connections: mpsc::Sender<Connection>) -> Result<Self> {
        create_private_dir(folder)?;
        let notice_path = folder.join(format!("{}.json", new_id()));
        let mut socket = Self { notice_path, address: new_address()?, lock: None, accepting: None };
        socket.lock = Lock::try_take(&socket.notice_path.with_extension("lock"))?;
        let name = socket.address.as_path().to_fs_name::<GenericFilePath>();
        let listener = name.and_then(|name| ListenerOptions::new().name(name).reclaim_name(false).create_tokio());
        let listener = listener.map_err(|error| {
            refusal!(
                Failed,
                "Could not listen at {}: {error}. Set TMPDIR to a short local path.",
                socket.address.display()
            )
        })?;
        socket.accepting = Some(AbortOnDropHandle::new(tokio::spawn(accept(listener, connections))));
        write_json(&socket.notice_path, &Notice { address: socket.address.clone(), session })?;
        Ok(socket)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.lock = None;
        remove(&self.notice_path, &self.address);
    }
}

/// Not in the agent folder, whose path may be too long for a socket and may lie on a network drive.
#[cfg(unix)]
fn new_address() -> Result<PathBuf> {
    use crate::error::FileContext;

    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("pi-subagent-").permissions(private).tempdir();
    Ok(folder.during("create a folder in", &std::env::temp_dir())?.keep().join("socket"))
}

/// By default only its creator may write to a named pipe, and only from this machine.
#[cfg(windows)]
#[expect(clippy::unnecessary_wraps, reason = "it can fail on Unix")]
fn new_address() -> Result<PathBuf> {
    Ok(format!(r"\\.\pipe\pi-subagent-{}", uuid::Uuid::new_v4().simple()).into())
}

/// What cannot be removed now is found stale by the next visitor.
pub(super) fn remove(notice_path: &Path, address: &Path) {
    #[cfg(unix)]
    if address.symlink_metadata().map_or(true, |file| std::os::unix::fs::FileTypeExt::is_socket(&file.file_type())) {
        let _ = fs::remove_file(address);
        let _ = address.parent().map(fs::remove_dir);
    }
    #[cfg(windows)]
    let _ = address;
    let _ = fs::remove_file(notice_path);
    let _ = fs::remove_file(notice_path.with_extension("lock"));
}

async fn accept(listener: LocalListener, connections: mpsc::Sender<Connection>) {
    loop {
        match listener.accept().await.and_then(Connection::checked) {
            Ok(connection) => drop(connections.send(connection).await),
            Err(error) => {
                tracing::warn!(%error, "a visitor was turned away");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}
