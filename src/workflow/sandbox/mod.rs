//! Runs a script in a process of its own, and talks to it in JSON lines.
//!
//! QuickJS bounds its heap and its stack, but cannot interrupt every built-in, so the time limit
//! needs a process that can simply exit. The process has no way to act on the world: it asks for
//! calls with [`Message`]s, and the host answers with [`Command`]s. This file is the host's end.

mod engine;
mod process;
mod protocol;
mod source;

use std::path::Path;
use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout};

pub use process::main;
pub use protocol::{AgentCall, Command, Limits, Message, Meta, Returned, Text};

use crate::error::{FileContext, Result, refuse};
use crate::tree;

/// Dropping it ends the process.
pub struct Sandbox {
    process: Child,
    commands: ChildStdin,
    messages: Lines<BufReader<ChildStdout>>,
}

impl Sandbox {
    /// Starts the process and has it parse `script`. Nothing runs before [`Command::Start`].
    pub async fn compile(script: &str) -> Result<Self> {
        let mut sandbox = Self::spawn()?;
        sandbox.send(&Command::Compile { script }).await;
        match sandbox.receive().await {
            Message::Failed(reason) => refuse!("{reason}"),
            _ => Ok(sandbox),
        }
    }

    fn spawn() -> Result<Self> {
        let program = tree::own_program().during("find", Path::new(env!("CARGO_PKG_NAME")))?;
        let mut command = tokio::process::Command::new(&program);
        command.arg("sandbox").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
        // Apart from the terminal, so that Ctrl-C reaches only the host, which records a cancellation.
        #[cfg(unix)]
        command.process_group(0);
        #[cfg(windows)]
        command.creation_flags(windows_sys::Win32::System::Threading::CREATE_NO_WINDOW);
        let mut process = command.spawn().during("start", &program)?;
        let commands = process.stdin.take().expect("stdin is piped");
        let messages = BufReader::new(process.stdout.take().expect("stdout is piped")).lines();
        Ok(Self { process, commands, messages })
    }

    /// The process always reads, so this never waits for long. If it has died, `receive` says so.
    pub async fn send(&mut self, command: &Command<'_>) {
        let mut line = serde_json::to_vec(command).expect("commands have string keys");
        line.push(b'\n');
        if let Err(error) = self.commands.write_all(&line).await {
            tracing::debug!(%error, "the sandbox no longer reads");
        }
    }

    /// Cancel safe. A line is bounded by the script's heap, in which it was built.
    pub async fn receive(&mut self) -> Message {
        match self.messages.next_line().await {
            Ok(Some(line)) => serde_json::from_str(&line)
                .unwrap_or_else(|error| Message::Failed(format!("The script broke its link to the host: {error}."))),
            Ok(None) | Err(_) => {
                let ending = self.process.wait().await.map_or_else(|error| error.to_string(), |exit| exit.to_string());
                Message::Failed(format!("The script's process died ({ending})."))
            }
        }
    }
}
