// The bottom of the inspector: a question or the outcome of the last action, and the keys.

import type { KeybindingsManager } from "@earendil-works/pi-coding-agent";
import { Input, type KeyId, matchesKey, visibleWidth } from "@earendil-works/pi-tui";
import { messageOf } from "../format.ts";
import type { Pen, Span } from "../layout.ts";
import type { Hint } from "./surroundings.ts";

/** Text that it gives, or an error, is shown to the person. */
export type Work = () => Promise<string> | Promise<void> | void;

export interface Choice {
  key: KeyId;
  label: string;
  run(): void;
}

type Question = { text: string } & ({ choices: Choice[] } | { input: Input; answer(text: string): void });

/** A reply such as "Stopping." would soon be untrue. */
const BRIEF_MS = 3000;

export class Footer {
  readonly #redraw: () => void;
  #question?: Question;
  #notice?: { span: Span; endsMs: number };

  constructor(redraw: () => void) {
    this.#redraw = redraw;
  }

  get isAsking(): boolean {
    return this.#question !== undefined;
  }

  /** Any other key declines. */
  choose(text: string, choices: Choice[]): void {
    this.#question = { text, choices };
  }

  ask(text: string, answer: (text: string) => void): void {
    this.#question = { text, answer, input: new Input() };
  }

  /** What `work` has to say stays until the next key. Never rejects. */
  async report(work: Work, shownMs = Infinity): Promise<void> {
    try {
      const outcome = await work();
      if (outcome) this.#notice = { span: ["accent", outcome], endsMs: performance.now() + shownMs };
    } catch (error) {
      this.#notice = { span: ["error", messageOf(error)], endsMs: Infinity };
    }
    this.#redraw();
  }

  reportBriefly(work: Work): Promise<void> {
    return this.report(work, BRIEF_MS);
  }

  /** True when a question has taken the key. */
  handleInput(data: string, keys: KeybindingsManager): boolean {
    const question = this.#question;
    this.#notice = undefined;
    this.#question = undefined;
    if (!question) return false;
    if ("choices" in question) question.choices.find(({ key }) => matchesKey(data, key))?.run();
    else if (keys.matches(data, "tui.select.confirm")) question.answer(question.input.getValue().trim());
    else if (!keys.matches(data, "tui.select.cancel")) {
      question.input.handleInput(data);
      this.#question = question;
    }
    return true;
  }

  draw(pen: Pen, maxHeight: number, hints: Hint[]): string[] {
    const question = this.#question;
    if (!question) {
      const notice = this.#notice && performance.now() < this.#notice.endsMs ? pen.wrapped(...this.#notice.span) : [];
      return [...notice, ...flowed(pen, hints)].slice(0, maxHeight);
    }
    const cancel: Hint = ["esc", "cancel"];
    if ("input" in question) question.input.focused = true;
    const reply =
      "input" in question
        ? [...question.input.render(pen.width), ...flowed(pen, [["enter", "confirm"], cancel])]
        : flowed(pen, [...question.choices.map(({ key, label }): Hint => [key, label]), cancel]);
    return [...pen.wrapped("warning", question.text), ...reply].slice(0, maxHeight);
  }
}

/** Hints flow onto further lines, whole, since a narrow terminal needs them as much as a wide one. */
function flowed(pen: Pen, hints: Hint[]): string[] {
  const lines: Span[][] = [];
  let room = 0;
  for (const [key, label] of hints.filter(([key, label]) => key && label)) {
    const width = visibleWidth(`${key} ${label}`);
    const fits = width + 2 <= room;
    if (!fits) lines.push([]);
    lines[lines.length - 1].push(["dim", fits ? `  ${key}` : key], ["muted", ` ${label}`]);
    room = (fits ? room - 2 : pen.width) - width;
  }
  return lines.map((spans) => pen.line(...spans));
}
