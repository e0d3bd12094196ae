// Turns text into terminal lines.
//
// All that is drawn passes through here as plain spans, which are cleaned and cut to width first and coloured last. So
// no caller can pass a control sequence on or overrun a line, and a cut never resets the background that Pi paints.
// What one of Pi's components draws is given `printable` text, and passes through `Pen.component`.

import type { Theme, ThemeColor } from "@earendil-works/pi-coding-agent";
import { type Component, sliceByColumn, visibleWidth, wrapTextWithAnsi } from "@earendil-works/pi-tui";

export type Tone = ThemeColor | "title";
export type Span = readonly [tone: Tone, text: string];

export interface Column {
  /** Its width while the cells are narrower, so that figures can grow without moving their neighbours. */
  reserve?: number;
  /** How far it may be cut when room is short. Without this it is never cut. */
  min?: number;
  max?: number;
  /** When cutting is not enough, the column with the highest rank goes first. Without one it stays. */
  dropRank?: number;
  right?: boolean;
  isName?: boolean;
}

const ELLIPSIS = "…";
const GAP = 2;
/** More of a text than the widest line can show. The rest is never read. */
const LINE_CHARS = 2048;

// An unterminated string sequence must not swallow more than its own line.
// biome-ignore lint/suspicious/noControlCharactersInRegex: it is there to find them
const SEQUENCES = /\x1b(?:\[[ -?]*[@-~]?|[\]P_^][^\x07\x1b\n]*|\\)/g;
/** Control characters, halves of surrogate pairs, and the marks that reorder a line. */
const UNPRINTABLE = /(?![\n\t])[\p{Cc}\p{Cs}\p{Bidi_Control}]/gu;

