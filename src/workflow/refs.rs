//! Refs: the names by which a script passes results on without holding their text.

use std::collections::HashMap;
use std::path::Path;

use super::folder::{Digest, StoredOutput};
use super::handoff::{Evidence, LAYER_ADVICE, Portion, UnreadInput};
use super::options::GivenInput;
use crate::error::{Result, refuse};
use crate::store;
use crate::text::{Label, one_line};

/// Of the reason that a handoff gives for a failed input.
const REASON_BYTES: usize = 300;

/// One of a call's inputs.
#[derive(Clone)]
pub struct Upstream {
    /// The call that it came from.
    pub id: Option<usize>,
    pub label: Label,
    /// The error is why there is no result.
    pub result: Result<StoredOutput, String>,
    /// Its agent was stopped at a limit.
    pub is_unfinished: bool,
    /// The part of the result that a rollup chose for this call.
    pub portion: Option<Portion>,
}

impl Upstream {
    /// Stands for its content in a replay key.
    pub fn digest(&self) -> Option<Digest> {
        let whole = &self.result.as_ref().ok()?.digest;
        let digest = self.portion.as_ref().map_or_else(|| whole.clone(), |portion| portion.digest(whole));
        Some(if self.is_unfinished { Digest::of(&(digest, "unfinished")) } else { digest })
    }

    pub fn source(&self, results: &Path) -> UnreadInput {
        let Self { label, result, is_unfinished, portion, .. } = self.clone();
        let evidence =
            |StoredOutput { evidence, wrapped, digest, .. }| Evidence { path: results.join(evidence), wrapped, digest };
        UnreadInput { label, evidence: result.map(evidence), is_unfinished, portion }
    }
}

#[derive(Default)]
pub struct Refs(HashMap<String, Upstream>);

impl Refs {
    pub fn add(&mut self, upstream: Upstream) -> String {
        let reference = format!("ref_{}", store::new_id());
        self.0.insert(reference.clone(), upstream);
        reference
    }

    pub fn resolve(&self, inputs: Vec<GivenInput>) -> Result<Vec<Upstream>> {
        let place = |input: &Upstream| (input.id, input.portion.as_ref().map(|portion| portion.bytes.start));
        let mut resolved: Vec<Upstream> = Vec::with_capacity(inputs.len());
        for (index, input) in inputs.into_iter().enumerate() {
            let Some(upstream) = self.look_up(input) else {
                refuse!(
                    Invalid,
                    "Input {index} is not a ref of this run. Give results of agent(), or their `ref`, and not their \
                     text. {LAYER_ADVICE}"
                );
            };
            if upstream.id.is_some() && resolved.iter().any(|earlier| place(earlier) == place(&upstream)) {
                refuse!(
                    Invalid,
                    "Input {index} ({}) is a duplicate. Give each result once. {LAYER_ADVICE}",
                    upstream.label
                );
            }
            resolved.push(upstream);
        }
        Ok(resolved)
    }

    pub fn resolve_one(&self, reference: String) -> Result<Upstream> {
        Ok(self.resolve(vec![GivenInput::Ref(reference)])?.remove(0))
    }

    fn look_up(&self, input: GivenInput) -> Option<Upstream> {
        match input {
            GivenInput::Ref(reference) => self.0.get(&reference).cloned(),
            GivenInput::Failed { id, label, error } => Some(Upstream {
                id,
                label: label.unwrap_or_else(|| "dropped".to_owned()).into(),
                result: Err(one_line(&error, REASON_BYTES)),
                is_unfinished: false,
                portion: None,
            }),
        }
    }
}
