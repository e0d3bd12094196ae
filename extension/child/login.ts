// A token refresh spends the old token. A Pi that gives up or exits before it has saved the new one logs the user
// out of every Pi. The keeper lets such a Pi live on for a while; this keeps it from ending itself.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { loginLockAges, needLoginLock } from "../pi-internals/login-lock.ts";
import type { Child } from "./child.ts";

/** Pi allows a refresh 15 s. */
const REFRESH_MS = 16_000;
const POLL_MS = 50;
/** Set on the process, since each of its sessions may load this module afresh. */
const DEFERS_EXIT = Symbol.for("pi-subagent-host.defersExit");

/** An older lock was left by a killed Pi. */
const mayBeRefreshing = (): boolean => loginLockAges().some((age) => age < REFRESH_MS);

/** A worker keeps a session's timers and sockets until then, since an extension's refresh may need them. */
export async function untilNoRefresh(): Promise<void> {
  while (mayBeRefreshing()) await new Promise((resolve) => setTimeout(resolve, POLL_MS));
}

/** Pi exits without waiting for any hook when its output closes, or when it is told to end a second time. */
function deferExit(): void {
  if (DEFERS_EXIT in process) return;
  const exit = process.exit.bind(process);
  function exitWhenSafe(code?: number): void {
    if (!mayBeRefreshing()) exit(code);
    setTimeout(exitWhenSafe, POLL_MS, code);
  }
  Object.assign(process, { exit: exitWhenSafe, [DEFERS_EXIT]: true });
  // Pi removes its own listener when it begins to shut down, and the signal would then end it at once.
  process.on("SIGTERM", () => {});
}

export function protectLogins(pi: ExtensionAPI, child: Child): void {
  deferExit();
  // Starts the probe early. The task reports what it finds.
  needLoginLock().catch(() => {});
  child.onAssignment(async (_assignment, { model, modelRegistry }) => {
    if (model && modelRegistry.isUsingOAuth(model)) await needLoginLock();
  });
  // Pi 0.99 drops a refresh when the request that needed it is aborted. One asked for here belongs to no request.
  pi.on("context", async (_event, { model, modelRegistry }) => {
    if (model && modelRegistry.isUsingOAuth(model)) await modelRegistry.getApiKeyForProvider(model.provider);
  });
}
