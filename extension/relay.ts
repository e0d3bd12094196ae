// Carries one session's tool calls and commands to the host, and the host's news to the screen.

import type {
  AgentToolResult,
  AgentToolUpdateCallback,
  ExtensionAPI,
  ExtensionContext,
} from "@earendil-works/pi-coding-agent";
import { Courier, contentOf, seenIn } from "./courier.ts";
import { Host, HostLost, type News } from "./host.ts";
import { NAME, tell } from "./notify.ts";
import { snapshot } from "./parent.ts";
import type { Dialog, Live, Progress } from "./wire.ts";

export type ToolMethod = "subagent" | "workflow" | "models" | "control";

export class Relay {
  readonly courier: Courier;
  readonly #pi: ExtensionAPI;
  readonly #ctx: ExtensionContext;
  readonly #host: Host;
  #dialog?: AbortController;
  /** After this, Pi throws at any use of its API. */
  #isClosed = false;

  constructor(pi: ExtensionAPI, ctx: ExtensionContext, isOwedResults: () => boolean) {
    this.#pi = pi;
    this.#ctx = ctx;
    this.#host = new Host(ctx.mode === "tui", (news) => this.#hear(news));
    this.courier = new Courier(pi, ctx, this.#host, () => !this.#isClosed && isOwedResults());
    pi.on("turn_end", () => this.#host.tell({ method: "turnEnded" }));
  }

  async call(
    method: ToolMethod,
    id: string,
    args: unknown,
    ctx: ExtensionContext,
    signal?: AbortSignal,
    onUpdate?: AgentToolUpdateCallback,
  ): Promise<AgentToolResult> {
    const call = { args: Object(args), siblings: siblingsOf(id, ctx), parent: await snapshot(this.#pi, ctx) };
    const request = method === "control" ? { method, call, seen: seenIn(ctx) } : { method, call };
    let latest: Progress | undefined;
    const onProgress = (progress: Progress): void => {
      latest = progress;
      onUpdate?.({ content: contentOf([progress.text]), details: { stats: progress.stats } });
    };
    try {
      const { texts, details, usage, isError, structured } = await this.#host.request(request, { signal, onProgress });
      return {
        content: contentOf(texts),
        details,
        isError,
        usage: usage ?? undefined,
        structuredContent: structured ?? undefined,
      };
    } catch (error) {
      throw error instanceof HostLost && latest ? new Error(latest.ifLost) : error;
    }
  }

  /** Only a head start. Whatever is wrong, the call itself will say. */
  async prestart(ctx: ExtensionContext): Promise<void> {
    try {
      await this.#host.request({ method: "prestart", parent: await snapshot(this.#pi, ctx) });
    } catch {}
  }

  /** With a broken config or no binary the tool stays, so that a call can explain. */
  async allowsWorkflows(): Promise<boolean> {
    const allows = await this.#host.request({ method: "workflowsAllowed" }).catch(() => true);
    void this.#host.close();
    return allows;
  }

  async showSubagents(argument: string, ctx: ExtensionContext): Promise<void> {
    if (!argument) return (await import("./ui/subagents.ts")).showSubagents(ctx, this.#host);
    if (argument !== "doctor") return tell(ctx, "Use /subagents, or /subagents doctor.", "error");
    const report = this.#host.request({ method: "doctor", parent: await snapshot(this.#pi, ctx) });
    await report.then(
      (text) => tell(ctx, text, "info"),
      (error: Error) => tell(ctx, error.message, "error"),
    );
  }

  async showWorkflows(ctx: ExtensionContext): Promise<void> {
    return (await import("./ui/workflows.ts")).showWorkflows(ctx, this.#host);
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#dialog?.abort();
    await this.#host.close();
  }

  #hear(news: News): void {
    if (news.type === "dialogClosed" || news.type === "died") this.#dialog?.abort();
    if (news.type === "dialog") this.#guard(this.#ask(news.id, news.label, news.dialog));
    if (news.type === "live") this.#guard(this.#show(news.live));
    if (news.type === "died") this.#guard(this.#show({ children: [], workflows: [] }));
    if (news.type === "resultWaiting" || news.type === "died") this.#guard(this.courier.deliver());
  }

  /** Nothing awaits this work, and a rejection that nobody handles would end Pi. */
  #guard(work: Promise<void>): void {
    work.catch((error) => this.#isClosed || tell(this.#ctx, `${NAME}: ${error}`, "error")).catch(() => {});
  }

  async #show(live: Live): Promise<void> {
    if (this.#ctx.mode === "tui") (await import("./ui/widget.ts")).showLive(this.#ctx, live);
  }

  async #ask(id: number, label: string, dialog: Dialog): Promise<void> {
    this.#dialog = new AbortController();
    const { signal } = this.#dialog;
    let value: string | boolean | undefined;
    try {
      value = await (await import("./ui/dialog.ts")).askPerson(this.#ctx, label, dialog, signal);
    } finally {
      if (!signal.aborted) this.#host.tell({ method: "answer", id, value: value ?? null });
    }
  }
}

/** The tools of the message that made this call, or null when a script made it. */
function siblingsOf(id: string, { sessionManager }: ExtensionContext): string[] | null {
  const entry = sessionManager.getBranch().findLast((it) => it.type === "message" && it.message.role === "assistant");
  const message = entry?.type === "message" ? entry.message : undefined;
  const calls = message?.role === "assistant" ? message.content.filter((part) => part.type === "toolCall") : [];
  return calls.some((call) => call.id === id) ? calls.map(({ name }) => name) : null;
}
