// What is said of a run in one line. The widget and the inspector share it, so that a run looks the same everywhere.

import type { Phase, Row } from "../wire.ts";
import { coverage, dollars, duration, hasGap, mark, mishaps, plural, stateWord, tokens } from "./format.ts";
import type { Column, Span } from "./layout.ts";

/** Mark, name, state, time, tokens, cost and a remark. The remark changes most often, so nothing follows it. */
export const WORK_COLUMNS: Column[] = [
  {},
  { min: 14, max: 36, isName: true },
  { reserve: 7, dropRank: 2 },
  { reserve: 3, right: true },
  { reserve: 9, right: true, dropRank: 4 },
  { reserve: 6, right: true, dropRank: 3 },
  { min: 13, dropRank: 1 },
];

type Spent = Pick<Row, "elapsedMs" | "tokens" | "cost">;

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

export const isActive = (phase: Phase): boolean => phase.running + phase.queued > 0;

export const callsOf = ({ queued, running, ok, failed, stopped }: Phase): number =>
  queued + running + ok + failed + stopped;

export function phaseState(phase: Phase): string {
  if (isActive(phase)) return phase.running ? "running" : "queued";
  if (phase.stopped) return "aborted";
  // Like its run, a phase outlives some failures. Its remark counts them.
  if (phase.ok) return "done";
  return phase.failed ? "failed" : "queued";
}

/** Such as "12/40, 1 failed": the calls that succeeded, out of those made so far. */
export function progress(phases: Phase[]): Span {
  const sum = (count: (phase: Phase) => number) => phases.reduce((all, phase) => all + count(phase), 0);
  const calls = sum(callsOf);
  const problems = mishaps(
    sum(({ failed }) => failed),
    sum(({ stopped }) => stopped),
  );
  const text = [calls && `${sum(({ ok }) => ok)}/${calls}`, problems].filter(Boolean).join(", ");
  return [problems ? "warning" : "muted", text];
}

/** What a run is doing, or what there is to say of its end. */
export function remark({ state, phases, doing, error, inputs }: Row): Span {
  if (phases && state !== "damaged") {
    const [tone, calls] = progress(phases);
    return [tone, [calls, doing].filter(Boolean).join(" · ")];
  }
  if (error) return [mark(state)[0], error];
  if (doing) return [state === "retrying" || state === "silent" ? "warning" : "muted", doing];
  return inputs && hasGap(inputs) ? coverage(inputs) : ["muted", ""];
}

export const queued = ({ queuedMessages }: Row): string =>
  queuedMessages ? `${plural(queuedMessages, "message")} queued` : "";

/** `remark`, after the words that a run's mark cannot say. */
export function withKept(run: Row, [tone, text]: Span): Span {
  return [tone, [run.waiter === "kept" && "kept", queued(run), text].filter(Boolean).join(" · ")];
}
