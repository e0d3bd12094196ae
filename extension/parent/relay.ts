// Carries one session's tool calls to the host, and the host's news to the screen.

import type {
  AgentToolResult,
  ExtensionAPI,
  ExtensionContext,
  SessionShutdownEvent,
} from "@earendil-works/pi-coding-agent";
import type { Dialog, Live, Progress } from "../wire.ts";
import { callerOf } from "./caller.ts";
import { Commands } from "./commands.ts";
import { HOST_LOST, type News } from "./connection.ts";
import { Courier, contentOf } from "./courier.ts";
import { Envoy } from "./envoy.ts";
import { isOwedResults, siblingsOf } from "./history.ts";
import { Host } from "./host.ts";
import { keyOf } from "./keys.ts";
import { NAME, tell } from "./notify.ts";
import { snapshot } from "./parent.ts";
import type { Invocation } from "./tools.ts";

const FAREWELL_SILENCE_MS = 2000;

export class Relay {
  readonly commands: Commands;
  readonly envoy: Envoy;
  readonly #courier: Courier;
  readonly #pi: ExtensionAPI;
  readonly #ctx: ExtensionContext;
  readonly #host: Host;
  #dialog?: { id: number; open: AbortController };
  /** After this, Pi throws at any use of its API. */
  #isClosed = false;
  /** Steering that the model has yet to get. Pi's own count has follow-ups too, which are meant to wait. */
  #steers = 0;

  constructor(pi: ExtensionAPI, ctx: ExtensionContext) {
    this.#pi = pi;
    this.#ctx = ctx;
    this.#host = new Host(ctx, (news) => this.#hear(news));
    pi.on("turn_end", () => this.#host.tell({ method: "turnEnded" }));
    pi.on("input", ({ streamingBehavior }) => {
      this.#steers = streamingBehavior ? this.#steers + Number(streamingBehavior === "steer") : 0;
    });
    pi.on("message_start", ({ message }) => {
      if (message.role === "user") this.#steers = Math.max(this.#steers - 1, 0);
    });
    this.envoy = new Envoy(pi, ctx, this.#host);
    this.#courier = new Courier(pi, ctx, this.#host);
    this.commands = new Commands(pi, this.#host, this.#courier);
    pi.on("session_before_switch", (_event, ctx) => this.commands.confirmLeaving(ctx));
    pi.on("session_before_fork", (_event, ctx) => this.commands.confirmLeaving(ctx));
  }

  /** Takes up what the session had going before it was reloaded, closed or forked. */
  async catchUp(): Promise<void> {
    this.#courier.mayWake = (await this.#host.unpark())?.mayWake ?? false;
    await this.#courier.tellOfInheritedRuns();
    await this.#courier.deliver();
  }

  async call({ tool, id, args, signal, onUpdate, ctx }: Invocation): Promise<AgentToolResult> {
    const caller = await callerOf(this.#pi, ctx);
    caller.parent.isToolCall = true;
    const request = { method: "tool" as const, tool, args: Object(args), siblings: siblingsOf(id, ctx), caller };
    // On the regular screen, a change to a line that has scrolled away makes Pi wipe the scrollback. The widget has it all.
    const isRegular = ctx.mode === "tui" && Object(this.#pi.getSettings()).tuiMode === "regular";
    const isDrawn = !isRegular || request.siblings?.length === 1;
    let latest: Progress | undefined;
    const onProgress = (progress: Progress): void => {
      latest = progress;
      if (isDrawn) onUpdate?.({ content: contentOf([progress.text]), details: progress.details });
    };
    const options = {
      signal,
      onProgress,
      isSpokenTo: () => !this.#isClosed && this.#steers > 0 && ctx.hasPendingMessages(),
    };
    try {
      const { texts, details, usage, isError, forScript } = await this.#host.request(request, options);
      return {
        content: contentOf(texts),
        details,
        isError,
        usage: usage ?? undefined,
        structuredContent: forScript ?? undefined,
      };
    } catch (error) {
      throw latest && Object(error).name === HOST_LOST ? new Error(await this.#describeLoss(latest)) : error;
    }
  }

  /** A new host looks for the work that the lost run has left. */
  async #describeLoss({ ifLost, run }: Progress): Promise<string> {
    const lines = this.#isClosed ? [] : await this.#host.request({ method: "worktreesLeft", run }).catch(() => []);
    return [ifLost, ...lines].join("\n");
  }

  /** This only saves time. Whatever is wrong, the call itself will say. */
  async prestart(ctx: ExtensionContext): Promise<void> {
    try {
      await this.#host.request({
        method: "prestart",
        parent: { ...(await snapshot(this.#pi, ctx)), isToolCall: true },
      });
    } catch {}
  }

  async close({ reason }: SessionShutdownEvent): Promise<void> {
    this.#isClosed = true;
    this.#courier.close();
    if (reason === "quit") await this.#sayFarewell();
    this.#dialog?.open.abort();
    if (reason !== "reload" || !isOwedResults(this.#ctx)) return this.#host.close();
    if (this.#dialog) this.#host.tell({ method: "answer", id: this.#dialog.id, value: null });
    this.#host.park({ mayWake: this.#courier.mayWake });
  }

  async #sayFarewell(): Promise<void> {
    if (!this.#host.isRunning || !this.#ctx.hasUI || process.env.PI_SUBAGENT_CHILD) return;
    const text = await this.#host.request({ method: "farewell" }, { silenceMs: FAREWELL_SILENCE_MS }).catch(() => null);
    // The terminal UI is about to be taken down, and its last frame with it.
    if (text && this.#ctx.mode === "tui") process.once("exit", () => process.stderr.write(`${text}\n`));
    else if (text) tell(this.#ctx, text);
  }

  #hear(news: News): void {
    if (news.type === "dialogClosed" || news.type === "died") this.#dialog?.open.abort();
    if (news.type === "dialog") this.#guard(this.#ask(news.id, news.label, news.dialog));
    if (news.type === "keyWanted") this.#guard(this.#fetchKey(news.provider));
    if (news.type === "announcement") this.#guard(this.envoy.announce(news.milestone, news.data));
    if (news.type === "died") this.#guard(this.envoy.announceLoss());
    if (news.type === "remark")
      this.#pi.sendMessage({ customType: NAME, content: news.text, display: false }, { triggerTurn: false });
    if (news.type === "live") this.#guard(this.#show(news.live));
    if (news.type === "resultWaiting") this.#guard(this.#courier.deliver());
    if (news.type === "died") this.#guard(Promise.all([this.#show(undefined), this.#courier.recover()]));
  }

  /** Nothing awaits this work, and a rejection that nobody handles would end Pi. */
  #guard(work: Promise<unknown>): void {
    work.catch((error) => this.#isClosed || tell(this.#ctx, `${NAME}: ${error}`, "error")).catch(() => {});
  }

  async #show(live: Live | undefined): Promise<void> {
    if (this.#ctx.mode === "tui") (await import("../ui/widget.ts")).showLive(this.#ctx, live);
  }

  async #fetchKey(provider: string): Promise<void> {
    const key = await keyOf(this.#ctx, provider).catch(() => undefined);
    this.#host.tell({ method: "key", provider, key: key ?? null });
  }

  async #ask(id: number, label: string, dialog: Dialog): Promise<void> {
    this.#dialog = { id, open: new AbortController() };
    const { signal } = this.#dialog.open;
    let value: string | boolean | undefined;
    try {
      value = await (await import("../ui/dialog.ts")).askPerson(this.#ctx, label, dialog, signal);
    } finally {
      if (!signal.aborted) this.#host.tell({ method: "answer", id, value: value ?? null });
    }
  }
}
