// Reads what only this Pi knows. The host decides what it means.

import {
  type ExtensionAPI,
  type ExtensionContext,
  hasTrustRequiringProjectResources,
  parseArgs,
} from "@earendil-works/pi-coding-agent";
import type { Model, Parent, ParentProgram, Trust } from "../wire.ts";
import { inPackage } from "./binary.ts";
import { conversationOf } from "./conversation.ts";
import { comesFromCommand } from "./keys.ts";
import { comingTools, isIndirect, publishToolLimits } from "./tool-limits.ts";

type PiModel = NonNullable<ExtensionContext["model"]>;

/** What is quick to read. It is enough for any request that starts no child. */
export function outline(pi: ExtensionAPI, ctx: ExtensionContext): Parent {
  const flags = parseArgs(process.argv.slice(2));
  const usage = ctx.getContextUsage();
  publishToolLimits(pi, ctx);
  return {
    sessionId: ctx.sessionManager.getSessionId(),
    sessionFile: ctx.sessionManager.getSessionFile() ?? null,
    isToolCall: false,
    mode: ctx.mode,
    cwd: ctx.cwd,
    env: { ...process.env } as Record<string, string>,
    process: processOf(flags),
    trust: trustOf(ctx, flags.projectTrustOverride),
    activeTools: pi.getActiveTools(),
    indirectTools: indirectTools(pi),
    model: ctx.model ? modelOf(ctx.model) : null,
    thinking: pi.getThinkingLevel(),
    policySettings: Object(pi.getSettings()).subagent ?? null,
    freeTokens: usage?.tokens == null ? null : Math.max(usage.contextWindow - usage.tokens, 0),
    catalog: [],
    conversation: null,
    apiKeys: {},
    keyCommands: [],
  };
}

export async function snapshot(pi: ExtensionAPI, ctx: ExtensionContext): Promise<Parent> {
  const available = ctx.modelRegistry.getAvailable();
  const providers = new Set(available.map(({ provider }) => provider));
  return {
    ...outline(pi, ctx),
    catalog: available.map(modelOf),
    conversation: conversationOf(ctx),
    apiKeys: await runtimeKeys(ctx, providers),
    keyCommands: [...providers].filter((provider) => comesFromCommand(ctx, provider)),
  };
}

function processOf(args: ReturnType<typeof parseArgs>): ParentProgram {
  const given = Object.entries({
    extension: args.extensions,
    "no-extensions": args.noExtensions,
    "no-mcp": args.noMcp,
    skill: args.skills,
    "no-skills": args.noSkills,
    "prompt-template": args.promptTemplates,
    "no-prompt-templates": args.noPromptTemplates,
    "no-context-files": args.noContextFiles,
  });
  // Pi does not start with an unknown flag unless an extension has registered it.
  const flags = [...given, ...args.unknownFlags].flatMap(([name, values]) =>
    [values ?? []].flat().map((value) => ({ name, value: typeof value === "string" ? value : null })),
  );
  return {
    executable: process.execPath,
    script: process.argv[1] ?? "",
    startDir: process.cwd(),
    extensionFolder: inPackage("extension"),
    flags,
  };
}

/** Pi also calls a folder trusted when it held nothing to ask about. */
function trustOf(ctx: ExtensionContext, override: boolean | undefined): Trust {
  if (!ctx.isProjectTrusted()) return "declined";
  return override || hasTrustRequiringProjectResources(ctx.cwd) ? "approved" : "unasked";
}

function indirectTools(pi: ExtensionAPI): string[] {
  const present = pi.getAllTools().filter(isIndirect);
  return [...present.map(({ name }) => name), ...comingTools(pi)];
}

function modelOf({ provider, id, contextWindow, reasoning, thinkingLevelMap }: PiModel): Model {
  return {
    provider,
    id,
    contextWindow: contextWindow > 0 ? Math.floor(contextWindow) : null,
    reasoning: Boolean(reasoning),
    thinkingLevelMap: thinkingLevelMap ?? {},
  };
}

async function runtimeKeys({ modelRegistry }: ExtensionContext, providers: Set<string>): Promise<Parent["apiKeys"]> {
  const keys: Parent["apiKeys"] = {};
  for (const provider of providers) {
    const isRuntime = modelRegistry.getProviderAuthStatus(provider).source === "runtime";
    const key = isRuntime && (await modelRegistry.getApiKeyForProvider(provider));
    if (key) keys[provider] = key;
  }
  return keys;
}
