// `/subagents`: the running children and then the recent sessions, and a page that watches one child.

import { type ExtensionContext, formatSize } from "@earendil-works/pi-coding-agent";
import type { Host } from "../host.ts";
import type { Listing, RunView, SessionView } from "../wire.ts";
import { figures, mark, modelOf, plural, stateOf, stateWord, tally } from "./format.ts";
import { type Column, clipStart, joined, type Pen, type Span } from "./layout.ts";
import { List } from "./list.ts";
import { childRow, WORK_COLUMNS } from "./rows.ts";
import { type Action, copy, copyAction, type Page, show, stopAction } from "./screen.ts";

type Item = RunView | SessionView;

/** Mark, title, age, size and model. */
const SESSION_COLUMNS: Column[] = [
  {},
  { min: 16, max: 72, isName: true },
  { right: true },
  { right: true, dropRank: 2 },
  { min: 12, dropRank: 1 },
];
const AGE_UNITS = Object.entries({ d: 86_400_000, h: 3_600_000, m: 60_000 });

const isRun = (item: Item): item is RunView => "stats" in item;
const pathOf = (item: Item): string | null => (isRun(item) ? item.session : item.path);

export function showSubagents(ctx: ExtensionContext, host: Host): Promise<void> {
  const page = new ChildrenPage(host);
  return show(ctx, page, () => page.listing.text);
}

class ChildrenPage implements Page {
  readonly #host: Host;
  readonly list = new List<Item>((item) => (isRun(item) ? item.id : item.path));
  listing: Listing = { running: [], sessions: [], text: "" };

  constructor(host: Host) {
    this.#host = host;
  }

  async refresh(): Promise<void> {
    this.listing = await this.#host.request({ method: "sessions" });
    const { running, sessions } = this.listing;
    const live = new Set(running.map(pathOf));
    this.list.items = [...running, ...sessions.filter(({ path }) => !live.has(path))];
  }

  heading(pen: Pen): string {
    const { running } = this.listing;
    return pen.fitting(
      [["title", "Subagents"]],
      [
        ["muted", tally(running.map(({ stats }) => stateOf(stats)))],
        ["muted", plural(this.list.items.length - running.length, "recent session")],
      ],
    );
  }

  body(pen: Pen, height: number): string[] {
    const { selected } = this.list;
    if (!selected) return pen.wrapped("muted", "No child sessions yet.");
    const rows = this.list.draw(pen, height - 2, (inner, items) => [
      ...inner.table(WORK_COLUMNS, items.filter(isRun).map(childRow)),
      ...inner.table(
        SESSION_COLUMNS,
        items.flatMap((item) => (isRun(item) ? [] : [sessionRow(item)])),
      ),
    ]);
    return [...rows, "", pen.line(["dim", clipStart(pathOf(selected) ?? "", pen.width)])];
  }

  actions(): Action[] {
    const item = this.list.selected;
    if (!item) return [];
    if (!isRun(item)) {
      return [{ key: "enter", label: "copy path", run: async (screen) => screen.close(await copy(item.path)) }];
    }
    const watch: Action = {
      key: "enter",
      label: "watch",
      run: (screen) => screen.push(new WatchPage(this.#host, item)),
    };
    return [watch, ...childActions(this.#host, item)];
  }
}

class WatchPage implements Page {
  readonly #host: Host;
  #run: RunView;
  /** The host has forgotten the child, so how it ended is not known. */
  #isGone = false;

  constructor(host: Host, run: RunView) {
    this.#host = host;
    this.#run = run;
  }

  async refresh(): Promise<void> {
    if (this.#isGone || this.#run.stats.status !== "running") return;
    const run = await this.#host.request({ method: "child", id: this.#run.id });
    this.#isGone = !run;
    this.#run = run ?? this.#run;
  }

  heading(pen: Pen): string {
    const { label, stats } = this.#run;
    const state = this.#isGone ? "ended" : stateOf(stats);
    return pen.fitting(joined([mark(state), ["title", label], stateWord(state)], " "), figures(stats));
  }

  body(pen: Pen, height: number): string[] {
    const { head, steps, stats, session } = this.#run;
    const about = pen.line(
      ...joined([
        ["warning", stats.retry ?? ""],
        ["dim", modelOf(stats)],
      ]),
    );
    const text = pen.wrapped("toolOutput", head.trim());
    // The steps get what the text leaves, and at least half.
    const room = height - 3;
    const stepRows = Math.max(room - text.length - 1, Math.ceil(room / 2));
    const recent = steps.slice(-stepRows).map((step) => pen.line(["dim", "› "], ["muted", step]));
    const news = [...recent, ...(recent.length && text.length ? [""] : []), ...text].slice(0, room);
    const path = pen.line(["dim", clipStart(session ?? "", pen.width)]);
    return [...(news.length ? news : [pen.line(["dim", "Nothing yet."])]), "", about, path];
  }

  actions(): Action[] {
    return this.#isGone ? copyAction(this.#run.session) : childActions(this.#host, this.#run);
  }
}

function childActions(host: Host, { id, label, session, stats }: RunView): Action[] {
  if (stats.status !== "running") return copyAction(session);
  const steer = (message: string) => host.request({ method: "steer", id, message });
  return [
    { key: "s", label: "steer", run: (screen) => screen.ask(`Steer ${label}`, steer) },
    stopAction(label, () => host.request({ method: "stop", id })),
    ...copyAction(session),
  ];
}

function sessionRow({ title, modifiedMs, bytes, model }: SessionView): Span[] {
  return [
    ["dim", "·"],
    ["text", title],
    ["muted", age(Date.now() - modifiedMs)],
    ["dim", formatSize(bytes)],
    ["dim", model ?? ""],
  ];
}

function age(ms: number): string {
  const unit = AGE_UNITS.find(([, size]) => ms >= size);
  return unit ? `${Math.floor(ms / unit[1])}${unit[0]} ago` : "just now";
}
