//! Files that people edit, in the forms that editors and shells save them.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use jsonc_parser::ParseOptions;
use serde_json::Value;

use super::{is_absent, open_file};
use crate::error::{FileContext, Result, refusal, refuse};

const MAX_BYTES: u64 = 1024 * 1024;

/// `None` when there is no such file.
pub fn read_edited(path: &Path) -> Result<Option<String>> {
    text_of(open_file(path), path)
}

/// The same for a path that a person has just given, which may be a shell's pipe.
pub fn read_given(path: &Path) -> Result<Option<String>> {
    text_of(File::open(path), path)
}

fn text_of(opened: io::Result<File>, path: &Path) -> Result<Option<String>> {
    let file = match opened {
        Err(error) if is_absent(&error) => return Ok(None),
        opened => opened.during("read", path)?,
    };
    let mut bytes = Vec::new();
    if file.take(MAX_BYTES + 1).read_to_end(&mut bytes).during("read", path)? as u64 > MAX_BYTES {
        refuse!(TooLarge, "{} is larger than 1 MiB. Shorten it.", path.display());
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed || text.contains('\0') {
        refuse!(Setting, "{} is not UTF-8 text, nor UTF-16 with a byte order mark. Save it as UTF-8.", path.display());
    }
    Ok(Some(text.replace("\r\n", "\n").replace('\r', "\n")))
}

/// `None` when there is no such file, or no value in it.
pub fn read_edited_json(path: &Path) -> Result<Option<Value>> {
    read_edited(path)?.map_or(Ok(None), |text| parse_edited_json(&text, path))
}

pub fn parse_edited_json(text: &str, path: &Path) -> Result<Option<Value>> {
    jsonc_parser::parse_to_serde_value(text, &ParseOptions::default())
        .map_err(|error| refusal!(Setting, "{} is not valid JSON: {error}. Correct it there.", path.display()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(bytes: impl AsRef<[u8]>) -> Result<Option<Value>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        read_edited_json(file.path())
    }

    #[test]
    fn every_way_of_saving_gives_the_same_value() {
        let text = "\u{feff}// why\r\n{ \"名\": [1, 2,], }\r\n";
        let little: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [text.as_bytes(), &little, &big] {
            assert_eq!(read(bytes).unwrap(), Some(json!({ "名": [1, 2] })));
        }
    }

    #[test]
    fn a_lone_carriage_return_ends_a_line() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "---\rtools: read\r\n---\r").unwrap();
        assert_eq!(read_edited(file.path()).unwrap().unwrap(), "---\ntools: read\n---\n");
    }

    #[test]
    fn a_file_with_no_value_is_no_file() {
        assert_eq!(read(" // nothing yet\n").unwrap(), None);
    }

    #[cfg(unix)]
    #[test]
    fn a_link_to_the_null_device_is_no_file() {
        assert_eq!(read_edited_json(Path::new("/dev/null")).unwrap(), None);
    }

    #[test]
    fn what_cannot_be_read_says_why() {
        let message = |bytes: &[u8]| read(bytes).unwrap_err().to_string();
        assert!(message(b"{\n\"a\": }").contains("line 2"));
        assert!(message(b"\"caf\xe9\"").contains("Save it as UTF-8"));
        assert!(message(&vec![b' '; 1024 * 1024 + 1]).contains("1 MiB"));
        assert!(message(&vec![b'['; 500_000]).contains("not valid JSON"));
    }
}
