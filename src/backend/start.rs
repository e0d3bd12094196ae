//! Brings a child to the point where it can take a task. Only this stage is ever retried.
//!
//! Pi runs commands concurrently, so each response is awaited before the next command is sent.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::helper;
use super::launch::{Launch, Protocol};
use super::process::Child;
use super::session::{Event, Failure};
use crate::config::Config;
use crate::error::{Result, refusal};
use crate::events::{ResponseData, Signal};
use crate::model::{Catalog, Model};
use crate::policy::Choice;
use crate::text::one_line;
use crate::tree::Exit;

/// Long, because a starting Pi installs any package that is missing.
pub const REPLY_PATIENCE: Duration = Duration::from_secs(120);
/// Children that start together contend for Pi's locks on its settings and credentials.
const LOCK_RETRIES: u32 = 4;
const LOCK_PAUSE: Duration = Duration::from_millis(150);
const LOCK_ERRORS: [&str; 2] = ["ELOCKED", "Lock file is already being held"];
const STDERR_IN_AN_ERROR: usize = 600;

/// Why a command had no effect.
#[derive(Debug, thiserror::Error)]
enum Setback {
    #[error("The call was cancelled.")]
    Cancelled,
    /// Pi does not read stdin until its extensions have started, so this can never be answered.
    #[error("An extension opened a dialog while the child was starting.")]
    Dialog,
    #[error("The child {0} before it had its task.")]
    Gone(Exit),
    #[error("The child did not get ready within {} s. Check that `pi` starts in that folder.", REPLY_PATIENCE.as_secs())]
    Silent,
    #[error("The child refused its set-up: {0}")]
    Refused(String),
    #[error("The child does not have the model {wanted}; Pi offered {offered}. Choose one from subagent_models.")]
    OtherModel { wanted: String, offered: String },
}

impl Child {
    pub async fn start(
        launch: &Launch,
        session: Option<&Path>,
        config: &Config,
        cancel: &CancellationToken,
    ) -> Result<Self, Failure> {
        let spawn = |protocol| {
            Self::spawn(launch, protocol, session, config)
                .map_err(|error| refusal!("The child could not be started: {error}."))
        };
        let mut retries = 1..=LOCK_RETRIES;
        loop {
            let mut child = spawn(Protocol::Rpc)?;
            let Err(setback) = child.read_state(&launch.choice, cancel).await else { return Ok(child) };
            let stderr = child.take_stderr();
            child.discard().await;
            let met_a_lock = LOCK_ERRORS.iter().any(|error| stderr.contains(error));
            match (setback, retries.next()) {
                (Setback::Cancelled, _) => return Err(Failure::Cancelled),
                (Setback::Dialog | Setback::Gone(Exit::Code(0)), _) => return Ok(spawn(Protocol::Json)?),
                (Setback::Gone(_), Some(retry)) if met_a_lock => sleep(LOCK_PAUSE * retry).await,
                (setback, _) => return Err(Failure::Broken { cause: setback.to_string(), stderr }),
            }
        }
    }

    /// Uses a wait to make the first request quick.
    pub async fn rehearse(&mut self, cancel: &CancellationToken) {
        if self.takes_commands() {
            // A child that this shows to be broken fails again when it is adapted.
            let _ = self.request(helper::rehearsal(), cancel).await;
        }
    }

    /// Makes a child that is already running the equal of one started for `choice`, and in
    /// `session` if that is given. A child that cannot be made so is ended.
    pub async fn adapt(mut self, session: Option<&Path>, choice: &Choice, cancel: &CancellationToken) -> Option<Self> {
        if session.is_none() && self.launch.choice == *choice && !self.takes_commands() {
            return Some(self);
        }
        match self.reconfigure(session, choice, cancel).await {
            Ok(()) => Some(self),
            Err(setback) => {
                tracing::debug!(%setback, "a warm child could not be adapted");
                self.discard().await;
                None
            }
        }
    }

    async fn reconfigure(
        &mut self,
        session: Option<&Path>,
        choice: &Choice,
        cancel: &CancellationToken,
    ) -> Result<(), Setback> {
        if !self.takes_commands() {
            return Err(Setback::Dialog);
        }
        // A switch goes first: it puts back the model and the level of the command line.
        if let Some(path) = session {
            let switch = json!({ "type": "switch_session", "sessionPath": path.to_string_lossy() });
            if self.request(switch, cancel).await?.cancelled {
                return Err(Setback::Refused("an extension cancelled the switch".to_owned()));
            }
        }
        if self.launch.choice != *choice {
            let name = choice.model.as_deref().filter(|_| choice.is_exact).and_then(|name| name.split_once('/'));
            let (Some((provider, id)), Some(level)) = (name, choice.thinking) else {
                return Err(Setback::Refused("only a start resolves a pattern or a default level".to_owned()));
            };
            self.request(json!({ "type": "set_model", "provider": provider, "modelId": id }), cancel).await?;
            self.request(json!({ "type": "set_thinking_level", "level": level }), cancel).await?;
        }
        self.read_state(choice, cancel).await
    }

    /// Pi takes a model's name as a pattern, and settles for a near match without a word.
    async fn read_state(&mut self, choice: &Choice, cancel: &CancellationToken) -> Result<(), Setback> {
        let state = self.request(json!({ "type": "get_state" }), cancel).await?;
        (self.model, self.thinking) = (state.model, state.thinking_level);
        let offered = self.model.as_ref().map_or_else(|| "none".to_owned(), Model::name);
        match choice {
            Choice { model: Some(wanted), is_exact: true, .. } if *wanted != offered => {
                Err(Setback::OtherModel { wanted: wanted.clone(), offered })
            }
            _ => Ok(()),
        }
    }

    async fn request(&mut self, command: Value, cancel: &CancellationToken) -> Result<ResponseData, Setback> {
        let id = self.command(command);
        let response = async {
            loop {
                match self.next().await {
                    Event::Signal(Signal::Response(response)) if response.id == id => return Ok(response),
                    Event::Signal(Signal::Dialog { .. }) => return Err(Setback::Dialog),
                    Event::Gone(exit) => return Err(Setback::Gone(exit)),
                    Event::Signal(_) | Event::Output => {}
                }
            }
        };
        let response = cancel.run_until_cancelled(timeout(REPLY_PATIENCE, response)).await.ok_or(Setback::Cancelled)?;
        let response = response.map_err(|_| Setback::Silent)??;
        if response.success { Ok(response.data) } else { Err(Setback::Refused(response.error.unwrap_or_default())) }
    }
}

/// Asks a Pi of its own which models have credentials, for when there is no parent to say.
pub async fn available_models(launch: &Launch, config: &Config) -> Result<Catalog> {
    let unknown = |cause: String| refusal!("Pi could not list its models. {}", one_line(&cause, STDERR_IN_AN_ERROR));
    let never = CancellationToken::new();
    let mut child = Child::start(launch, None, config, &never).await.map_err(|failure| match failure {
        Failure::Broken { cause, stderr } => unknown(format!("{cause} {stderr}")),
        Failure::Cancelled => unknown(Setback::Cancelled.to_string()),
    })?;
    let listed = match child.protocol {
        Protocol::Rpc => child.request(json!({ "type": "get_available_models" }), &never).await,
        Protocol::Json => Err(Setback::Dialog),
    };
    child.discard().await;
    listed.map(|data| data.models).map_err(|setback| unknown(setback.to_string()))
}
