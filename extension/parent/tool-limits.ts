// Which tools this Pi would deny. It travels in the environment, so that it reaches the host, the hosts of children,
// and a command line that the model starts from its shell. src/child/plan/tool_limits.rs reads it.

import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import {
  CONFIG_DIR_NAME,
  type ExtensionAPI,
  type ExtensionContext,
  parseArgs,
  type ToolInfo,
} from "@earendil-works/pi-coding-agent";

const VARIABLE = "PI_SUBAGENT_TOOL_LIMITS";
const ACTING_TOOLS = ["bash", "edit", "write"];
const BUILT_IN_TOOLS = ["read", ...ACTING_TOOLS, "powershell", "grep", "find", "ls"];
/** No parent has it, so Pi's list of tools cannot say whether it is allowed. */
const GIT_VIEW = "git_view";

type Flags = ReturnType<typeof parseArgs>;

/** Names and patterns. */
interface Limit {
  only: string[] | null;
  never: string[];
}

const isChange = (entry: string): boolean => /^[+-]/.test(entry);
const isMcp = (name: string): boolean => name.startsWith("mcp__");

export const isIndirect = ({ exposure }: ToolInfo): boolean => exposure === "codemode" || exposure === "deferred";

/** Pi 0.99 does not say which servers are still connecting. */
export const comingTools = (pi: ExtensionAPI): string[] =>
  (pi.getPendingNamespaces?.() ?? []).map(({ namespace }) => `${namespace.name}__*`);

/** Pi, too, goes on without a file that it cannot read. */
function projectFile(ctx: ExtensionContext, name: string): Record<string, unknown> {
  try {
    const text = ctx.isProjectTrusted() ? readFileSync(join(ctx.cwd, CONFIG_DIR_NAME, name), "utf8") : "{}";
    return Object(JSON.parse(text.trim()));
  } catch {
    return {};
  }
}

/** One pattern stands for a server of which every tool is chosen, since a variable has little room. */
function namesOf(all: ToolInfo[], isChosen: (tool: ToolInfo) => boolean): string[] {
  const mixed = new Set(all.filter((tool) => !isChosen(tool)).map(({ namespace }) => namespace?.name));
  const nameOf = ({ name, namespace }: ToolInfo): string =>
    isMcp(name) && namespace && !mixed.has(namespace.name) ? name.replace(/^(mcp__.+?__).*/, "$1*") : name;
  return [...new Set(all.filter(isChosen).map(nameOf))];
}

/** A child in another folder would load them. */
function projectTurnsOffExtensions(ctx: ExtensionContext): boolean {
  const { extensions, packages } = projectFile(ctx, "settings.json");
  const isExclusion = (entry: unknown): boolean => /^[-!]/.test(String(entry));
  return [extensions].flat().some(isExclusion) || [packages].flat().some((entry) => Object(entry).extensions);
}

function serversTurnedOff(ctx: ExtensionContext): string[] {
  const servers = Object.entries(Object(projectFile(ctx, "mcp.json").mcpServers));
  const names = servers.filter(([, server]) => Object(server).enabled === false).map(([name]) => name);
  // Versions of Pi differ in whether a name keeps its hyphens.
  return names.flatMap((name) => [name, name.replaceAll("-", "_")]).map((name) => `mcp__${name}__*`);
}

/** `null` when nothing says that a tool which this Pi lacks has been kept from it. */
function allowed(pi: ExtensionAPI, ctx: ExtensionContext, flags: Flags): string[] | null {
  const [all, active] = [pi.getAllTools(), pi.getActiveTools()];
  const has = (wanted: string): boolean => all.some(({ name }) => name === wanted);
  const listed = flags.tools?.some(isChange) ? undefined : flags.tools;
  // A program that embeds Pi gives its list with no flag.
  if (!listed && (flags.excludeTools ? !flags.noTools : BUILT_IN_TOOLS.every(has))) {
    const lacksExtensions = flags.noExtensions || flags.noMcp || projectTurnsOffExtensions(ctx);
    return lacksExtensions ? [...namesOf(all, () => true), ...comingTools(pi), GIT_VIEW] : null;
  }
  const names = [...(listed ?? []), ...all.map(({ name }) => name).filter((name) => !isMcp(name))];
  if (listed?.some(isMcp)) return names;
  // Pi keeps the MCP tools that its list does not name, but only for codemode and tool search.
  const reachesIndirect = has("codemode") || has("tool_search");
  const isReached = (tool: ToolInfo): boolean => active.includes(tool.name) || (reachesIndirect && isIndirect(tool));
  return [...names, ...namesOf(all, isReached), ...(reachesIndirect ? comingTools(pi) : [])];
}

/** The tools that `-name` removes, in the settings or on the command line. */
function removedByName(pi: ExtensionAPI, flags: Flags): string[] {
  return [pi.getSettings().defaultTools, flags.tools]
    .flat()
    .flatMap((entry) => /^-(.+)/.exec(String(entry))?.[1] ?? []);
}

export function isTakenAway(pi: ExtensionAPI, name: string): boolean {
  const flags = parseArgs(process.argv.slice(2));
  const isRemoved = removedByName(pi, flags).includes(name) && !pi.getActiveTools().includes(name);
  return isRemoved || Boolean(flags.excludeTools?.includes(name));
}

/** Pi's tools that somebody has switched off. One that is only inactive by default, as `grep` is, is not among them. */
function switchedOff(pi: ExtensionAPI, flags: Flags): string[] {
  const active = pi.getActiveTools();
  const setting = pi.getSettings().defaultTools;
  const candidates = [
    ...(flags.noBuiltinTools || setting?.length === 0 ? BUILT_IN_TOOLS : ACTING_TOOLS),
    ...removedByName(pi, flags),
    // An extension that offers its own way to read does not mean to forbid reading.
    ...(setting ? ["read"] : []),
    // A ban on one shell is a ban on running commands.
    ...(active.includes("bash") ? [] : ["powershell"]),
  ];
  return candidates.filter((name) => !active.includes(name));
}

function ownLimit(pi: ExtensionAPI, ctx: ExtensionContext): Limit | undefined {
  const flags = parseArgs(process.argv.slice(2));
  const all = pi.getAllTools();
  const never = new Set([
    ...(flags.excludeTools ?? []),
    ...switchedOff(pi, flags),
    ...namesOf(all, ({ exposure }) => exposure === "hidden"),
    ...serversTurnedOff(ctx),
  ]);
  if (never.has("read") || !all.some(({ name }) => name === "read")) never.add(GIT_VIEW);
  const only = allowed(pi, ctx, flags);
  return only || never.size > 0 ? { only: only && [...new Set(only)], never: [...never] } : undefined;
}

/** A child's tools are those of its task, and it may give its own children others. Its metadata says what binds it. */
function isChild(ctx: ExtensionContext): boolean {
  return Boolean(process.env.PI_SUBAGENT_DEPTH) && existsSync(`${ctx.sessionManager.getSessionFile()}.subagent.json`);
}

/** The variable holds a limit for each Pi above too, by its process id. */
export function publishToolLimits(pi: ExtensionAPI, ctx: ExtensionContext): void {
  let above: object;
  try {
    above = JSON.parse(process.env[VARIABLE] || "{}");
  } catch {
    // The host will refuse it with the remedy. To throw here would block the shell.
    return;
  }
  const limits = JSON.stringify({ ...above, [process.pid]: isChild(ctx) ? undefined : ownLimit(pi, ctx) });
  if (limits === "{}") delete process.env[VARIABLE];
  else process.env[VARIABLE] = limits;
}
