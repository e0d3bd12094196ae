//! Tells which package a source in Pi's settings stands for.
//!
//! The installed `package.json` decides, because a fork or a local copy can have any address. The
//! address is used only for a package that is not on disk.

use std::path::{Path, PathBuf};

use crate::store;

pub const NAME: &str = env!("CARGO_PKG_NAME");
const UPSTREAM: &str = "@eggmasonvalue/pi-subagent";
const FEATHER: &str = "pi-subagent-feather";
/// The folder that feather's instructions have people keep it in.
const FEATHER_FOLDER: &str = "pi-subagent-lite";
const GIT_PREFIXES: [&str; 4] = ["git:", "http:", "https:", "ssh:"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Package {
    Upstream,
    Feather,
    Ours,
}

impl Package {
    fn named(name: &str) -> Option<Self> {
        match name {
            UPSTREAM => Some(Self::Upstream),
            FEATHER | FEATHER_FOLDER => Some(Self::Feather),
            NAME => Some(Self::Ours),
            _ => None,
        }
    }

    pub fn in_folder(folder: &Path) -> Option<Self> {
        Self::named(&manifest_field(folder, "name")?)
    }

    pub fn is_old(self) -> bool {
        self != Self::Ours
    }
}

#[derive(Debug, PartialEq)]
pub enum PackageSource<'a> {
    Npm { name: &'a str },
    Git { host: &'a str, repository: &'a str },
    Local(&'a str),
}

impl<'a> PackageSource<'a> {
    pub fn parse(source: &'a str) -> Self {
        let source = source.trim();
        if let Some(spec) = source.strip_prefix("npm:").map(str::trim) {
            // A leading `@` belongs to the scope.
            let version = spec.match_indices('@').find(|(at, _)| *at > 0);
            return Self::Npm { name: version.map_or(spec, |(at, _)| &spec[..at]) };
        }
        if !GIT_PREFIXES.iter().any(|prefix| source.starts_with(prefix)) {
            return Self::Local(source);
        }
        let (authority, path) = match source.split_once("://") {
            Some((_, address)) => address.split_once('/'),
            None => source.trim_start_matches("git:").split_once([':', '/']),
        }
        .unwrap_or_default();
        let host = before(authority.rsplit('@').next().unwrap_or_default(), &[':']);
        Self::Git { host, repository: before(path, &['@', '#']).trim_matches('/').trim_end_matches(".git") }
    }

    /// Where Pi keeps the package, for a settings file in `base`.
    pub fn folder(&self, base: &Path) -> PathBuf {
        match *self {
            Self::Npm { name } => base.join("npm/node_modules").join(name),
            Self::Git { host, repository } => base.join("git").join(host).join(repository),
            Self::Local(path) => {
                let path = Path::new(path.trim_start_matches("file://"));
                let path = base.join(store::expand_home(path).as_deref().unwrap_or(path));
                // A source may name one extension file of a package.
                let owner = path.is_file().then(|| path.ancestors().find(|dir| dir.join("package.json").is_file()));
                owner.flatten().unwrap_or(&path).to_owned()
            }
        }
    }

    pub fn package(&self, base: &Path) -> Option<Package> {
        if let Some(name) = manifest_field(&self.folder(base), "name") {
            return Package::named(&name);
        }
        match *self {
            Self::Npm { name } => Package::named(name),
            Self::Git { repository: address, .. } | Self::Local(address) => {
                let mut parts = address.split(['/', '\\']).filter(|part| !part.is_empty()).rev();
                let (name, owner) = (parts.next()?, parts.next().unwrap_or_default().trim_start_matches('@'));
                Package::named(name).or_else(|| Package::named(&format!("@{owner}/{name}")))
            }
        }
    }
}

fn before<'a>(text: &'a str, ends: &[char]) -> &'a str {
    text.split(ends).next().unwrap_or_default()
}

/// Other people's manifests are not ours to judge, so one that cannot be read has no fields.
pub fn manifest_field(folder: &Path, key: &str) -> Option<String> {
    let manifest = store::read_edited_json(&folder.join("package.json")).ok()??;
    Some(manifest.get(key)?.as_str()?.to_owned())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::Package::*;
    use super::*;

    #[test]
    fn a_package_that_is_not_on_disk_is_known_by_its_address() {
        let base = tempfile::tempdir().unwrap();
        for (source, package) in [
            ("npm:@eggmasonvalue/pi-subagent", Some(Upstream)),
            ("npm:@eggmasonvalue/pi-subagent@^3.1", Some(Upstream)),
            ("npm:pi-subagent-feather@0.2.0", Some(Feather)),
            ("npm:pi-subagent-host@file:/a b/x.tgz", Some(Ours)),
            ("git:github.com/eggmasonvalue/pi-subagent@v2.0.1", Some(Upstream)),
            ("git:git@github.com:eggmasonvalue/pi-subagent.git", Some(Upstream)),
            ("https://github.com/eggmasonvalue/pi-subagent/", Some(Upstream)),
            ("ssh://git@example.com:2222/me/pi-subagent-feather.git@release/1", Some(Feather)),
            (r"D:\Work\pi-subagent-lite", Some(Feather)),
            ("npm:pi-subagent", None),
            ("npm:pi-subagents", None),
            ("npm:@eggmasonvalue/pi-subagent-tools", None),
            ("git:github.com/someone/pi-subagent", None),
            ("npm:", None),
            ("git:", None),
            ("", None),
        ] {
            assert_eq!(PackageSource::parse(source).package(base.path()), package, "{source}");
        }
    }

    #[test]
    fn an_installed_package_is_known_by_its_manifest() {
        let base = tempfile::tempdir().unwrap();
        for (source, folder, name, package) in [
            ("./我的 fork", "我的 fork", FEATHER, Some(Feather)),
            ("copy/src/index.ts", "copy", UPSTREAM, Some(Upstream)),
            ("http://127.0.0.1:8000/me/fork.git", "git/127.0.0.1/me/fork", UPSTREAM, Some(Upstream)),
            ("npm:alias@npm:pi-subagent-feather", "npm/node_modules/alias", FEATHER, Some(Feather)),
            ("pi-subagent-lite", "pi-subagent-lite", "unrelated", None),
        ] {
            let folder = base.path().join(folder);
            fs::create_dir_all(folder.join("src")).unwrap();
            fs::write(folder.join("src/index.ts"), "").unwrap();
            fs::write(folder.join("package.json"), format!(r#"{{"name":"{name}"}}"#)).unwrap();
            assert_eq!(PackageSource::parse(source).package(base.path()), package, "{source}");
        }
    }
}
