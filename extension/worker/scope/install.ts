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

/** By module, the functions that change a whole process. `umask` only reads when it is given nothing. */
const PROCESS_WIDE = {
  process: "umask setuid setgid seteuid setegid setgroups initgroups setUncaughtExceptionCaptureCallback",
  module: "register registerHooks",
  dns: "setServers setDefaultResultOrder",
  http: "setGlobalProxyFromEnv",
  tls: "setDefaultCACertificates",
};

export async function keepSessionsApart(): Promise<void> {
  scopeEnvironment();
  scopeFiles();
  scopeProcesses();
  scopeResources();
  scopeEndings();
  scopeRequests();
  noticeProcessWideCalls();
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

function noticeProcessWideCalls(): void {
  for (const [module, names] of Object.entries(PROCESS_WIDE)) {
    for (const name of names.split(" ")) {
      wrap(Object(process.getBuiltinModule(module)), name, (original, args) => {
        if (args[0] !== undefined) scopes.getStore()?.witness?.beforeSharedChange(`calls ${module}.${name}`);
        return original(...args);
      });
    }
  }
}
