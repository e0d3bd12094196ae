//! What restricts a child restricts the children that it starts.

use super::ToolSet;
use super::notes::Notes;
use crate::child::Call;
use crate::error::{FileContext, Result};
use crate::parent::Transcript;
use crate::settings::agents::Settings;
use crate::store::{Metadata, blocking};

impl Call {
    pub(super) async fn inherit_restrictions(
        &self,
        tools: &mut ToolSet,
        settings: &mut Settings,
        notes: &mut Notes,
    ) -> Result<()> {
        let Some(delegator) = self.parents_metadata().await? else { return Ok(()) };
        settings.tighten(&delegator.agent_settings()?.unwrap_or_default());
        let withheld = tools.restrict(&delegator.denied_tools, settings);
        if !withheld.is_empty() {
            notes.add(format!("your own restrictions withhold {}", withheld.join(", ")));
        }
        Ok(())
    }

    /// `None` unless the parent is itself a child.
    async fn parents_metadata(&self) -> Result<Option<Metadata>> {
        let path = match self.parent.conversation.as_ref().map(|conversation| &conversation.transcript) {
            Some(Transcript::File(transcript)) if self.parent.depth() > 0 => Metadata::path_beside(transcript),
            _ => return Ok(None),
        };
        // A Pi that a child starts from its shell has a depth, but no metadata.
        blocking(move || path.try_exists().during("find", &path)?.then(|| Metadata::read(&path)).transpose()).await
    }
}
