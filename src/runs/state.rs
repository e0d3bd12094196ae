//! Where a run stands, and how it ended.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum State {
    #[default]
    Queued,
    Starting,
    Working,
    /// Waiting for a provider that has refused requests.
    BackingOff,
    /// Making its last request, after a limit.
    WrappingUp,
    Ended(Outcome),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Done,
    #[default]
    Failed,
    Stopped(Stop),
}

/// Who or what stopped a run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stop {
    Person,
    Model,
    /// Whoever waited for it gave up, as with Escape or Ctrl-C.
    Cancelled,
    Timeout,
    Limit(Limit),
    /// Its workflow ended first.
    Parent,
    /// The person wants this child of a workflow started again.
    Restart,
    /// The host is ending, or has died.
    Shutdown,
}

/// A limit that gives a child one last request.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Limit {
    Turns(u32),
    /// Dollars, here and in the next.
    Cost(f64),
    WorkflowCost(f64),
    Loop,
}

/// Who waits for a run. It can change while the run goes on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
pub enum Waiter {
    /// A tool call, a command line or a workflow's script.
    #[default]
    Foreground,
    /// The parent session, for as long as its Pi lives.
    Background,
    /// The parent session, even after its Pi has gone.
    Kept,
}

/// Who steers or stops a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Actor {
    Person,
    Model,
}

/// The word for a run's state in receipts and files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
pub enum Status {
    #[default]
    Running,
    Done,
    Failed,
    Timeout,
    Aborted,
    Interrupted,
    /// Its files cannot be read. Only listings say this.
    Damaged,
}

impl From<Actor> for Stop {
    fn from(actor: Actor) -> Self {
        match actor {
            Actor::Person => Self::Person,
            Actor::Model => Self::Model,
        }
    }
}

impl Stop {
    /// For a person. `None` where the status says it all.
    pub fn cause(self) -> Option<String> {
        let cause = match self {
            Self::Person | Self::Restart => "stopped by you",
            Self::Model => "stopped by the model",
            Self::Cancelled => "its call was cancelled",
            Self::Parent => "stopped with its workflow",
            Self::Limit(limit) => return Some(limit.to_string()),
            Self::Timeout | Self::Shutdown => return None,
        };
        Some(cause.to_owned())
    }
}

impl State {
    pub fn status(self) -> Status {
        match self {
            Self::Ended(outcome) => outcome.status(),
            _ => Status::Running,
        }
    }
}

impl Outcome {
    /// For a stored run that has no end on record, and whose lock nobody holds.
    pub const HOST_DIED: Self = Self::Stopped(Stop::Shutdown);

    pub fn status(self) -> Status {
        match self {
            Self::Done => Status::Done,
            Self::Failed => Status::Failed,
            Self::Stopped(Stop::Timeout) => Status::Timeout,
            Self::Stopped(Stop::Shutdown) => Status::Interrupted,
            Self::Stopped(_) => Status::Aborted,
        }
    }
}

impl Status {
    /// Those of `timeout(1)` and of a shell after Ctrl-C.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Running | Self::Done => 0,
            Self::Failed | Self::Damaged => 1,
            Self::Timeout => 124,
            Self::Aborted | Self::Interrupted => 130,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Completes the sentence "The child has ...".
impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Turns(turns) => write!(f, "reached its limit of {turns} turns (maxTurns)"),
            Self::Cost(dollars) => write!(f, "reached its cost limit of ${dollars} (maxCost)"),
            Self::WorkflowCost(dollars) => {
                write!(f, "reached its workflow's cost limit of ${dollars} (workflowMaxCost)")
            }
            Self::Loop => f.write_str("been in a loop, repeating the same calls with the same results (stopLoops)"),
        }
    }
}
