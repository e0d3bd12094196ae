// Puts background results into the session, at the moments when Pi cannot lose them.
//
// Escape empties Pi's queues, so nothing is ever queued. A busy parent gets its results after its tool calls or as it
// is about to settle, and an idle one at once. What has arrived is read from the session. The host keeps the ledger.

import type {
  AgentBeforeSettleEvent,
  AgentEndEvent,
  AgentSettledEvent,
  BoundaryResult,
  ExtensionAPI,
  ExtensionContext,
  TurnEndEvent,
} from "@earendil-works/pi-coding-agent";
import type { Details, ToolReply } from "../wire.ts";
import { quickCallerOf } from "./caller.ts";
import { HOST_FROZEN } from "./connection.ts";
import { hasCounted, isOwedResults, seenIn, USAGE_KIND, unfinishedInFork } from "./history.ts";
import type { Host } from "./host.ts";
import { NAME, tell } from "./notify.ts";

/** No event follows a compaction, which keeps the parent busy too, nor the end of a run in another host. */
const RETRY_MS = 1000;
/** The parent's turn waits for each fetch, and a result that is not fetched now is fetched later. */
const FETCH_SILENCE_MS = 8000;
const QUIT_SIGNALS = ["SIGTERM", "SIGHUP"] as const;

type Content = { type: "text"; text: string }[];

interface Message {
  customType: string;
  content: Content;
  details: Details;
  display: boolean;
}

interface Parcel {
  message: Message;
  /** Whether the current branch asked for one of its results. */
  isAwaited: boolean;
}

export const contentOf = (texts: string[]): Content => texts.map((text) => ({ type: "text", text }));

