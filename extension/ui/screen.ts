// The frame of `/subagents` and `/workflows`: a stack of pages in the editor's place.
//
// A page fetches and draws, and names what each key does. The screen owns the rest: polling, the one-line question, the
// outcome of the last action, and the key hints. Only drawing schedules the next poll, so a screen that Pi has taken
// away without a word stops asking the host.

import {
  copyToClipboard,
  type ExtensionContext,
  type KeybindingsManager,
  keyText,
  type Theme,
} from "@earendil-works/pi-coding-agent";
import { type Component, type Focusable, Input, type KeyId, matchesKey, type TUI } from "@earendil-works/pi-tui";
import { tell } from "../notify.ts";
import { Pen, printable, type Span } from "./layout.ts";
import type { List } from "./list.ts";

export interface Page {
  readonly list?: Pick<List<unknown>, "position" | "handleInput">;
  refresh(): Promise<void>;
  heading(pen: Pen): string;
  /** At most `height` lines. */
  body(pen: Pen, height: number): string[];
  actions(): Action[];
}

export interface Action {
  key: KeyId;
  label: string;
  /** Text that it returns, or an error, is shown to the person. */
  run(screen: Screen): Promise<string> | Promise<void> | void;
}

type Question = { text: string; input?: Input; answer(text: string): Promise<string> };

const POLL_MS = 400;
/** After a slow answer the pause is this many times as long, so that a long listing cannot keep the host busy. */
const POLL_REST = 10;
/** The reply to a question, such as "Stopping.", would soon be untrue. */
const REPLY_MS = 3000;
const BODY_ROWS = { min: 4, max: 20 };
/** Rows for the frame, Pi's footer and a little of the transcript. */
const OTHER_ROWS = 13;

let open: Screen | undefined;
let interruption: Promise<unknown> | undefined;

/** By its focus, since Pi may give a screen's place to another extension's dialog without closing it. */
export const isScreenOpen = (): boolean => open?.component?.focused ?? false;

/** Gives the editor's place to `dialog`, and then back to the open screen. Pi 0.99 would drop the screen. */
export function interrupting<T>(dialog: () => Promise<T>): Promise<T> {
  open?.stepAside();
  const answer = dialog();
  interruption = answer.catch(() => {});
  return answer;
}

/** Shows `page` in the terminal UI, and `summary` anywhere else. */
export async function show(ctx: ExtensionContext, page: Page, summary: () => string): Promise<void> {
  try {
    await page.refresh();
  } catch (error) {
    return tell(ctx, printable(messageOf(error)), "error");
  }
  if (ctx.mode !== "tui") return tell(ctx, printable(summary()));
  const screen = new Screen(page);
  let farewell: string | undefined;
  do {
    await interruption;
    open = screen;
    farewell = await ctx.ui.custom<string | undefined>((...parts) => screen.mount(...parts));
    open = undefined;
  } while (farewell === undefined);
  if (farewell) tell(ctx, printable(farewell));
}

const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** The path is in either outcome, so that it can be selected by hand where there is no clipboard. */
export function copy(path: string): Promise<string> {
  return copyToClipboard(path).then(
    () => `Copied ${path}`,
    (error) => `${messageOf(error)}. The path is ${path}`,
  );
}

export function copyAction(path: string | null | undefined): Action[] {
  return path ? [{ key: "c", label: "copy path", run: () => copy(path) }] : [];
}

export function stopAction(name: string, stop: () => Promise<string>): Action {
  return { key: "x", label: "stop", run: (screen) => screen.confirm(`Stop ${name}?`, stop) };
}

export class Screen {
  component?: Focusable;
  readonly #pages: Page[];
  #question?: Question;
  #notice?: Span;
  #noticeEnds = Infinity;
  #timer?: NodeJS.Timeout;
  #pauseMs = POLL_MS;
  /** The body never shrinks under one page, so that rows do not jump as children come and go. */
  #bodyRows = 0;
  #redraw = () => {};
  #done = (_farewell: string | undefined) => {};

  constructor(page: Page) {
    this.#pages = [page];
  }

