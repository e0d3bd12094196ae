// The inspector's frame: the list on one side and the selected run on the other, or one of them on a narrow terminal.

import {
  type Component,
  type Focusable,
  type KeyId,
  matchesKey,
  type TuiMouseEvent,
  type TuiMouseEventResult,
} from "@earendil-works/pi-tui";
import type { Row } from "../../wire.ts";
import { dollars, tally } from "../format.ts";
import { Pen, padded } from "../layout.ts";
import { ChildPane, typingOf } from "./child-pane.ts";
import { commandsFor } from "./commands.ts";
import { type Choice, Footer } from "./footer.ts";
import { Poller } from "./poller.ts";
import type { RunList } from "./run-list.ts";
import type { Hint, Pane, Surroundings } from "./surroundings.ts";
import { DiffPane, WorkflowPane } from "./text-panes.ts";

interface Shown {
  run: Row;
  pane: Pane;
  poller: Poller;
}

/** From this width on, both sides are shown. */
const WIDE_COLUMNS = 100;
const LIST_COLUMNS = { min: 48, max: 76, share: 0.44 };
/** The heading and the rule below it. */
const TOP_ROWS = 2;
/** A pane's lines may end with a colour still on. */
const RESET = "\x1b[0m";
const GONE: Partial<Row> = { state: "ended", waiter: null, doing: null, actions: [] };
const NO_RUNS = "Nothing has run yet. /delegate TASK starts a child, and /subagents help says what else there is.";

export class Screen implements Component, Focusable {
  focused = false;
  readonly #surroundings: Surroundings;
  readonly #list: RunList;
  readonly #footer: Footer;
  readonly #listPoller: Poller;
  #focus: "list" | "pane" = "list";
  #shown?: Shown;
  /** As last drawn. The list has no width while it is hidden. */
  #size = { listWidth: 0, bodyHeight: 1 };

  constructor(surroundings: Surroundings, list: RunList) {
    this.#surroundings = surroundings;
    this.#list = list;
    this.#footer = new Footer(() => surroundings.tui.requestRender());
    this.#listPoller = new Poller(() => this.#footer.report(() => list.refresh()));
  }

  invalidate(): void {
    this.#shown?.pane.invalidate();
  }

  dispose(): void {
    this.#listPoller.stop();
    this.#shown?.poller.stop();
  }

  /** The pane of the selected run, which is made anew when the selection has moved. */
  #pane(): Pane | undefined {
    const run = this.#list.selected;
    const shown = this.#shown;
    const { link } = this.#surroundings;
    if (shown && run && (shown.run.key === run.key || (run.path && shown.run.path === run.path))) shown.run = run;
    // What is being typed must not reach the run that has taken its place.
    else if (shown && this.#focus === "pane") shown.run = { ...shown.run, ...GONE };
    else if (run)
      this.#show(run, run.phases ? new WorkflowPane(link) : new ChildPane(this.#surroundings, this.#footer));
    else this.#shown = undefined;
    return this.#shown?.pane;
  }

