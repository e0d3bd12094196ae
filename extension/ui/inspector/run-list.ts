// The list of runs: this project's first, and each workflow's children under it.

import { basename } from "node:path";
import { visibleWidth } from "@earendil-works/pi-tui";
import type { Link } from "../../parent/link.ts";
import type { Overview, Row } from "../../wire.ts";
import { age, dollars, duration, hasGap, mark, stateWord } from "../format.ts";
import { clipName, joined, oneLine, type Pen, padded, type Span } from "../layout.ts";
import { namesApart, remark, withKept } from "../rows.ts";
import { ask } from "./queries.ts";

interface Item {
  run: Row;
  /** The workflow that it sits under. */
  parent?: Row;
  /** Above the first run of each group. */
  heading?: string;
  isElsewhere?: boolean;
  name?: string;
}

const NAME_COLUMNS = { min: 14, share: 0.36 };
/** What a workflow's arrow, or the indent of its child, takes from the name. */
const LEAD_COLUMNS = 2;
/** The widths of a row from which it has room for a time and for a cost. */
const ROOM_FOR = { time: 34, cost: 42 };
/** The cursor, the mark, the time, the cost and a gap. */
const COLUMNS_BESIDE_A_NAME = 21;

export class RunList {
  readonly #link: Link;
  readonly #isUnfolded = new Map<string, boolean>();
  #overview: Overview = { sessionCost: 0, here: [], elsewhere: [] };
  #items: Item[] = [];
  #index = 0;
  #top = 0;
  #widestName = 0;
  /** The item on each line that was drawn last. */
  #drawn: (Item | undefined)[] = [];
  hidesDone = false;

  constructor(link: Link) {
    this.#link = link;
  }

  get selected(): Row | undefined {
    return this.#items[this.#index]?.run;
  }

  /** Without the children of workflows. */
  get runs(): Row[] {
    return [...this.#overview.here, ...this.#overview.elsewhere];
  }

  get sessionCost(): number {
    return this.#overview.sessionCost;
  }

  get position(): string {
    return `${this.#index + 1}/${this.#items.length}`;
  }

  async refresh(): Promise<void> {
    const unfolded = [...this.#isUnfolded].flatMap(([id, isUnfolded]) => (isUnfolded ? [id] : []));
    this.#overview = await ask(this.#link, { type: "overview", unfolded });
    this.#arrange();
    const begun = this.runs.filter(({ id, phases, waiter }) => phases && waiter && !this.#isUnfolded.has(id));
    for (const { id } of begun) this.#isUnfolded.set(id, true);
    if (begun.length) await this.refresh();
  }

  /** False when there is none. */
  async goToFirstWorkflow(): Promise<boolean> {
    const index = this.#items.findIndex(({ run }) => run.phases);
    if (index < 0) return false;
    this.#index = index;
    await this.unfold();
    return true;
  }

  async unfold(): Promise<void> {
    if (!this.selected?.phases) return;
    this.#isUnfolded.set(this.selected.id, true);
    await this.refresh();
  }

  /** On a child, folds the workflow that it sits under. */
  fold(): void {
    const workflow = this.#items[this.#index]?.parent ?? this.selected;
    if (!workflow?.phases) return;
    this.#index = this.#items.findIndex(({ run }) => run === workflow);
    this.#isUnfolded.set(workflow.id, false);
    this.#arrange();
  }

  toggleDone(): void {
    this.hidesDone = !this.hidesDone;
    this.#arrange();
  }

  move(rows: number): void {
    this.#index = Math.max(Math.min(this.#index + rows, this.#items.length - 1), 0);
  }

  selectLine(line: number): void {
    const index = this.#items.findIndex(({ run }) => run.key === this.#drawn[line]?.run.key);
    if (index >= 0) this.#index = index;
  }

  /** The selection follows its run, not its place, so that a key never acts on a row that has just moved there. */
  #arrange(): void {
    const { selected } = this;
    const { here, elsewhere } = this.#overview;
    this.#items = [
      ...this.#group("This project", here),
      ...this.#group("Other projects", elsewhere).map((item) => ({ ...item, isElsewhere: true })),
    ];
    const widthOf = ({ run, name = run.name }: Item) => visibleWidth(oneLine(name)) + LEAD_COLUMNS;
    this.#widestName = this.#items.reduce((widest, item) => Math.max(widest, widthOf(item)), this.#widestName);
    // A child that is resumed gets a new key, and keeps its session.
    const places = [
      this.#items.findIndex(({ run }) => run.key === selected?.key),
      this.#items.findIndex(({ run }) => run.path && run.path === selected?.path),
    ];
    this.#index = places.find((index) => index >= 0) ?? this.#index;
    this.move(0);
  }

  #group(heading: string, runs: Row[]): Item[] {
    const isShown = ({ key, state, inputs }: Row) =>
      !this.hidesDone || state !== "done" || (inputs && hasGap(inputs)) || key === this.selected?.key;
    const items = runs.flatMap((run): Item[] => {
      const children = this.#isUnfolded.get(run.id) ? run.children.filter(isShown) : [];
      return run.phases || isShown(run) ? [{ run }, ...children.map((child) => ({ run: child, parent: run }))] : [];
    });
    // From the oldest, so that a twin keeps its number when another starts.
    const own = items.filter(({ parent, run }) => !parent && !run.phases).reverse();
    for (const [at, name] of namesApart(own.map(({ run }) => run.name)).entries()) own[at].name = name;
    return items.map((item, index) => (index ? item : { ...item, heading }));
  }

