//! What `extension/child/provenance.ts` is told of where a child comes from.

use std::collections::BTreeMap;

use crate::parent::Parent;

/// Each is set even when empty, or a child's child would inherit what was said of its parent.
pub(super) fn variables(parent: &Parent) -> BTreeMap<String, String> {
    let file = parent.session_file.as_ref().map(|file| file.to_string_lossy()).unwrap_or_default();
    let starter = if parent.is_tool_call { "model" } else { "" };
    let variables = [("PI_SUBAGENT_PARENT_FILE", &*file), ("PI_SUBAGENT_STARTED_BY", starter)];
    variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
}
