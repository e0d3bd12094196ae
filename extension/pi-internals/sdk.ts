// What Pi's `main` has and its SDK lacks. A worker needs these to make each session the equal of a Pi of its own.

import {
  type AgentSession,
  createCodemodeExtension,
  createMcpExtension,
  createToolSearchExtension,
  type ExtensionAPI,
  type ExtensionContext,
  type ExtensionFactory,
} from "@earendil-works/pi-coding-agent";
import { type Internal, isPresent, need } from "./internal.ts";
import { JITI } from "./jiti.ts";
import { partsOf, SETTINGS_STORAGE } from "./loader.ts";
import { EXTENSION_LOADING } from "./loading.ts";
import { sessionOf } from "./session.ts";

const SHARING = { turnsOff: "sharing a process" };
const PROBE_COMMAND = "subagent-probe";

export const BUILT_IN_EXTENSIONS: Internal = {
  name: "which extensions are built in",
  without: SHARING,
  probe(ctx) {
    const pis = [...partsOf(sessionOf(ctx).resourceLoader).builtinExtensions.keys()];
    return (
      pis.join() ===
      builtInExtensions(false)
        .map(({ name }) => name)
        .join()
    );
  },
};

export const PROMPT_ACCEPTANCE: Internal = {
  name: "how it says that a prompt is accepted",
  without: SHARING,
  async probe(ctx, pi) {
    let disposition: string | undefined;
    // A command, so that no model is asked.
    pi.registerCommand(PROBE_COMMAND, { handler: async () => {} });
    await prompt(sessionOf(ctx), `/${PROBE_COMMAND}`, undefined, (said) => {
      disposition = said;
    });
    return disposition === "handled";
  },
};

export async function needAllToHostSessions(ctx: ExtensionContext, pi: ExtensionAPI): Promise<void> {
  // Pi would take a storage that throws for settings that are empty.
  for (const internal of [BUILT_IN_EXTENSIONS, PROMPT_ACCEPTANCE, SETTINGS_STORAGE, JITI, EXTENSION_LOADING]) {
    need(internal, await isPresent(internal, ctx, pi));
  }
}

export function builtInExtensions(hasMcp: boolean): { name: string; factory: ExtensionFactory; builtin: true }[] {
  const replaceable = { builtin: true, replaceable: true } as const;
  return [
    // Pi does not export this one. It only adds a provider, which the worker's model runtime has.
    { name: "llama.cpp", factory: () => {}, builtin: true },
    { name: "codemode", factory: createCodemodeExtension(), ...replaceable },
    { name: "tool-search", factory: createToolSearchExtension(), ...replaceable },
    { name: "mcp", factory: hasMcp ? createMcpExtension() : () => {}, ...replaceable },
  ];
}

/** Resolves when the run has ended. `onAccepted` is told long before, as Pi's RPC mode is. */
export function prompt(
  session: AgentSession,
  message: string,
  streamingBehavior: "steer" | undefined,
  onAccepted: (disposition: string) => void,
): Promise<void> {
  return session.prompt(message, { streamingBehavior, source: "rpc", preflightResult: onAccepted });
}
