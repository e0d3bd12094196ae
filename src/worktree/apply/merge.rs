//! Merges the child's version of each file into the user's.
//!
//! No filter and no merge driver runs, since either can drop bytes without a word.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use memchr::memmem;
use tempfile::TempDir;

use crate::error::{FileContext, Result};
use crate::worktree::command::Git;
use crate::worktree::files::{bulk, list_of};
use crate::worktree::version::{Version, VersionFile, version_of};

/// A larger file that both sides changed is a conflict.
const TEXT_BYTES: u64 = 64 << 20;
/// One shell for all files, where a keeper for each would take far longer than the merges.
const MERGE_EACH: &str = r#"cd "$0" && for ours in *.ours; do
    n=${ours%.ours}; union=; [ -e "$n.union" ] && union=--union
    git merge-file --quiet $union "$ours" "$n.base" "$n.theirs" && : > "$n.clean"
done; true"#;

pub struct Sides {
    pub base: Option<VersionFile>,
    pub ours: Option<VersionFile>,
    pub theirs: Option<VersionFile>,
}

pub enum Merged {
    /// `None` for a file that is to be absent.
    Clean(Option<VersionFile>),
    Conflict,
}

enum Merging {
    Done(Merged),
    /// Its lines are to be merged, and the result gets these permissions.
    Lines(u32),
}

/// `files` have their paths within `checkout`. The folder holds the merged ones.
pub async fn all(files: Vec<(PathBuf, Sides)>, checkout: &Git, home: &Path) -> Result<(Vec<Merged>, TempDir)> {
    let (paths, sides): (Vec<_>, Vec<_>) = files.into_iter().unzip();
    let near = home.to_owned();
    let (folder, mut progress) = bulk(move || {
        let folder = TempDir::with_prefix_in(".merge-", near)?;
        let begun =
            sides.iter().enumerate().map(|(number, sides)| sides.begin(&folder.path().join(number.to_string())));
        begun.collect::<io::Result<Vec<_>>>().map(|progress| (folder, progress))
    })
    .await
    .during("merge files in", home)?;

    let by_lines: Vec<_> = (0..paths.len()).filter(|number| matches!(progress[*number], Merging::Lines(_))).collect();
    let stem = |number: usize| folder.path().join(number.to_string());
    if !by_lines.is_empty() {
        let list = list_of(by_lines.iter().map(|number| &paths[*number]));
        let attributes = checkout.feed(&["check-attr", "-z", "--stdin", "merge"], &list).await?;
        // Each is a path, the attribute's name and its value.
        let values = attributes.split(|byte| *byte == 0).skip(2).step_by(3);
        let mut unions = Vec::new();
        for (number, value) in by_lines.into_iter().zip(values) {
            match value {
                b"unset" | b"binary" => progress[number] = Merging::Done(Merged::Conflict),
                b"union" => unions.push(stem(number).with_extension("union")),
                _ => {}
            }
        }
        bulk(move || unions.iter().try_for_each(|mark| fs::write(mark, ""))).await.during("write in", folder.path())?;
        let output = checkout.run_program(&["sh", "-c", MERGE_EACH, &folder.path().to_string_lossy()]).await?;
        if output.code != 0 {
            return Err(output.into_error(&["merge-file"]));
        }
    }
    bulk(move || {
        let finish = |(number, progress): (usize, Merging)| progress.finish(&folder.path().join(number.to_string()));
        progress.into_iter().enumerate().map(finish).collect::<io::Result<_>>().map(|merged| (merged, folder))
    })
    .await
    .during("merge files in", home)
}

impl Merging {
    fn finish(self, stem: &Path) -> io::Result<Merged> {
        Ok(match self {
            Self::Done(merged) => merged,
            Self::Lines(_) if !stem.with_extension("clean").exists() => Merged::Conflict,
            Self::Lines(permissions) => with_permissions(&VersionFile::read(stem.with_extension("ours"))?, permissions),
        })
    }
}

fn with_permissions(source: &VersionFile, permissions: u32) -> Merged {
    let version = Version { permissions: Some(permissions), ..source.version.clone() };
    Merged::Clean(Some(VersionFile { version, file: source.file.clone() }))
}

