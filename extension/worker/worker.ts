// Makes an ordinary Pi a worker: one process that hosts the sessions of many children.
//
// 1. The host starts Pi with this extension alone, and names a private socket. Pi's own session stays idle.
// 2. For each child the host connects, and sends `open` with the flags that a Pi of its own would get.
// 3. From then on the connection speaks Pi's RPC protocol, until the host closes it.
//
// If a session cannot be the equal of such a Pi, `open` fails, and the host gives that child a process of its own.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { compileOwnFilesQuickly } from "../pi-internals/own-files.ts";

const SOCKET_FLAG = "subagent-worker";
/** Pi runs two scripts at a time in a process, which would make siblings wait for each other. */
const CODEMODE_WORKERS = "64";

export default function worker(pi: ExtensionAPI): void {
  compileOwnFilesQuickly();
  pi.registerFlag(SOCKET_FLAG, { type: "string" });

  pi.on("session_start", async (_event, ctx) => {
    process.env.PI_CODEMODE_MAX_WORKERS ??= CODEMODE_WORKERS;
    const apart = (await import("./scope/install.ts")).keepSessionsApart();
    apart.catch(() => {});
    // Only now, so that the rest imports Node's functions as they have just been made.
    await (await import("./server.ts")).serve(pi, ctx, String(pi.getFlag(SOCKET_FLAG)), apart);
  });
}
