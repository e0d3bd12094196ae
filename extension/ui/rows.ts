// The table rows for work in progress. The widget and the screens share them, so that a run looks the same everywhere.

import type { PhaseView, RunView, WorkflowView } from "../wire.ts";
import { activity, counted, dollars, duration, mark, stateOf, stateWord, tokens } from "./format.ts";
import type { Column, Span } from "./layout.ts";

/** Mark, name, state, time, tokens, cost and a remark. The remark changes most often, so nothing follows it. */
export const WORK_COLUMNS: Column[] = [
  {},
  { min: 14, max: 36, isName: true },
  { reserve: 7, dropRank: 2 },
  { reserve: 3, right: true },
  { reserve: 9, right: true, dropRank: 3 },
  { reserve: 6, right: true, dropRank: 4 },
  { min: 13, dropRank: 1 },
];

interface Spent {
  elapsedMs: number;
  tokens: number;
  cost: number;
}

export function workRow(name: string, state: string, spent: Spent, remark: Span): Span[] {
  return [
    mark(state),
    [state === "queued" ? "muted" : "text", name],
    stateWord(state),
    ["muted", duration(spent.elapsedMs)],
    ["dim", tokens(spent.tokens)],
    ["dim", dollars(spent.cost)],
    remark,
  ];
}

export const childRow = ({ label, stats }: RunView): Span[] => workRow(label, stateOf(stats), stats, activity(stats));

export const isActive = (phase: PhaseView): boolean => phase.running + phase.queued > 0;

function phaseState(phase: PhaseView): string {
  if (isActive(phase)) return phase.running ? "running" : "queued";
  // Like its run, a phase outlives some failures. Its remark counts them.
  if (phase.ok) return "done";
  return phase.failed ? "failed" : "queued";
}

/** Such as "12/40, 1 failed": the calls that have settled, out of those made so far. */
function progress(phases: PhaseView[]): Span {
  const sum = (key: "ok" | "failed" | "running" | "queued") => phases.reduce((all, phase) => all + phase[key], 0);
  const settled = sum("ok") + sum("failed");
  const calls = settled + sum("running") + sum("queued");
  const text = [calls && `${settled}/${calls}`, counted(sum("failed"), "failed")].filter(Boolean).join(", ");
  return [sum("failed") ? "warning" : "muted", text];
}

export function phaseRow(phase: PhaseView, name = phase.title): Span[] {
  const [tone, calls] = progress([phase]);
  return workRow(name, phaseState(phase), phase, [tone, [calls, phase.tool].filter(Boolean).join(" · ")]);
}

export const workflowName = ({ name, id }: WorkflowView): string => name || id;

export function workflowSpent({ elapsedMs, usage }: WorkflowView): Spent {
  return { elapsedMs, tokens: usage.totalTokens, cost: usage.cost.total };
}

export function workflowRow(run: WorkflowView): Span[] {
  return workRow(workflowName(run), run.status, workflowSpent(run), progress(run.phases));
}
