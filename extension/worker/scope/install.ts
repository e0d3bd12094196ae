// Makes Node consult the scope of the session that is running.

import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { scopeEndings } from "./endings.ts";
import { scopeEnvironment } from "./environment.ts";
import { scopeFiles } from "./files.ts";
import { makeSlot } from "./globals.ts";
import { scopeProcesses } from "./processes.ts";
import { scopeResources } from "./resources.ts";
import { scopes } from "./scope.ts";
import { wrap } from "./wrap.ts";

/** Where undici keeps the dispatcher of all requests. The later key is that of its version 8. */
export const DISPATCHERS = [2, 1].map((version) => Symbol.for(`undici.globalDispatcher.${version}`));

export async function keepSessionsApart(): Promise<void> {
  scopeEnvironment();
  scopeFiles();
  scopeProcesses();
  scopeResources();
  scopeEndings();
  scopeRequests();
  syncBuiltinESMExports();
  if ((await import("node:fs")).openSync !== fs.openSync) throw new Error("This runtime cannot keep sessions apart.");
}

/** Pi sets one time limit for all requests of a process, from the settings of the folder in which it starts. */
function scopeRequests(): void {
  makeSlot("fetch");
  const dispatcher = DISPATCHERS.map((key) => Reflect.get(globalThis, key)).find(Boolean);
  wrap(Object(dispatcher), "dispatch", (original, [options, handler]) => {
    const limit = scopes.getStore()?.httpIdleTimeoutMs;
    return original({ headersTimeout: limit, bodyTimeout: limit, ...options }, handler);
  });
}
