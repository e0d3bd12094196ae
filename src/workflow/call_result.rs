//! What `agent()` resolves to.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::Value;

use super::folder::{CallOutput, CallRecord, Dialect, HandoffReport};
use crate::budget::{Excerpt, Keep, TextLimit};
use crate::error::Result;
use crate::text::Label;
use crate::worktree::Work;

/// Of an answer, what a result holds. `inputs` pass on the whole of it.
const OUTPUT_BYTES: usize = 64 * 1024;
/// A script that gets bare answers has no other way to pass one on, so it gets far more.
const BARE_ANSWER_BYTES: usize = 4 << 20;

/// A field that does not apply is left out, so that the script sees `undefined`.
#[derive(Default, Serialize)]
pub struct CallResult {
    ok: bool,
    label: Option<Label>,
    output: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    truncated: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    partial: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    did: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gate: Option<GateReport>,
    /// Dollars. A replayed call costs nothing.
    cost: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    structured: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    acceptance: Option<Value>,
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    reference: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    session: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    handoff: Option<HandoffReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    worktree: Option<Work>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

#[derive(Serialize)]
struct GateReport {
    passed: bool,
    /// Whether the child changed a file that the gate's command names.
    changed: bool,
}

impl CallResult {
    /// The part that comes from the child.
    pub fn of(CallOutput { mut answer, structured, acceptance }: CallOutput, dialect: Dialect) -> Result<Self> {
        let max_bytes = if dialect == Dialect::Answers { BARE_ANSWER_BYTES } else { OUTPUT_BYTES };
        // A child that gave only a value answers with that.
        let text = match (answer.excerpt(max_bytes)?, &structured) {
            (text, Some(value)) if text.is_blank() => Excerpt::of(&value.to_string(), max_bytes),
            (text, _) => text,
        };
        let cut = text.project(TextLimit::bytes(max_bytes), Keep::Both);
        let truncated = cut.first_omitted_line.is_some();
        Ok(Self { output: cut.text, truncated, structured, acceptance, ..Self::default() })
    }

    pub fn is_truncated(&self) -> bool {
        self.truncated
    }

    /// Adds the part that comes from the record.
    pub fn about(self, call: CallRecord, reference: Option<String>) -> Self {
        let ok = call.is_ok();
        let gate = call.gate_passed.map(|passed| GateReport { passed, changed: call.has_changed_its_gate });
        let CallRecord { label, error, session, handoff, worktree, notes, did, is_partial: partial, usage, .. } = call;
        Self {
            ok,
            label: Some(label),
            reference,
            error,
            session,
            handoff,
            worktree,
            notes,
            did,
            gate,
            partial,
            cost: usage.cost.total,
            ..self
        }
    }
}
