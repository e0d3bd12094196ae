// The stretch of a conversation that is in memory. It grows at either end a page at a time, and is cut back.

import type { Link } from "../../parent/link.ts";
import type { Direction, Message, Page, Position } from "../../wire.ts";
import { printable } from "../layout.ts";
import { ask } from "./queries.ts";

export const START: Position = { offset: 0, part: 0 };
export const END: Position = { offset: Number.MAX_SAFE_INTEGER, part: 0 };

export const compare = (a: Position, b: Position): number => a.offset - b.offset || a.part - b.part;

export class MessageWindow {
  readonly #link: Link;
  readonly #session: string;
  /** Replaced whenever it changes. Every text in it is printable. */
  messages: Message[] = [];
  hasMore = { earlier: false, later: false };
  /** What the child is writing now, which is not in its transcript yet. */
  draft = "";
  isLoaded = false;

  constructor(link: Link, session: string) {
    this.#link = link;
    this.#session = session;
  }

  async #fetch(position: Position, direction: Direction): Promise<Page> {
    const page = await ask(this.#link, { type: "page", session: this.#session, position, direction });
    this.draft = printable(page.draft);
    return { ...page, messages: cleaned(page.messages) as Message[] };
  }

  /** Starts afresh with the messages on both sides of `position`. */
  async moveTo(position: Position): Promise<void> {
    const earlier = await this.#fetch(position, "earlier");
    const later = await this.#fetch(earlier.messages.at(-1)?.next ?? START, "later");
    this.messages = [...earlier.messages, ...later.messages];
    this.hasMore = { earlier: earlier.hasMore, later: later.hasMore };
    this.isLoaded = true;
  }

  async extend(direction: Direction): Promise<void> {
    const edge = this.#edge(direction);
    const { messages, hasMore } = await this.#fetch(edge, direction);
    // The window may have been moved or extended meanwhile.
    if (compare(edge, this.#edge(direction)) !== 0) return;
    this.hasMore[direction] = hasMore;
    if (messages.length === 0) return;
    this.messages = direction === "later" ? [...this.messages, ...messages] : [...messages, ...this.messages];
  }

  #edge(direction: Direction): Position {
    return (direction === "later" ? this.messages.at(-1)?.next : this.messages[0]?.position) ?? START;
  }

  /** Forgets the messages before `from`, and those from `to` on. */
  keep(from: Position, to: Position): void {
    const kept = this.messages.filter(({ position }) => compare(position, from) >= 0 && compare(position, to) < 0);
    if (kept.length === this.messages.length) return;
    this.hasMore.earlier ||= kept[0] !== this.messages[0];
    this.hasMore.later ||= kept.at(-1) !== this.messages.at(-1);
    this.messages = kept;
  }

  /** Where the nearest message with `words` starts and ends. */
  search(words: string, position: Position, direction: Direction): Promise<[Position, Position] | null> {
    return ask(this.#link, { type: "search", session: this.#session, words, position, direction });
  }
}

/** Pi's components print what they are given, down to the names of a call's arguments. */
function cleaned(value: unknown): unknown {
  if (typeof value === "string") return printable(value);
  if (Array.isArray(value)) return value.map(cleaned);
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, field]) => [printable(key), cleaned(field)]));
}
