// Keys that come from a `!command`. The command may need the terminal, which only this Pi has.

import { type ExtensionContext, readStoredCredential } from "@earendil-works/pi-coding-agent";

/** Pi runs a command of models.json each time that it is asked, and blocks while it does. */
const KEEP_MS = 60_000;

const recent = new Map<string, { key: Promise<string | undefined>; expires: number }>();

export function comesFromCommand({ modelRegistry }: ExtensionContext, provider: string): boolean {
  const { source } = modelRegistry.getProviderAuthStatus(provider);
  if (source !== "stored") return source === "models_json_command";
  const stored = readStoredCredential(provider);
  return stored?.type === "api_key" && Boolean(stored.key?.startsWith("!"));
}

export function keyOf({ modelRegistry }: ExtensionContext, provider: string): Promise<string | undefined> {
  const known = recent.get(provider);
  if (known && known.expires > Date.now()) return known.key;
  const key = modelRegistry.getApiKeyForProvider(provider);
  recent.set(provider, { key, expires: Date.now() + KEEP_MS });
  return key;
}
