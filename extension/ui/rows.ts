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

/** So much of a shared start is kept. */
const START_CHARS = 10;

/** Siblings often begin alike, and a column shows only the start. So what they share is cut, and twins are numbered. */
export function namesApart(names: string[]): string[] {
  const sorted = [...new Set(names)].sort();
  const shared = (a: string, b = ""): number => a.split("").findIndex((letter, at) => letter !== b[at]);
  const shortened = new Map(
    sorted.map((name, at) => {
      const from = name.lastIndexOf(" ", Math.max(shared(name, sorted[at - 1]), shared(name, sorted[at + 1]), 0));
      return [name, from > 2 * START_CHARS ? `${name.slice(0, START_CHARS)}…${name.slice(from + 1)}` : name];
    }),
  );
  const seen = new Map<string, number>();
  return names.map((name) => {
    const number = (seen.get(name) ?? 0) + 1;
    seen.set(name, number);
    return `${shortened.get(name)}${number > 1 ? ` #${number}` : ""}`;
  });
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
export function remark({ state, phases, doing, error, inputs, outcome }: Row): Span {
  if (phases && state !== "damaged") {
    const [tone, calls] = progress(phases);
    return [tone, [calls, doing].filter(Boolean).join(" · ")];
  }
  if (error) return [mark(state)[0], [outcome, error].filter(Boolean).join(" · ")];
  if (doing) return [state === "retrying" || state === "silent" ? "warning" : "muted", doing];
  return inputs && hasGap(inputs) ? coverage(inputs) : ["muted", outcome ?? ""];
}

export const queued = ({ queuedMessages }: Row): string =>
  queuedMessages ? `${plural(queuedMessages, "message")} queued` : "";

/** `remark`, after the words that a run's mark cannot say. */
export function withKept(run: Row, [tone, text]: Span): Span {
  return [tone, [run.waiter === "kept" && "kept", queued(run), text].filter(Boolean).join(" · ")];
}
