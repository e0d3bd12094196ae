// Readies the child's line to its model: keys, and Pi's client for the provider.

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Assignment } from "../wire.ts";
import type { Child } from "./child.ts";
import { loosen } from "./strict.ts";

const HELPERS_TOOLS = ["structured_output", "git_view"];

let loadingLogin: Promise<typeof import("./login.ts")> | undefined;
let loadingModels: Promise<typeof import("../pi-internals/models.ts")> | undefined;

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

async function takeKeys({ apiKeys, commandKey }: Assignment, ctx: ExtensionContext): Promise<void> {
  const { model, modelRegistry } = ctx;
  const isHandedOver = (name: string): boolean => modelRegistry.getProviderAuthStatus(name).source === "runtime";
  const keys = { ...apiKeys };
  // A command that works here is left to run, since its key may expire during the task.
  const own = model?.provider ?? "";
  if (commandKey && (isHandedOver(own) || !(await modelRegistry.getApiKeyForProvider(own)))) {
    keys[own] = commandKey;
  }
  for (const [name, key] of Object.entries(keys)) {
    // Setting a key makes Pi look at all of the provider's models again.
    if (isHandedOver(name) && (await modelRegistry.getApiKeyForProvider(name)) === key) continue;
    loadingModels ??= import("../pi-internals/models.ts");
    await (await loadingModels).modelRuntimeOf(ctx).setRuntimeApiKey(name, key);
  }
}

export function provider(pi: ExtensionAPI, child: Child): void {
  child.onOrder("rehearse", (_details, ctx) => rehearse(ctx).catch(() => {}));

  child.onAssignment(takeKeys);

  pi.on("before_provider_request", ({ payload }) =>
    loosen(
      payload,
      HELPERS_TOOLS.filter((name) => child.assignment?.tools.includes(name)),
    ),
  );

  // Not with the task: an older Pi refreshes every expired login as it starts.
  pi.on("session_start", async (_event, { modelRegistry }) => {
    if (!modelRegistry.getAvailable().some((model) => modelRegistry.isUsingOAuth(model))) return;
    loadingLogin ??= import("./login.ts");
    (await loadingLogin).protectLogins(pi, child);
  });

  // A child that waits to be reused must not spend money on its finished conversation.
  pi.on("cache_warming_decision", (_event, ctx) => (ctx.isIdle() ? { action: "stop" } : undefined));
}
