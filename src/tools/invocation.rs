//! What each call of a tool brings.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::delivery::Seen;
use crate::error::{Result, refusal};
use crate::parent::Parent;
use crate::runs::Handle;
use crate::text::one_line;

const CAUSE_BYTES: usize = 400;

/// The parent at the time of one request.
#[derive(Clone, Default, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Caller {
    pub parent: Parent,
    pub seen: Seen,
    /// The session's latest entry, which only the current branch has.
    pub entry: Option<String>,
    /// Whether the session has a file, and so can be opened again.
    pub is_saved: bool,
}

/// One call of a tool.
#[derive(Default)]
pub struct Invocation {
    pub caller: Caller,
    /// The tools that the same message calls, this one included. `None` for a call from a script.
    pub siblings: Option<Vec<String>>,
    pub cancel: CancellationToken,
    /// Cancelled once the parent has been sent a message, which its model gets only after this call.
    pub spoken_to: CancellationToken,
    /// The run that the call is waiting for, once there is one.
    pub awaited: watch::Sender<Option<Handle>>,
}

impl Invocation {
    pub(super) fn is_from_script(&self) -> bool {
        self.siblings.is_none()
    }

    /// For the steps before anything has started, which may wait for a slow git or disk.
    pub(super) async fn unless_cancelled<T>(&self, step: impl Future<Output = Result<T>>) -> Result<T> {
        let cancelled = || Err(refusal!(Cancelled, "The call was cancelled before anything had started."));
        self.cancel.run_until_cancelled(step).await.unwrap_or_else(cancelled)
    }
}

/// A parameter that we do not know is refused: the model meant something by it.
pub(super) fn arguments<T: DeserializeOwned>(args: Value) -> Result<T> {
    serde_json::from_value(args)
        .map_err(|error| refusal!(Invalid, "Correct the parameters: {}.", one_line(&error.to_string(), CAUSE_BYTES)))
}

/// Models fill optional fields with blanks.
pub(super) fn given(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.trim().is_empty())
}
