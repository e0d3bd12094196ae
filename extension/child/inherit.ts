// Gives a child what Pi has no flag for, or had none for in older versions: the resources of a trusted project
// whose root is not the child's folder, a start without MCP, and no UI where the parent has none.
//
// src/backend/project.rs decides which project that is. Pi loads this file before any other extension.

import { existsSync } from "node:fs";
import { join } from "node:path";
import {
  AgentSession,
  CONFIG_DIR_NAME,
  DefaultPackageManager,
  DefaultResourceLoader,
  type ExtensionAPI,
  type ExtensionFactory,
  getAgentDir,
  main,
  parseArgs,
  type ResolvedPaths,
  SettingsManager,
} from "@earendil-works/pi-coding-agent";

const PROJECT_FLAG = "subagent-project";
/** The child's folder is a copy of the project, so its own resources would be the same ones again. */
const WORKTREE_FLAG = "subagent-worktree";
export const NO_MCP_FLAG = "no-mcp";
export const NO_UI_FLAG = "subagent-no-ui";
export const OWN_FLAGS = [PROJECT_FLAG, WORKTREE_FLAG, NO_MCP_FLAG, NO_UI_FLAG];

/** This file is loaded again for each session, and Pi must be patched only once. */
const HAS_PATCHED = Symbol.for("pi-subagent-host.patched");
const RESOURCE_KINDS = ["extensions", "skills", "prompts", "themes"] as const;

export interface Project {
  root: string;
  isWorktree: boolean;
}

/** The private parts of Pi's loader that are tied to its folder. */
interface LoaderParts {
  cwd: string;
  settingsManager: SettingsManager;
  packageManager: DefaultPackageManager;
  builtinExtensions: Map<string, { factory: ExtensionFactory }>;
  discoverSystemPromptFile(): string | undefined;
  discoverAppendSystemPromptFile(): string | undefined;
}

export function projectIn(flags: Map<string, string | boolean>): Project | undefined {
  const root = flags.get(PROJECT_FLAG);
  return typeof root === "string" ? { root, isWorktree: flags.has(WORKTREE_FLAG) } : undefined;
}

/**
 * Makes a loader that has not loaded yet read the project's settings, extensions, skills and prompt files.
 * Its folder stays the child's, because that is where extensions run commands and AGENTS.md is found.
 */
export function readFromProject(resourceLoader: DefaultResourceLoader, project: Project): void {
  const loader = resourceLoader as unknown as LoaderParts;
  const settings = SettingsManager.create(project.root, getAgentDir(), { projectTrusted: true });
  useSettings(loader.settingsManager, settings, project);
  usePackages(loader, settings, project);
  usePromptFiles(loader, settings, project);
  useMcpServers(loader, project);
}

function useSettings(own: SettingsManager, projects: SettingsManager, { isWorktree }: Project): void {
  // In a worktree the copy of the settings is never read, whatever Pi thinks of the folder.
  if (isWorktree) Object.assign(own, { storage: Object(projects).storage });
  const reload = own.reload.bind(own);
  own.reload = async () => {
    await Promise.all([reload(), projects.reload()]);
    own.applyOverrides(projects.getProjectSettings());
  };
}

function usePackages(loader: LoaderParts, settingsManager: SettingsManager, { root, isWorktree }: Project): void {
  const builtinExtensions = [...loader.builtinExtensions.keys()];
  const projects = new DefaultPackageManager({
    cwd: root,
    agentDir: getAgentDir(),
    settingsManager,
    builtinExtensions,
  });
  const resolveOwn = loader.packageManager.resolve.bind(loader.packageManager);
  loader.packageManager.resolve = async () => {
    const paths = await projects.resolve();
    return isWorktree ? paths : withSubfolders(paths, await resolveOwn());
  };
}

/** A subfolder that Pi trusts may have resources of its own. */
function withSubfolders(projects: ResolvedPaths, subfolders: ResolvedPaths): ResolvedPaths {
  for (const kind of RESOURCE_KINDS) {
    const known = new Set(projects[kind].map(({ path }) => path));
    projects[kind].push(
      ...subfolders[kind].filter(({ path, metadata }) => metadata.scope === "project" && !known.has(path)),
    );
  }
  return projects;
}

