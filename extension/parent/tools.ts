// The four tools, as the model sees them. Every word here is paid for in every request, so the host checks the
// values, and explains when one is wrong. A test holds the declarations to their byte budget.

import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import {
  type AgentToolResult,
  type AgentToolUpdateCallback,
  type ExtensionAPI,
  type ExtensionContext,
  getAgentDir,
  parseArgs,
  type ToolDefinition,
} from "@earendil-works/pi-coding-agent";
import type { TSchema } from "typebox";
import { WORKFLOW_DESCRIPTION } from "../child/strict.ts";
import type { Declarations, Tool as Method } from "../wire.ts";
import { NAME, tell } from "./notify.ts";
import { hasTerminalUi, rememberTerminalUi } from "./reload.ts";

const USER_FILES = ["agents", join(NAME, "config.json"), join("pi-subagent-feather", "config.json")];
const PROJECT_AGENTS = [join(".pi", "agents"), join(".agents", "agents")];
const RENAMED_WORKFLOW = "subagent_workflow";

export interface Invocation {
  tool: Method;
  id: string;
  args: unknown;
  signal?: AbortSignal;
  onUpdate?: AgentToolUpdateCallback;
  ctx: ExtensionContext;
}

interface Tool {
  name: string;
  method: Method;
  description: string;
  properties: Record<string, object>;
  required?: string[];
  outputSchema?: TSchema;
}

const STRING = { type: "string" };
const text = (description: string): object => ({ ...STRING, description });

const TOOLS: Tool[] = [
  {
    name: "subagent",
    method: "subagent",
    description:
      "Delegate to a child agent. " +
      "For wide searches, reviews and independent parts, not a step or two. " +
      "Calls in a message run in parallel.",
    properties: {
      task: text("The child knows nothing else"),
      label: STRING,
      agent: text("advisor, explorer, implementer, reviewer"),
      model: text("provider/id"),
      thinking: text("off|minimal|low|medium|high|xhigh|max"),
      tools: { type: "array", items: STRING, description: "Default: yours. Names, or +name/-name" },
      cwd: text("Folder, or child for its worktree"),
      timeoutMs: { type: "number" },
      resume: text("Label or id of a child to continue"),
      fork: text("parent: copy this conversation. Or a child"),
      isolation: text("Git: worktree (HEAD) or snapshot (files now)"),
      gate: text("Command that must pass after"),
      background: { type: "boolean", description: "Return now; result comes as a message" },
    },
    required: ["task"],
    outputSchema: {
      type: "object",
      properties: {
        status: STRING,
        output: STRING,
        error: STRING,
        did: STRING,
        label: STRING,
        session: STRING,
        id: STRING,
      },
      required: ["status", "output"],
    },
  },
  {
    name: "subagent_models",
    method: "models",
    description: "List models, agents and saved workflows.",
    properties: { query: STRING },
  },
  {
    name: "subagent_control",
    method: "control",
    description: "Manage runs and worktrees. wait without id waits for all.",
    properties: {
      action: { ...STRING, enum: ["status", "wait", "steer", "stop", "diff", "apply", "undo", "discard"] },
      id: STRING,
      message: STRING,
      timeoutMs: { type: "number" },
    },
    required: ["action"],
  },
  {
    name: "workflow",
    method: "workflow",
    description: WORKFLOW_DESCRIPTION,
    properties: {
      script: STRING,
      name: text("Saved script"),
      dialect: STRING,
      args: text("JSON"),
      wait: { type: "boolean" },
      resume_from_run_id: STRING,
    },
  },
];

/** Models fill optional fields with blanks, which Pi would reject before the host saw them. */
function prepareArguments(given: unknown): Record<string, unknown> {
  const args = Object.fromEntries(Object.entries(given ?? {}).filter(([, value]) => value !== "" && value !== null));
  return typeof args.args === "object" ? { ...args, args: JSON.stringify(args.args) } : args;
}

/** Pi lets the earlier extension have a contested name, and says nothing. */
function warnOfRival(pi: ExtensionAPI, ctx: ExtensionContext): void {
  const rival = pi.getAllTools().find(({ name }) => name === "subagent")?.sourceInfo;
  if (!rival) return;
  const remedy =
    rival.origin === "package"
      ? `Remove ${JSON.stringify(rival.source)} from "packages" in your ${rival.scope} settings.json`
      : `Remove the extension ${JSON.stringify(rival.path)}`;
  tell(ctx, `${NAME}: another extension has a subagent tool too, and only one can work. ${remedy}.`, "warning");
}

