//! What a tool gives back. The extension gets it as it is.

use serde::Serialize;
use serde_json::Value;

use crate::delivery::Handover;
use crate::runs::Stats;
use crate::usage::Usage;

#[derive(Debug, Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct ToolReply {
    pub texts: Vec<String>,
    pub details: Details,
    pub usage: Option<Usage>,
    pub is_error: bool,
    /// What a script gets in place of the text.
    pub for_script: Option<Value>,
}

/// Pi stores these in the parent's session, so they are a file format.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase")]
pub struct Details {
    /// This and `stats` are for the card that a person sees.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stats: Option<Stats>,
    /// The background run that the call has left going.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_id: Option<String>,
    /// The background runs whose results it holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery_ids: Option<Vec<String>>,
    /// The runs of another session that it tells a fork about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inherited_ids: Option<Vec<String>>,
}

impl ToolReply {
    pub fn text(text: impl Into<String>) -> Self {
        Self { texts: vec![text.into()], ..Self::default() }
    }
}

impl Details {
    pub fn of(name: Option<String>, stats: Stats) -> Self {
        Self { name, stats: Some(stats), ..Self::default() }
    }
}

impl From<Handover> for ToolReply {
    fn from(Handover { ids, texts, single, all_failed, .. }: Handover) -> Self {
        let card = single.map(|(name, stats)| Details::of(name, stats)).unwrap_or_default();
        let details = Details { delivery_ids: Some(ids).filter(|ids| !ids.is_empty()), ..card };
        Self { texts, details, is_error: all_failed, ..Self::default() }
    }
}
