//! One of Pi's `settings.json` files, held as a syntax tree so that an edit changes nothing else.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstRootNode, CstStringLit};
use serde_json::Value;

use super::source::{Package, PackageSource};
use crate::error::{FileContext, Result, refusal, refuse};
use crate::store;

/// Pi's lock library takes a lock of this age to be a dead process's.
const STALE_LOCK: Duration = Duration::from_secs(10);
const LOCK_POLL: Duration = Duration::from_millis(20);

pub struct PiSettings {
    path: PathBuf,
    /// As read. Empty when there is no file.
    bytes: Vec<u8>,
    root: CstRootNode,
}

/// An element of `packages`: a source, or an object with a source and filters.
pub struct Listing {
    node: CstNode,
    literal: CstStringLit,
    pub source: String,
    pub package: Option<Package>,
}

impl PiSettings {
    pub fn of_project(folder: &Path) -> PathBuf {
        folder.join(".pi").join("settings.json")
    }

    pub fn read(path: &Path) -> Result<Self> {
        let is_list = |packages: &Value| packages.is_array() || packages.is_null();
        if store::read_edited_json(path)?.is_some_and(|value| !value.is_object() || !is_list(&value["packages"])) {
            refuse!(Setting, "{} must hold an object, whose `packages` is a list. Correct it by hand.", path.display());
        }
        // That read has checked the size and the encoding, but it changes line ends.
        let bytes = if path.exists() { fs::read(path).during("read", path)? } else { Vec::new() };
        Ok(Self { path: path.to_owned(), root: parse(&UTF_8.decode(&bytes).0, path)?, bytes })
    }

    /// Makes entries that were put in as text visible to [`Self::packages`].
    pub fn reparse(&mut self) -> Result<()> {
        self.root = parse(&self.root.to_string(), &self.path)?;
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The folder that Pi resolves this file's sources against.
    pub fn base(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Why Pi, which reads strict UTF-8 JSON with or without a BOM, ignores this file.
    pub fn unreadable_by_pi(&self) -> Option<String> {
        let json = self.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.bytes);
        let error = serde_json::from_slice::<serde::de::IgnoredAny>(json).err().filter(|_| !self.bytes.is_empty())?;
        Some(format!("Pi cannot read {} ({error}).", self.path.display()))
    }

    /// JSON lets a key repeat, and Pi takes the last.
    fn list(&self, key: &str) -> Option<CstArray> {
        let properties = self.root.object_value()?.properties();
        properties.iter().rfind(|property| property.decoded_name().as_deref() == Some(key))?.array_value()
    }

    fn entries_of(&self, key: &str) -> Vec<Listing> {
        let entry = |node: CstNode| {
            let literal = node.as_string_lit().or_else(|| node.as_object()?.get("source")?.value()?.as_string_lit())?;
            let source = literal.decoded_value().ok()?;
            Some(Listing { package: PackageSource::parse(&source).package(self.base()), node, literal, source })
        };
        self.list(key).iter().flat_map(CstArray::elements).filter_map(entry).collect()
    }

    pub fn packages(&self) -> Vec<Listing> {
        self.entries_of("packages")
    }

    pub fn extensions(&self) -> Vec<Listing> {
        self.entries_of("extensions")
    }

    /// Puts the text of an entry at `index` of `packages`, or last if the list is shorter.
    pub fn insert(&self, index: usize, entry: &str) {
        let list =
            self.list("packages").unwrap_or_else(|| self.root.object_value_or_set().array_value_or_set("packages"));
        list.insert(index.min(list.elements().len()), verbatim(entry));
    }

    /// Copies the file as it was read to a new name beside it.
    pub fn back_up(&self) -> Result<PathBuf> {
        let backup = self.path.with_extension(format!("json.{}.bak", store::new_id()));
        store::write_atomic(&backup, self.bytes.as_slice())?;
        Ok(backup)
    }

    /// Replaces the file that the path leads to, keeping its encoding, mode and owner.
    pub fn save(&self) -> Result<()> {
        let write = || {
            let real = dunce::canonicalize(&self.path)?;
            let metadata = fs::metadata(&real)?;
            if metadata.permissions().readonly() {
                return Err(ErrorKind::PermissionDenied.into());
            }
            let mut file = tempfile::NamedTempFile::new_in(real.parent().unwrap_or(&real))?;
            file.write_all(&self.encoded())?;
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, fchown};
                fchown(&file, Some(metadata.uid()), Some(metadata.gid()))?;
            }
            file.as_file().set_permissions(metadata.permissions())?;
            file.as_file().sync_all()?;
            file.into_temp_path().persist(&real).map_err(|failure| failure.error)
        };
        write().during("write", &self.path)
    }

    fn encoded(&self) -> Vec<u8> {
        let text = self.root.to_string();
        let Some((encoding, bom)) = Encoding::for_bom(&self.bytes) else { return text.into_bytes() };
        let mut bytes = self.bytes[..bom].to_vec();
        // The Encoding Standard, and so its crate, has no UTF-16 encoder.
        if encoding == UTF_16LE {
            bytes.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
        } else if encoding == UTF_16BE {
            bytes.extend(text.encode_utf16().flat_map(u16::to_be_bytes));
        } else {
            bytes.extend(text.bytes());
        }
        bytes
    }
}

