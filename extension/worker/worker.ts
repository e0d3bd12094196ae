// Makes an ordinary Pi a worker: one process that hosts the sessions of many children.
//
// 1. The host starts Pi with this extension alone, and names a private socket. Pi's own session stays idle.
// 2. For each child the host connects, and sends `open` with the flags that a Pi of its own would get.
// 3. From then on the connection speaks Pi's RPC protocol, until the host closes it.
//
// If a session cannot be the equal of such a Pi, `open` fails, and the host gives that child a process of its own.

import { once } from "node:events";
import { createServer } from "node:net";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { modelRuntimeOf } from "../pi-internals/models.ts";
import { needAllToHostSessions } from "../pi-internals/sdk.ts";
import { Connection } from "./connection.ts";
import { Models } from "./models.ts";
import { keepSessionsApart } from "./scope/install.ts";

const SOCKET_FLAG = "subagent-worker";
/** Pi runs two scripts at a time in a process, which would make siblings wait for each other. */
const CODEMODE_WORKERS = "64";

export default function worker(pi: ExtensionAPI): void {
  const connections = new Set<Connection>();
  const server = createServer();
  const address = (): string => String(pi.getFlag(SOCKET_FLAG));

  function serve(ctx: ExtensionContext): void {
    const models = Promise.all([needAllToHostSessions(ctx, pi), keepSessionsApart()]).then(
      () => new Models(modelRuntimeOf(ctx)),
    );
    // Each `open` reports it.
    models.catch(() => {});
    server.on("connection", (socket) => {
      const connection = new Connection(socket, models, ctx.ui);
      connections.add(connection);
      void connection.closed.then(() => connections.delete(connection));
    });
  }

  pi.registerFlag(SOCKET_FLAG, { type: "string" });

  pi.on("session_start", async (_event, ctx) => {
    process.env.PI_CODEMODE_MAX_WORKERS ??= CODEMODE_WORKERS;
    serve(ctx);
    await once(server.listen(address()), "listening");
  });

  pi.on("session_shutdown", async () => {
    server.close();
    await Promise.all([...connections].map((open) => open.abandon()));
  });
}
