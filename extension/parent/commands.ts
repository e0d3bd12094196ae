// What the person types: `/delegate`, `/subagents` and `/workflows`. The host reads the words after the name.

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { SlashCommand, Suggestion } from "../wire.ts";
import { callerOf, quickCallerOf } from "./caller.ts";
import type { Courier } from "./courier.ts";
import type { Host } from "./host.ts";
import type { Link } from "./link.ts";
import { tell } from "./notify.ts";
import { outline } from "./parent.ts";

const KEEP = "Keep running";
const STOP = "Stop";
const STAY = "Stay in this session";

export class Commands {
  readonly #pi: ExtensionAPI;
  readonly #host: Host;
  readonly #courier: Courier;

  constructor(pi: ExtensionAPI, host: Host, courier: Courier) {
    this.#pi = pi;
    this.#host = host;
    this.#courier = courier;
  }

  async run(command: SlashCommand, text: string, ctx: ExtensionContext): Promise<void> {
    if (command !== "delegate" && !text.trim()) {
      return (await import("../ui/inspector.ts")).openInspector(ctx, this.#link(ctx), command);
    }
    try {
      const caller = await callerOf(this.#pi, ctx);
      const { said, hasStarted, answers } = await this.#host.request({ method: "command", command, text, caller });
      if (answers.length > 0) {
        const texts = new Map(answers);
        const chosen = texts.get((await ctx.ui.select(said, [...texts.keys()])) ?? "");
        return chosen === undefined ? undefined : await this.run(command, chosen, ctx);
      }
      tell(ctx, said);
      if (hasStarted && !ctx.hasUI) tell(ctx, (await this.#courier.awaitResults()).join("\n"));
    } catch (error) {
      tell(ctx, Object(error).message, "error");
    }
  }

  async suggest(command: SlashCommand, typed: string, ctx: ExtensionContext): Promise<Suggestion[] | null> {
    const parent = outline(this.#pi, ctx);
    const suggestions = await this.#host.request({ method: "suggest", command, typed, parent }).catch(() => []);
    return suggestions.length > 0 ? suggestions : null;
  }

  /** Asks what should become of the runs that leaving this session would end. */
  async confirmLeaving(ctx: ExtensionContext): Promise<{ cancel: true } | undefined> {
    if (ctx.mode !== "tui" || !this.#host.isRunning) return;
    const caller = quickCallerOf(this.#pi, ctx);
    const question = await this.#host.request({ method: "leavingQuestion", caller }).catch(() => null);
    const choice = question ? await ctx.ui.select(question, [KEEP, STOP, STAY]) : STOP;
    if (choice === STOP) return;
    try {
      if (choice === KEEP) return void (await this.#host.request({ method: "keepAll", caller }));
    } catch (error) {
      tell(ctx, Object(error).message, "error");
    }
    return { cancel: true };
  }

  #link(ctx: ExtensionContext): Link {
    return {
      inspect: (query) => this.#host.request({ method: "inspect", query, project: ctx.cwd }),
      act: async (id, action) =>
        this.#host.request({ method: "act", id, action, caller: await callerOf(this.#pi, ctx) }),
    };
  }
}
