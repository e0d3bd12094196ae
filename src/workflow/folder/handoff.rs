//! What one handoff showed, as `workflow.json`, the journal and the script see it.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::digest::Digest;
pub use crate::runs::Coverage;
use crate::text::Label;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HandoffReport {
    pub policy: String,
    pub source: BudgetSource,
    pub budget_bytes: usize,
    pub original_bytes: usize,
    /// Of `original_bytes`. `None` in a report that was written before rollups packed by size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shown_bytes: Option<usize>,
    /// The whole handoff, with its frame.
    pub projected_bytes: usize,
    #[serde(flatten)]
    pub coverage: Coverage,
    /// In the order of the inputs.
    pub refs: Vec<Share>,
    /// Only for a call of a rollup that has no `groupSize`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollup: Option<Grouping>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BudgetSource {
    Static,
    Window,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Share {
    pub label: Label,
    pub status: Shown,
    pub original_bytes: usize,
    pub budget_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Shown {
    Included,
    Partial,
    Omitted,
    Failed,
}

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Coverage {
    pub fn of<'a>(shares: impl IntoIterator<Item = &'a Share>) -> Self {
        let mut coverage = Self::default();
        for share in shares {
            *match share.status {
                Shown::Included => &mut coverage.included,
                Shown::Partial => &mut coverage.partial,
                Shown::Omitted => &mut coverage.omitted,
                Shown::Failed => &mut coverage.failed,
            } += 1;
        }
        coverage
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { included, partial, omitted, failed } = self;
        write!(f, "{included} included, {partial} partial, {omitted} omitted, {failed} failed")
    }
}

/// How a rollup chose the inputs of one call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Grouping {
    Packed(PackedGroup),
    FairShares(Fallback),
}

/// Enough for a resumed run to form the same group again, whatever its window and its other inputs are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PackedGroup {
    /// Of the rollup's prompt and options, and the layer's number.
    pub task: Digest,
    /// Of all the inputs of the layer.
    pub layer: Digest,
    pub pieces: Vec<Piece>,
}

/// Some or all of one input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Piece {
    pub content: Digest,
    /// Tells inputs with the same content apart. Counts from 0.
    pub copy: usize,
    pub bytes: Range<usize>,
}

/// Why a layer of a rollup could not show every byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fallback {
    TooFewCalls,
    NotShrinking,
}

impl fmt::Display for Fallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TooFewCalls => "rollup() fell back to fair shares, as too few calls remained (`workflowMaxCalls`)",
            Self::NotShrinking => "rollup() fell back to fair shares, as its reports did not get shorter",
        })
    }
}
