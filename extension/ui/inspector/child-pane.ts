// A child's conversation, with a line below it for a message or a search.

import { keyText } from "@earendil-works/pi-coding-agent";
import { Input, type KeyId, matchesKey } from "@earendil-works/pi-tui";
import type { Direction, Row } from "../../wire.ts";
import { oneLine, type Pen } from "../layout.ts";
import { Conversation } from "./conversation.ts";
import type { Footer } from "./footer.ts";
import { childHeading } from "./heading.ts";
import { MessageWindow } from "./message-window.ts";
import type { Hint, Pane, Surroundings } from "./surroundings.ts";

const SCREEN_KEYS: KeyId[] = ["up", "down", "pageUp", "pageDown", "tab", "ctrl+x"];
/** They scroll while the line is empty, and otherwise move its cursor. */
const EDGE_KEYS: KeyId[] = ["home", "end"];
const TYPING = { steer: "Type to steer it", resume: "Type to resume it" };

/** What a typed message does to this child. */
export const typingOf = ({ actions }: Row) => (["steer", "resume"] as const).find((type) => actions.includes(type));

/** The last lines of a command that is still running, which are in no transcript yet. */
function commandOutput(pen: Pen, { command }: Row, lines: number): string[] {
  if (!command?.output.trim() || lines < 1) return [];
  const last = command.output.trimEnd().split("\n").slice(-lines);
  return last.map((line) => pen.line(["borderMuted", " │ "], ["toolOutput", line]));
}

export class ChildPane implements Pane {
  readonly #surroundings: Surroundings;
  readonly #footer: Footer;
  readonly #message = new Input();
  #search?: Input;
  #isSearching = false;
  /** A child has none until it has started. A restarted one gets another. */
  #shown?: { session: string; conversation: Conversation };

  constructor(surroundings: Surroundings, footer: Footer) {
    this.#surroundings = surroundings;
    this.#footer = footer;
  }

  async refresh({ path, project }: Row): Promise<void> {
    if (path !== this.#shown?.session) this.#shown = undefined;
    if (!path) return;
    const { link, tui } = this.#surroundings;
    this.#shown ??= {
      session: path,
      conversation: new Conversation(new MessageWindow(link, path), { tui, cwd: project ?? "" }, (work) =>
        this.#footer.report(work),
      ),
    };
    await this.#shown.conversation.refresh();
  }

  invalidate(): void {
    this.#shown?.conversation.invalidate();
  }

  scroll(lines: number): void {
    this.#shown?.conversation.scroll(lines);
  }

  startSearch(): void {
    this.#search = new Input();
  }

  draw(pen: Pen, height: number, run: Row, hasFocus: boolean): string[] {
    const heading = childHeading(pen, height, run);
    const input = this.#search ?? this.#message;
    input.focused = hasFocus;
    const output = commandOutput(pen, run, Math.floor(height / 3));
    const room = Math.max(height - heading.length - output.length - (hasFocus ? 2 : 0), 1);
    const unstarted = [
      "",
      pen.line(["dim", run.waiter || run.state === "queued" ? "It has not started yet." : "It left no conversation."]),
    ];
    const body = [...(run.path ? (this.#shown?.conversation.draw(pen, room) ?? []) : unstarted), ...output];
    if (!hasFocus) return [...heading, ...body];
    const filler = Array(Math.max(room + output.length - body.length, 0)).fill("");
    return [...heading, ...body, ...filler, this.#rule(pen, run), ...input.render(pen.width)].slice(-height);
  }

  #rule(pen: Pen, run: Row): string {
    const typing = typingOf(run);
    const purpose = this.#search
      ? this.#isSearching
        ? "Searching…"
        : "Search"
      : typing
        ? TYPING[typing]
        : "It takes no message";
    const position = this.#shown?.conversation.position;
    const title = ` ${[purpose, position && `at ${position}`].filter(Boolean).join(" · ")} `;
    const rest = "─".repeat(Math.max(pen.width - title.length - 1, 0));
    return pen.line(["borderMuted", "─"], ["muted", title], ["borderMuted", rest]);
  }

  hints(run: Row): Hint[] {
    if (this.#search) {
      return [
        ["enter ↑", "earlier"],
        ["↓", "later"],
      ];
    }
    return [
      ["enter", typingOf(run) ? "send" : ""],
      ["↑↓ pgup pgdn home end", "scroll"],
      ["ctrl+f", "search"],
      [keyText("app.tools.expand"), "expand"],
      ["ctrl+x", run.actions.includes("stop") ? "stop" : ""],
    ];
  }

  handleInput(data: string, run: Row): boolean {
    const { keys } = this.#surroundings;
    if (this.#search) return this.#handleSearch(this.#search, data);
    const isEmpty = this.#message.getValue() === "";
    const forScreen = isEmpty ? [...SCREEN_KEYS, ...EDGE_KEYS] : SCREEN_KEYS;
    if (keys.matches(data, "tui.select.cancel") || forScreen.some((key) => matchesKey(data, key))) return false;
    if (matchesKey(data, "ctrl+f")) this.startSearch();
    else if (keys.matches(data, "app.tools.expand")) this.#shown?.conversation.toggleDetail();
    else if (keys.matches(data, "tui.select.confirm")) this.#footer.reportBriefly(() => this.#send(run));
    else this.#message.handleInput(data);
    return true;
  }

  #handleSearch(search: Input, data: string): boolean {
    const { keys } = this.#surroundings;
    if (matchesKey(data, "pageUp") || matchesKey(data, "pageDown")) return false;
    if (keys.matches(data, "tui.select.cancel")) {
      this.#search = undefined;
      this.#shown?.conversation.endSearch();
    } else if (keys.matches(data, "tui.select.confirm") || matchesKey(data, "up")) this.#find(search, "earlier");
    else if (matchesKey(data, "down")) this.#find(search, "later");
    else search.handleInput(data);
    return true;
  }

  #find(search: Input, direction: Direction): void {
    const words = oneLine(search.getValue());
    const conversation = this.#shown?.conversation;
    if (!words.trim() || !conversation || this.#isSearching) return;
    this.#isSearching = true;
    this.#footer.report(async () => {
      const isFound = await conversation.find(words, direction).finally(() => {
        this.#isSearching = false;
      });
      return isFound ? "" : `No message has "${words}".`;
    });
  }

  /** A message that is refused comes back to the line, to be sent again. */
  async #send(run: Row): Promise<string> {
    const message = this.#message.getValue().trim();
    const type = typingOf(run);
    if (!message || !type) return "";
    this.#message.setValue("");
    this.scroll(Infinity);
    try {
      return await this.#surroundings.link.act(run.id, { type, message });
    } catch (error) {
      this.#message.setValue(message + this.#message.getValue());
      throw error;
    }
  }
}