impl Sides {
    /// Settles what needs no look at lines. For the rest it puts the three texts beside `stem`.
    fn begin(&self, stem: &Path) -> io::Result<Merging> {
        let [base, ours, theirs] = [&self.base, &self.ours, &self.theirs].map(version_of);
        let done = |source: &Option<VersionFile>| Ok(Merging::Done(Merged::Clean(source.clone())));
        if Version::is_like(ours, theirs) {
            return done(&self.ours);
        }
        let is_file = |source: &&VersionFile| source.version.permissions.is_some();
        let files = [&self.base, &self.ours, &self.theirs].map(|source| source.as_ref().filter(is_file));
        match files {
            [Some(base), Some(ours), Some(theirs)] => begin_files(base, ours, theirs, stem),
            _ if Version::is_like(ours, base) => done(&self.theirs),
            [Some(base), Some(ours), None] if theirs.is_none() && differ_in_line_ends_alone(base, ours)? => done(&None),
            _ => Ok(Merging::Done(Merged::Conflict)),
        }
    }
}

fn begin_files(base: &VersionFile, ours: &VersionFile, theirs: &VersionFile, stem: &Path) -> io::Result<Merging> {
    let own = ours.version.permissions.unwrap_or_default();
    let permissions = match (base.version.is_executable(), theirs.version.is_executable()) {
        // Whoever may read it may run it, as git has it.
        (false, true) => own | (own & 0o444) >> 2,
        (true, false) => own & !0o111,
        _ => own,
    };
    let [base_hash, our_hash, their_hash] = [base, ours, theirs].map(|source| &source.version.hash);
    if our_hash == base_hash || our_hash == their_hash || their_hash == base_hash {
        return Ok(Merging::Done(with_permissions(if their_hash == base_hash { ours } else { theirs }, permissions)));
    }
    let (Some(mut base), Some(ours), Some(mut theirs)) = (text_of(base)?, text_of(ours)?, text_of(theirs)?) else {
        return Ok(Merging::Done(Merged::Conflict));
    };
    // A worktree is checked out by git's rules, and the user's file may have other line ends than those give.
    if let (Some(wanted), Some(given)) = (line_end(&ours), line_end(&base)) {
        for text in [&mut base, &mut theirs].into_iter().filter(|text| line_end(text) == Some(given)) {
            *text = with_line_end(text, wanted);
        }
    }
    for (side, text) in [("base", base), ("ours", ours), ("theirs", theirs)] {
        fs::write(stem.with_extension(side), text)?;
    }
    Ok(Merging::Lines(permissions))
}

fn differ_in_line_ends_alone(one: &VersionFile, other: &VersionFile) -> io::Result<bool> {
    let (Some(one), Some(other)) = (text_of(one)?, text_of(other)?) else { return Ok(false) };
    Ok(line_end(&other).is_some_and(|end| with_line_end(&one, end) == other))
}

/// `None` for a file that is binary or too large.
fn text_of(source: &VersionFile) -> io::Result<Option<Vec<u8>>> {
    if source.file.metadata()?.len() > TEXT_BYTES {
        return Ok(None);
    }
    fs::read(&source.file).map(|bytes| Some(bytes).filter(|bytes| !bytes.contains(&0)))
}

/// The one that all its lines have.
fn line_end(text: &[u8]) -> Option<&'static [u8]> {
    match (memchr::memchr_iter(b'\n', text).count(), memmem::find_iter(text, b"\r\n").count()) {
        (0, _) => None,
        (_, 0) => Some(b"\n"),
        (lines, with_return) => (lines == with_return).then_some(b"\r\n"),
    }
}

fn with_line_end(text: &[u8], end: &[u8]) -> Vec<u8> {
    let convert = |line: &[u8]| match line.strip_suffix(b"\n") {
        Some(line) => [line.strip_suffix(b"\r").unwrap_or(line), end].concat(),
        None => line.to_vec(),
    };
    text.split_inclusive(|byte| *byte == b'\n').flat_map(convert).collect()
}
