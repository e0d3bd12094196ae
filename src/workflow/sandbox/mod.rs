//! Runs a script in a process of its own, and talks to it in JSON lines.
//!
//! QuickJS bounds its heap and its stack, but cannot interrupt every built-in, so the time limit
//! needs a process that can simply exit. The script has no way to act on the world: it asks for
//! calls with [`FromSandbox`]s, and the host answers with [`ToSandbox`]s. This file is the host's end.

mod engine;
mod process;
mod protocol;
mod source;

use std::path::Path;
use std::process::Stdio;

use tokio::process::{Child, ChildStdin, ChildStdout};

pub use process::main;
pub use protocol::{AgentCall, FromSandbox, Lookup, Meta, ScriptLimits, ToSandbox};

use crate::error::{FileContext, Result, refuse};
use crate::tree::{self, json_lines};

/// Dropping it ends the process.
pub struct Sandbox {
    process: Child,
    commands: ChildStdin,
    messages: json_lines::Reader<ChildStdout>,
}

impl Sandbox {
    /// Starts the process and has it parse `code`. Nothing runs before [`ToSandbox::Start`].
    /// If the host dies, the process sets the modification time of `sign_of_life`.
    pub async fn compile(code: &str, sign_of_life: &Path) -> Result<Self> {
        let mut sandbox = Self::spawn(sign_of_life)?;
        sandbox.send(&ToSandbox::Compile { code }).await;
        match sandbox.receive().await {
            FromSandbox::Failed(reason) => refuse!(Invalid, "{reason}"),
            _ => Ok(sandbox),
        }
    }

    fn spawn(sign_of_life: &Path) -> Result<Self> {
        let program = tree::own_program().during("find", Path::new(env!("CARGO_PKG_NAME")))?;
        let mut command = tokio::process::Command::new(&program);
        command.arg("sandbox").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
        command.env(process::SIGN_OF_LIFE_VARIABLE, sign_of_life);
        // Apart from the terminal, so that Ctrl-C reaches only the host, which records a cancellation.
        #[cfg(unix)]
        command.process_group(0);
        #[cfg(windows)]
        command.creation_flags(windows_sys::Win32::System::Threading::CREATE_NO_WINDOW);
        let mut process = command.spawn().during("start", &program)?;
        let commands = process.stdin.take().expect("stdin is piped");
        let messages = json_lines::Reader::new(process.stdout.take().expect("stdout is piped"));
        Ok(Self { process, commands, messages })
    }

    /// The process always reads, so this never waits for long. If it has died, `receive` says so.
    pub async fn send(&mut self, command: &ToSandbox<'_>) {
        if let Err(error) = json_lines::write(&mut self.commands, command).await {
            tracing::debug!(%error, "the sandbox no longer reads");
        }
    }

    /// Cancel safe. A line is bounded by the script's heap, in which it was built.
    pub async fn receive(&mut self) -> FromSandbox {
        match self.messages.next().await {
            Some(Ok(message)) => message,
            Some(Err(error)) => FromSandbox::Failed(format!("The script broke its link to the host: {error}.")),
            None => {
                let ending = self.process.wait().await.map_or_else(|error| error.to_string(), |exit| exit.to_string());
                FromSandbox::Failed(format!("The script's process died ({ending})."))
            }
        }
    }
}
