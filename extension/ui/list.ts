// A scrolling list whose items are replaced while the person looks at it.

import type { KeybindingsManager } from "@earendil-works/pi-coding-agent";
import { matchesKey } from "@earendil-works/pi-tui";
import { Pen } from "./layout.ts";

const POINTER = "→ ";
export const INDENT = " ".repeat(POINTER.length);

/** The selection follows its item, not its position, so that a key never acts on a row that has just moved there. */
export class List<T> {
  readonly #identify: (item: T, index: number) => string;
  #items: T[] = [];
  #index = 0;
  #top = 0;
  #height = 1;

  constructor(identify: (item: T, index: number) => string) {
    this.#identify = identify;
  }

  get items(): T[] {
    return this.#items;
  }

  set items(items: T[]) {
    const id = this.selected && this.#identify(this.selected, this.#index);
    const found = items.findIndex((item, index) => this.#identify(item, index) === id);
    this.#items = items;
    this.#select(found < 0 ? this.#index : found);
  }

  get selected(): T | undefined {
    return this.#items[this.#index];
  }

  /** Such as "3/64", when there is more than fits. */
  get position(): string {
    return this.#items.length > this.#height ? `${this.#index + 1}/${this.#items.length}` : "";
  }

  #select(index: number): void {
    this.#index = Math.max(Math.min(index, this.#items.length - 1), 0);
  }

  /** Pi's full-screen mode keeps the page keys for the transcript, so the side arrows turn pages too. */
  handleInput(data: string, keys: KeybindingsManager): void {
    const moves: [boolean, number][] = [
      [keys.matches(data, "tui.select.up") || matchesKey(data, "k"), -1],
      [keys.matches(data, "tui.select.down") || matchesKey(data, "j"), 1],
      [keys.matches(data, "tui.select.pageUp") || matchesKey(data, "left"), -this.#height],
      [keys.matches(data, "tui.select.pageDown") || matchesKey(data, "right"), this.#height],
      [matchesKey(data, "g"), -Infinity],
      [matchesKey(data, "shift+g"), Infinity],
    ];
    this.#select(this.#index + (moves.find(([pressed]) => pressed)?.[1] ?? 0));
  }

  /** `lines` gets only the items in view, and gives one line for each. */
  draw(pen: Pen, height: number, lines: (pen: Pen, items: T[]) => string[]): string[] {
    this.#height = Math.max(height, 1);
    const lastTop = Math.min(this.#index, Math.max(this.#items.length - this.#height, 0));
    this.#top = Math.min(Math.max(this.#top, this.#index - this.#height + 1), lastTop);
    const visible = this.#items.slice(this.#top, this.#top + this.#height);
    return lines(new Pen(pen.theme, pen.width - POINTER.length), visible).map((line, row) =>
      this.#top + row === this.#index ? pen.line(["accent", POINTER]) + pen.theme.bold(line) : INDENT + line,
    );
  }
}
