//! One branch of a Pi session, whose entries form a tree. Only one line is in memory at a time.

use std::collections::HashMap;
use std::io::{self, BufRead, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;

use serde::Deserialize;

use crate::store::Bound;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Link {
    id: String,
    parent_id: Option<String>,
}

#[derive(Deserialize)]
pub struct Header {
    pub id: String,
    pub version: u32,
}

/// Reads as the branch's lines, from its root to its leaf.
pub struct Lineage<R> {
    pub header: Header,
    /// `None` when the session has no entry.
    pub leaf: Option<String>,
    source: R,
    /// Where the unread lines are in the source, without their line ends. The next one is last.
    unread: Vec<Range<u64>>,
}

impl<R: BufRead + Seek> Lineage<R> {
    /// The branch that ends at `leaf`, or at the last entry. Damaged lines are passed over, as Pi does.
    pub fn find(mut source: R, leaf: Option<&str>) -> io::Result<Self> {
        let mut line = Vec::new();
        let mut start = read_line(&mut source, &mut line)? as u64;
        let header =
            serde_json::from_slice(&line).map_err(|_| invalid("it does not begin with Pi's session header"))?;

        let mut entries = HashMap::new();
        let mut last = None;
        loop {
            if read_line(&mut source, &mut line)? == 0 {
                break;
            }
            if let Ok(Link { id, parent_id }) = serde_json::from_slice(&line) {
                entries.insert(id.clone(), (parent_id, start..start + line.trim_ascii_end().len() as u64));
                last = Some(id);
            }
            start += line.len() as u64;
        }

        let leaf = leaf.map(str::to_owned).or(last);
        let mut unread = Vec::new();
        let mut next = leaf.clone();
        // Removing each entry also ends a walk that would go in a circle.
        while let Some((parent_id, place)) = next.and_then(|id| entries.remove(&id)) {
            unread.push(place);
            next = parent_id;
        }
        if leaf.is_some() && unread.is_empty() {
            return Err(invalid("the end of the conversation is missing from it"));
        }
        Ok(Self { header, leaf, source, unread })
    }

    pub fn size(&self) -> u64 {
        self.unread.iter().map(|line| line.end - line.start + 1).sum()
    }
}

fn read_line(source: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<usize> {
    line.clear();
    let length = source.take(Bound::Journal as u64).read_until(b'\n', line)?;
    if length < Bound::Journal as usize { Ok(length) } else { Err(invalid("it has a line of 256 MiB or more")) }
}

fn invalid(cause: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause)
}

impl<R: Read + Seek> Read for Lineage<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(line) = self.unread.last_mut().filter(|_| !buffer.is_empty()) else { return Ok(0) };
        if line.is_empty() {
            self.unread.pop();
            buffer[0] = b'\n';
            return Ok(1);
        }
        let wanted = usize::try_from(line.end - line.start).map_or(buffer.len(), |left| left.min(buffer.len()));
        self.source.seek(SeekFrom::Start(line.start))?;
        self.source.read_exact(&mut buffer[..wanted])?;
        line.start += wanted as u64;
        Ok(wanted)
    }
}
