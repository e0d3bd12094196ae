// A view of one child's conversation that follows its end, scrolls and searches.
//
// Its place is a line of a message, not a line number, so it holds while pages come and go at either end.

import { stripVTControlCharacters } from "node:util";
import { sliceByColumn, visibleWidth } from "@earendil-works/pi-tui";
import type { Direction, Position } from "../../wire.ts";
import type { Pen } from "../layout.ts";
import { Block, type Detail, drawAssistant, type Setting } from "./blocks.ts";
import { compare, END, type MessageWindow, START } from "./message-window.ts";

interface Place {
  position: Position;
  line: number;
}

/** In screens from the view: a page is fetched within the first distance, and forgotten beyond the second. */
const FETCH_SCREENS = 1;
const FORGET_SCREENS = 6;

export class Conversation {
  readonly #window: MessageWindow;
  readonly #setting: Setting;
  /** Runs work that nothing waits for, and then draws again. */
  readonly #start: (work: () => Promise<void>) => void;
  #blocks: Block[] = [];
  /** The first line in view. Without one, the view follows the end. */
  #top?: Place;
  #match?: Place & { words: string };
  #detail: Detail = "collapsed";
  /** As last drawn. */
  #view?: { pen: Pen; height: number };
  #isFetching = false;

  constructor(window: MessageWindow, setting: Setting, start: (work: () => Promise<void>) => void) {
    this.#window = window;
    this.#setting = setting;
    this.#start = start;
  }

  /** Such as "43%", or nothing at the end. */
  get position(): string {
    return this.#top ? `${Math.floor((this.#blockAt(this.#top.position)?.share ?? 0) * 100)}%` : "";
  }

