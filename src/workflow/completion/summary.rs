//! All that a completion message says apart from the return value.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::budget::prefix;
use crate::events::without_times;
use crate::runs::{Phase, RunRecord, Status, StatusLine, Stop};
use crate::text::{is_like_ours, one_line, some_of};
use crate::workflow::folder::{CallRecord, Coverage, Folder, LatestLines, Shown, WorkflowRecord};
use crate::workflow::handoff;

const ERROR_BYTES: usize = 700;
const ITEM_BYTES: usize = 400;
/// The most that one list takes, however much room there is. `workflow.json` has the rest.
const LIST_BYTES: usize = 4096;
const NAMES_OF_ONE_CAUSE: usize = 4;
const NAMES_IN_AN_ITEM: usize = 8;

/// Each piece after the first starts with its own line end.
pub struct Summary {
    /// The status line and the error.
    pub opening: String,
    /// Short whatever the size of the run, and always shown.
    pub counts: String,
    pub lists: Vec<List>,
}

impl Summary {
    pub fn new(folder: &Folder, record: &WorkflowRecord, run: &RunRecord) -> Self {
        let line =
            StatusLine::Workflow { status: run.status, id: &folder.id, calls: Some(run.tally()), dir: &folder.path };
        let error = record.error.as_ref().map(|error| format!("\nError: {}", one_line(error, ERROR_BYTES)));

        let handoffs = record.agents.iter().filter_map(|call| Some((&call.label, call.handoff.as_ref()?)));
        let warning = record.warning.as_ref().map(|warning| format!("Note: {}", one_line(warning, ERROR_BYTES)));
        let lines = [gaps(record), coverage(record)]
            .into_iter()
            .chain(handoff::warnings(handoffs).into_iter().map(Some))
            .chain([worktrees(record), replay(record), warning, way_on(record), cost(record)]);
        let lines: Vec<_> = lines.flatten().map(|line| format!("\n[{line}]")).collect();
        debug_assert_eq!(lines.iter().find(|line| !is_like_ours(line)), None, "a return value could forge it");
        Self {
            opening: format!("{line}{}", error.unwrap_or_default()),
            counts: lines.concat(),
            lists: lists(record, run),
        }
    }
}

/// Always the last line in brackets of a run that made a call. No return value can imitate it, so
/// the reader knows that the lists after it are ours.
fn cost(record: &WorkflowRecord) -> Option<String> {
    let usage = record.usage;
    let line = format!("Cost: ${:.4}, {} tokens.", usage.cost.total, usage.total_tokens);
    (record.agents.len() + record.unfinished.len() > 0).then_some(line)
}

fn way_on(record: &WorkflowRecord) -> Option<String> {
    let id = &record.run_id;
    match record.status {
        _ if record.stopped_by == Some(Stop::Person) => {
            Some("Stopped by the user. Do not start it again unless they ask.".to_owned())
        }
        _ if record.stopped_by == Some(Stop::Timeout) => Some(format!(
            "Stopped: its time ran out (--timeout-ms or keepRunningHours). To go on, pass resume_from_run_id: \"{id}\"."
        )),
        Status::Done | Status::Running => None,
        _ if record.agents.iter().any(CallRecord::is_ok) => {
            Some(format!("Finished calls are kept. To go on, pass resume_from_run_id: \"{id}\"."))
        }
        _ => None,
    }
}

/// Joins the counts that are not zero.
fn tally<'a>(counts: impl IntoIterator<Item = (usize, &'a str)>) -> Option<String> {
    let parts: Vec<_> = counts.into_iter().filter(|&(n, _)| n > 0).map(|(n, what)| format!("{n} {what}")).collect();
    (!parts.is_empty()).then(|| parts.join("; "))
}

/// Whether any call or item gave nothing, or any result reached no report.
pub fn has_gaps(record: &WorkflowRecord) -> bool {
    let shares = record.agents.iter().flat_map(|agent| &agent.handoff).flat_map(|report| &report.refs);
    gaps(record).is_some() || Coverage::of(shares).omitted > 0
}

