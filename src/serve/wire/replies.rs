//! From the host to the extension.

use serde::Serialize;
use serde_json::Value;

use crate::child::Milestone;
use crate::delivery::UsageEntry;
use crate::events::Dialog;
use crate::runs::{Handle, Stats};
use crate::serve::inspector::Live;
use crate::text::printable;
use crate::usage::Usage;
use crate::{delivery, tools};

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

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    run: String,
    text: String,
    details: Details,
    /// The call's result, should this be the last that is heard of the host.
    if_lost: String,
}

impl Progress {
    pub fn new(
        run: &Handle,
        tools::progress::Progress { name, text, stats, if_lost }: tools::progress::Progress,
    ) -> Self {
        let details = Details { name: Some(name), stats: Some(stats), ..Details::default() };
        Self { run: run.id().to_owned(), text, details, if_lost }
    }
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct ToolReply {
    texts: Vec<String>,
    details: Details,
    usage: Option<Usage>,
    is_error: bool,
    /// What a script gets in place of the text.
    structured: Option<Value>,
}

#[derive(Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase")]
pub struct Details {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stats: Option<Stats>,
    #[serde(skip_serializing_if = "Option::is_none")]
    started_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    delivery_ids: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    inherited_ids: Option<Vec<String>>,
}

impl From<tools::Reply> for ToolReply {
    fn from(reply: tools::Reply) -> Self {
        let tools::Reply { texts, is_error, usage, structured, name, stats, started, delivered, inherited } = reply;
        let [delivery_ids, inherited_ids] = [delivered, inherited].map(|ids| Some(ids).filter(|ids| !ids.is_empty()));
        let details = Details { name, stats, started_id: started, delivery_ids, inherited_ids };
        Self { texts, details, usage, is_error, structured }
    }
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    message: Option<ToolReply>,
    wakes: Wakes,
    spending: Vec<UsageEntry>,
    ask_again: bool,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub enum Wakes {
    Always,
    /// Only a branch that has one of these session entries.
    BranchesWith(Vec<String>),
}

impl From<tools::Delivery> for Delivery {
    fn from(tools::Delivery { message, wakes, spending, ask_again }: tools::Delivery) -> Self {
        let entry = |wakes| if let delivery::Wakes::BranchWith(entry) = wakes { Some(entry) } else { None };
        let wakes = if wakes.contains(&delivery::Wakes::Always) {
            Wakes::Always
        } else {
            Wakes::BranchesWith(wakes.into_iter().filter_map(entry).collect())
        };
        Self { message: message.map(Into::into), wakes, spending, ask_again }
    }
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Said {
    said: String,
    has_started: bool,
    /// If there are any, `said` is a question. Each answer comes with the text to run the command with.
    answers: Vec<(String, String)>,
}

impl From<tools::Said> for Said {
    fn from(said: tools::Said) -> Self {
        let has_started = matches!(said, tools::Said::Started(_));
        let (text, answers) = match said {
            tools::Said::Text(text) | tools::Said::Started(text) => (text, Vec::new()),
            tools::Said::Question { question, answers } => (question, answers),
        };
        Self { said: printable(&text), has_started, answers }
    }
}
