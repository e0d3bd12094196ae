// Puts background results into the session, at the moments when Pi cannot lose them.
//
// Escape empties Pi's queues, so nothing is ever queued. A busy parent gets its results as it is about to settle,
// and an idle one at once. What has arrived is read from the session, and the host keeps the ledger.

import type {
  AgentBeforeSettleEvent,
  AgentEndEvent,
  AgentSettledEvent,
  BoundaryResult,
  ExtensionAPI,
  ExtensionContext,
} from "@earendil-works/pi-coding-agent";
import type { Host } from "./host.ts";
import { NAME, tell } from "./notify.ts";
import { snapshot } from "./parent.ts";
import type { Details, Seen } from "./wire.ts";

/** A compaction keeps the parent busy too, and no settling follows it. */
const BUSY_RETRY_MS = 1000;
const QUIT_SIGNALS = ["SIGTERM", "SIGHUP"] as const;

type Content = { type: "text"; text: string }[];

interface Message {
  customType: string;
  content: Content;
  details: Details;
  display: boolean;
}

export const contentOf = (texts: string[]): Content => texts.map((text) => ({ type: "text", text }));

export function seenIn({ sessionManager }: ExtensionContext): Seen {
  const seen: Seen = { messages: [], results: [] };
  const idsIn = (details: unknown): string[] => Object(details).deliveryIds ?? [];
  for (const entry of sessionManager.getEntries()) {
    if (entry.type === "custom_message" && entry.customType === NAME) seen.messages.push(...idsIn(entry.details));
    if (
      entry.type === "message" &&
      entry.message.role === "toolResult" &&
      entry.message.toolName === "subagent_control"
    ) {
      seen.results.push(...idsIn(entry.message.details));
    }
  }
  return seen;
}

/** Pi answers these signals with an abort and then waits, but tells a listener to its settling of neither. */
async function untilQuit(work: (signal: AbortSignal) => Promise<void>): Promise<void> {
  const quit = new AbortController();
  const abort = (): void => quit.abort();
  // A signal that nobody handles ends the process, and must go on doing so. Some handlers count their rivals.
  const handled = QUIT_SIGNALS.filter((name) => process.listenerCount(name) > 0);
  for (const name of handled) process.prependOnceListener(name, abort);
  try {
    await work(quit.signal);
  } finally {
    for (const name of handled) process.off(name, abort);
  }
}

export class Courier {
  readonly #pi: ExtensionAPI;
  readonly #ctx: ExtensionContext;
  readonly #host: Host;
  readonly #isOwed: () => boolean;
  /** Only a parent whose last run ended by itself is woken. So none is after Escape, or when just opened. */
  #mayWake = false;
  #isSettling = false;
  /** A message has started a run, and may not be in the session yet. */
  #hasWoken = false;
  #isFetching = false;
  #hasFailed = false;
  #retry?: NodeJS.Timeout;

  constructor(pi: ExtensionAPI, ctx: ExtensionContext, host: Host, isOwed: () => boolean) {
    this.#pi = pi;
    this.#ctx = ctx;
    this.#host = host;
    this.#isOwed = isOwed;
    // Not before there is a need: Pi copies the session's context for any listener to its settling.
    pi.on("agent_end", (event, { signal }) => this.#onRunEnd(event, signal));
    pi.on("agent_before_settle", (event) => this.#beforeSettle(event));
    pi.on("agent_settled", (event) => this.#onSettled(event));
  }

  async deliver(): Promise<void> {
    clearTimeout(this.#retry);
    if (!this.#isOwed() || this.#hasWoken || this.#hasFailed) return;
    if (this.#isFetching || !this.#ctx.isIdle()) {
      this.#retry = setTimeout(() => this.deliver().catch(() => {}), BUSY_RETRY_MS).unref();
      return;
    }
    const message = await this.#fetch();
    if (!message || !this.#isOwed()) return;
    if (this.#ctx.isIdle() && !this.#hasArrived(message)) {
      this.#hasWoken = this.#mayWake;
      this.#pi.sendMessage(message, { triggerTurn: this.#mayWake });
      // An appended message is there at once. If it is not, the next settling tries again.
      if (!this.#hasArrived(message)) return;
    }
    await this.deliver();
  }

  /** Holds here as well as before settling, since only here can every abort cut the wait short. */
  async #onRunEnd({ messages }: AgentEndEvent, signal?: AbortSignal): Promise<void> {
    this.#isSettling = false;
    const last = messages.at(-1);
    if (last?.role === "assistant" && last.stopReason === "stop") await this.#hold(signal);
  }

  async #beforeSettle({ entries }: AgentBeforeSettleEvent): Promise<BoundaryResult | undefined> {
    this.#isSettling = true;
    await untilQuit((signal) => this.#hold(signal));
    const message = this.#isOwed() && (await this.#fetch());
    return message ? { entries: [...entries, { type: "custom_message", ...message }], continue: true } : undefined;
  }

  /** Pi 0.99 does not say that a run was aborted. It only skips `agent_before_settle`. */
  async #onSettled({ aborted }: AgentSettledEvent): Promise<void> {
    this.#mayWake = this.#isSettling && !aborted;
    this.#isSettling = this.#hasWoken = this.#hasFailed = false;
    await this.deliver();
  }

  #hasArrived({ details }: Message): boolean {
    const { messages, results } = seenIn(this.#ctx);
    return [...messages, ...results].some((id) => details.deliveryIds?.includes(id));
  }

  async #hold(signal?: AbortSignal): Promise<void> {
    if (!this.#host.isRunning || !this.#isOwed()) return;
    const parent = await snapshot(this.#pi, this.#ctx);
    // If the host dies, its runs are over too, and the next fetch says so.
    await this.#host.request({ method: "hold", parent, seen: seenIn(this.#ctx) }, { signal }).catch(() => {});
  }

  async #fetch(): Promise<Message | undefined> {
    this.#isFetching = true;
    try {
      const parent = await snapshot(this.#pi, this.#ctx);
      const { message, spending } = await this.#host.request({ method: "deliveries", parent, seen: seenIn(this.#ctx) });
      // Pi 0.99 has no way to add to its totals.
      for (const spent of spending) this.#pi.appendUsage?.({ kind: "subagent", ...spent });
      if (message)
        return { customType: NAME, content: contentOf(message.texts), details: message.details, display: true };
    } catch (error) {
      this.#hasFailed = true;
      if (this.#isOwed()) tell(this.#ctx, `A background result is kept for later. ${error}`, "warning");
    } finally {
      this.#isFetching = false;
    }
  }
}