// biome-ignore lint/suspicious/noControlCharactersInRegex: it is there to find them
const COLOUR = /(\x1b\[[\d;:]*m)/;

/** Drops what a terminal would act on, and keeps tabs and line ends. */
export function printable(text: string): string {
  return text
    .replace(SEQUENCES, "")
    .replace(/\r\n?|[\u2028\u2029]/g, "\n")
    .replace(UNPRINTABLE, "");
}

export function oneLine(text: string): string {
  return printable(text.slice(0, LINE_CHARS)).replace(/[\n\t]+/g, " ");
}

function clip(text: string, width: number): string {
  if (visibleWidth(text) <= width) return text;
  return width > 0 ? sliceByColumn(text, 0, width - 1, true) + ELLIPSIS : "";
}

/** Keeps the end that tells a name from its siblings: the file of "scan:src/a/b.ts", or the number of "scan:10". */
export function clipName(name: string, width: number): string {
  if (visibleWidth(name) <= width) return name;
  const file = /[/\\][^/\\\s]+$/.exec(name)?.[0];
  if (file && visibleWidth(file) >= width) return clipStart(name, width);
  const end = file ?? /(?<!\d)\d{1,4}$/.exec(name)?.[0] ?? "";
  if (visibleWidth(end) >= width) return clip(name, width);
  return clip(name.slice(0, name.length - end.length), width - visibleWidth(end)) + end;
}

/** Fills a line, which may be coloured, up to `width`. */
export const padded = (line: string, width: number): string =>
  line + " ".repeat(Math.max(width - visibleWidth(line), 0));

/** Keeps the end, which is the part of a path that tells it from the others. */
export function clipStart(path: string, width: number): string {
  const text = oneLine(path);
  const excess = visibleWidth(text) - width;
  return excess > 0 ? ELLIPSIS + sliceByColumn(text, excess + 1, width - 1, true) : text;
}

/** The spans that have text, with a separator between them. */
export function joined(spans: Span[], separator = " · "): Span[] {
  return spans.filter(([, text]) => text).flatMap((span, index) => (index ? [["dim", separator], span] : [span]));
}

/** Draws for one width in one theme. */
export class Pen {
  readonly theme: Theme;
  readonly width: number;

  constructor(theme: Theme, width: number) {
    this.theme = theme;
    this.width = Math.max(width, 1);
  }

  #paint(tone: Tone, text: string): string {
    if (!text.trim()) return text;
    return tone === "title" ? this.theme.fg("toolTitle", this.theme.bold(text)) : this.theme.fg(tone, text);
  }

  line(...spans: Span[]): string {
    const texts = spans.map(([, text]) => oneLine(text));
    const fits = visibleWidth(texts.join("")) <= this.width;
    let room = this.width;
    let line = "";
    for (const [index, text] of texts.entries()) {
      const isCut = !fits && visibleWidth(text) >= room;
      line += this.#paint(spans[index][0], isCut ? clip(text + ELLIPSIS, room) : text);
      if (isCut) break;
      room -= visibleWidth(text);
    }
    return line;
  }

  /** `head`, and as many whole `extras` as fit after it: half a figure would mislead. */
  fitting(head: Span[], extras: Span[], separator = " · "): string {
    const spans = [...head];
    for (const extra of extras.filter(([, text]) => text)) {
      const next: Span[] = spans.length ? [["dim", separator], extra] : [extra];
      if (visibleWidth([...spans, ...next].map(([, text]) => oneLine(text)).join("")) > this.width) break;
      spans.push(...next);
    }
    return this.line(...spans);
  }

  wrapped(tone: Tone, text: string): string[] {
    if (!text) return [];
    const lines = wrapTextWithAnsi(printable(text).replaceAll("\t", "   "), this.width);
    return lines.map((line) => this.#paint(tone, clip(line, this.width)));
  }

  /**
   * The lines of a component of Pi's, with colours and no other sequence: it would turn a child's link into one.
   * Deeply nested Markdown overflows the parser's stack, and an error in `render` would end Pi, so `plain` stands in.
   */
  component(make: () => Component, plain: string): string[] {
    try {
      return make()
        .render(this.width)
        .map((line) => {
          const pieces = line.split(COLOUR).map((piece, index) => (index % 2 ? piece : printable(piece)));
          const safe = pieces.join("").replace(/[\n\t]/g, " ");
          return visibleWidth(safe) > this.width ? sliceByColumn(safe, 0, this.width, true) : safe;
        });
    } catch {
      return this.wrapped("toolOutput", plain);
    }
  }

  /** One line for each row. A row's first cell is a mark, which sits close to the second. */
  table(columns: Column[], rows: Span[][]): string[] {
    const texts = rows.map((row) => row.map(([, text]) => oneLine(text)));
    const widths = fitColumns(columns, texts, this.width);
    return rows.map((row, rowIndex) => {
      const cells = row.map(([tone], index): Span => {
        if (!widths[index]) return [tone, ""];
        const text = (columns[index].isName ? clipName : clip)(texts[rowIndex][index], widths[index]);
        const padding = " ".repeat(Math.max(widths[index] - visibleWidth(text), 0));
        return [tone, " ".repeat(gapBefore(index)) + (columns[index].right ? padding + text : text + padding)];
      });
      return this.line(...cells);
    });
  }
}

const gapBefore = (column: number): number => Math.min(column, GAP);

/** The width of each column, and 0 for one that is empty or had to go. Spare room goes to the leftmost first. */
function fitColumns(columns: Column[], rows: string[][], width: number): number[] {
  const wanted = columns.map(({ reserve = 0, max = width }, index) => {
    const widest = Math.max(0, ...rows.map((row) => visibleWidth(row[index])));
    return widest && Math.min(Math.max(widest, reserve), max);
  });
  const widths = columns.map(({ min = width }, index) => Math.min(min, wanted[index]));
  const spare = () => widths.reduce((left, each, index) => left - (each && each + gapBefore(index)), width);
  for (const column of columns.toSorted((a, b) => (b.dropRank ?? 0) - (a.dropRank ?? 0))) {
    if (column.dropRank && spare() < 0) widths[columns.indexOf(column)] = 0;
  }
  for (const [index, each] of widths.entries()) {
    if (each && columns[index].min) widths[index] = Math.max(Math.min(wanted[index], each + spare()), 1);
  }
  return widths;
}

/** A component that draws once for each width: Pi renders the whole transcript on every frame. */
export function drawing(theme: Theme, draw: (pen: Pen) => string[]): Component {
  let drawn: { width: number; lines: string[] } | undefined;
  return {
    render(width) {
      if (drawn?.width !== width) drawn = { width, lines: draw(new Pen(theme, width)) };
      return drawn.lines;
    },
    invalidate() {
      drawn = undefined;
    },
  };
}
