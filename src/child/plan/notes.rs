//! Where a child differs from what was asked, as one line of its receipt.

use crate::text::one_line;

const LINE_BYTES: usize = 700;

#[derive(Clone, Default)]
pub(super) struct PlanNotes(Vec<String>);

impl PlanNotes {
    pub fn add(&mut self, clause: String) {
        self.0.push(clause);
    }

    pub fn extend(&mut self, clauses: impl IntoIterator<Item = String>) {
        self.0.extend(clauses);
    }

    pub fn with_other(&self, removed: &Self, added: Self) -> Self {
        Self(self.0.iter().filter(|clause| !removed.0.contains(clause)).cloned().chain(added.0).collect())
    }

    pub fn lines(self, agent: Option<&str>) -> Vec<String> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let subject = agent.map(|name| format!(" on agent {name}")).unwrap_or_default();
        let text = one_line(&format!("Note{subject}: {}.", self.0.join("; ")), LINE_BYTES);
        vec![format!("[{}]", text.replace('[', "(").replace(']', ")"))]
    }
}
