// Whatever would end a Pi of its own ends only the session in whose scope it happens.

import { constants } from "node:os";
import { inspect } from "node:util";
import { type Scope, scopes } from "./scope.ts";
import { wrap } from "./wrap.ts";

/** A process that has no listener for one of these lives on. */
const HARMLESS_SIGNALS = ["SIGCHLD", "SIGCONT", "SIGPIPE", "SIGURG", "SIGUSR1", "SIGWINCH"];
/** Pi ends at these, whoever else listens. */
const FINAL_SIGNALS = ["SIGKILL", "SIGTERM", "SIGHUP"];

/** It throws, since the caller expects not to go on. */
export function endSession(cause: string): never {
  const error = new Error(`An extension ${cause}.`);
  scopes.getStore()?.witness?.end(cause, error);
  throw error;
}

function signalSelf({ listeners }: Scope, signal: string | number): true {
  const name = Object.entries(constants.signals).find((entry) => entry.includes(signal))?.[0] ?? String(signal);
  const isSurvived = HARMLESS_SIGNALS.includes(name) || listeners.listenerCount(name) > 0;
  if (!isSurvived || FINAL_SIGNALS.includes(name)) endSession(`sent ${name} to its own process`);
  setImmediate(() => listeners.emit(name, name));
  return true;
}

function onUncaught(error: unknown, origin: string): void {
  const scope = scopes.getStore();
  if (!scope) {
    console.error(error);
    process.exit(1);
  }
  try {
    if (scope.listeners.emit("uncaughtException", error, origin)) return;
  } catch {
    // A listener that throws ends a process too.
  }
  const text = error instanceof Error ? error.message : inspect(error);
  scope.witness?.end(`threw an uncaught error: ${text}`, error);
}

export function scopeEndings(): void {
  for (const name of ["exit", "reallyExit", "abort", "execve"]) {
    wrap(process, name, (original, args) =>
      scopes.getStore() ? endSession(`called process.${name}(${args[0] ?? ""})`) : original(...args),
    );
  }
  wrap(process, "kill", (original, [pid, signal = "SIGTERM"]) => {
    const scope = scopes.getStore();
    const isSelf = [0, process.pid].includes(Math.abs(pid));
    return scope && isSelf && signal !== 0 ? signalSelf(scope, signal) : original(pid, signal);
  });
  process.on("uncaughtException", onUncaught);
  process.on("unhandledRejection", (reason, promise) => {
    if (!scopes.getStore()?.listeners.emit("unhandledRejection", reason, promise)) {
      onUncaught(reason, "unhandledRejection");
    }
  });
}
