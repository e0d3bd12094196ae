// Readies the child's line to its model: keys, and Pi's client for the provider.

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Child } from "./child.ts";
import { loosen } from "./strict.ts";

/** Where `--api-key` puts a key. Pi offers extensions no public way there. */
interface KeyHolder {
  runtime: { setRuntimeApiKey(provider: string, key: string): unknown };
}

/**
 * Has Pi's client for this model load and run once, which is most of what makes a first request slow.
 * Only Pi's own clients that send everything through the given `fetch`, so nothing leaves the process.
 */
async function rehearse({ model }: ExtensionContext): Promise<void> {
  const ai = await import("@earendil-works/pi-ai/compat");
  const clients: Record<string, typeof ai.openAICompletionsApi | undefined> = {
    "anthropic-messages": ai.anthropicMessagesApi,
    "openai-completions": ai.openAICompletionsApi,
    "openai-responses": ai.openAIResponsesApi,
  };
  const client = model && clients[model.api]?.();
  if (!client) return;
  const context = ai.normalizeContext({ messages: [{ role: "user", content: "-", timestamp: 0 }] });
  const options = { apiKey: "-", maxRetries: 0, fetch: () => fetch("data:text/event-stream,data:%20{}%0A%0A") };
  await client.streamSimple(model, context, options).result();
}

export function provider(pi: ExtensionAPI, child: Child): void {
  child.onOrder("rehearse", (_details, ctx) => rehearse(ctx).catch(() => {}));

  child.onAssignment(async ({ apiKeys }, ctx) => {
    for (const [name, key] of Object.entries(apiKeys)) {
      await (ctx.modelRegistry as unknown as KeyHolder).runtime.setRuntimeApiKey(name, key);
    }
  });

  pi.on("before_provider_request", ({ payload }) => loosen(payload));

  // A child that waits to be reused must not spend money on its finished conversation.
  pi.on("cache_warming_decision", (_event, ctx) => (ctx.isIdle() ? { action: "stop" } : undefined));
}
