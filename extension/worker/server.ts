// The socket at which a worker takes sessions.

import { once } from "node:events";
import { createServer } from "node:net";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { modelRuntimeOf } from "../pi-internals/models.ts";
import { needAllToHostSessions } from "../pi-internals/sdk.ts";
import { Connection } from "./connection.ts";
import { Models } from "./models.ts";

/** `apart` rejects if sessions cannot be kept apart here. */
export async function serve(pi: ExtensionAPI, ctx: ExtensionContext, address: string, apart: Promise<void>) {
  const models = Promise.all([needAllToHostSessions(ctx, pi), apart]).then(() => new Models(modelRuntimeOf(ctx)));
  // Each `open` reports it.
  models.catch(() => {});
  const connections = new Set<Connection>();
  const server = createServer((socket) => {
    const connection = new Connection(socket, models, ctx.ui);
    connections.add(connection);
    void connection.closed.then(() => connections.delete(connection));
  });
  pi.on("session_shutdown", async () => {
    server.close();
    await Promise.all([...connections].map((open) => open.abandon()));
  });
  await once(server.listen(address), "listening");
}
