//! What makes two calls the same.

use std::path::Path;

use serde::Serialize;

use crate::workflow::contract::Contract;
use crate::workflow::folder::Digest;
use crate::workflow::options::ChildOptions;

/// All that a call's child would be given. Journals keep the digest of its JSON, so a new field must be left out
/// where it is not given.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Key<'a> {
    pub prompt: &'a str,
    /// As the script gave it, but with the whole path of its folder.
    pub setup: ChildOptions,
    /// Of the agent's definition.
    pub agent: Option<Digest>,
    pub contract: &'a Contract,
    /// Their contents, sorted.
    pub inputs: Vec<Option<Digest>>,
    pub gate: Option<&'a str>,
    /// The session that it continues, and the key of the call before it there.
    pub after: Option<(&'a Path, &'a Digest)>,
    /// The id of the parent's session, for a fork of that.
    pub forked_parent: Option<&'a str>,
}