  get #page(): Page {
    return this.#pages[this.#pages.length - 1];
  }

  async push(page: Page): Promise<void> {
    await page.refresh();
    // Enter may have been pressed again while the first page was loading.
    this.#pages.splice(1, 1, page);
    this.#bodyRows = 0;
  }

  ask(text: string, answer: Question["answer"]): void {
    this.#question = { text, answer, input: new Input() };
  }

  confirm(text: string, answer: () => Promise<string>): void {
    this.#question = { text, answer };
  }

  close(farewell = ""): void {
    this.#done(farewell);
  }

  stepAside(): void {
    this.#done(undefined);
  }

  mount(tui: TUI, theme: Theme, keys: KeybindingsManager, done: (farewell: string | undefined) => void) {
    this.#done = done;
    this.#redraw = () => tui.requestRender();
    const component: Component & Focusable & { dispose(): void } = {
      focused: false,
      render: (width) => {
        this.#timer ??= setTimeout(() => this.#poll(), this.#pauseMs).unref();
        if (this.#question?.input) this.#question.input.focused = component.focused;
        const height = Math.min(Math.max(tui.terminal.rows - OTHER_ROWS, BODY_ROWS.min), BODY_ROWS.max);
        const border = theme.fg("border", "─".repeat(width));
        return [border, ...this.#draw(new Pen(theme, width - 2), height).map((line) => ` ${line}`), border];
      },
      handleInput: (data) => {
        this.#notice = undefined;
        if (this.#question) this.#handleAnswer(this.#question, data, keys);
        else this.#handleKey(data, keys);
        this.#redraw();
      },
      invalidate() {},
      dispose: () => {
        clearTimeout(this.#timer);
        this.#timer = undefined;
      },
    };
    this.component = component;
    return component;
  }

  async #poll(): Promise<void> {
    const started = performance.now();
    if (started > this.#noticeEnds) this.#notice = undefined;
    await this.#report(() => this.#page.refresh());
    this.#pauseMs = Math.max((performance.now() - started) * POLL_REST, POLL_MS);
    this.#timer = undefined;
    this.#redraw();
  }

  async #report(work: () => ReturnType<Action["run"]>, shownMs = Infinity): Promise<void> {
    try {
      const outcome = await work();
      if (outcome) this.#notify(["accent", outcome], shownMs);
    } catch (error) {
      this.#notify(["error", messageOf(error)], Infinity);
    }
    this.#redraw();
  }

  #notify(notice: Span, shownMs: number): void {
    this.#notice = notice;
    this.#noticeEnds = performance.now() + shownMs;
  }

  #handleKey(data: string, keys: KeybindingsManager): void {
    const pressed = ({ key }: Action) =>
      key === "enter" ? keys.matches(data, "tui.select.confirm") : matchesKey(data, key);
    const action = this.#page.actions().find(pressed);
    if (action) this.#report(() => action.run(this));
    else if (!keys.matches(data, "tui.select.cancel")) this.#page.list?.handleInput(data, keys);
    else if (this.#pages.length === 1) this.close();
    else {
      this.#pages.pop();
      this.#bodyRows = 0;
      this.#report(() => this.#page.refresh());
    }
  }

  #handleAnswer({ input, answer }: Question, data: string, keys: KeybindingsManager): void {
    const submitted = input ? keys.matches(data, "tui.select.confirm") : matchesKey(data, "y");
    if (input && !submitted && !keys.matches(data, "tui.select.cancel")) {
      input.handleInput(data);
      return;
    }
    this.#question = undefined;
    const text = input?.getValue().trim();
    if (submitted && text !== "") this.#report(() => answer(text ?? ""), REPLY_MS);
  }

  #draw(pen: Pen, height: number): string[] {
    const body = this.#page.body(pen, height).slice(0, height);
    this.#bodyRows = Math.min(Math.max(this.#bodyRows, body.length), height);
    const padding = Array(this.#bodyRows - body.length).fill("");
    return [this.#page.heading(pen), "", ...body, ...padding, ...this.#footer(pen)];
  }

  #footer(pen: Pen): string[] {
    const [enter, cancel] = (["tui.select.confirm", "tui.select.cancel"] as const).map(
      (name) => keyText(name).split("/")[0],
    );
    if (this.#question) {
      const { text, input } = this.#question;
      if (!input) return [pen.line(["warning", text]), ...hints(pen, { y: "yes", n: "no" })];
      const keys = hints(pen, { [enter]: "send", [cancel]: "cancel" });
      return [pen.line(["accent", text]), ...input.render(pen.width), ...keys];
    }
    const { list } = this.#page;
    const actions = this.#page.actions().map(({ key, label }) => [key === "enter" ? enter : key, label]);
    const keys = hints(pen, {
      ...(list?.position ? { "↑↓←→": list.position } : {}),
      ...Object.fromEntries(actions),
      [cancel]: this.#pages.length > 1 ? "back" : "close",
    });
    return [...(this.#notice ? pen.wrapped(...this.#notice).slice(0, BODY_ROWS.min) : [""]), ...keys];
  }
}

/** Hints flow onto further lines, whole, since a narrow terminal needs them as much as a wide one. */
function hints(pen: Pen, labels: Record<string, string>): string[] {
  const lines: Span[][] = [];
  let room = 0;
  for (const [key, label] of Object.entries(labels)) {
    const width = key.length + 1 + label.length;
    const fits = width + 2 <= room;
    if (!fits) lines.push([]);
    lines[lines.length - 1].push(["dim", fits ? `  ${key}` : key], ["muted", ` ${label}`]);
    room = (fits ? room - 2 : pen.width) - width;
  }
  return lines.map((spans) => pen.line(...spans));
}
