// The lines above a pane: which run it shows, and how that stands.

import type { Row } from "../../wire.ts";
import { age, coverage, figures, mark, stateWord } from "../format.ts";
import { clipName, clipStart, joined, oneLine, type Pen, type Span } from "../layout.ts";
import { queued } from "../rows.ts";

const WAITERS = { foreground: "", background: "in the background", kept: "kept" };
/** Room that the name leaves for the mark and the state. */
const STATE_COLUMNS = 10;
const MIN_NAME_COLUMNS = 8;
const ERROR_LINES = 3;
/** A pane lower than this gives its few lines to the run itself. */
const ROOMY_HEIGHT = 12;

export function titleLine(pen: Pen, run: Row): string {
  const name = clipName(oneLine(run.name), Math.max(pen.width - STATE_COLUMNS, MIN_NAME_COLUMNS));
  const title = joined([mark(run.state), ["title", name], stateWord(run.state)], " ");
  return pen.fitting(title, [["accent", run.waiter ? WAITERS[run.waiter] : ""], ...figures(run)]);
}

export function childHeading(pen: Pen, height: number, run: Row): string[] {
  const trouble = run.error ?? (["retrying", "silent"].includes(run.state) ? run.doing : null) ?? "";
  const lines = [titleLine(pen, run), ...pen.wrapped(mark(run.state)[0], trouble).slice(0, ERROR_LINES)];
  if (height < ROOMY_HEIGHT) return lines.slice(0, 2);
  const facts: Span[] = [
    ["warning", queued(run)],
    ["dim", run.model ?? ""],
    ["dim", run.phase ? `phase ${run.phase}` : ""],
    ["dim", run.waiter || !run.activeMs ? "" : age(run.activeMs)],
    ["dim", clipStart(run.path ?? "", Math.floor(pen.width / 2))],
  ];
  const inputs = run.inputs ? [pen.line(["dim", "inputs: "], coverage(run.inputs))] : [];
  return [...lines, pen.fitting([], facts), ...inputs];
}
