//! A run for other programs.

use std::fmt::Write;
use std::path::Path;

use serde::Serialize;
use serde_json::value::RawValue;

use super::call::CallRecord;
use super::record::WorkflowRecord;
use super::return_value::RESULT_JSON;
use crate::error::{Error, Result};
use crate::runs::Status;
use crate::store::{Bound, read_text};

impl WorkflowRecord {
    /// The record with `dir`, and with the exact return value as `result` if there is one.
    pub fn export<'a>(&'a self, dir: &'a Path) -> Result<impl Serialize> {
        #[derive(Serialize)]
        struct Export<'a> {
            #[serde(flatten)]
            record: &'a WorkflowRecord,
            dir: &'a Path,
            #[serde(skip_serializing_if = "Option::is_none")]
            result: Option<Box<RawValue>>,
        }
        let path = dir.join(RESULT_JSON);
        let read =
            |_| RawValue::from_string(read_text(&path, Bound::Journal)?).map_err(|error| Error::damaged(&path, error));
        Ok(Export { record: self, dir, result: self.result_files.as_ref().map(read).transpose()? })
    }

    /// The graph as a Mermaid flowchart.
    pub fn mermaid(&self) -> String {
        // An entity code is the only escape that Mermaid has.
        let quoted = |text: &str| -> String {
            let is_plain = |c: char| c.is_alphanumeric() || " .:-_".contains(c);
            text.chars().map(|c| if is_plain(c) { c.to_string() } else { format!("#{};", u32::from(c)) }).collect()
        };
        let mut chart = "flowchart LR\n".to_owned();
        for (index, (title, agents)) in self.by_phase().into_iter().enumerate() {
            let mut nodes = String::new();
            for CallRecord { id, label, status, .. } in agents {
                let state = if *status == Status::Done { String::new() } else { format!(" ({status})") };
                let _ = writeln!(nodes, "    a{id}[\"{label}{state}\"]");
            }
            chart += &match title {
                Some(title) if !nodes.is_empty() => {
                    format!("  subgraph p{index}[\"{}\"]\n{nodes}  end\n", quoted(title))
                }
                _ => nodes,
            };
        }
        for agent in &self.agents {
            chart.extend(agent.inputs.iter().map(|from| format!("  a{from} --> a{}\n", agent.id)));
        }
        chart
    }
}
