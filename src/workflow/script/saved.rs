//! Scripts that people keep under a name. Everything here reads or writes files, and so blocks.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::meta::MetaStatement;
use super::tokens::Tokens;
use super::{with_dialect, without_fence};
use crate::error::{FileContext, Result, refusal, refuse};
use crate::parent::{Parent, Trust};
use crate::settings::agents::{trust_remedy, trusted_folders};
use crate::store::{self, AgentDir};
use crate::text::{one_line, some_of};
use crate::workflow::folder::stored_record;

/// The first that has a name wins, in the nearest folder of the project that has it.
const PROJECT_FOLDERS: [&str; 3] = [".pi", ".agents", ".claude"];
const FOLDER: &str = "workflows";
const EXTENSIONS: [&str; 2] = ["js", "mjs"];
const NAME_BYTES: usize = 64;
const DESCRIPTION_BYTES: usize = 200;
const NAMES_IN_AN_ERROR: usize = 20;
/// Found last, so that a script of the same name replaces one.
const SHIPPED: [(&str, &str); 3] = [
    ("audit", include_str!("../../../extension/workflows/audit.js")),
    ("best-of", include_str!("../../../extension/workflows/best-of.js")),
    ("review", include_str!("../../../extension/workflows/review.js")),
];

pub struct FoundScript {
    pub text: String,
    /// That the project has a script of the same name, which was skipped.
    pub warning: Option<String>,
}

#[derive(Clone, Debug)]
pub struct SavedScript {
    /// The file's name without its extension.
    pub name: String,
    /// One line. For a file that cannot be read, the reason.
    pub description: String,
    /// `None` for one that ships with the package.
    pub path: Option<PathBuf>,
    /// `meta.name`, by which other tools know the script.
    alias: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
pub enum ScriptHome {
    Project,
    User,
}

/// The user's by name, and then those that ship.
pub fn list(agent_dir: &AgentDir, parent: &Parent) -> Vec<SavedScript> {
    let folders = trusted_folders(agent_dir, parent).into_iter().rev().flat_map(|root| project_folders(&root));
    let mut all = list_in(folders.chain([user_folder(agent_dir)]).chain(claudes_folder(parent)));
    let shipped = SHIPPED.map(|(name, text)| SavedScript::describe(name.to_owned(), None, Ok(text.to_owned())));
    let unreplaced: Vec<_> = shipped.into_iter().filter(|it| find(&all, &it.name).is_none()).collect();
    all.extend(unreplaced);
    all
}

/// A heading and a line for each script that fits in `max_bytes`. Empty when there are none.
pub fn listing(saved: &[SavedScript], max_bytes: usize) -> String {
    const ROOM_FOR_THE_COUNT: usize = 24;
    if saved.is_empty() {
        return String::new();
    }
    let mut text = "Saved workflows, for workflow({ name, args }):".to_owned();
    for (shown, SavedScript { name, description, .. }) in saved.iter().enumerate() {
        let line = if description.is_empty() { format!("\n- {name}") } else { format!("\n- {name}: {description}") };
        if text.len() + line.len() + ROOM_FOR_THE_COUNT > max_bytes {
            return format!("{text}\n- and {} more", saved.len() - shown);
        }
        text += &line;
    }
    text
}

/// The text of the script that `name` stands for: a saved one, or the path of a `.js` file.
pub fn read(agent_dir: &AgentDir, parent: &Parent, name: &str) -> Result<FoundScript> {
    let name = name.trim();
    let path = parent.cwd.join(store::expand_home(Path::new(name))?);
    if is_script(&path) {
        return Ok(FoundScript { text: read_file(&path)?, warning: None });
    }
    let (saved, with_trust) =
        (list(agent_dir, parent), list(agent_dir, &Parent { trust: Trust::Approved, ..parent.clone() }));
    let found = find(&saved, name);
    let skipped = find(&with_trust, name)
        .and_then(|it| it.path.as_ref())
        .filter(|path| found.is_none_or(|found| found.path.as_ref() != Some(path)));
    let warning = skipped.map(|path| {
        format!("{} was skipped, since its project is not trusted. {}.", path.display(), trust_remedy(parent))
    });
    let text = match (found, &warning) {
        (Some(SavedScript { path: Some(path), .. }), _) => read_file(path)?,
        (Some(found), _) => SHIPPED.iter().filter(|(name, _)| *name == found.name).map(|(_, text)| *text).collect(),
        (None, Some(warning)) => refuse!(Denied, "{warning} Or give that path."),
        (None, None) => refuse!(
            NotFound,
            "There is no saved workflow or script file \"{}\". Saved workflows: {}. Save your own as NAME.js in \
             .pi/{FOLDER} of a trusted project, or in {}.",
            one_line(name, DESCRIPTION_BYTES),
            some_of(saved.iter().map(|saved| &saved.name), NAMES_IN_AN_ERROR),
            user_folder(agent_dir).display()
        ),
    };
    Ok(FoundScript { text, warning })
}

pub fn read_file(path: &Path) -> Result<String> {
    match store::read_given(path)? {
        Some(script) if script.trim().is_empty() => refuse!(Invalid, "{} is empty.", path.display()),
        script => script.ok_or_else(|| refusal!(NotFound, "There is no script at {}.", path.display())),
    }
}

/// Whether a file lies in a folder for saved scripts, of any project.
pub fn is_in_a_saved_folder(agent_dir: &AgentDir, file: &Path) -> bool {
    let Ok(folder) = dunce::canonicalize(Path::new(".").join(file).parent().unwrap_or(file)) else { return false };
    PROJECT_FOLDERS.iter().any(|name| folder.ends_with(Path::new(name).join(FOLDER)))
        || dunce::canonicalize(user_folder(agent_dir)).is_ok_and(|own| own == folder)
}

/// Saves the script of a run, with its dialect. Another script of that name is never replaced or hidden.
pub fn save(agent_dir: &AgentDir, parent: &Parent, run_id: &str, name: &str, place: ScriptHome) -> Result<PathBuf> {
    let name = name.trim().trim_end_matches(".js");
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    if !is_plain || !name.starts_with(char::is_alphanumeric) || name.len() > NAME_BYTES {
        refuse!(
            Invalid,
            "A name starts with a letter or digit, may also have - _ and ., and is at most {NAME_BYTES} bytes."
        );
    }
    let (run, record) = stored_record(agent_dir, run_id)?;
    let script = with_dialect(&run.script()?, name, record.dialect)?;
    let folder = match place {
        ScriptHome::User => user_folder(agent_dir),
        ScriptHome::Project if !trusted_folders(agent_dir, parent).contains(&parent.cwd) => {
            refuse!(Denied, "This project is not trusted, so its workflows are not run. Save it for your user instead.")
        }
        ScriptHome::Project => parent.cwd.join(PROJECT_FOLDERS[0]).join(FOLDER),
    };
    let path = folder.join(format!("{name}.js"));
    let namesake = find(&list(agent_dir, parent), name).and_then(|saved| saved.path.clone());
    for other in namesake.iter().chain([&path]) {
        if store::read_edited(other)?.is_some_and(|text| text != script) {
            refuse!(
                Conflict,
                "{} already has another script. Choose another name, or delete that file.",
                other.display()
            );
        }
    }
    fs::create_dir_all(&folder).during("create the folder", &folder)?;
    fs::write(&path, script).during("write", &path)?;
    Ok(path)
}

fn project_folders(root: &Path) -> [PathBuf; 3] {
    PROJECT_FOLDERS.map(|name| root.join(name).join(FOLDER))
}

fn user_folder(agent_dir: &AgentDir) -> PathBuf {
    agent_dir.path().join(FOLDER)
}

/// Where Claude Code keeps a user's own scripts.
fn claudes_folder(parent: &Parent) -> Option<PathBuf> {
    let config =
        parent.env.get("CLAUDE_CONFIG_DIR").filter(|folder| !folder.is_empty()).map_or("~/.claude", String::as_str);
    store::expand_home(Path::new(config)).ok().map(|folder| folder.join(FOLDER))
}

fn find<'a>(saved: &'a [SavedScript], name: &str) -> Option<&'a SavedScript> {
    let by_file = |saved: &&SavedScript| {
        saved.name == name || saved.path.as_deref().and_then(Path::file_name).is_some_and(|file| file == name)
    };
    saved.iter().find(by_file).or_else(|| saved.iter().find(|saved| saved.alias.as_deref() == Some(name)))
}