impl Listing {
    pub fn is_old(&self) -> bool {
        self.package.is_some_and(Package::is_old)
    }

    pub fn is_ours(&self) -> bool {
        self.package == Some(Package::Ours)
    }

    pub fn index(&self) -> usize {
        self.node.element_index().unwrap_or_default()
    }

    /// The entry exactly as it is written.
    pub fn text(&self) -> String {
        self.node.to_string()
    }

    pub fn filter(&self) -> Option<Vec<String>> {
        let patterns = self.node.as_object()?.array_value("extensions")?.elements();
        Some(patterns.iter().filter_map(|pattern| pattern.as_string_lit()?.decoded_value().ok()).collect())
    }

    pub fn set_filter(&self, pattern: &str) {
        if let Some(filter) = self.node.as_object().and_then(|object| object.get("extensions")) {
            filter.set_value(vec![pattern].into());
        }
    }

    pub fn set_source(self, source: &str) {
        self.literal.replace_with(source.into());
    }

    pub fn set_text(self, text: &str) {
        match self.node.as_object() {
            Some(object) => object.replace_with(verbatim(text)),
            None => self.literal.replace_with(verbatim(text)),
        };
    }

    pub fn remove(self) {
        self.node.remove();
    }
}

fn parse(text: &str, path: &Path) -> Result<CstRootNode> {
    CstRootNode::parse(text, &ParseOptions::default())
        .map_err(|error| refusal!(Setting, "{} is not valid JSON: {error}", path.display()))
}

/// A number is the one kind of value that the tree prints without reformatting it.
fn verbatim(text: &str) -> CstInputValue {
    CstInputValue::Number(text.to_owned())
}

/// The folder that Pi creates beside a settings file while it reads or rewrites it.
pub struct PiLock(PathBuf);

impl PiLock {
    pub fn take(settings: &Path) -> Result<Self> {
        let lock = settings.with_extension("json.lock");
        let is_stale = || Some(fs::metadata(&lock).ok()?.modified().ok()?.elapsed().ok()? >= STALE_LOCK);
        for _ in 0..2 * STALE_LOCK.div_duration_f32(LOCK_POLL) as u32 {
            match fs::create_dir(&lock) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => match is_stale() {
                    Some(true) => fs::remove_dir(&lock).during("remove the stale lock", &lock)?,
                    _ => std::thread::sleep(LOCK_POLL),
                },
                created => return created.during("lock", settings).map(|()| Self(lock)),
            }
        }
        refuse!(Busy, "Another program keeps {} locked. Close Pi and try again.", settings.display())
    }
}

impl Drop for PiLock {
    fn drop(&mut self) {
        // A lock that stays behind goes stale, and Pi then takes it over.
        fs::remove_dir(&self.0).ok();
    }
}