  async refresh(): Promise<void> {
    if (!this.#window.isLoaded) await this.#window.moveTo(END);
    else if (!this.#window.hasMore.later) await this.#window.extend("later");
  }

  invalidate(): void {
    this.#blocks = [];
  }

  toggleDetail(): void {
    this.#detail = this.#detail === "collapsed" ? "expanded" : "collapsed";
    if (this.#top) this.#top = { ...this.#top, line: 0 };
  }

  draw(pen: Pen, height: number): string[] {
    this.#view = { pen, height };
    if (!this.#window.isLoaded) return [];
    const { lines, top } = this.#layOut(pen, height);
    if (lines.length === 0) return ["", pen.line(["dim", " Nothing yet."])];
    const bottom = top + height;
    const margin = height * FETCH_SCREENS;
    if (this.#window.hasMore.earlier && top <= margin) this.#fetch("earlier");
    else if (this.#window.hasMore.later && lines.length - bottom <= margin) this.#fetch("later");
    else this.#forgetOutside(top - height * FORGET_SCREENS, bottom + height * FORGET_SCREENS);
    const words = this.#match?.words;
    return lines.slice(top, bottom).map((line) => (words ? highlighted(pen, line, words) : line));
  }

  scroll(by: number): void {
    if (!this.#view) return;
    if (!Number.isFinite(by)) {
      this.#start(() => this.#goToEnd(by < 0 ? "earlier" : "later"));
      return;
    }
    const { lines, top } = this.#layOut(this.#view.pen, this.#view.height);
    const isAtEnd = top + by >= lines.length - this.#view.height && !this.#window.hasMore.later;
    this.#top = isAtEnd ? undefined : this.#placeOf(Math.max(top + by, 0));
  }

  /** Goes to the next line that holds `words`. False when the conversation has none. */
  async find(words: string, direction: Direction): Promise<boolean> {
    const previous = this.#match?.words === words ? this.#match : undefined;
    const block = previous && this.#blockAt(previous.position);
    if (block && this.#showMatch(block, words, direction, previous.line)) return true;
    const from = block ? block[direction === "later" ? "next" : "position"] : this.#edgeOfView(direction);
    const found = await this.#window.search(words, from, direction);
    this.#match = undefined;
    if (!found) return false;
    const [start, end] = found;
    await this.#window.moveTo(end);
    this.#regroup();
    const holder = this.#blockAt(start);
    // Words that Markdown changed or that a line break divides are in the message, and on none of its lines.
    if (holder && !this.#showMatch(holder, words, direction)) this.#goTo({ position: holder.position, line: 0 }, words);
    return true;
  }

  endSearch(): void {
    if (this.#match) this.#match = { ...this.#match, words: "" };
  }

  #showMatch(block: Block, words: string, direction: Direction, past?: number): boolean {
    if (!this.#view) return false;
    const pattern = patternOf(words);
    const isPast = (line: number) => past === undefined || (direction === "later" ? line > past : line < past);
    const matching = block
      .lines(this.#view.pen, this.#setting, "expanded")
      .flatMap((text, line) => (isPast(line) && stripVTControlCharacters(text).match(pattern) ? [line] : []));
    const line = matching.at(direction === "later" ? 0 : -1);
    if (line !== undefined) this.#goTo({ position: block.position, line }, words);
    return line !== undefined;
  }

  #goTo(place: Place, words: string): void {
    this.#match = { ...place, words };
    this.#top = { ...place, line: place.line - Math.floor((this.#view?.height ?? 0) / 3) };
  }

  /** Where a new search starts, so that it covers what is in view first. */
  #edgeOfView(direction: Direction): Position {
    if (!this.#view) return END;
    const { top } = this.#layOut(this.#view.pen, this.#view.height);
    if (direction === "later") return this.#placeOf(top)?.position ?? START;
    return this.#blockAt(this.#placeOf(top + this.#view.height - 1)?.position ?? END)?.next ?? END;
  }

  async #goToEnd(direction: Direction): Promise<void> {
    if (this.#window.hasMore[direction]) await this.#window.moveTo(direction === "earlier" ? START : END);
    this.#top = direction === "earlier" ? { position: START, line: 0 } : undefined;
  }

  /** After a failure it is not tried again, since every attempt would draw, and every drawing would try. */
  #fetch(direction: Direction): void {
    if (this.#isFetching) return;
    this.#isFetching = true;
    this.#start(async () => {
      await this.#window.extend(direction);
      this.#isFetching = false;
    });
  }

  #forgetOutside(firstLine: number, lastLine: number): void {
    const last = this.#blockAt(this.#placeOf(lastLine)?.position ?? END);
    this.#window.keep(this.#placeOf(firstLine)?.position ?? START, last?.next ?? END);
  }

  #regroup(): void {
    this.#blocks = Block.group(this.#window.messages, this.#blocks);
  }

  /** Every line in memory, and the number of the first in view. */
  #layOut(pen: Pen, height: number): { lines: string[]; top: number } {
    this.#regroup();
    const { draft, hasMore } = this.#window;
    const drafted = draft && !hasMore.later ? drawAssistant(pen, draft) : [];
    const lines = [...this.#blocks.flatMap((block) => this.#linesOf(block)), ...drafted];
    const lastTop = Math.max(lines.length - height, 0);
    return { lines, top: this.#top ? Math.max(Math.min(this.#numberOf(this.#top), lastTop), 0) : lastTop };
  }

  #linesOf(block: Block): string[] {
    const holdsMatch = this.#match && compare(this.#match.position, block.position) === 0;
    return this.#view ? block.lines(this.#view.pen, this.#setting, holdsMatch ? "expanded" : this.#detail) : [];
  }

  #blockAt(position: Position): Block | undefined {
    return this.#blocks.findLast((block) => compare(block.position, position) <= 0) ?? this.#blocks[0];
  }

  #numberOf({ position, line }: Place): number {
    const before = this.#blocks.slice(0, this.#blocks.indexOf(this.#blockAt(position) as Block));
    return before.reduce((sum, block) => sum + this.#linesOf(block).length, line);
  }

  /** A line past the last block is one of the draft, and counts from that block. */
  #placeOf(number: number): Place | undefined {
    let line = number;
    for (const block of this.#blocks) {
      const { length } = this.#linesOf(block);
      if (line < length || block === this.#blocks.at(-1)) return { position: block.position, line };
      line -= length;
    }
  }
}

const patternOf = (words: string): RegExp => new RegExp(words.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&"), "giu");

function highlighted(pen: Pen, line: string, words: string): string {
  const text = stripVTControlCharacters(line);
  let column = 0;
  let marked = "";
  for (const { 0: found, index } of text.matchAll(patternOf(words))) {
    const start = visibleWidth(text.slice(0, index));
    marked += sliceByColumn(line, column, start - column) + pen.theme.inverse(found);
    column = start + visibleWidth(found);
  }
  return column ? sliceByColumn(marked + sliceByColumn(line, column, pen.width), 0, pen.width, true) : line;
}
