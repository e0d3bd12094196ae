// Our side of the events and requests that `@tintinweb/pi-subagents` has defined on `pi.events`.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

const PROTOCOL_VERSION = 2;

interface Requests {
  spawn(request: Record<string, unknown>): Promise<{ id: string }>;
  stop(id: string): Promise<void>;
}

/** That package sets this as it loads. With both of us speaking, every request would be carried out twice. */
export const isBusTaken = (): boolean => Symbol.for("pi-subagents:manager") in globalThis;

export function answerRequests(pi: ExtensionAPI, envoy: () => Promise<Requests>): void {
  if (isBusTaken() || !pi.getAllTools().some(({ name }) => name === "subagent")) return;
  const methods: Record<string, (request: Record<string, unknown>) => unknown> = {
    ping: () => ({ version: PROTOCOL_VERSION }),
    spawn: async (request) => (await envoy()).spawn(request),
    stop: async ({ agentId }) => (await envoy()).stop(String(agentId)),
  };
  for (const [name, answer] of Object.entries(methods)) {
    const channel = `subagents:rpc:${name}`;
    const stopListening = pi.events.on(channel, async (given) => {
      const request = Object(given);
      const reply = (data: object): void => pi.events.emit(`${channel}:reply:${request.requestId}`, data);
      try {
        const data = await answer(request);
        reply(data ? { success: true, data } : { success: true });
      } catch (error) {
        reply({ success: false, error: Object(error).message ?? String(error) });
      }
    });
    pi.on("session_shutdown", stopListening);
  }
  pi.events.emit("subagents:ready", {});
}
