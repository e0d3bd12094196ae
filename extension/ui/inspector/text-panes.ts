// The panes that are one long text: a workflow's page, and a worktree's changes.

import type { Link } from "../../parent/link.ts";
import type { Phase, Row, RunPage } from "../../wire.ts";
import { drawAnswer } from "../answer.ts";
import { coverage, dollars, duration, mark, plural } from "../format.ts";
import { type Column, clipStart, type Pen, type Span, type Tone } from "../layout.ts";
import { callsOf, phaseState, progress } from "../rows.ts";
import { titleLine } from "./heading.ts";
import { ask } from "./queries.ts";
import type { Pane } from "./surroundings.ts";

const BAR_COLUMNS = 12;
/** Mark, title, bar, calls, time and cost. */
const PHASE_COLUMNS: Column[] = [
  {},
  { min: 10, max: 30, isName: true },
  { dropRank: 1 },
  { min: 7 },
  { right: true, dropRank: 3 },
  { right: true, dropRank: 2 },
];
const DIFF_CHARS = 512 * 1024;
const DIFF_TONES: [RegExp, Tone][] = [
  [/^(diff |--- |\+\+\+ )/, "title"],
  [/^@@/, "accent"],
  [/^\+/, "toolDiffAdded"],
  [/^-/, "toolDiffRemoved"],
];

abstract class TextPane implements Pane {
  #top = 0;
  #drawn?: { width: number; lines: string[] };

  abstract refresh(run: Row): Promise<void>;
  protected abstract lines(pen: Pen, run: Row): string[];

  invalidate(): void {
    this.#drawn = undefined;
  }

  scroll(lines: number): void {
    this.#top = Math.max(Math.min(this.#top + lines, this.#drawn?.lines.length ?? this.#top), 0);
  }

  draw(pen: Pen, height: number, run: Row): string[] {
    if (this.#drawn?.width !== pen.width) this.#drawn = { width: pen.width, lines: this.lines(pen, run) };
    const { lines } = this.#drawn;
    const room = height - 1;
    this.#top = Math.max(Math.min(this.#top, lines.length - room), 0);
    const visible = lines.slice(this.#top, this.#top + room);
    const below = lines.length - this.#top - room;
    if (below > 0 && room > 1) visible[room - 1] = pen.line(["dim", `… ${plural(below + 1, "more line")}`]);
    return [titleLine(pen, run), ...visible];
  }
}

export class WorkflowPane extends TextPane {
  readonly #link: Link;
  #page?: RunPage;
  /** The run as it was when the page was fetched. The page of one that has ended is fetched once. */
  #fetchedFor = "";

  constructor(link: Link) {
    super();
    this.#link = link;
  }

  async refresh({ id, state, elapsedMs, waiter }: Row): Promise<void> {
    const moment = `${state} ${elapsedMs} ${waiter}`;
    if (moment === this.#fetchedFor) return;
    this.#page = await ask(this.#link, { type: "runPage", id });
    this.#fetchedFor = moment;
    this.invalidate();
  }

  protected lines(pen: Pen, run: Row): string[] {
    if (!this.#page) return [];
    const { description, startedMs, args, handoffs, inputs, logs, report } = this.#page;
    const started = new Date(startedMs).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
    const sections = [
      [
        ...pen.wrapped("dim", `${run.id} · ${started}`),
        pen.line(["dim", clipStart(run.project ?? "", pen.width)]),
        ...pen.wrapped("muted", description),
        ...pen.wrapped("muted", args && `args: ${args}`),
      ].filter(Boolean),
      pen.wrapped(mark(run.state)[0], run.error ?? ""),
      pen.table(PHASE_COLUMNS, (run.phases ?? []).map(phaseCells)),
      handoffs ? [pen.line(["muted", `${plural(handoffs, "handoff")}: `], coverage(inputs))] : [],
      drawAnswer(pen, report ?? ""),
      logs.flatMap((line) => pen.wrapped("dim", `› ${line}`)),
    ];
    return sections.filter((lines) => lines.length).flatMap((lines, index) => (index ? ["", ...lines] : lines));
  }
}

function phaseCells(phase: Phase): Span[] {
  const state = phaseState(phase);
  // Rounded down, so that a bar is full only when every call has succeeded.
  const filled = Math.floor((BAR_COLUMNS * phase.ok) / Math.max(callsOf(phase), 1));
  return [
    mark(state),
    ["text", phase.title],
    [mark(state)[0], "█".repeat(filled).padEnd(BAR_COLUMNS, "░")],
    callsOf(phase) ? progress([phase]) : ["dim", "not begun"],
    ["muted", duration(phase.elapsedMs)],
    ["dim", dollars(phase.cost)],
  ];
}

export class DiffPane extends TextPane {
  readonly #patch: string;

  constructor(patch: string) {
    super();
    this.#patch = patch;
  }

  async refresh(): Promise<void> {}

  protected lines(pen: Pen): string[] {
    const toneOf = (line: string) => DIFF_TONES.find(([start]) => start.test(line))?.[1] ?? "toolDiffContext";
    const lines = this.#patch.slice(0, DIFF_CHARS).split("\n");
    const cut =
      this.#patch.length > DIFF_CHARS ? "The rest is left out. `pi-subagent-host diff` prints all of it." : "";
    return ["", ...lines.flatMap((line) => pen.wrapped(toneOf(line), line || " ")), ...pen.wrapped("warning", cut)];
  }
}