  draw(pen: Pen, height: number, hasFocus: boolean): string[] {
    const selected = this.#items[this.#index];
    const lines = this.#items.flatMap((item, index): (Item | string)[] =>
      item.heading ? [...(index ? [""] : []), item.heading, item] : [item],
    );
    const line = lines.indexOf(selected);
    const lastTop = Math.max(Math.min(line - 1, lines.length - height), 0);
    this.#top = Math.max(Math.min(this.#top, lastTop), line - height + 1);
    const visible = lines.slice(this.#top, this.#top + height);
    this.#drawn = visible.map((item) => (typeof item === "string" ? undefined : item));
    const nameWidth = Math.min(
      this.#widestName,
      Math.max(Math.floor(pen.width * NAME_COLUMNS.share), NAME_COLUMNS.min),
    );
    return visible.map((item) => {
      if (typeof item === "string") return pen.line(["dim", item]);
      const row = pen.line(
        [hasFocus ? "accent" : "dim", item === selected ? "→ " : "  "],
        ...this.#cells(pen, item, nameWidth),
      );
      return item === selected && hasFocus ? pen.theme.bg("selectedBg", padded(row, pen.width)) : row;
    });
  }

  #cells({ width }: Pen, { run, parent, isElsewhere, name = run.name }: Item, nameColumns: number): Span[] {
    const indent = parent ? "  " : "";
    const fold = run.phases ? (this.#isUnfolded.get(run.id) ? "▾ " : "▸ ") : "";
    const nameWidth = nameColumns - indent.length - fold.length;
    const time = run.waiter || parent ? duration(run.elapsedMs) : age(run.activeMs);
    // The pane's heading has the time and the cost too, and nothing else says whether work is applied.
    const hidesOutcome = run.outcome && nameColumns + COLUMNS_BESIDE_A_NAME + run.outcome.length > width;
    const room = hidesOutcome ? 0 : width;
    return [
      ["dim", indent],
      mark(run.state),
      ["dim", ` ${fold}`],
      [run.state === "queued" ? "muted" : "text", padded(clipName(oneLine(name), nameWidth), nameWidth)],
      ["muted", room >= ROOM_FOR.time ? time.padStart(8) : ""],
      ["dim", room >= ROOM_FOR.cost ? dollars(run.cost).padStart(7) : ""],
      ["dim", "  "],
      ...joined([...status(run), ["dim", isElsewhere && !parent ? basename(run.project ?? "") : ""]]),
    ];
  }
}

/** The state's word is left out where the remark says as much. */
function status(run: Row): Span[] {
  const said = withKept(run, remark(run));
  const saysState = said[1] && (run.state === "running" || (!run.phases && ["done", "aborted"].includes(run.state)));
  return saysState ? [said] : [stateWord(run.state), said];
}
