//! Pi's RPC protocol over a pair of streams: a process's pipes, or a worker's socket.
//!
//! Every wait goes through [`Rpc::next`], which both writes what is queued and reads. So neither side can
//! block the other.

use std::collections::VecDeque;
use std::future::pending;
use std::io;

use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::session::{ChildCommand, ChildEvent};
use crate::events::Collector;
use crate::settings::config::Config;
use crate::store::Answer;
use crate::tree::json_lines;

/// What a pipe holds on Linux.
const READ_BYTES: usize = 64 * 1024;

pub struct Rpc {
    pub collector: Collector<Answer>,
    input: Option<Box<dyn AsyncWrite + Send + Sync + Unpin>>,
    unsent: VecDeque<u8>,
    output: Outlet,
    requests_sent: u64,
}

impl Rpc {
    pub fn new(
        input: impl AsyncWrite + Send + Sync + Unpin + 'static,
        output: impl AsyncRead + Send + Sync + Unpin + 'static,
    ) -> Self {
        let mut collector = Collector::default();
        // Responses are read with the default limit, whatever is set for a task's events.
        collector.begin(Config::default().event_bytes, 0);
        Self {
            collector,
            input: Some(Box::new(input)),
            unsent: VecDeque::new(),
            output: Outlet::new(output),
            requests_sent: 0,
        }
    }

    /// `None` once the output has ended. Cancel-safe.
    pub async fn next(&mut self) -> Option<ChildEvent> {
        loop {
            if let Some(signal) = self.collector.signals.pop_front() {
                return Some(ChildEvent::Signal(signal));
            }
            if self.output.is_closed() {
                return None;
            }
            tokio::select! {
                output = self.output.read() => {
                    self.collector.feed(output);
                    return Some(ChildEvent::Output);
                }
                written = write_some(&mut self.input, &self.unsent) => self.forget_written(written),
            }
        }
    }

    fn forget_written(&mut self, written: io::Result<usize>) {
        // A child that no longer reads is ending, and its exit will say why.
        self.unsent.drain(..written.unwrap_or(self.unsent.len()));
        if self.unsent.is_empty() {
            self.unsent = VecDeque::new();
        }
    }

    pub fn send(&mut self, message: &Value) {
        self.unsent.extend(json_lines::encode(message).expect("a JSON value can be written"));
    }

    /// Returns the id that the response will carry.
    pub fn request(&mut self, mut command: Value) -> String {
        self.requests_sent += 1;
        let id = self.requests_sent.to_string();
        command["id"] = json!(id);
        self.send(&command);
        id
    }

    /// The response will carry `id`.
    pub fn command(&mut self, id: &str, command: &ChildCommand) {
        self.send(&command.to_rpc(id));
    }

    pub fn close_input(&mut self) {
        self.input = None;
    }

    /// `None` cancels the dialog.
    pub fn answer_dialog(&mut self, id: &str, answer: Option<Value>) {
        let (key, value) = match answer {
            Some(confirmed @ Value::Bool(_)) => ("confirmed", confirmed),
            Some(value) => ("value", value),
            None => ("cancelled", json!(true)),
        };
        self.send(&json!({ "type": "extension_ui_response", "id": id, key: value }));
    }
}

async fn write_some(input: &mut Option<impl AsyncWrite + Unpin>, unsent: &VecDeque<u8>) -> io::Result<usize> {
    match input {
        Some(input) if !unsent.is_empty() => input.write(unsent.as_slices().0).await,
        _ => pending().await,
    }
}

/// One of a child's outputs.
pub struct Outlet {
    stream: Option<Box<dyn AsyncRead + Send + Sync + Unpin>>,
    buffer: Vec<u8>,
}

impl Outlet {
    pub fn new(stream: impl AsyncRead + Send + Sync + Unpin + 'static) -> Self {
        Self { stream: Some(Box::new(stream)), buffer: Vec::with_capacity(READ_BYTES) }
    }

    pub fn is_closed(&self) -> bool {
        self.stream.is_none()
    }

    /// Empty once, at the end. After that it never returns.
    pub async fn read(&mut self) -> &[u8] {
        let Some(stream) = &mut self.stream else { return pending().await };
        self.buffer.clear();
        if stream.read_buf(&mut self.buffer).await.unwrap_or(0) == 0 {
            self.stream = None;
        }
        &self.buffer
    }
}
