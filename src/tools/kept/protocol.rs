//! The notice that a host posts, and the lines that are sent over its socket.

use std::io;
use std::path::PathBuf;
use std::pin::Pin;

use interprocess::local_socket::tokio::Stream;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::catalogue::names::KnownRun;
use crate::runs::Actor;
use crate::store::AgentDir;
use crate::tree::json_lines::{self, Reader};

/// Room for the longest task, or script and arguments, with every character escaped.
pub const MAX_LINE_BYTES: usize = 64 * 1024 * 1024;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Notice {
    pub address: PathBuf,
    /// The id of the parent session.
    pub session: String,
}

pub(super) fn notice_folder(agent_dir: &AgentDir) -> PathBuf {
    agent_dir.own().join("hosts")
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "ask", rename_all = "camelCase")]
pub enum Ask {
    /// The kept runs and their children.
    Runs,
    Order {
        id: String,
        order: KeptOrder,
        by: Actor,
    },
    /// Makes the visitor this host's Pi. From the answer on, the socket carries the extension's own lines.
    Attach {
        version: String,
        live: bool,
    },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum KeptOrder {
    /// Answered once the run has ended.
    Stop,
    Steer {
        message: String,
    },
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct KeptReply {
    pub refusal: Option<String>,
    pub runs: Vec<KnownRun>,
}

pub type SocketInput = Reader<Pin<Box<dyn AsyncRead + Send>>>;
pub type SocketOutput = Pin<Box<dyn AsyncWrite + Send>>;

/// JSON lines to and from another process of this user.
pub struct Connection {
    pub input: SocketInput,
    pub output: SocketOutput,
}

impl Connection {
    pub fn over(input: impl AsyncRead + Send + 'static, output: impl AsyncWrite + Send + 'static) -> Self {
        Self { input: Reader::with_limit(Box::pin(input), MAX_LINE_BYTES), output: Box::pin(output) }
    }

    /// Refuses a socket whose other end belongs to another user.
    pub(super) fn checked(stream: Stream) -> io::Result<Self> {
        #[cfg(unix)]
        {
            use interprocess::local_socket::traits::StreamCommon;
            if stream.peer_creds()?.euid() != Some(rustix::process::geteuid().as_raw()) {
                return Err(io::ErrorKind::PermissionDenied.into());
            }
        }
        let (input, output) = tokio::io::split(stream);
        Ok(Self::over(input, output))
    }

    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        json_lines::write(&mut self.output, message).await
    }

    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        self.input.next().await.unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What a host of any version must understand.
    #[test]
    fn format_1_is_still_read_and_written() {
        let fixture = include_str!("../../../fixtures/delivery-kept-1.jsonl");
        let [notice, asks @ .., answer] = &fixture.lines().collect::<Vec<_>>()[..] else { panic!("a short fixture") };
        fn assert_kept<T: Serialize + DeserializeOwned>(line: &str) {
            assert_eq!(serde_json::to_string(&serde_json::from_str::<T>(line).unwrap()).unwrap(), line);
        }
        assert_kept::<Notice>(notice);
        asks.iter().for_each(|ask| assert_kept::<Ask>(ask));
        assert_kept::<KeptReply>(answer);
    }
}
