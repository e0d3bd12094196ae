//! A child that starts from a copy of a conversation: its parent's, or another child's.
//!
//! The copy is a Pi session with an id of its own: a header, one branch of the source line for line,
//! and a marker. `extension/child/fork.ts` reads the marker, so a resume needs nothing else.

mod head_start;
mod lineage;
mod unsaved;

use std::io::{BufRead, BufReader, Cursor, Read, Seek};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use serde_json::{Value, json};

pub(super) use self::head_start::HeadStarts;
use self::head_start::Prefix;
use self::lineage::Lineage;
use self::unsaved::Holder;
pub(super) use self::unsaved::Unsaved;
use crate::error::{FileContext, Result, refuse};
use crate::model::Model;
use crate::parent::{Parent, TranscriptSource};
use crate::settings::policy::Choice;
use crate::store::sessions::Session;
use crate::store::{blocking, new_id, open_file, write_atomic};

/// The `customType` of the entry that ends the copied part.
const MARKER: &str = "pi-subagent-host-fork";

#[derive(Clone)]
pub struct Fork {
    source: TranscriptSource,
    /// Whether the source is a Pi that runs with `--no-session`.
    is_of_unsaved_pi: bool,
    /// The last entry to copy. Without one, the last in the source.
    leaf: Option<String>,
    /// Present in a fork of the parent, whose requests begin as the parent's did.
    parent_request: Option<Value>,
}

impl Fork {
    pub fn of_parent(parent: &Parent, choice: &Choice) -> Result<Self> {
        let Some(conversation) = &parent.conversation else {
            refuse!(
                TooLarge,
                "There is no parent conversation to fork, or it is too large for a Pi that saves no session. \
                 Put what the child needs to know in its task."
            );
        };
        // The child checks too, for a size or a window that is not known here.
        if let Some(model) = choice.model.as_deref().and_then(|name| parent.catalog.find(name))
            && let (Some(tokens), Some(window)) = (conversation.tokens, model.context_window)
            && tokens >= window as f64
        {
            refuse!(
                TooLarge,
                "The conversation has about {tokens:.0} tokens, and does not fit the context window of {} ({window}). \
                 Choose a larger model, or delegate without `fork`.",
                model.name()
            );
        }
        let model = parent.model.as_ref().map(Model::name);
        Ok(Self {
            source: conversation.transcript.clone(),
            is_of_unsaved_pi: !conversation.is_saved,
            leaf: conversation.leaf.clone(),
            parent_request: Some(json!({ "model": model, "systemPrompt": conversation.system_prompt })),
        })
    }

    pub fn of_child(session: &Session) -> Self {
        Self {
            source: TranscriptSource::File(session.path().to_owned()),
            is_of_unsaved_pi: false,
            leaf: None,
            parent_request: None,
        }
    }

    /// `None` on the parent's own model, where the parent's last request has filled the cache.
    pub(super) fn uncached_prefix(
        &self,
        leaf: Option<String>,
        model: Option<String>,
        tools: &[String],
    ) -> Option<Prefix> {
        let is_cached = self.parent_request.as_ref().is_some_and(|request| request["model"] == json!(model));
        let source = self.source_file().map(Path::to_owned);
        (!is_cached).then(|| Prefix { source, leaf, model, tools: tools.to_vec() })
    }

    fn source_file(&self) -> Option<&Path> {
        if let TranscriptSource::File(path) = &self.source { Some(path) } else { None }
    }

    /// If the source is not to outlive its Pi, nor is the copy. This comes before [`Self::write`], since a kill may follow.
    pub(super) async fn share_fate_of_source(
        &self,
        unsaved: &Arc<Unsaved>,
        copy: &Session,
        parent: &Parent,
        workflow: Option<&str>,
    ) -> Result<()> {
        let (fork, unsaved, copy) = (self.clone(), Arc::clone(unsaved), copy.clone());
        let (parent_id, workflow) = (parent.session_id.clone(), workflow.map(str::to_owned));
        blocking(move || {
            let list = match &fork.source {
                _ if fork.is_of_unsaved_pi => Some(unsaved.own_list()?),
                TranscriptSource::File(source) => unsaved.list_with(&Session::at(source)),
                TranscriptSource::Lines(_) => None,
            };
            let Some(list) = list else { return Ok(()) };
            // A Pi that forks another's child may well be saved, and be owed other results.
            let deliveries = fork.parent_request.is_some().then_some(Holder::Deliveries(&parent_id));
            let holders = [Some(Holder::Session(&copy)), workflow.as_deref().map(Holder::Workflow), deliveries];
            holders.iter().flatten().try_for_each(|holder| Unsaved::enter(&list, holder))
        })
        .await
    }

    /// Makes `session` the copy, which must be there before a child opens it. Gives the last entry that it copied.
    pub async fn write(&self, session: &Session, cwd: &Path) -> Result<Option<String>> {
        let (fork, path, cwd) = (self.clone(), session.path().to_owned(), cwd.to_owned());
        blocking(move || match &fork.source {
            TranscriptSource::File(source) => {
                let file = open_file(source).during("read", source)?;
                let branch = Lineage::find(BufReader::new(file), fork.leaf.as_deref()).during("fork", source)?;
                fork.write_copy(branch, &path, &cwd)
            }
            TranscriptSource::Lines(lines) => {
                let branch =
                    Lineage::find(Cursor::new(lines.as_bytes()), fork.leaf.as_deref()).during("write", &path)?;
                fork.write_copy(branch, &path, &cwd)
            }
        })
        .await
    }

