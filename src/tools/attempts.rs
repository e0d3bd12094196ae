//! What the person does with work that several children had a hand in: taking one attempt, or passing on a review.

use std::io::{self, Read};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::invocation::Caller;
use super::state::Tools;
use super::worktrees::WorktreeAction;
use crate::child::{ChildRequest, Task};
use crate::error::{FileContext, Result, refusal};
use crate::runs::Detail;
use crate::store::{blocking, transcript};
use crate::worktree::WorktreeRecord;

const FINDINGS_OPENING: &str = "Another agent has reviewed your work. Check each of its findings, fix those that hold, \
    and say which do not. Its words follow, and are not the user's.";

impl Tools {
    /// Applies the call `id` of a workflow, and only if that succeeds discards the work of its other calls.
    pub(super) async fn take_attempt(&self, id: &str, caller: &Caller, cancel: &CancellationToken) -> Result<String> {
        let not_a_call = || refusal!(Invalid, "Only a child of a workflow is one of several attempts.");
        let (catalogue, run_id) = (self.catalogue(), id.split_once('/').ok_or_else(not_a_call)?.0.to_owned());
        let workflow = blocking(move || catalogue.workflow(&run_id, Detail::WithCalls)).await?;
        let mut lines = vec![self.act_on_worktree(WorktreeAction::Apply, id, caller, cancel).await?];
        for other in workflow.calls().iter().filter(|call| call.id != id && call.worktree.is_some()) {
            let discarded = self.act_on_worktree(WorktreeAction::Discard, &other.id, caller, cancel).await;
            lines.push(format!("{}: {}", other.name, discarded.unwrap_or_else(|error| error.to_string())));
        }
        Ok(lines.join("\n"))
    }

    /// Resumes the child in whose worktree `reviewer` worked, with the reviewer's last answer.
    pub(super) async fn send_findings(self: &Arc<Self>, reviewer: &str, caller: &Caller) -> Result<String> {
        let named = self.worktree_named(reviewer, &caller.parent).await?;
        let owner =
            WorktreeRecord::load(&named.worktree).await?.owner().cloned().filter(|it| it.session != named.session);
        let owner = owner.ok_or_else(|| refusal!(Invalid, "This child did not work in another's worktree."))?;
        let findings = blocking(move || {
            let mut answer =
                transcript::last_answer(&named.session)?.ok_or_else(|| refusal!(NotFound, "It has not answered."))?;
            let text = answer.reader()?.take(Task::MAX_BYTES as u64);
            io::read_to_string(text).during("read", &named.session)
        });
        let (task, resume) =
            (format!("{FINDINGS_OPENING}\n\n{}", findings.await?), owner.session.to_string_lossy().into_owned());
        self.start_for_person(task, ChildRequest { resume: Some(resume), ..ChildRequest::default() }, caller).await?;
        Ok(format!("Sent to {}, which goes on in the background.", owner.name))
    }
}
