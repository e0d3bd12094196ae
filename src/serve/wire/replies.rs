//! From the host to the extension.

use serde::Serialize;
use serde_json::Value;

use crate::child::Milestone;
use crate::events::Dialog;
use crate::serve::inspector::Live;
use crate::tools::progress::Progress;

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
    /// For the parent's model, which is not woken for it.
    Remark {
        text: String,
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
    /// A child is about to use this provider, whose key comes from a `!command`.
    KeyWanted {
        provider: String,
    },
    /// For other extensions.
    Announcement {
        milestone: Milestone,
        data: Value,
    },
    /// The last line to a Pi that has gone: the host will not exit, since it has kept runs.
    Staying,
}
