// What the parts of the inspector get from Pi and from each other.

import type { KeybindingsManager, Theme } from "@earendil-works/pi-coding-agent";
import type { TUI } from "@earendil-works/pi-tui";
import type { Link } from "../../parent/link.ts";
import type { Row } from "../../wire.ts";
import type { Pen } from "../layout.ts";

export interface Surroundings {
  link: Link;
  tui: TUI;
  theme: Theme;
  keys: KeybindingsManager;
  close(): void;
  /** Leaves a text in Pi's own view, where it outlasts the inspector. */
  tell(text: string): void;
}

/** A key's name and what it does. */
export type Hint = readonly [key: string, label: string];

/** The side that shows the selected run. Each call gets the run as it is now. */
export interface Pane {
  refresh(run: Row): Promise<void>;
  /** At most `height` lines. */
  draw(pen: Pen, height: number, run: Row, hasFocus: boolean): string[];
  /** Negative is up, and an infinite number goes to that end. */
  scroll(lines: number): void;
  /** True when it has used the key. It is asked before the screen is. */
  handleInput?(data: string, run: Row): boolean;
  /** A pane that gives these takes typed text, so no letter is a command there. */
  hints?(run: Row): Hint[];
  invalidate(): void;
}
