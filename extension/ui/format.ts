// The words, marks and figures that every view shares. A figure that is zero or missing is "", and so takes no room.

import type { Coverage, Stats } from "../wire.ts";
import type { Span, Tone } from "./layout.ts";

/** Each state has a shape of its own, so that none depends on colour alone. */
const MARKS = new Map<string, Span>([
  ["queued", ["dim", "○"]],
  ["running", ["accent", "●"]],
  ["starting", ["accent", "●"]],
  ["wrapping up", ["warning", "●"]],
  ["retrying", ["warning", "↻"]],
  ["silent", ["warning", "●"]],
  ["paused", ["warning", "‖"]],
  ["damaged", ["error", "?"]],
  ["done", ["success", "✓"]],
  ["failed", ["error", "✗"]],
]);
const STOPPED: Span = ["warning", "■"];

export const mark = (state: string): Span => MARKS.get(state) ?? STOPPED;

export function stateWord(state: string): Span {
  const tone: Tone = state === "running" ? "muted" : mark(state)[0];
  return [tone, state];
}

export function stateOf({ status, queued, retry }: Stats): string {
  if (status !== "running") return status;
  if (queued) return "queued";
  return retry ? "retrying" : status;
}

export function duration(ms: number): string {
  if (!(ms > 0)) return "";
  const seconds = Math.floor(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  const sixtieths = (value: number) => String(value % 60).padStart(2, "0");
  if (seconds < 60) return `${seconds}s`;
  return minutes < 60 ? `${minutes}m${sixtieths(seconds)}s` : `${Math.floor(minutes / 60)}h${sixtieths(minutes)}m`;
}

const AGE_UNITS = Object.entries({ d: 86_400_000, h: 3_600_000, m: 60_000 });

export function age(sinceMs: number): string {
  const ms = Date.now() - sinceMs;
  const unit = AGE_UNITS.find(([, size]) => ms >= size);
  return unit ? `${Math.floor(ms / unit[1])}${unit[0]} ago` : "now";
}

export function tokens(count: number): string {
  if (!(count > 0)) return "";
  if (count < 1000) return `${count} tok`;
  const [value, unit] = count < 999_500 ? [count / 1e3, "k"] : [count / 1e6, "M"];
  return `${value.toFixed(value < 99.95 ? 1 : 0)}${unit} tok`;
}

export function dollars(cost: number): string {
  if (!(cost > 0)) return "";
  return cost < 0.005 ? "<$0.01" : `$${cost.toFixed(2)}`;
}

export const counted = (count: number, what: string): string => (count > 0 ? `${count} ${what}` : "");

export const plural = (count: number, noun: string): string => counted(count, count === 1 ? noun : `${noun}s`);

/** Such as "6 failed, 24 stopped". */
export const mishaps = (failed: number, stopped: number): string =>
  [counted(failed, "failed"), counted(stopped, "stopped")].filter(Boolean).join(", ");

/** Such as "12 running, 52 queued". */
export function tally(states: string[]): string {
  const counts = new Map<string, number>();
  for (const state of states) counts.set(state, (counts.get(state) ?? 0) + 1);
  return [...counts].map(([state, count]) => counted(count, state)).join(", ");
}

/** What a run has used, the most telling first. */
export function figures(used: Pick<Stats, "elapsedMs" | "toolCalls" | "tokens" | "cost">): Span[] {
  return [
    ["muted", duration(used.elapsedMs)],
    ["muted", dollars(used.cost)],
    ["dim", plural(used.toolCalls, "tool call")],
    ["dim", tokens(used.tokens)],
  ];
}

export const hasGap = ({ omitted, failed }: Coverage): boolean => omitted + failed > 0;

/** How much of its inputs a child was handed, such as "3 included, 1 failed". */
export function coverage(inputs: Coverage): Span {
  const counts = (["included", "partial", "omitted", "failed"] as const).map((kind) => counted(inputs[kind], kind));
  return [hasGap(inputs) ? "warning" : "muted", counts.filter(Boolean).join(", ")];
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

export function activity({ retry, tool }: Stats): Span {
  return retry ? ["warning", retry] : ["muted", tool ?? ""];
}

export function modelOf({ model, thinking }: Stats): string {
  return [model, thinking && `thinking ${thinking}`].filter(Boolean).join(" · ");
}
