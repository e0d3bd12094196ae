// The lock that Pi holds from asking for a new token until it has saved it. The keeper looks for the same one.

import { existsSync, mkdtempSync, realpathSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { getAgentDir, ModelRuntime } from "@earendil-works/pi-coding-agent";
import { type Internal, need } from "./internal.ts";

const PROVIDER = "subagent-probe";
/** It is on the process, since each session may load this file afresh. */
const PROBED = Symbol.for("pi-subagent-host.hasLoginLock");

export const LOGIN_LOCK: Internal = {
  name: "how it locks a login while it refreshes it",
  without: { refuses: "children that use a login, which a stop could lose" },
  probe: isLockedInRefresh,
};

/** In milliseconds. If the file is a link, newer Pis lock its target and older ones the link. */
export function loginLockAges(file = join(getAgentDir(), "auth.json")): number[] {
  const locks = [file, existsSync(file) ? realpathSync(file) : file].map((path) => `${path}.lock`);
  return locks
    .flatMap((lock) => statSync(lock, { throwIfNoEntry: false }) ?? [])
    .map(({ mtimeMs }) => Date.now() - mtimeMs);
}

export async function needLoginLock(): Promise<void> {
  if (!(PROBED in globalThis)) Reflect.set(globalThis, PROBED, isLockedInRefresh());
  need(LOGIN_LOCK, await Reflect.get(globalThis, PROBED));
}

/** Has Pi refresh a made-up login in a scratch folder. Nothing leaves the process. */
async function isLockedInRefresh(): Promise<boolean> {
  const folder = mkdtempSync(join(getAgentDir(), ".subagent-probe-"));
  const authPath = join(folder, "auth.json");
  const expired = { type: "oauth", access: "-", refresh: "-", expires: 0 };
  let isLocked = false;
  async function refreshToken() {
    isLocked = loginLockAges(authPath).length > 0;
    return { ...expired, expires: Number.MAX_SAFE_INTEGER };
  }
  try {
    writeFileSync(authPath, JSON.stringify({ [PROVIDER]: expired }));
    const runtime = await ModelRuntime.create({ authPath, modelsPath: null, refreshOnCreate: false });
    const oauth = { name: PROVIDER, login: refreshToken, refreshToken, getApiKey: () => "-" };
    runtime.registerProvider(PROVIDER, { oauth });
    await runtime.getAuth(PROVIDER);
    return isLocked;
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
