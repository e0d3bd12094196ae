//! Calls that go on in an earlier call's session: by `operator`, or by `resume` with its label.
//!
//! Every call holds its conversation while it runs. Tokio's mutex is fair, so calls that share one
//! take it in the order in which they were made.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use super::folder::Digest;
use super::options::{ChildOptions, Continues};
use crate::child::ChildRequest;
use crate::error::{Result, refuse};
use crate::text::one_line;

const LABEL_BYTES: usize = 200;

/// Empty until one of its calls has written a session.
pub type SharedConversation = Arc<tokio::sync::Mutex<Option<SessionChain>>>;

pub struct SessionChain {
    pub session: PathBuf,
    pub setup: ChildOptions,
    /// Of its latest call. `None` if that one cannot be replayed, and so neither can the next.
    pub key: Option<Digest>,
}

#[derive(Default)]
pub struct Conversations(Mutex<Names>);

#[derive(Default)]
struct Names {
    operators: HashMap<String, SharedConversation>,
    labels: HashMap<String, SharedConversation>,
}

impl Conversations {
    /// The conversation that a call belongs to. From now on its `label` stands for that one.
    pub fn join(&self, continues: Option<&Continues>, label: Option<&str>) -> Result<SharedConversation> {
        let mut names = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let conversation = match continues {
            None => SharedConversation::default(),
            Some(Continues::Operator(name)) => Arc::clone(names.operators.entry(name.clone()).or_default()),
            Some(Continues::Label(earlier)) => match names.labels.get(earlier) {
                Some(conversation) => Arc::clone(conversation),
                None => refuse!(
                    NotFound,
                    "`resume` names no earlier call: none has the label \"{}\".",
                    one_line(earlier, LABEL_BYTES)
                ),
            },
        };
        names.labels.extend(label.map(|label| (label.to_owned(), Arc::clone(&conversation))));
        Ok(conversation)
    }
}

impl SessionChain {
    /// A later call may repeat the options of the first, or leave them out, but cannot change them.
    pub fn request(&self, given: &ChildOptions, base: ChildRequest) -> Result<ChildRequest> {
        fn differs<T: PartialEq>(given: &Option<T>, first: &Option<T>) -> bool {
            given.is_some() && given != first
        }
        let first = &self.setup;
        let options = [
            ("model", differs(&given.model, &first.model)),
            ("effort", differs(&given.thinking, &first.thinking)),
            ("tools", differs(&given.tools, &first.tools)),
            ("working_dir", differs(&given.cwd, &first.cwd)),
            ("agent_type", differs(&given.agent, &first.agent)),
            ("isolation", differs(&given.isolation, &first.isolation)),
            ("fork", differs(&given.fork, &first.fork)),
        ];
        if let Some((name, _)) = options.into_iter().find(|&(_, differs)| differs) {
            refuse!(
                Invalid,
                "A session that is continued keeps the `{name}` of its first call. Leave it out, or start another."
            );
        }
        Ok(ChildRequest { resume: Some(self.session.to_string_lossy().into_owned()), ..base })
    }
}
