//! What `agent()` resolves to.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::Value;

use super::handoff::Report;
use super::record::Agent;
use super::results::Findings;
use crate::error::Result;
use crate::git::Work;
use crate::text::Label;

/// A field that does not apply is left out, so that the script sees `undefined`.
#[derive(Default, Serialize)]
pub struct Reply {
    ok: bool,
    label: Option<Label>,
    output: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    truncated: bool,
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
    handoff: Option<Report>,
    #[serde(skip_serializing_if = "Option::is_none")]
    worktree: Option<Work>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

impl Reply {
    /// The part that comes from the child.
    pub fn of(mut findings: Findings) -> Result<Self> {
        let (output, truncated) = findings.output()?;
        let Findings { structured, acceptance, .. } = findings;
        Ok(Self { output, truncated, structured, acceptance, ..Self::default() })
    }

    /// Adds the part that comes from the record.
    pub fn about(self, agent: Agent, reference: Option<String>) -> Self {
        let ok = agent.is_ok();
        let Agent { label, error, session, handoff, worktree, notes, .. } = agent;
        Self { ok, label: Some(label), reference, error, session, handoff, worktree, notes, ..self }
    }
}