  #show(run: Row, pane: Pane): void {
    this.#shown?.poller.stop();
    const shown: Shown = { run, pane, poller: new Poller(() => this.#footer.report(() => pane.refresh(shown.run))) };
    this.#shown = shown;
  }

  render(width: number): string[] {
    // A dialog opens in the editor's place, under this overlay. Pi gives the focus back when it closes.
    if (!this.focused) return [];
    this.#listPoller.schedule();
    const { tui, theme } = this.#surroundings;
    const pen = new Pen(theme, width - 2);
    const pane = this.#pane();
    const footer = this.#footer.draw(pen, Math.floor(tui.terminal.rows / 3), this.#hints(pane));
    const bodyHeight = Math.max(tui.terminal.rows - TOP_ROWS - 1 - footer.length, 1);
    const { min, max, share } = LIST_COLUMNS;
    const isSplit = pane && width >= WIDE_COLUMNS;
    const besidePane = Math.min(Math.max(Math.floor(width * share), min), max);
    this.#size = { bodyHeight, listWidth: isSplit ? besidePane : this.#focus === "list" ? width : 0 };

    const rule = (joint: string) =>
      theme.fg(
        "border",
        isSplit ? "─".repeat(besidePane) + joint + "─".repeat(width - besidePane - 1) : "─".repeat(width),
      );
    return [` ${this.#heading(pen)}`, rule("┬"), ...this.#body(width), rule("┴"), ...footer.map((line) => ` ${line}`)];
  }

  #heading(pen: Pen): string {
    const running = this.#list.runs.filter(({ waiter }) => waiter);
    return pen.fitting(
      [["title", "Subagents and workflows"]],
      [
        ["muted", tally(running.map(({ state }) => state))],
        ["muted", this.#list.sessionCost > 0 ? `${dollars(this.#list.sessionCost)} in this session` : ""],
      ],
    );
  }

  #body(width: number): string[] {
    const { theme } = this.#surroundings;
    const { listWidth, bodyHeight } = this.#size;
    const sides: string[][] = [];
    const add = (columns: number, draw: (pen: Pen) => string[]) => {
      const lines = draw(new Pen(theme, columns - 2));
      sides.push(Array.from({ length: bodyHeight }, (_, row) => padded(` ${lines[row] ?? ""}${RESET}`, columns)));
    };
    const shown = this.#shown;
    if (!shown) add(width, (pen) => pen.wrapped("muted", NO_RUNS));
    else if (listWidth) add(listWidth, (pen) => this.#list.draw(pen, bodyHeight, this.#focus === "list"));
    if (shown && listWidth < width) {
      shown.poller.schedule();
      const hasFocus = this.#focus === "pane" && !this.#footer.isAsking;
      add(listWidth ? width - listWidth - 1 : width, (pen) => shown.pane.draw(pen, bodyHeight, shown.run, hasFocus));
    }
    return sides[0].map((_, row) => sides.map((side) => side[row]).join(theme.fg("border", "│")));
  }

  #commands(): Choice[] {
    const run = this.#shown?.run;
    if (!run) return [];
    return commandsFor(run, this.#surroundings, this.#footer, (patch) => {
      if (this.#shown?.run.key !== run.key) return;
      this.#show(run, new DiffPane(patch));
      this.#focus = "pane";
    });
  }

  #hints(pane: Pane | undefined): Hint[] {
    const run = this.#shown?.run;
    if (!run || !pane) return [["esc", "close"]];
    const commands = this.#commands().map(({ key, label }): Hint => [keyName(key), label]);
    if (this.#focus === "pane") return [...(pane.hints?.(run) ?? [["↑↓", "scroll"], ...commands]), ["esc", "back"]];
    const typing = typingOf(run);
    return [
      ["↑↓", this.#list.position],
      ["enter", typing ? `read, ${typing}` : "read"],
      ["←→", run.phases ? "children" : ""],
      ...commands,
      ["f", this.#list.hidesDone ? "show done" : "hide done"],
      ["esc", "close"],
    ];
  }

  handleInput(data: string): void {
    const { keys, tui } = this.#surroundings;
    const pane = this.#pane();
    const run = this.#shown?.run;
    const isTaken =
      this.#footer.handleInput(data, keys) || (this.#focus === "pane" && run && pane?.handleInput?.(data, run));
    if (!isTaken) this.#handleKey(data, pane);
    tui.requestRender();
  }

  #handleKey(data: string, pane: Pane | undefined): void {
    const { keys, close } = this.#surroundings;
    const command = this.#commands().find(
      ({ key }) => matchesKey(data, key) || (key === "x" && matchesKey(data, "ctrl+x")),
    );
    const rows = this.#movement(data);
    if (command) command.run();
    else if (rows && this.#focus === "pane") pane?.scroll(rows);
    else if (rows) this.#list.move(rows);
    else if (this.#focus === "pane") {
      if (keys.matches(data, "tui.select.cancel") || matchesKey(data, "tab")) this.#leavePane(pane);
    } else if (keys.matches(data, "tui.select.cancel")) close();
    else if (pane) this.#handleListKey(data, pane);
  }

  #handleListKey(data: string, pane: Pane): void {
    const is = (...keys: KeyId[]) => keys.some((key) => matchesKey(data, key));
    if (this.#surroundings.keys.matches(data, "tui.select.confirm") || is("tab", "s")) this.#focus = "pane";
    else if (is("right", "l")) this.#footer.report(() => this.#list.unfold());
    else if (is("left", "h")) this.#list.fold();
    else if (is("f")) this.#list.toggleDone();
    else if (is("/", "ctrl+f") && pane instanceof ChildPane) {
      pane.startSearch();
      this.#focus = "pane";
    }
  }

  #leavePane(pane: Pane | undefined): void {
    this.#focus = "list";
    if (pane instanceof DiffPane) this.#shown = undefined;
  }

  /** How many rows the key moves by, or 0. */
  #movement(data: string): number {
    const { keys } = this.#surroundings;
    const page = Math.max(Math.floor(this.#size.bodyHeight * 0.7), 1);
    const moves: [boolean, number][] = [
      [keys.matches(data, "tui.select.up") || matchesKey(data, "k"), -1],
      [keys.matches(data, "tui.select.down") || matchesKey(data, "j"), 1],
      [keys.matches(data, "tui.select.pageUp"), -page],
      [keys.matches(data, "tui.select.pageDown"), page],
      [matchesKey(data, "home") || matchesKey(data, "g"), -Infinity],
      [matchesKey(data, "end") || matchesKey(data, "shift+g"), Infinity],
    ];
    return moves.find(([isPressed]) => isPressed)?.[1] ?? 0;
  }

  handleMouse({ type, x, y, wheelDelta = 0 }: TuiMouseEvent): TuiMouseEventResult | undefined {
    const side = x < this.#size.listWidth ? "list" : "pane";
    if (this.#footer.isAsking || (type !== "wheel" && type !== "click")) return undefined;
    if (type === "wheel" && side === "pane") this.#pane()?.scroll(wheelDelta);
    else this.#focus = side;
    if (side === "list" && type === "wheel") this.#list.move(Math.sign(wheelDelta));
    if (side === "list" && type === "click") this.#list.selectLine(y - TOP_ROWS);
    return { handled: true };
  }
}

const keyName = (key: KeyId): string => key.replace(/^shift\+(.)$/, (_, letter) => letter.toUpperCase());