/** Another package's `workflow` would hide ours, or ours would hide that. */
async function withFreeNames(pi: ExtensionAPI): Promise<Tool[]> {
  // A list of tools may name ours and keep the other out of sight, as a child's does.
  const isAskedFor = parseArgs(process.argv.slice(2)).tools?.includes(RENAMED_WORKFLOW);
  if (!isAskedFor && !pi.getAllTools().some(({ name }) => name === "workflow")) return TOOLS;
  const isBanned = (await import("./tool-limits.ts")).isTakenAway(pi, "workflow");
  return TOOLS.flatMap((tool) => {
    if (tool.method !== "workflow") return tool;
    const description = `${tool.description} Its guide and results call it workflow.`;
    return isBanned ? [] : { ...tool, name: RENAMED_WORKFLOW, description };
  });
}

async function renderers(pi: ExtensionAPI): Promise<(name: string) => Partial<ToolDefinition>> {
  const { drawCall, drawDelivery, drawResult } = await import("../ui/draw.ts");
  rememberTerminalUi();
  pi.registerMessageRenderer(NAME, drawDelivery);
  return (name) => ({
    renderCall: (args, theme, { expanded }) => drawCall(name, args, theme, expanded),
    renderResult: (result, options, theme, { isError }) => drawResult(result, options, theme, isError),
  });
}

/** After a reload or a change of session, though not at its start, Pi draws the history before tools are declared. */
export async function drawHistory(pi: ExtensionAPI): Promise<void> {
  if (!hasTerminalUi()) return;
  const drawing = await renderers(pi);
  // Pi 0.99 lacks this, and shows the earlier calls as plain text.
  const names = [...TOOLS.map(({ name }) => name), RENAMED_WORKFLOW];
  pi.registerToolRenderer?.((name, next) => next() ?? (names.includes(name) ? drawing(name) : undefined));
}

/** Whether the user has an agent or a config anywhere. If not, Pi's start is spared a process. */
function mayChangeDeclarations(cwd: string): boolean {
  const folders = [homedir(), cwd];
  for (let folder = cwd; folder !== dirname(folder); folder = dirname(folder)) folders.push(dirname(folder));
  return (
    USER_FILES.some((path) => existsSync(join(getAgentDir(), path))) ||
    folders.some((folder) => PROJECT_AGENTS.some((path) => existsSync(join(folder, path))))
  );
}

function adapted(tool: Tool, { agents, allowsWorkflows }: Declarations): Partial<Tool & ToolDefinition> {
  if (tool.method === "subagent") return { properties: { ...tool.properties, agent: text(agents) } };
  return tool.method === "workflow" && !allowsWorkflows ? { exposure: "hidden" } : {};
}

/** Once for a session, so that a provider's cache of the request holds. */
export async function declareTools(
  pi: ExtensionAPI,
  ctx: ExtensionContext,
  call: (invocation: Invocation) => Promise<AgentToolResult>,
): Promise<void> {
  warnOfRival(pi, ctx);
  const drawing = ctx.mode === "tui" ? await renderers(pi) : undefined;
  const declare = ({ method, properties, required, ...tool }: Tool): void =>
    pi.registerTool({
      ...tool,
      ...drawing?.(tool.name),
      label: tool.name,
      parameters: { type: "object", properties, required },
      prepareArguments,
      execute: (id, args, signal, onUpdate, ctx) => call({ tool: method, id, args, signal, onUpdate, ctx }),
    });
  const tools = await withFreeNames(pi);
  tools.forEach(declare);

  // Pi lets none of them into most children, and then the user's files are not worth a process.
  const present = new Set(pi.getAllTools().map(({ name }) => name));
  const adaptable = tools.filter(({ name, method }) => present.has(name) && ["subagent", "workflow"].includes(method));
  if (adaptable.length === 0 || !mayChangeDeclarations(ctx.cwd)) return;
  const declarations = await (await import("./declarations.ts")).askDeclarations(pi, ctx);
  if (declarations) for (const tool of adaptable) declare({ ...tool, ...adapted(tool, declarations) });
}