function usePromptFiles(loader: LoaderParts, settingsManager: SettingsManager, { root, isWorktree }: Project): void {
  const atRoot = { ...loader, cwd: root, settingsManager };
  for (const name of ["discoverSystemPromptFile", "discoverAppendSystemPromptFile"] as const) {
    const discover = loader[name];
    loader[name] = () => {
      const found = discover.call(atRoot);
      return isWorktree || found?.startsWith(join(root, CONFIG_DIR_NAME)) ? found : discover.call(loader);
    };
  }
}

/** Pi starts a server in the folder that configures it. So a worktree's own file comes first, if Pi trusts it. */
function useMcpServers({ builtinExtensions, cwd }: LoaderParts, { root }: Project): void {
  const mcp = builtinExtensions.get("mcp");
  const hasServers = (folder: string): boolean => existsSync(join(folder, CONFIG_DIR_NAME, "mcp.json"));
  if (!mcp || !hasServers(root)) return;
  const atRoot = { cwd: { value: root }, isProjectTrusted: { value: () => true } };
  const factory: ExtensionFactory = (pi) => {
    const on = pi.on as (event: string, handler: Handler) => unknown;
    const onAtRoot: typeof on = (event, handler) =>
      on(event, (details, ctx) =>
        handler(details, ctx.isProjectTrusted() && hasServers(cwd) ? ctx : Object.create(ctx, atRoot)),
      );
    return mcp.factory({ ...pi, on: onAtRoot as ExtensionAPI["on"] });
  };
  builtinExtensions.set("mcp", { ...mcp, factory });
}

type Handler = (details: unknown, ctx: { isProjectTrusted(): boolean }) => unknown;

/** Pi has chosen its resources before it loads an extension, so it must begin again. This never returns. */
async function restartWith(project: Project): Promise<never> {
  const { reload } = DefaultResourceLoader.prototype;
  DefaultResourceLoader.prototype.reload = function (this: DefaultResourceLoader, options) {
    // An extension may have loaders of its own, for other folders. Only Pi's has built-in extensions.
    if (Object(this).builtinExtensions.size > 0) readFromProject(this, project);
    this.reload = reload;
    return this.reload(options);
  };
  await main(process.argv.slice(2));
  process.exit();
}

/** Changes what extensions are told when one of Pi's own sessions starts. */
function adjustSessionStart(ui: "present" | "absent"): void {
  const { bindExtensions } = AgentSession.prototype;
  AgentSession.prototype.bindExtensions = function (bindings) {
    if (bindings.mode !== "rpc") return bindExtensions.call(this, bindings);
    // A process that waited gets its session by a switch. To the child it is the start, and a guard may set up only then.
    if (Object(this)._sessionStartEvent?.reason === "resume") {
      Object.assign(this, { _sessionStartEvent: { type: "session_start", reason: "startup" } });
    }
    // In RPC mode Pi always says that someone can be asked.
    return bindExtensions.call(this, ui === "absent" ? { ...bindings, uiContext: undefined } : bindings);
  };
}

export default async function inherit(pi: ExtensionAPI): Promise<void> {
  const flags = parseArgs(process.argv.slice(2)).unknownFlags;
  const project = projectIn(flags);
  if (!(HAS_PATCHED in globalThis)) {
    Object.assign(globalThis, { [HAS_PATCHED]: true });
    adjustSessionStart(flags.has(NO_UI_FLAG) ? "absent" : "present");
    if (project) await restartWith(project);
  }
  for (const name of OWN_FLAGS.filter((own) => flags.has(own))) pi.registerFlag(name, { type: "boolean" });
  // A Pi that does not know the flag leaves its MCP extension out when another has this command.
  if (flags.has(NO_MCP_FLAG)) pi.registerCommand("mcp", { handler: async () => {} });
}
