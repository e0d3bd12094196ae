//! What restricts a child restricts the children that it starts.

use crate::agents::Settings;
use crate::error::{FileContext, Result};
use crate::parent::Transcript;
use crate::store::{Metadata, blocking};
use crate::subagent::Call;

impl Call {
    /// If the parent is itself a child, tightens `settings` by its own and gives the tools that it is denied.
    pub(super) async fn inherit_restrictions(&self, settings: &mut Settings) -> Result<Vec<String>> {
        let path = match self.parent.conversation.as_ref().map(|conversation| &conversation.transcript) {
            Some(Transcript::File(transcript)) if self.parent.depth() > 0 => Metadata::path_beside(transcript),
            _ => return Ok(Vec::new()),
        };
        // A Pi that a child starts from its shell has a depth, but no metadata.
        let read = move || path.try_exists().during("find", &path)?.then(|| Metadata::read(&path)).transpose();
        let Some(delegator) = blocking(read).await? else { return Ok(Vec::new()) };
        settings.tighten(&delegator.agent_settings()?.unwrap_or_default());
        Ok(delegator.denied_tools)
    }
}
