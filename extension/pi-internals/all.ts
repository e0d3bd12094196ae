// Every internal, for `doctor`.

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { TOOL_EXECUTION } from "./execution.ts";
import { type Internal, isPresent, type Lack } from "./internal.ts";
import { JITI } from "./jiti.ts";
import { LOADER_PARTS, SETTINGS_STORAGE } from "./loader.ts";
import { EXTENSION_LOADING } from "./loading.ts";
import { LOGIN_LOCK } from "./login-lock.ts";
import { MODEL_RUNTIME } from "./models.ts";
import { PROJECT_PACKAGES } from "./project.ts";
import { REJECTION_WORDING } from "./rejection.ts";
import { BUILT_IN_EXTENSIONS, PROMPT_ACCEPTANCE } from "./sdk.ts";
import { CACHE_KEY, REQUEST_HOOK, SESSION, TOOL_HOOKS } from "./session.ts";
import { SESSION_BINDING } from "./session-start.ts";

export const INTERNALS: Internal[] = [
  SESSION,
  REQUEST_HOOK,
  CACHE_KEY,
  TOOL_HOOKS,
  TOOL_EXECUTION,
  MODEL_RUNTIME,
  LOGIN_LOCK,
  LOADER_PARTS,
  SETTINGS_STORAGE,
  PROJECT_PACKAGES,
  SESSION_BINDING,
  BUILT_IN_EXTENSIONS,
  PROMPT_ACCEPTANCE,
  JITI,
  EXTENSION_LOADING,
  REJECTION_WORDING,
];

export async function lacks(ctx: ExtensionContext, pi: ExtensionAPI): Promise<Lack[]> {
  const found: Lack[] = [];
  for (const internal of INTERNALS) {
    if (!(await isPresent(internal, ctx, pi))) found.push({ name: internal.name, without: internal.without });
  }
  return found;
}
