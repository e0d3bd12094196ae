//! What a tool gives back.

use serde_json::Value;

use crate::delivery::Handover;
use crate::runs::Stats;
use crate::usage::Usage;

#[derive(Debug, Default)]
pub struct Reply {
    pub texts: Vec<String>,
    pub is_error: bool,
    pub usage: Option<Usage>,
    /// What a script gets in place of the text.
    pub structured: Option<Value>,
    /// These two are for the card that a person sees.
    pub name: Option<String>,
    pub stats: Option<Stats>,
    /// The background run that the call has left going.
    pub started: Option<String>,
    /// The background runs whose results it holds.
    pub delivered: Vec<String>,
    /// The runs of another session that it tells a fork about.
    pub inherited: Vec<String>,
}

impl Reply {
    pub fn text(text: impl Into<String>) -> Self {
        Self { texts: vec![text.into()], ..Self::default() }
    }
}

impl From<Handover> for Reply {
    fn from(Handover { ids, texts, single, all_failed, .. }: Handover) -> Self {
        let (name, stats) = single.unzip();
        Self { texts, name: name.flatten(), stats, delivered: ids, is_error: all_failed, ..Self::default() }
    }
}