fn gaps(record: &WorkflowRecord) -> Option<String> {
    let count = |status| record.agents.iter().filter(|agent| agent.status == status).count();
    let stopped = |is_outlasting: bool| {
        let is_counted = |call: &&CallRecord| call.was_stopped() && call.outlasted_its_run() == is_outlasting;
        record.agents.iter().filter(is_counted).count()
    };
    let outlasting = match record.result_files {
        Some(_) => "stopped because the script returned without awaiting them",
        None => "stopped unfinished",
    };
    let counts = [
        (count(Status::Failed), "failed"),
        (count(Status::Timeout), "timed out"),
        (stopped(false), "stopped singly or by a limit"),
        (stopped(true), outlasting),
        (
            record.unsettled().count(),
            if record.status == Status::Running { "at work" } else { "at work when the host died" },
        ),
        (record.calls_over_limit, "refused past workflowMaxCalls"),
        (record.dropped.count, "dropped by a throw"),
    ];
    tally(counts).map(|counts| format!("Gaps: {counts}."))
}

fn coverage(record: &WorkflowRecord) -> Option<String> {
    let coverage = Coverage::of(record.agents.iter().flat_map(|agent| &agent.handoff).flat_map(|report| &report.refs));
    (coverage != Coverage::default()).then(|| format!("Handoff inputs: {coverage}."))
}

fn replay(record: &WorkflowRecord) -> Option<String> {
    let earlier = record.resumed_from.as_ref()?;
    let mut verdicts = BTreeMap::new();
    for verdict in record.agents.iter().filter_map(|agent| agent.replay) {
        *verdicts.entry(verdict).or_insert(0) += 1;
    }
    let of_kind = |is_replay| verdicts.iter().filter(move |(verdict, _)| verdict.is_replay() == is_replay);
    let reasons = |is_replay| tally(of_kind(is_replay).filter_map(|(verdict, &n)| Some((n, verdict.explanation()?))));
    let replayed: usize = of_kind(true).map(|(_, n)| n).sum();
    let caveats = reasons(true).map(|reasons| format!(": {reasons}")).unwrap_or_default();
    let others = reasons(false).map(|reasons| format!(" Not replayed: {reasons}.")).unwrap_or_default();
    Some(format!("Replayed {replayed} of {} calls from {earlier}{caveats}.{others}", record.agents.len()))
}

fn lists(record: &WorkflowRecord, run: &RunRecord) -> Vec<List> {
    let about = |title, describe: fn(&CallRecord) -> Option<String>| {
        List::new(title, by_cause(record.agents.iter().filter_map(|call| Some((call, describe(call)?)))))
    };
    let notes = record.agents.iter().flat_map(|call| call.notes.iter().map(move |note| (call, note.clone())));
    let is_named = |phase: &&Phase| phase.calls.total() > 0 && record.phases.iter().any(|it| it.title == phase.title);
    let phases = run.phases.iter().flatten().filter(is_named);
    let successes = phases.map(|Phase { title, calls, .. }| format!("{title}: {} of {}", calls.ok, calls.total()));
    vec![
        about("Failed", |call| call.error.as_deref().map(both_ends)),
        List::new("Worktrees of unfinished children", record.unfinished.iter().filter_map(describe_work).collect()),
        List::new(
            "Worktrees that the resumed run left",
            record.earlier_worktrees.iter().map(|path| path.display().to_string()).collect(),
        ),
        List::latest("Dropped", &record.dropped),
        about("Omitted from the handoff to", omissions),
        List::new("Notes", by_cause(notes)),
        List::new("Succeeded, by phase", successes.collect()),
        List::latest("Log", &record.logs),
    ]
}

