//! What a child's tools did to files, as `extension/child/files/` saw it. The child's words play no part.

use std::path::PathBuf;

use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Touch {
    Read {
        path: PathBuf,
    },
    /// Looked for something that was not there.
    Missed {
        path: PathBuf,
    },
    /// Saw the names in one folder.
    Listed {
        path: PathBuf,
    },
    /// Searched the names at any depth.
    SearchedNames {
        path: PathBuf,
    },
    /// Searched the text of a file, or of the files at any depth.
    Searched {
        path: PathBuf,
    },
    /// A `write` or an `edit` succeeded. Links in the path are resolved.
    Wrote {
        path: PathBuf,
    },
    /// Called a tool whose files cannot be seen, such as a shell. Not repeated for further calls.
    Used {
        tool: String,
    },
    /// Called an extension's tool in the place of Pi's. Its paths are reported, but may be on another machine.
    Replaced {
        tool: String,
    },
}
