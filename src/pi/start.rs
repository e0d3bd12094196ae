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

use super::channel::Channel;
use super::launch::Launch;
use super::process::PiProcess;
use super::session::{ChildEvent, Closing, Failure, Profile};
use crate::events::{ResponseData, Signal};
use crate::model::Model;
use crate::settings::policy::Choice;
use crate::tree::Exit;

/// Long, because a starting Pi installs any package that is missing.
pub(super) const REPLY_PATIENCE: Duration = Duration::from_secs(120);
/// Starting Pi is all computing. More at once would only make each of them slow.
pub(super) const STARTS_PER_CORE: usize = 2;
/// Children that start together contend for Pi's locks on its settings and credentials.
const LOCK_RETRIES: u32 = 4;
const LOCK_PAUSE: Duration = Duration::from_millis(150);
/// Pi gives the cause of a failed start only in words, here and in the next.
const LOCK_ERRORS: [&str; 2] = ["ELOCKED", "Lock file is already being held"];
const UNKNOWN_FLAG_ERROR: &str = "Unknown option";
/// An extension may warn without end, and a receipt has room for few.
const ALERTS_AT_A_START: usize = 16;

pub(super) static CORES: LazyLock<usize> = LazyLock::new(|| available_parallelism().map_or(1, usize::from));
static STARTS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(*CORES * STARTS_PER_CORE));

/// Why a Pi is not ready.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("The call was cancelled.")]
    Cancelled,
    #[error("The child could not be started: {0}.")]
    NotSpawned(#[from] std::io::Error),
    #[error("The child {0} before it had its task.")]
    Gone(Exit),
    #[error(
        "The parent was started with a flag that no extension in the child's folder knows. \
         Work inside the project, or name the flag in \"dropFlags\" in the config."
    )]
    UnknownFlag,
    #[error("The child {0} before it had its task, since another Pi held a lock on its settings.")]
    MetALock(Exit),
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

/// For a session that has no task yet. Nobody can be asked meanwhile, and alerts wait for whoever reads next.
pub async fn request(
    channel: &mut dyn Channel,
    command: Value,
    cancel: &CancellationToken,
) -> Result<ResponseData, StartError> {
    let id = channel.rpc().request(command);
    let mut alerts = Vec::new();
    let response = async {
        loop {
            match channel.next().await {
                ChildEvent::Signal(Signal::Response(response)) if response.id == id => return Ok(response),
                ChildEvent::Signal(Signal::Dialog { id, .. }) => channel.rpc().answer_dialog(&id, None),
                ChildEvent::Signal(alert @ Signal::Alert(_)) if alerts.len() < ALERTS_AT_A_START => alerts.push(alert),
                ChildEvent::Gone(exit) => return Err(StartError::Gone(exit)),
                ChildEvent::Signal(_) | ChildEvent::Output => {}
            }
        }
    };
    let response = cancel.run_until_cancelled(timeout(REPLY_PATIENCE, response)).await;
    let response = response.ok_or(StartError::Cancelled)?.map_err(|_| StartError::Silent)??;
    channel.rpc().collector.signals.extend(alerts);
    if response.success { Ok(response.data) } else { Err(StartError::Refused(response.error.unwrap_or_default())) }
}

/// What a Pi that runs already is told of a session, in the place of a command line and a folder.
pub async fn session_of(launch: &Launch, file: Option<&Path>) -> Result<Value, StartError> {
    let args: Option<Vec<_>> =
        launch.session_flags(file).await.into_iter().map(|flag| flag.into_string().ok()).collect();
    let (args, cwd) =
        args.zip(launch.cwd.to_str()).ok_or_else(|| StartError::Refused("a path is not Unicode".into()))?;
    Ok(json!({ "args": args, "cwd": cwd }))
}

/// Pi takes a model's name as a pattern, and settles for a near match without a word.
pub fn profile_of(state: ResponseData, choice: &Choice) -> Result<Profile, StartError> {
    let offered = state.model.as_ref().map_or_else(|| "none".to_owned(), Model::name);
    match choice {
        Choice { model: Some(wanted), is_exact: true, .. } if *wanted != offered => {
            Err(StartError::OtherModel { wanted: wanted.clone(), offered })
        }
        _ => Ok(Profile { model: state.model, thinking: state.thinking_level }),
    }
}

/// A Pi whose own session is the child's. With no file, that is kept in memory.
pub async fn start_alone(
    launch: &Launch,
    file: Option<&Path>,
    spare: Option<PiProcess>,
    cancel: &CancellationToken,
) -> Result<(PiProcess, Profile), FailedStart> {
    if let Some(mut spare) = spare
        && let Ok(session) = session_of(launch, file).await
    {
        spare.rpc.send(&session);
        match until_ready(spare, &launch.choice, cancel).await {
            // It may have died while it waited.
            Err(FailedStart { error: StartError::Gone(_) | StartError::MetALock(_), .. }) => {}
            outcome => return outcome,
        }
    }
    let spawn = launch.alone(file).await;
    let attempt = || async {
        let process = PiProcess::spawn(&spawn, launch.pool.stderr_bytes).map_err(StartError::from)?;
        until_ready(process, &launch.choice, cancel).await
    };
    in_turn(attempt, cancel).await
}

/// Makes an attempt to start a Pi once a core has room for it, and again if it met a lock.
pub async fn in_turn<T, Attempt: Future<Output = Result<T, FailedStart>>>(
    attempt: impl Fn() -> Attempt,
    cancel: &CancellationToken,
) -> Result<T, FailedStart> {
    let _start = cancel.run_until_cancelled(STARTS.acquire()).await.ok_or(StartError::Cancelled)?;
    for retry in 1..=LOCK_RETRIES {
        match attempt().await {
            Err(FailedStart { error: StartError::MetALock(_), .. }) => {}
            outcome => return outcome,
        }
        sleep(LOCK_PAUSE * retry).await;
    }
    attempt().await
}

/// Ends a process that does not get ready.
pub async fn until_ready(
    mut process: PiProcess,
    choice: &Choice,
    cancel: &CancellationToken,
) -> Result<(PiProcess, Profile), FailedStart> {
    let state = request(&mut process, json!({ "type": "get_state" }), cancel).await;
    let error = match state.and_then(|state| profile_of(state, choice)) {
        Ok(profile) => return Ok((process, profile)),
        Err(error) => error,
    };
    let stderr = process.take_stderr();
    process.end(Closing::Unused).await;
    let error = match error {
        StartError::Gone(exit) if LOCK_ERRORS.iter().any(|words| stderr.contains(words)) => StartError::MetALock(exit),
        StartError::Gone(_) if stderr.contains(UNKNOWN_FLAG_ERROR) => StartError::UnknownFlag,
        error => error,
    };
    Err(FailedStart { error, stderr })
}
