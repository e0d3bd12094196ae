// Holds the child's requests until the host lets them go, once the host asks for that or a request has failed.
// The host decides what each failure means (src/child/conversation/machine/refusals.rs).

import type {
  AgentBeforeSettleEvent,
  BoundaryResult,
  ExtensionAPI,
  ExtensionContext,
} from "@earendil-works/pi-coding-agent";
import type { NextModel } from "../wire.ts";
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
  let permit: PromiseWithResolvers<boolean> | undefined;
  let mayRetry: PromiseWithResolvers<boolean> | undefined;
  let response: { status: number; headers: Record<string, string> } | undefined;
  let lastEntryId = "";

  /** An abort counts as no. */
  async function awaitHost(
    word: PromiseWithResolvers<boolean> | undefined,
    { signal }: ExtensionContext,
  ): Promise<undefined> {
    const release = (): void => word?.resolve(false);
    if (signal?.aborted) release();
    signal?.addEventListener("abort", release);
    await word?.promise;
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
    pi.on("context", (_event, ctx) => awaitHost(permit, ctx));
    // Pi's own retry must not begin before the host has said on which model.
    pi.on("turn_end", ({ messageEntryId }, ctx) => {
      lastEntryId = messageEntryId;
      return awaitHost(mayRetry, ctx);
    });
    pi.on("agent_before_settle", retry);
  }

  child.onOrder("pace", pace);
  child.onOrder("permit", () => permit?.resolve(true));
  child.onOrder("mayRetry", (verdict: boolean) => mayRetry?.resolve(verdict));
  child.onOrder("retryOn", async ({ provider, id, thinking }: NextModel, { modelRegistry }) => {
    const model = modelRegistry.find(provider, id);
    const isSet = model !== undefined && (await pi.setModel(model).catch(() => false));
    if (isSet && thinking) pi.setThinkingLevel(thinking);
    if (!isSet) child.report({ note: `the child's Pi could not change to ${provider}/${id}.` });
    mayRetry?.resolve(true);
  });

  pi.on("turn_start", () => {
    response = undefined;
    mayRetry = undefined;
    permit = isPaced ? Promise.withResolvers() : undefined;
  });

  pi.on("after_provider_response", (latest) => {
    response = latest;
  });

  pi.on("message_end", ({ message }, ctx) => {
    if (message.role !== "assistant" || message.stopReason !== "error") return;
    if (!child.assignment || ctx.signal?.aborted) return;
    pace();
    mayRetry = Promise.withResolvers();
    child.report({
      awaitsRetry: {
        status: response?.status,
        retryAfterMs: retryAfterMs(response?.headers ?? {}),
        areRetriesOff: !hasRetries(pi),
      },
    });
  });
}
