//! The exact files: each call's result in `results/`, and the script's return value.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::digest::Digest;
use super::handoff::{Content, INPUT_BYTES};
use super::sandbox::{Returned, Text};
use crate::budget::{Excerpt, Keep, Limit};
use crate::error::{FileContext, Result, refuse};
use crate::store::{self, Answer};
use crate::text::one_line;

/// Of an answer, what the script gets.
const OUTPUT_BYTES: usize = 64 * 1024;
pub const RESULT_JSON: &str = "result.json";
const RESULT_TEXT: &str = "result.md";
/// More parts than this would each get too little of a completion message, so they are cut as one.
const MAX_PARTS: usize = 12;
const TITLE_BYTES: usize = 60;

/// What a child gave.
#[derive(Default)]
pub struct Findings {
    pub answer: Answer,
    pub structured: Option<Value>,
    pub acceptance: Option<Value>,
}

/// [`Findings`] on disk. Names are relative to `results/`, so a run folder can be moved.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stored {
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

impl Findings {
    pub fn save(&mut self, results: &Path, id: usize) -> Result<Stored> {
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
        Ok(Stored { answer: answer.0, structured, acceptance, evidence, wrapped, digest })
    }

    /// The script's copy of the answer, and whether it was cut. A child that gave only a value answers with that.
    pub fn output(&mut self) -> Result<(String, bool)> {
        let text = match (self.answer.excerpt(OUTPUT_BYTES)?, &self.structured) {
            (text, Some(value)) if text.is_blank() => Excerpt::of(&value.to_string(), OUTPUT_BYTES),
            (text, _) => text,
        };
        let cut = text.project(Limit::bytes(OUTPUT_BYTES), Keep::Both);
        Ok((cut.text, cut.first_omitted_line.is_some()))
    }
}

impl Stored {
    /// Fails if the files are gone, or no longer hold what the child gave.
    pub fn load(&self, results: &Path) -> Result<Findings> {
        let path = results.join(&self.evidence);
        if digest(&path)? != self.digest {
            refuse!("{} has changed.", path.display());
        }
        let json = |name: &String| {
            let path = results.join(name);
            fs::read(&path).and_then(|json| Ok(serde_json::from_slice(&json)?)).during("read", &path)
        };
        Ok(Findings {
            answer: Answer::load(&results.join(&self.answer))?,
            structured: self.structured.as_ref().map(json).transpose()?,
            acceptance: self.acceptance.as_ref().map(json).transpose()?,
        })
    }

    pub fn content(self, results: &Path) -> Result<Content> {
        let path = results.join(&self.evidence);
        let text = Excerpt::read(open(&path)?, INPUT_BYTES).during("read", &path)?;
        Ok(Content::Answer { text, digest: self.digest, file: self.evidence, wrapped: self.wrapped })
    }
}

/// Where the return value can be read. Names are relative to the run folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ResultFiles {
    /// `result.md` if the value has long text, else `result.json`.
    pub text: String,
    pub wrapped: Option<String>,
    /// The lengths of the pieces of `text` that a completion message cuts separately.
    pub parts: Vec<u64>,
}

impl ResultFiles {
    pub fn save(folder: &Path, Returned { json, texts }: Returned) -> Result<Self> {
        store::write_atomic(&folder.join(RESULT_JSON), json.as_bytes())?;
        if texts.is_empty() {
            return Ok(Self { text: RESULT_JSON.to_owned(), wrapped: None, parts: vec![json.len() as u64] });
        }
        let titled = |Text { title, text }| match title.as_str() {
            "" => text,
            title => format!("\n\n## {}\n{text}", one_line(title, TITLE_BYTES)),
        };
        let texts: Vec<_> = texts.into_iter().map(titled).collect();
        let mut parts: Vec<_> = texts.iter().map(|text| text.len() as u64).collect();
        if parts.len() > MAX_PARTS {
            parts = vec![parts[0], parts[1..].iter().sum()];
        }
        let wrapped = Answer::from(texts.concat().as_str()).save(&folder.join(RESULT_TEXT))?;
        Ok(Self { text: RESULT_TEXT.to_owned(), wrapped: wrapped.as_deref().map(file_name), parts })
    }

    pub fn excerpts(&self, folder: &Path, window: usize) -> Result<Vec<Excerpt>> {
        let path = folder.join(&self.text);
        let file = open(&path)?;
        let parts = self.parts.iter().map(|&bytes| Excerpt::read((&file).take(bytes), window));
        parts.collect::<io::Result<_>>().during("read", &path)
    }
}

fn open(path: &Path) -> Result<File> {
    File::open(path).during("read", path)
}

fn digest(path: &Path) -> Result<Digest> {
    Digest::read(open(path)?).during("read", path)
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
