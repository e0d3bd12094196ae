//! What the host and a keeper say on their socket: one line of JSON each.

use std::io;
use std::marker::PhantomData;
use std::os::unix::net;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

use super::tag::Tag;
use crate::tree::json_lines::{self, Reader};
use crate::tree::{Exit, Process};

/// Tells a keeper which of its descriptors is the socket.
pub const SOCKET_VARIABLE: &str = "PI_SUBAGENT_KEEPER_SOCKET";

#[derive(Debug, Serialize, Deserialize)]
pub enum KeeperRequest {
    Leftovers,
    Memory,
    Release(Release),
    RemoveAtEnd(PathBuf),
    End { spare_leftovers: bool },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum KeeperReport {
    Leftovers(Vec<Process>),
    Memory(u64),
    Exited(Exit),
    /// The last report of a keeper that has done its whole job.
    Ended,
}

/// The leftovers of one session of a worker, which outlive the tree.
#[derive(Debug, Serialize, Deserialize)]
pub enum Release {
    Tagged(Tag),
    Tracked { marker: String, leftovers: Vec<Process> },
}

pub fn open<S, R>(socket: net::UnixStream) -> io::Result<(Sender<S>, Receiver<R>)> {
    socket.set_nonblocking(true)?;
    let (reader, writer) = UnixStream::from_std(socket)?.into_split();
    Ok((Sender(writer, PhantomData), Receiver(Reader::new(reader), PhantomData)))
}

/// Dropping it ends the other side's [`Receiver`].
#[derive(Debug)]
pub struct Sender<T>(OwnedWriteHalf, PhantomData<T>);

impl<T: Serialize> Sender<T> {
    /// A failure means that the other side is gone, which each side learns from its [`Receiver`].
    pub async fn send(&mut self, message: T) {
        let _ = json_lines::write(&mut self.0, &message).await;
    }
}

#[derive(Debug)]
pub struct Receiver<T>(Reader<OwnedReadHalf>, PhantomData<T>);

impl<T: DeserializeOwned> Receiver<T> {
    /// `None` when the other side is gone or makes no sense. Cancel-safe.
    pub async fn receive(&mut self) -> Option<T> {
        self.0.next().await?.ok()
    }
}