fn list_in(folders: impl IntoIterator<Item = PathBuf>) -> Vec<SavedScript> {
    let mut by_name = BTreeMap::new();
    for folder in folders {
        let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|file| file.path()).collect();
        paths.sort();
        for path in paths.into_iter().filter(|path| is_script(path)) {
            let name = one_line(&path.file_stem().unwrap_or_default().to_string_lossy(), NAME_BYTES);
            if !name.starts_with('.') {
                by_name
                    .entry(name.clone())
                    .or_insert_with(|| SavedScript::describe(name, Some(path.clone()), read_file(&path)));
            }
        }
    }
    by_name.into_values().collect()
}

fn is_script(path: &Path) -> bool {
    let is_known = |found: &std::ffi::OsStr| EXTENSIONS.iter().any(|known| found.eq_ignore_ascii_case(known));
    path.extension().is_some_and(is_known) && path.is_file()
}

impl SavedScript {
    fn describe(name: String, path: Option<PathBuf>, text: Result<String>) -> Self {
        let code = match text {
            Ok(text) => without_fence(&text),
            Err(error) => {
                let description = one_line(&format!("Cannot run. {error}"), DESCRIPTION_BYTES);
                return Self { name, description, path, alias: None };
            }
        };
        let tokens = Tokens::of(&code);
        let meta = MetaStatement::find(&tokens);
        let field = |key| Some(meta.as_ref()?.field(key)?.text);
        let description = one_line(&field("description").unwrap_or_default(), DESCRIPTION_BYTES);
        Self { name, description, path, alias: field("name") }
    }
}