/// Each text once, after the calls that it is about. Those that differ only in a time or an id count as one.
fn by_cause<'a>(texts: impl Iterator<Item = (&'a CallRecord, String)>) -> Vec<String> {
    let (mut causes, mut places) = (Vec::<(String, Vec<String>)>::new(), HashMap::new());
    for (call, text) in texts {
        // The notes on a worktree differ in just such an id, which the reader needs.
        let key = if text.starts_with('[') { text.clone() } else { without_times(&text) };
        let place = *places.entry(key).or_insert(causes.len());
        causes.extend((place == causes.len()).then(|| (text, Vec::new())));
        causes[place].1.push(call.name());
    }
    let item = |(text, names): (String, Vec<String>)| match &names[..] {
        [name] => format!("{name}: {text}"),
        _ => format!("{} calls ({}): {text}", names.len(), some_of(&names, NAMES_OF_ONE_CAUSE)),
    };
    causes.into_iter().map(item).collect()
}

/// An error starts with what failed, and one from a gate or a crash ends with why.
fn both_ends(error: &str) -> String {
    const HEAD_BYTES: usize = 120;
    const TAIL_BYTES: usize = 200;
    if error.len() <= HEAD_BYTES + TAIL_BYTES {
        return error.to_owned();
    }
    format!("{} ... {}", prefix(error, HEAD_BYTES), &error[error.ceil_char_boundary(error.len() - TAIL_BYTES)..])
}

fn omissions(agent: &CallRecord) -> Option<String> {
    let omitted = agent.handoff.as_ref()?.refs.iter().filter(|share| share.status == Shown::Omitted);
    Some(some_of(omitted.map(|share| &share.label), NAMES_IN_AN_ITEM)).filter(|labels| !labels.is_empty())
}

fn worktrees(record: &WorkflowRecord) -> Option<String> {
    let kept = record.agents.iter().chain(&record.unfinished).filter_map(CallRecord::kept_work);
    let count = kept.map(|work| &work.path).collect::<BTreeSet<_>>().len();
    let id = &record.run_id;
    (count > 0).then(|| {
        format!(
            "Worktrees with unmerged work: {count}. subagent_control can diff, apply or discard each, as \
             {id}/<label or number>."
        )
    })
}

fn describe_work(child: &CallRecord) -> Option<String> {
    let (worktree, session) = (child.kept_work()?.path.display(), child.session.clone().unwrap_or_default());
    Some(format!("{}: {worktree} (session {})", child.name(), session.display()))
}

/// Shows whole items as far as they fit, and counts the others.
pub struct List {
    title: &'static str,
    /// The most wanted first.
    items: Vec<String>,
    total: usize,
    /// The items are the last of their kind, and are shown in reverse.
    is_latest: bool,
}

impl List {
    fn new(title: &'static str, items: Vec<String>) -> Self {
        let items: Vec<_> = items.iter().map(|item| format!("\n- {}", one_line(item, ITEM_BYTES))).collect();
        Self { title, total: items.len(), items, is_latest: false }
    }

    fn latest(title: &'static str, lines: &LatestLines) -> Self {
        Self { total: lines.count, is_latest: true, ..Self::new(title, lines.latest.iter().rev().cloned().collect()) }
    }

    pub fn need(&self) -> usize {
        self.within(LIST_BYTES).len()
    }

    pub fn within(&self, max_bytes: usize) -> String {
        let sizes = self.items.iter().scan(0, |bytes, item| {
            *bytes += item.len();
            Some(*bytes)
        });
        let candidates = (1..).zip(sizes.take_while(|&bytes| bytes <= max_bytes));
        let fitting = candidates.filter(|&(count, bytes)| self.heading(count).len() + bytes <= max_bytes);
        let Some((count, _)) = fitting.last() else { return String::new() };
        let mut shown = self.items[..count].to_vec();
        if self.is_latest {
            shown.reverse();
        }
        self.heading(count) + &shown.concat()
    }

    fn heading(&self, shown: usize) -> String {
        let Self { title, total, .. } = self;
        let end = if self.is_latest { "last" } else { "first" };
        if shown == *total { format!("\n{title}:") } else { format!("\n{title} ({end} {shown} of {total}):") }
    }
}
