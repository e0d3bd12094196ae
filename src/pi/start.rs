//! Brings a Pi to the point where it can take a task. Only this stage is ever retried.
//!
//! Pi runs commands concurrently, so each response is awaited before the next command is sent.

use std::path::Path;
use std::sync::LazyLock;
use std::thread::available_parallelism;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::helper;
use super::launch::{Launch, Protocol};
use super::link::Link;
use super::process::PiProcess;
use super::session::{ChildSession, Closing, Event, Failure, Profile};
use crate::events::{ResponseData, Signal};
use crate::model::Model;
use crate::settings::policy::Choice;
use crate::tree::{Exit, Spawn};

/// Long, because a starting Pi installs any package that is missing.
pub const REPLY_PATIENCE: Duration = Duration::from_secs(120);
/// Starting Pi is all computing. More at once would only make each of them slow.
const STARTS_PER_CORE: usize = 2;
/// Children that start together contend for Pi's locks on its settings and credentials.
const LOCK_RETRIES: u32 = 4;
const LOCK_PAUSE: Duration = Duration::from_millis(150);
const LOCK_ERRORS: [&str; 2] = ["ELOCKED", "Lock file is already being held"];
const UNKNOWN_FLAG_ERROR: &str = "Unknown option";

pub(super) static CORES: LazyLock<usize> = LazyLock::new(|| available_parallelism().map_or(1, usize::from));
static STARTS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(*CORES * STARTS_PER_CORE));

/// Why a Pi is not ready.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("The call was cancelled.")]
    Cancelled,
    #[error("The child could not be started: {0}.")]
    NotSpawned(std::io::Error),
    /// Pi does not read stdin until its extensions have started, so this can never be answered.
    #[error("An extension opened a dialog while the child was starting.")]
    Dialog,
    #[error("The child {0} before it had its task.")]
    Gone(Exit),
    #[error(
        "The parent was started with a flag that no extension in the child's folder knows. \
         Work inside the project, or name the flag in \"dropFlags\" in the config."
    )]
    UnknownFlag,
    #[error("The child did not get ready within {} s. Check that `pi` starts in that folder.", REPLY_PATIENCE.as_secs())]
    Silent,
    #[error("The child refused its set-up: {0}")]
    Refused(String),
    #[error("The child does not have the model {wanted}; Pi offered {offered}. Choose one from subagent_models.")]
    OtherModel { wanted: String, offered: String },
}

/// A start that failed, and what Pi wrote meanwhile.
pub struct FailedStart {
    pub error: StartError,
    pub stderr: String,
}

impl From<FailedStart> for Failure {
    fn from(FailedStart { error, stderr }: FailedStart) -> Self {
        match error {
            StartError::Cancelled => Self::Cancelled,
            error => Self::Broken { cause: error.to_string(), stderr },
        }
    }
}

impl From<StartError> for FailedStart {
    fn from(error: StartError) -> Self {
        Self { error, stderr: String::new() }
    }
}

/// A session that speaks RPC, while it is being set up.
pub trait Responder: ChildSession {
    fn link(&mut self) -> &mut Link;

    async fn request(&mut self, command: Value, cancel: &CancellationToken) -> Result<ResponseData, StartError> {
        let id = self.link().request(command);
        let response = async {
            loop {
                match self.next().await {
                    Event::Signal(Signal::Response(response)) if response.id == id => return Ok(response),
                    Event::Signal(Signal::Dialog { .. }) => return Err(StartError::Dialog),
                    Event::Gone(exit) => return Err(StartError::Gone(exit)),
                    Event::Signal(_) | Event::Output => {}
                }
            }
        };
        let response = cancel.run_until_cancelled(timeout(REPLY_PATIENCE, response)).await;
        let response = response.ok_or(StartError::Cancelled)?.map_err(|_| StartError::Silent)??;
        if response.success { Ok(response.data) } else { Err(StartError::Refused(response.error.unwrap_or_default())) }
    }
}

