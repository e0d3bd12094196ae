//! A call that takes over the result of an earlier run.

use super::task::CallSpec;
use crate::runs::Status;
use crate::store::blocking;
use crate::workflow::call_result::CallResult;
use crate::workflow::context::RunContext;
use crate::workflow::folder::{CallRecord, Digest, HandoffReport, JournalLine, ReplayVerdict, Share};
use crate::workflow::refs::Upstream;
use crate::workflow::replay::Success;

/// Copies the earlier result, so that this run's folder stands on its own. `None` if a child must do the work.
pub async fn result(context: &RunContext, line: &mut JournalLine, task: &CallSpec) -> Option<CallResult> {
    let (verdict, success) = context.earlier.as_ref()?.take(line.key.as_ref()?, task.replay);
    line.call.replay = Some(verdict);
    let Success { line: before, basis, results: from, .. } = success?;

    let (to, id, dialect) = (context.folder.results(), line.call.id, task.dialect);
    let copied = blocking(move || {
        let mut output = before.stored?.load(&from).ok()?;
        Some((output.save(&to, id).ok()?, CallResult::of(output, dialect).ok()?))
    });
    let Some((stored, result)) = copied.await else {
        line.call.replay = Some(ReplayVerdict::WorkGone);
        return None;
    };
    let CallRecord { session, did, gate_passed, has_changed_its_gate, notes, handoff, worktree, .. } = before.call;
    let handoff = handoff.map(|report| in_new_order(report, &before.input_digests, &task.inputs));
    line.call = CallRecord {
        status: Status::Done,
        session,
        did,
        gate_passed,
        has_changed_its_gate,
        notes,
        handoff,
        worktree,
        ..line.call.clone()
    };
    line.stored = Some(stored);
    line.can_write = before.can_write;
    line.basis = Some(basis);
    Some(result)
}

/// The inputs have the same content as before, but maybe another order and other labels.
fn in_new_order(mut report: HandoffReport, digests_before: &[Option<Digest>], inputs: &[Upstream]) -> HandoffReport {
    let mut shares: Vec<_> = digests_before.iter().zip(report.refs.drain(..)).collect();
    let matching = |input: &Upstream| {
        let digest = input.digest();
        let (_, share) = shares.remove(shares.iter().position(|(before, _)| **before == digest)?);
        Some(Share { label: input.label.clone(), ..share })
    };
    report.refs = inputs.iter().filter_map(matching).collect();
    report
}
