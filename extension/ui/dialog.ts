// Shows a dialog that an extension opened in a child to the person at the parent, under the child's label.

import { type ExtensionContext, ExtensionEditorComponent } from "@earendil-works/pi-coding-agent";
import type { Dialog } from "../wire.ts";
import { oneLine, printable } from "./layout.ts";

/** A dialog that opened in mid-sentence would take the next Enter for a yes, so it waits for this pause in typing. */
const LULL_MS = 700;

/** Resolves to undefined when the dialog was cancelled. */
export async function askPerson(
  ctx: ExtensionContext,
  label: string,
  dialog: Dialog,
  signal: AbortSignal,
): Promise<string | boolean | undefined> {
  if (!ctx.hasUI) return undefined;
  // The child's clock is already running.
  const deadline = dialog.timeout ? Date.now() + dialog.timeout : undefined;
  if (ctx.mode === "tui") await lull(ctx, signal);
  const timeout = deadline && deadline - Date.now();
  if (signal.aborted || (timeout !== undefined && timeout <= 0)) return undefined;
  const title = `[${oneLine(label)}] ${printable(dialog.title)}`;
  const answer = await ask(ctx, { ...dialog, title }, { signal, timeout });
  return signal.aborted ? undefined : answer;
}

function lull(ctx: ExtensionContext, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(finish, LULL_MS);
    const stopListening = ctx.ui.onTerminalInput(() => void timer.refresh());
    signal.addEventListener("abort", finish);
    function finish() {
      clearTimeout(timer);
      stopListening();
      signal.removeEventListener("abort", finish);
      resolve();
    }
  });
}

async function ask(
  ctx: ExtensionContext,
  { method, title, text, options }: Dialog,
  limits: { signal: AbortSignal; timeout?: number },
): Promise<string | boolean | undefined> {
  switch (method) {
    case "confirm":
      return ctx.ui.confirm(title, printable(text), limits);
    case "input":
      return ctx.ui.input(title, oneLine(text), limits);
    case "editor":
      return edit(ctx, title, printable(text), limits.signal);
    case "select": {
      const shown = distinct(options.map(oneLine));
      const choice = await ctx.ui.select(title, shown, limits);
      return choice === undefined ? undefined : options[shown.indexOf(choice)];
    }
  }
}

/** Pi answers with the chosen text, and refuses an empty one. Where cleaning made that ambiguous, all get a number. */
function distinct(options: string[]): string[] {
  const isClear = new Set(options).size === options.length && !options.includes("");
  return isClear ? options : options.map((option, index) => `${index + 1}. ${option}`);
}

/** `ctx.ui.editor` takes no signal, and would stay open after its child had gone. */
function edit(ctx: ExtensionContext, title: string, text: string, signal: AbortSignal): Promise<string | undefined> {
  const aborted = new Promise<undefined>((resolve) => signal.addEventListener("abort", () => resolve(undefined)));
  if (ctx.mode !== "tui") return Promise.race([ctx.ui.editor(title, text), aborted]);
  return ctx.ui.custom<string | undefined>((tui, _theme, keys, done) => {
    aborted.then(done);
    return new ExtensionEditorComponent(tui, keys, title, text, done, () => done(undefined));
  });
}
