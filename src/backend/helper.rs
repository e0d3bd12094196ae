//! Our side of `extension/child/helper.ts`, the extension that runs inside every child.
//!
//! RPC has no command for tools, prompt text or keys. They travel in front of the task, in an
//! envelope that the helper opens, so they never touch a command line, a file or the model.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::error::Result;
use crate::store::{AgentDir, create_private_dir, write_atomic};

/// Carried in the binary, so that the command line works without the package.
const SOURCE: &str = include_str!("../../extension/child/helper.ts");
/// An invisible character that is not white space, which JSON mode would trim.
const SEAL: char = '\u{2063}';

/// Named by content, so that two versions of the host can share an agent folder.
static FILE_NAME: LazyLock<String> = LazyLock::new(|| format!("child-{:.12x}.ts", Sha256::digest(SOURCE)));

/// Not `Debug`, so that its keys cannot reach a log.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    pub tools: Vec<String>,
    /// May be called through another tool. A name may end in `*`, here and in the denied ones.
    pub indirect_tools: Vec<String>,
    pub denied_tools: Vec<String>,
    /// Reported if the child lacks them.
    pub expected_tools: Vec<String>,
    /// The task is not started if the child lacks one.
    pub required_tools: Vec<String>,
    pub system_prompt: String,
    pub output_schema: Option<Value>,
    pub api_keys: BTreeMap<String, String>,
}

pub(super) fn install(agent_dir: &AgentDir) -> Result<PathBuf> {
    let path = agent_dir.own().join(&*FILE_NAME);
    if !path.is_file() {
        create_private_dir(&agent_dir.own())?;
        write_atomic(&path, SOURCE.as_bytes())?;
    }
    Ok(path)
}

/// The seal alone asks the helper to warm up the provider's client, and sends the model nothing.
pub(super) fn rehearsal() -> Value {
    json!({ "type": "prompt", "message": SEAL })
}

/// With no assignment, the one in force stays.
pub(super) fn envelope(assignment: Option<&Assignment>, text: &str) -> String {
    format!("{SEAL}{}\n{text}{SEAL}", json!(assignment))
}