const messageOf = ({ texts, details }: ToolReply): Message => ({
  customType: NAME,
  content: contentOf(texts),
  details,
  display: true,
});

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
  /** Only a parent whose last run ended by itself is woken. So none is after Escape, or when just opened. */
  mayWake = false;
  #isSettling = false;
  /** A message has started a run, and may not be in the session yet. */
  #hasWoken = false;
  #fetches = 0;
  #hasFailed = false;
  /** After this, Pi throws at any use of its API. */
  #isClosed = false;
  #retry?: NodeJS.Timeout;

  constructor(pi: ExtensionAPI, ctx: ExtensionContext, host: Host) {
    this.#pi = pi;
    this.#ctx = ctx;
    this.#host = host;
    // Not before there is a need: Pi copies the session's context for any listener to these.
    pi.on("turn_end", (event, { signal }) => this.#afterToolCalls(event, signal));
    pi.on("agent_end", (event, { signal }) => this.#onRunEnd(event, signal));
    pi.on("agent_before_settle", (event) => this.#beforeSettle(event));
    pi.on("session_compact", () => this.#remind());
    pi.on("agent_settled", (event) => this.#onSettled(event));
  }

  close(): void {
    this.#isClosed = true;
    clearTimeout(this.#retry);
  }

  /** Hands what is waiting to an idle parent. */
  async deliver(): Promise<void> {
    clearTimeout(this.#retry);
    if (!this.#isOwed() || this.#hasWoken || this.#hasFailed) return;
    if (this.#fetches > 0 || !this.#ctx.isIdle()) return this.#retryLater();
    const parcel = await this.#fetch();
    if (!parcel || !this.#isOwed()) return;
    if (this.#ctx.isIdle() && !this.#hasArrived(parcel.message)) {
      this.#hasWoken = this.mayWake && parcel.isAwaited;
      this.#pi.sendMessage(parcel.message, { triggerTurn: this.#hasWoken });
      // An appended message is there at once. If it is not, the next settling tries again.
      if (!this.#hasArrived(parcel.message)) return;
    }
    await this.deliver();
  }

  /** A new host claims the dead one's results at once, so that no other Pi on this session takes them. */
  async recover(): Promise<void> {
    if (this.#isOwed() && !this.#hasFailed && !this.#ctx.isIdle()) await this.#fetch();
    await this.deliver();
  }

  async tellOfInheritedRuns(): Promise<void> {
    const ids = unfinishedInFork(this.#ctx);
    if (ids.length === 0) return;
    const reply = await this.#host.request({ method: "inherited", caller: quickCallerOf(this.#pi, this.#ctx), ids });
    if (reply) this.#pi.sendMessage(messageOf(reply), { triggerTurn: false });
  }

  async #remind(): Promise<void> {
    if (!this.#host.isRunning || !this.#isOwed()) return;
    const content = await this.#host.request({ method: "reminder" }, { silenceMs: FETCH_SILENCE_MS }).catch(() => null);
    if (content) this.#pi.sendMessage({ customType: NAME, content, display: false }, { triggerTurn: false });
  }

  /** For a Pi that exits when a command returns. Resolves to the texts that were added to the session. */
  async awaitResults(): Promise<string[]> {
    this.#fetches++;
    await untilQuit((signal) => this.#hold(signal));
    this.#fetches--;
    const parcel = await this.#fetch();
    if (!parcel) return [];
    this.#pi.sendMessage(parcel.message, { triggerTurn: false });
    const later = this.#hasArrived(parcel.message) ? await this.awaitResults() : [];
    return [...parcel.message.content.map(({ text }) => text), ...later];
  }

  async #afterToolCalls(event: TurnEndEvent, signal?: AbortSignal): Promise<BoundaryResult | undefined> {
    if (event.toolResults.length === 0 || signal?.aborted || this.#hasFailed) return;
    const parcel = await this.#fetch();
    return parcel && { entries: [...event.entries, { type: "custom_message", ...parcel.message }] };
  }

  /** Only here can an abort cut a hold short. A hold must not delay Pi's own recovery from an error. */
  async #onRunEnd({ messages }: AgentEndEvent, signal?: AbortSignal): Promise<void> {
    this.#isSettling = false;
    if (!this.#isOwed()) return;
    const last = messages.at(-1);
    if (last?.role === "assistant" && last.stopReason === "error") {
      const { isContextOverflow, isRetryableAssistantError } = await import("@earendil-works/pi-ai/compat");
      if (isRetryableAssistantError(last) || isContextOverflow(last)) return;
    }
    await this.#hold(signal);
  }

  async #beforeSettle({ entries }: AgentBeforeSettleEvent): Promise<BoundaryResult | undefined> {
    this.#isSettling = true;
    // Pi tells nobody of an abort that comes now. Only a mode that cannot be sent one may wait here.
    if (this.#ctx.mode === "json" || this.#ctx.mode === "print") await untilQuit((signal) => this.#hold(signal));
    const parcel = await this.#fetch();
    if (!parcel) return;
    const withResult = { entries: [...entries, { type: "custom_message" as const, ...parcel.message }] };
    return parcel.isAwaited ? { ...withResult, continue: true } : withResult;
  }

  /** Pi 0.99 does not say that a run was aborted. It only skips `agent_before_settle`. */
  async #onSettled({ aborted }: AgentSettledEvent): Promise<void> {
    this.mayWake = this.#isSettling && !aborted;
    this.#isSettling = false;
    this.#hasWoken = false;
    this.#hasFailed = false;
    await this.deliver();
  }

  #isOwed(): boolean {
    return !this.#isClosed && isOwedResults(this.#ctx);
  }

  #retryLater(): void {
    clearTimeout(this.#retry);
    this.#retry = setTimeout(() => this.deliver().catch(() => {}), RETRY_MS).unref();
  }

  #hasArrived({ details }: Message): boolean {
    const { messages, results } = seenIn(this.#ctx);
    return [...messages, ...results].some((id) => details.deliveryIds?.includes(id));
  }

  #isAwaited(entries: string[] | null): boolean {
    return !entries || this.#ctx.sessionManager.getBranch().some(({ id }) => entries.includes(id));
  }

  async #hold(signal?: AbortSignal): Promise<void> {
    if (!this.#host.isRunning || !this.#isOwed()) return;
    const caller = quickCallerOf(this.#pi, this.#ctx);
    // If the host dies, its runs are over too, and the next fetch says so.
    await this.#host
      .request(
        { method: "hold", caller },
        { signal, isSpokenTo: () => !this.#isClosed && this.#ctx.hasPendingMessages() },
      )
      .catch(() => {});
  }

  async #fetch(): Promise<Parcel | undefined> {
    if (!this.#isOwed()) return;
    this.#fetches++;
    try {
      const request = { method: "deliveries" as const, caller: quickCallerOf(this.#pi, this.#ctx) };
      // A Pi that is about to exit has no later.
      const delivery = await this.#host.request(request, { silenceMs: this.#ctx.hasUI ? FETCH_SILENCE_MS : undefined });
      // Pi 0.99 has no way to add to its totals.
      for (const spent of delivery.spending) {
        if (!hasCounted(this.#ctx, spent.note)) this.#pi.appendUsage?.({ kind: USAGE_KIND, ...spent });
      }
      if (delivery.askAgain) this.#retryLater();
      if (delivery.message)
        return { message: messageOf(delivery.message), isAwaited: this.#isAwaited(delivery.wakesBranchesWith) };
    } catch (error) {
      if (Object(error).name === HOST_FROZEN && this.#ctx.hasUI) return void this.#retryLater();
      this.#hasFailed = true;
      if (this.#isOwed()) tell(this.#ctx, `A background result is kept for later. ${error}`, "warning");
    } finally {
      this.#fetches--;
    }
  }
}
