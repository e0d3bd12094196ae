//! Runs as their folders show them, whichever process carried them out. Everything here blocks.

use super::folder::{Folder, stored_record};
use super::view::WorkflowDetail;
use crate::error::Result;
use crate::store::AgentDir;

/// The run that changed last comes first. Each is read when it is asked for, and one that cannot be is left out.
pub fn stored(agent_dir: &AgentDir) -> impl Iterator<Item = WorkflowDetail> + use<> {
    let folders = Folder::all(agent_dir).unwrap_or_default();
    folders.into_iter().filter_map(|folder| Some(WorkflowDetail::of(&folder.path, &folder.record().ok()?)))
}

/// A folder knows a call only once its child has started, or it has settled without one.
pub fn detail(agent_dir: &AgentDir, run_id: &str) -> Result<WorkflowDetail> {
    let (folder, record) = stored_record(agent_dir, run_id)?;
    Ok(WorkflowDetail::of(&folder.path, &record))
}
