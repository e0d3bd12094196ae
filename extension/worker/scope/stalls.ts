// Notices an extension that holds the worker's one thread for long, which makes all of its sessions wait.

import { scopes } from "./scope.ts";

export const STALL_MS = 2000;

let excuses = 0;

/** Compiling and loading a library happen once for a worker, and are no fault of the extension's. */
export function excuseStall(): void {
  excuses++;
}

export function watchingForStall<Result>(work: () => Result): Result {
  const [began, excusesBefore] = [performance.now(), excuses];
  try {
    return work();
  } finally {
    if (performance.now() - began > STALL_MS && excuses === excusesBefore) {
      scopes.getStore()?.witness?.afterStall(`blocks its process for more than ${STALL_MS / 1000} s`);
    }
  }
}