/// Pi takes a model's name as a pattern, and settles for a near match without a word.
pub fn profile_of(state: ResponseData, choice: &Choice) -> Result<Profile, StartError> {
    let offered = state.model.as_ref().map_or_else(|| "none".to_owned(), Model::name);
    match choice {
        Choice { model: Some(wanted), is_exact: true, .. } if *wanted != offered => {
            Err(StartError::OtherModel { wanted: wanted.clone(), offered })
        }
        _ => Ok(Profile { model: state.model, thinking: state.thinking_level, takes_commands: true }),
    }
}

impl Responder for PiProcess {
    fn link(&mut self) -> &mut Link {
        &mut self.link
    }
}

impl PiProcess {
    /// A child in RPC mode, or in JSON mode if its extensions do not let it start otherwise.
    pub async fn start_child(launch: &Launch, session: &Path, cancel: &CancellationToken) -> Result<Self, FailedStart> {
        match Self::start_rpc(launch, Some(session), cancel).await {
            Err(FailedStart { error: StartError::Dialog | StartError::Gone(Exit::Code(0)), .. }) => {
                let spawn = launch.own_process(Protocol::Json, Some(session)).await;
                Ok(Self::spawn(&spawn, launch.hosting.stderr_bytes).map_err(StartError::NotSpawned)?)
            }
            started => started,
        }
    }

    pub async fn start_rpc(
        launch: &Launch,
        session: Option<&Path>,
        cancel: &CancellationToken,
    ) -> Result<Self, FailedStart> {
        let spawn = launch.own_process(Protocol::Rpc, session).await;
        Self::start(&spawn, &launch.choice, launch.hosting.stderr_bytes, cancel).await
    }

    pub async fn start(
        spawn: &Spawn,
        choice: &Choice,
        stderr_bytes: usize,
        cancel: &CancellationToken,
    ) -> Result<Self, FailedStart> {
        let _first = cancel.run_until_cancelled(helper::compile_once()).await;
        let _start = cancel.run_until_cancelled(STARTS.acquire()).await.ok_or(StartError::Cancelled)?;
        let mut retries = 1..=LOCK_RETRIES;
        loop {
            let mut process = Self::spawn(spawn, stderr_bytes).map_err(StartError::NotSpawned)?;
            let Err(error) = process.read_state(choice, cancel).await else { return Ok(process) };
            let stderr = process.take_stderr();
            process.end(Closing::Unused).await;
            let met_a_lock = LOCK_ERRORS.iter().any(|error| stderr.contains(error));
            match (error, retries.next()) {
                (StartError::Gone(_), Some(retry)) if met_a_lock => sleep(LOCK_PAUSE * retry).await,
                (StartError::Gone(_), _) if stderr.contains(UNKNOWN_FLAG_ERROR) => {
                    return Err(FailedStart { error: StartError::UnknownFlag, stderr });
                }
                (error, _) => return Err(FailedStart { error, stderr }),
            }
        }
    }

    /// This reads the prompt files again, and puts back the model and the level of the command line.
    pub async fn switch_to(&mut self, session: &Path, cancel: &CancellationToken) -> Result<(), StartError> {
        let switch = json!({ "type": "switch_session", "sessionPath": session.to_string_lossy() });
        if self.request(switch, cancel).await?.cancelled {
            return Err(StartError::Refused("an extension cancelled the switch".to_owned()));
        }
        Ok(())
    }

    /// Makes a Pi that was started for `started` the equal of one started for `wanted`.
    pub async fn choose(
        &mut self,
        started: &Choice,
        wanted: &Choice,
        cancel: &CancellationToken,
    ) -> Result<(), StartError> {
        if started != wanted {
            let name = wanted.model.as_deref().filter(|_| wanted.is_exact).and_then(|name| name.split_once('/'));
            let (Some((provider, id)), Some(level)) = (name, wanted.thinking) else {
                return Err(StartError::Refused("only a start resolves a pattern or a default level".to_owned()));
            };
            self.request(json!({ "type": "set_model", "provider": provider, "modelId": id }), cancel).await?;
            self.request(json!({ "type": "set_thinking_level", "level": level }), cancel).await?;
        }
        self.read_state(wanted, cancel).await
    }

    async fn read_state(&mut self, choice: &Choice, cancel: &CancellationToken) -> Result<(), StartError> {
        self.profile = profile_of(self.request(json!({ "type": "get_state" }), cancel).await?, choice)?;
        Ok(())
    }
}
