//! The tools that the person's own Pi would deny, as `extension/parent/tool-limits.ts` saw them.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::error::{Result, refusal};
use crate::parent::Parent;
use crate::settings::agents::{RENAMED_WORKFLOW, is_among};

/// Holds a limit for each Pi above this process that denies anything, by that Pi's process id.
pub(super) const VARIABLE: &str = "PI_SUBAGENT_TOOL_LIMITS";

/// Names and patterns, in Pi's own spelling.
#[derive(Deserialize)]
pub(super) struct ToolLimit {
    pub only: Option<Vec<String>>,
    pub never: Vec<String>,
}

impl ToolLimit {
    pub fn all_above(parent: &Parent) -> Result<Vec<Self>> {
        let Some(text) = parent.env.get(VARIABLE).filter(|text| !text.is_empty()) else { return Ok(Vec::new()) };
        let limits: BTreeMap<String, Self> = serde_json::from_str(text).map_err(|error| {
            refusal!(
                Invalid,
                "{VARIABLE} cannot be read ({error}). Only the extension sets it, so start Pi without it."
            )
        })?;
        Ok(limits.into_values().collect())
    }

    pub fn allows(&self, name: &str) -> bool {
        let is_banned = is_among(&self.never, name) || name == RENAMED_WORKFLOW && is_among(&self.never, "workflow");
        self.only.as_ref().is_none_or(|only| is_among(only, name)) && !is_banned
    }
}
