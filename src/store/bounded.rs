//! Reads the files that we wrote ourselves, in bounded time and memory whatever has become of them.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use indicatif::HumanBytes;
use serde::de::DeserializeOwned;

use super::{is_absent, open_file};
use crate::error::{Error, FileContext, Result};

/// Far above anything that we write. `docs/limits.md` states them.
#[derive(Clone, Copy)]
pub enum Bound {
    /// A record of one run, or one line of a journal.
    Record = 8 << 20,
    /// What describes a whole workflow or a whole worktree.
    Summary = 64 << 20,
    Journal = 256 << 20,
}

const JOURNAL_LINES: usize = 65_536;
const MAX_VALUES: usize = 5_000_000;

fn open_within(path: &Path, bound: Bound) -> Result<impl Read + use<>> {
    let file = open_file(path).during("read", path)?;
    let metadata = file.metadata().during("read", path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a file")).during("read", path);
    }
    if metadata.len() > bound as u64 {
        return Err(Error::damaged(path, format!("it is larger than {}", HumanBytes(bound as u64))));
    }
    Ok(file.take(bound as u64))
}

/// Counts the values of one file. Each takes up to 40 times its bytes once it is parsed, so a size is no bound.
#[derive(Default)]
struct ValueCount(usize);

impl ValueCount {
    fn add(&mut self, json: &[u8], path: &Path) -> Result<()> {
        let (mut is_in_text, mut bytes) = (false, json.iter());
        while let Some(byte) = bytes.next() {
            match byte {
                b'\\' => drop(bytes.next()),
                b'"' => is_in_text = !is_in_text,
                b',' | b'[' | b'{' if !is_in_text => self.0 += 1,
                _ => {}
            }
        }
        if self.0 > MAX_VALUES {
            Err(Error::damaged(path, format!("it has more than {MAX_VALUES} values")))
        } else {
            Ok(())
        }
    }
}

pub fn read_text(path: &Path, bound: Bound) -> Result<String> {
    io::read_to_string(open_within(path, bound)?).during("read", path)
}

/// `None` when there is no such file.
pub fn read_json<T: DeserializeOwned>(path: &Path, bound: Bound) -> Result<Option<T>> {
    let mut json = Vec::new();
    match open_within(path, bound) {
        Err(Error::File { source, .. }) if is_absent(&source) => return Ok(None),
        opened => opened?.read_to_end(&mut json).during("read", path)?,
    };
    // A value takes at least a byte, and nearly every file is far smaller.
    if json.len() > MAX_VALUES {
        ValueCount::default().add(&json, path)?;
    }
    serde_json::from_slice(&json).map(Some).map_err(|error| Error::damaged(path, error))
}

/// A line that is torn, or longer than a record may be, is left out.
pub fn read_json_lines<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let mut file = BufReader::new(open_within(path, Bound::Journal)?);
    let (mut values, mut line, mut count) = (Vec::new(), Vec::new(), ValueCount::default());
    for _ in 0..=JOURNAL_LINES {
        line.clear();
        match (&mut file).take(Bound::Record as u64).read_until(b'\n', &mut line).during("read", path)? {
            0 => return Ok(values),
            length if length == Bound::Record as usize && !line.ends_with(b"\n") => {
                file.skip_until(b'\n').during("read", path)?;
            }
            _ => {
                count.add(&line, path)?;
                values.extend(serde_json::from_slice(&line).ok());
            }
        }
    }
    Err(Error::damaged(path, format!("it has more than {JOURNAL_LINES} lines")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_or_torn_line_is_left_out_and_an_oversized_file_is_damaged() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |text: String| std::fs::write(&file, text).map(|()| read_json_lines::<u8>(file.path())).unwrap();
        assert_eq!(read(format!("1\n{}2\n3\n{{\n4", " ".repeat(Bound::Record as usize))).unwrap(), [1, 3, 4]);
        assert!(matches!(read("\n".repeat(JOURNAL_LINES + 1)), Err(Error::Damaged { .. })));
        file.as_file().set_len(2 << 30).unwrap();
        assert!(read_json_lines::<u8>(file.path()).unwrap_err().to_string().contains("larger than 256"));
        assert!(matches!(read_json::<u8>(file.path(), Bound::Record), Err(Error::Damaged { .. })));
        assert!(read_json::<u8>(&file.path().with_extension("none"), Bound::Record).unwrap().is_none());
    }

    #[cfg(unix)]
    #[test]
    fn a_device_is_not_read_as_a_file_of_ours() {
        assert!(read_text(Path::new("/dev/null"), Bound::Record).unwrap_err().to_string().contains("not a file"));
    }

    #[test]
    fn a_file_of_too_many_values_is_damaged_and_commas_in_a_text_are_none() {
        let (file, half) = (tempfile::NamedTempFile::new().unwrap(), ",".repeat(MAX_VALUES / 2));
        let read = |line: String| {
            std::fs::write(&file, format!("{line}\n{line}")).unwrap();
            read_json_lines::<String>(file.path())
        };
        assert!(read(format!("[{half}]")).unwrap_err().to_string().contains("values"));
        assert_eq!(read(format!("\"\\\",{half}\"")).unwrap().len(), 2);
        std::fs::write(&file, format!("[{half}{half}]")).unwrap();
        assert!(read_json::<u8>(file.path(), Bound::Record).unwrap_err().to_string().contains("values"));
    }
}