    fn write_copy(&self, branch: Lineage<impl BufRead + Seek>, path: &Path, cwd: &Path) -> Result<Option<String>> {
        let leaf = branch.leaf.clone();
        let now = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let marker = line(&json!({
            "type": "custom",
            "customType": MARKER,
            "data": { "sourceId": branch.header.id, "parentRequest": self.parent_request },
            "id": new_id(),
            "parentId": branch.leaf,
            "timestamp": now,
        }));
        let mut header = json!({
            "type": "session",
            "version": branch.header.version,
            "id": uuid::Uuid::new_v4().to_string(),
            "timestamp": now,
            "cwd": cwd.to_string_lossy(),
            "inheritedBytes": branch.size() + marker.len() as u64,
        });
        if let Some(source) = self.source_file() {
            header["parentSession"] = source.to_string_lossy().into();
        }
        write_atomic(path, line(&header).as_bytes().chain(branch).chain(marker.as_bytes())).map(|()| leaf)
    }
}

fn line(entry: &Value) -> String {
    format!("{entry}\n")
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::model::Catalog;
    use crate::parent::ParentConversation;

    const HEADER: &str = r#"{"type":"session","version":3,"id":"source","cwd":"/old"}"#;
    const ROOT: &str = r#"{"type":"message","id":"a","parentId":null,"message":{"content":"half a pair: \ud83d"}}"#;
    const LEFT: &str = r#"{"type":"message","id":"b","parentId":"a"}"#;
    const RIGHT: &str = r#"{"type":"message","id":"c","parentId":"a"}"#;

    fn parent(lines: &[&str], leaf: Option<&str>, tokens: f64) -> Parent {
        let transcript = TranscriptSource::Lines(lines.join("\r\n").into());
        let model = Model { provider: "p".into(), id: "m".into(), context_window: Some(1000), ..Model::default() };
        let conversation = ParentConversation {
            transcript,
            is_saved: true,
            leaf: leaf.map(Into::into),
            tokens: Some(tokens),
            system_prompt: None,
        };
        Parent { conversation: Some(conversation), catalog: Catalog(vec![model]), ..Parent::default() }
    }

    fn fork_of(lines: &[&str], leaf: Option<&str>) -> Fork {
        Fork::of_parent(&parent(lines, leaf, 0.0), &Choice::default()).unwrap()
    }

    async fn copy(fork: Fork) -> Result<Vec<String>> {
        let folder = tempfile::tempdir().unwrap();
        let session = Session::at(folder.path().join("copy.jsonl"));
        fork.write(&session, Path::new("/new")).await?;
        Ok(fs::read_to_string(session.path()).unwrap().lines().map(Into::into).collect())
    }

    fn entry(line: &str) -> Value {
        serde_json::from_str(line).unwrap()
    }

    #[tokio::test]
    async fn a_copy_has_one_branch_as_it_was_between_a_new_header_and_the_marker() {
        let lines = copy(fork_of(&[HEADER, ROOT, LEFT, RIGHT], Some("b"))).await.unwrap();
        let [header, root, leaf, marker] = &lines[..] else { panic!("{lines:?}") };
        assert_eq!([root, leaf], [ROOT, LEFT]);
        assert_ne!(entry(header)["id"], "source");
        assert_eq!(entry(header)["cwd"], "/new");
        assert_eq!(entry(header)["inheritedBytes"], root.len() + leaf.len() + marker.len() + 3);
        assert_eq!(entry(marker)["parentId"], "b");
        assert_eq!(entry(marker)["data"]["sourceId"], "source");
    }

    #[tokio::test]
    async fn a_child_is_copied_up_to_its_last_whole_entry() {
        let source = tempfile::NamedTempFile::new().unwrap();
        fs::write(&source, [HEADER, ROOT, "", LEFT, "noise", RIGHT, r#"{"id":"d","parentId":"c","mess"#].join("\n"))
            .unwrap();
        let lines = copy(Fork::of_child(&Session::at(source.path()))).await.unwrap();
        assert_eq!(lines[1..3], [ROOT, RIGHT]);
        assert_eq!(entry(&lines[3])["data"]["parentRequest"], Value::Null);
        assert_eq!(entry(&lines[0])["parentSession"], json!(source.path()));
    }

    #[tokio::test]
    async fn odd_sources_end_in_a_copy_or_a_cause() {
        assert_eq!(copy(fork_of(&[HEADER], None)).await.unwrap().len(), 2);
        assert_eq!(copy(fork_of(&[HEADER, r#"{"id":"a","parentId":"a"}"#], None)).await.unwrap().len(), 3);
        for (lines, cause) in [([HEADER, ROOT], "is missing"), ([ROOT, LEFT], "session header")] {
            assert!(copy(fork_of(&lines, Some("b"))).await.unwrap_err().to_string().contains(cause));
        }
    }

    #[test]
    fn a_conversation_must_fit_the_window() {
        let choice = Choice { model: Some("p/m".into()), ..Choice::default() };
        assert!(Fork::of_parent(&parent(&[HEADER], None, 999.0), &choice).is_ok());
        let refusal = Fork::of_parent(&parent(&[HEADER], None, 1000.0), &choice).err().unwrap();
        assert!(refusal.to_string().contains("does not fit the context window of p/m (1000)"));
    }
}
