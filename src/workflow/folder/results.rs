//! `results/`: the exact files of each call that succeeded or reported at a limit.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::digest::Digest;
use crate::error::{Error, FileContext, Result, refuse};
use crate::store::{self, Answer, Bound, open_file};

/// What a child gave.
#[derive(Default)]
pub struct CallOutput {
    pub answer: Answer,
    pub structured: Option<Value>,
    pub acceptance: Option<Value>,
}

/// [`CallOutput`] on disk. Names are relative to `results/`, so a run folder can be moved.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredOutput {
    pub answer: String,
    pub structured: Option<String>,
    pub acceptance: Option<String>,
    /// What a handoff shows: the answer, the structured value, or a file with both when there are both.
    pub evidence: String,
    /// A copy of the evidence whose lines are short enough to page.
    pub wrapped: Option<String>,
    /// Of the evidence.
    pub digest: Digest,
}

impl CallOutput {
    pub fn save(&mut self, results: &Path, id: usize) -> Result<StoredOutput> {
        let name = |suffix| format!("{id:04}.{suffix}");
        let save = |name: String, text: &mut Answer| -> Result<_> {
            let wrapped = text.save(&results.join(&name))?;
            Ok((name, wrapped.as_deref().map(file_name)))
        };
        let save_json = |suffix, value: &Option<Value>| {
            value.as_ref().map(|value| save(name(suffix), &mut format!("{value:#}").as_str().into())).transpose()
        };
        let answer = save(name("txt"), &mut self.answer)?;
        let structured = save_json("value.json", &self.structured)?;
        let acceptance = save_json("acceptance.json", &self.acceptance)?;
        let (evidence, wrapped) = match &structured {
            None => answer.clone(),
            Some(structured) if self.answer.excerpt(0)?.is_blank() => structured.clone(),
            Some((structured, _)) => {
                let path = results.join(name("full.txt"));
                let both = open(&results.join(structured))?.chain(&b"\n\n"[..]).chain(self.answer.reader()?);
                store::write_atomic(&path, both)?;
                save(name("full.txt"), &mut Answer::load(&path)?)?
            }
        };
        let digest = digest(&results.join(&evidence))?;
        let [structured, acceptance] = [structured, acceptance].map(|saved| saved.map(|(name, _)| name));
        Ok(StoredOutput { answer: answer.0, structured, acceptance, evidence, wrapped, digest })
    }
}

impl StoredOutput {
    /// Fails if the files are gone, or no longer hold what the child gave.
    pub fn load(&self, results: &Path) -> Result<CallOutput> {
        let path = results.join(&self.evidence);
        if digest(&path)? != self.digest {
            refuse!(Conflict, "{} has changed.", path.display());
        }
        let json = |name: &String| {
            let path = results.join(name);
            store::read_json(&path, Bound::Summary)?.ok_or_else(|| Error::damaged(&path, "it is gone"))
        };
        Ok(CallOutput {
            answer: Answer::load(&results.join(&self.answer))?,
            structured: self.structured.as_ref().map(json).transpose()?,
            acceptance: self.acceptance.as_ref().map(json).transpose()?,
        })
    }
}

pub(super) fn open(path: &Path) -> Result<File> {
    open_file(path).during("read", path)
}

fn digest(path: &Path) -> Result<Digest> {
    Digest::read(open(path)?).during("read", path)
}

pub(super) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
