// Holds the child's requests until the host lets them go, once the host asks for that or a request has failed.
// The host decides what each failure means (src/subagent/conversation/pacer.rs).

import type {
  AgentBeforeSettleEvent,
  BoundaryResult,
  ExtensionAPI,
  ExtensionContext,
} from "@earendil-works/pi-coding-agent";
import type { Child } from "./child.ts";

/** The header holds seconds or a date. Some providers send milliseconds beside it. */
function retryAfterMs({ "retry-after-ms": ms, "retry-after": after }: Record<string, string>): number | null {
  const forms = [Number(ms), Number(after) * 1000, Date.parse(after ?? "") - Date.now()];
  return forms.find(Number.isFinite) ?? null;
}

function hasRetries(pi: ExtensionAPI): boolean {
  const { retry } = pi.getSettings();
  return retry?.enabled !== false && retry?.maxRetries !== 0;
}

export function pacing(pi: ExtensionAPI, child: Child): void {
  let isPaced = false;
  let permit: PromiseWithResolvers<void> | undefined;
  let mayRetry: PromiseWithResolvers<boolean> | undefined;
  let headers: Record<string, string> = {};
  let lastEntryId = "";

  async function awaitPermit(_event: unknown, { signal }: ExtensionContext): Promise<undefined> {
    if (!permit || signal?.aborted) return;
    const release = (): void => permit?.resolve();
    signal?.addEventListener("abort", release);
    await permit.promise;
    signal?.removeEventListener("abort", release);
  }

  /** Pi has used up its own retries. Leaving out the failed reply makes the same request again, as they do. */
  async function retry({ outcome, entries }: AgentBeforeSettleEvent): Promise<BoundaryResult | undefined> {
    if (outcome !== "error" || !(await mayRetry?.promise)) return;
    mayRetry = undefined;
    return {
      entries: [...entries, { type: "context_edit", targetId: lastEntryId, replacement: null }],
      continue: true,
    };
  }

  /** Not before there is a need: Pi copies the whole conversation for any listener to these events. */
  function pace(): void {
    if (isPaced) return;
    isPaced = true;
    pi.on("context", awaitPermit);
    pi.on("turn_end", ({ messageEntryId }) => {
      lastEntryId = messageEntryId;
    });
    pi.on("agent_before_settle", retry);
  }

  child.onOrder("pace", pace);
  child.onOrder("permit", () => permit?.resolve());
  child.onOrder("mayRetry", (verdict: boolean) => mayRetry?.resolve(verdict));

  pi.on("turn_start", () => {
    headers = {};
    mayRetry = undefined;
    permit = isPaced ? Promise.withResolvers() : undefined;
  });

  pi.on("after_provider_response", (response) => {
    headers = response.headers;
  });

  pi.on("message_end", ({ message }, ctx) => {
    if (message.role !== "assistant" || message.stopReason !== "error") return;
    if (!child.assignment || ctx.signal?.aborted || !hasRetries(pi)) return;
    pace();
    mayRetry = Promise.withResolvers();
    child.report({ awaitsRetry: { retryAfterMs: retryAfterMs(headers) } });
  });
}
