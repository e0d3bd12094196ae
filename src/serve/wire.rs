//! What the extension and the host say to each other. `extension/wire.ts` is generated from here.
//!
//! Both sides ship together and refuse another version, so none of this is a public format.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::delivery::{Handover, Live, RunView, Seen, Spending};
use crate::events::Dialog;
use crate::inspect::listing::SessionView;
use crate::parent::Parent;
use crate::subagent::Stats;
use crate::usage::Usage;

/// Room for the longest task, or script and arguments, with every character escaped.
pub const MAX_LINE_BYTES: usize = 64 * 1024 * 1024;

/// The request is parsed apart, so that one which makes no sense can still be refused by its id.
#[derive(Deserialize)]
pub struct Inbound<'a> {
    pub id: u64,
    #[serde(borrow)]
    pub request: &'a RawValue,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(tag = "method", rename_all = "camelCase")]
pub enum Request {
    Subagent {
        call: ToolCall,
    },
    Workflow {
        call: ToolCall,
    },
    Models {
        call: ToolCall,
    },
    Control {
        call: ToolCall,
        seen: Seen,
    },
    Cancel {
        id: u64,
    },
    /// The parent's model has begun to write a `subagent` call.
    Prestart {
        parent: Parent,
    },
    TurnEnded,
    /// Whether the config allows workflows.
    WorkflowsAllowed,
    Deliveries {
        parent: Parent,
        seen: Seen,
    },
    /// The parent is about to settle. If that would end it, the reply waits for a background result.
    Hold {
        parent: Parent,
        seen: Seen,
    },
    /// With no value, the person cancelled.
    Answer {
        id: u64,
        value: Option<Value>,
    },
    Sessions,
    Child {
        id: String,
    },
    Workflows,
    WorkflowDetail {
        id: String,
    },
    Steer {
        id: String,
        message: String,
    },
    Stop {
        id: String,
    },
    Doctor {
        parent: Parent,
    },
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ToolCall {
    pub args: Value,
    /// The tools that the same message calls, this one included. `None` for a call from a script.
    pub siblings: Option<Vec<String>>,
    pub parent: Parent,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Outbound {
    Reply {
        id: u64,
        value: Value,
    },
    Refusal {
        id: u64,
        message: String,
    },
    Progress {
        id: u64,
        progress: Progress,
    },
    Live {
        live: Live,
    },
    /// A background run has ended.
    ResultWaiting,
    Dialog {
        id: u64,
        label: String,
        dialog: Dialog,
    },
    /// The child no longer waits for the answer.
    DialogClosed,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    pub text: String,
    pub stats: Stats,
    /// The call's result, should this be the last that is heard of the host.
    pub if_lost: String,
}

#[derive(Debug, Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct ToolReply {
    pub texts: Vec<String>,
    pub details: Details,
    pub usage: Option<Usage>,
    pub is_error: bool,
    /// What a script gets in place of the text.
    pub structured: Option<Value>,
}

#[derive(Debug, Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase")]
pub struct Details {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stats: Option<Stats>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery_ids: Option<Vec<String>>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Delivery {
    pub message: Option<ToolReply>,
    /// Told once, when its message is known to have arrived.
    pub spending: Vec<Spending>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Listing {
    pub running: Vec<RunView>,
    pub sessions: Vec<SessionView>,
    /// For where there is no screen.
    pub text: String,
}

impl ToolReply {
    pub fn text(text: impl Into<String>) -> Self {
        Self { texts: vec![text.into()], ..Self::default() }
    }
}

impl From<Handover> for ToolReply {
    fn from(Handover { ids, texts, stats, all_failed, .. }: Handover) -> Self {
        Self { texts, details: Details { stats, delivery_ids: Some(ids) }, is_error: all_failed, ..Self::default() }
    }
}

#[cfg(test)]
mod typescript;
