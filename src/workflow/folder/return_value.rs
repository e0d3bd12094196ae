//! `result.json` and `result.md`: what the script returned.

use std::io::{self, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::results::{file_name, open};
use crate::budget::Excerpt;
use crate::error::{FileContext, Result};
use crate::store::{self, Answer};
use crate::text::one_line;

pub const RESULT_JSON: &str = "result.json";
const RESULT_TEXT: &str = "result.md";
/// More parts than this would each get too little of a completion message, so they are cut as one.
const MAX_PARTS: usize = 12;
const TITLE_BYTES: usize = 60;

/// Taken apart in the sandbox, whose heap is bounded, so that the host never builds a tree of it.
#[derive(Debug, Deserialize)]
pub struct Returned {
    /// The exact value, pretty-printed.
    pub json: String,
    /// The value for a reader: its outline, then each long string. Empty when it has none.
    pub texts: Vec<Text>,
}

#[derive(Debug, Deserialize)]
pub struct Text {
    pub title: String,
    pub text: String,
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
