// Has Pi read the resources of a project whose root is not its folder, for which it has no flag.

import { existsSync } from "node:fs";
import { join } from "node:path";
import {
  CONFIG_DIR_NAME,
  DefaultPackageManager,
  DefaultResourceLoader,
  type ExtensionAPI,
  type ExtensionFactory,
  getAgentDir,
  main,
  type ResolvedPaths,
  SettingsManager,
} from "@earendil-works/pi-coding-agent";
import { type Internal, need } from "./internal.ts";
import { emptyLoader, type LoaderParts, partsOf, shareStorage } from "./loader.ts";

const RESOURCE_KINDS = ["extensions", "skills", "prompts", "themes"] as const;
/** Whether Pi's loader has been given the project. It is on the process, since each start loads this file afresh. */
const HAS_READ = Symbol.for("pi-subagent-host.hasReadProject");

export interface Project {
  root: string;
  isWorktree: boolean;
}

export const PROJECT_PACKAGES: Internal = {
  name: "how it finds a project's extensions",
  without: { refuses: "children in a subfolder or a worktree of a trusted project" },
  async probe() {
    const loader = emptyLoader();
    const { packageManager } = partsOf(loader);
    const resolve = packageManager.resolve.bind(packageManager);
    let hasAsked = false;
    packageManager.resolve = () => {
      hasAsked = true;
      return resolve();
    };
    await loader.reload();
    return hasAsked;
  },
};

/**
 * Makes a loader that has not loaded yet read the project's settings, extensions, skills and prompt files.
 * Its folder stays the child's, because that is where extensions run commands and AGENTS.md is found.
 */
export function readFromProject(resourceLoader: DefaultResourceLoader, project: Project): void {
  const loader = partsOf(resourceLoader);
  const settings = SettingsManager.create(project.root, getAgentDir(), { projectTrusted: true });
  useSettings(loader.settingsManager, settings, project);
  const hasAskedForPackages = usePackages(loader, settings, project);
  usePromptFiles(loader, settings, project);
  useMcpServers(loader, project);
  // A loader that went another way would start the child without the project's guards.
  const reload = resourceLoader.reload.bind(resourceLoader);
  resourceLoader.reload = async (options) => {
    await reload(options);
    need(PROJECT_PACKAGES, hasAskedForPackages());
  };
}

function useSettings(own: SettingsManager, projects: SettingsManager, { isWorktree }: Project): void {
  // In a worktree the copy of the settings is never read, whatever Pi thinks of the folder.
  if (isWorktree) shareStorage(projects, own);
  const reload = own.reload.bind(own);
  own.reload = async () => {
    await Promise.all([reload(), projects.reload()]);
    own.applyOverrides(projects.getProjectSettings());
  };
}

function usePackages(
  loader: LoaderParts,
  settingsManager: SettingsManager,
  { root, isWorktree }: Project,
): () => boolean {
  let hasAsked = false;
  const builtinExtensions = [...loader.builtinExtensions.keys()];
  const projects = new DefaultPackageManager({
    cwd: root,
    agentDir: getAgentDir(),
    settingsManager,
    builtinExtensions,
  });
  const resolveOwn = loader.packageManager.resolve.bind(loader.packageManager);
  loader.packageManager.resolve = async () => {
    hasAsked = true;
    const paths = await projects.resolve();
    return isWorktree ? paths : withSubfolders(paths, await resolveOwn());
  };
  return () => hasAsked;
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

/** Pi has chosen its resources before it loads an extension, so it must begin again. Only the second call returns. */
export async function startWith(project: Project): Promise<void> {
  if (HAS_READ in globalThis) return need(PROJECT_PACKAGES, Reflect.get(globalThis, HAS_READ));
  Reflect.set(globalThis, HAS_READ, false);
  const { reload } = DefaultResourceLoader.prototype;
  DefaultResourceLoader.prototype.reload = function (this: DefaultResourceLoader, options) {
    this.reload = reload;
    // An extension may have loaders of its own, for other folders. Only Pi's has built-in extensions.
    if (partsOf(this).builtinExtensions.size > 0) {
      readFromProject(this, project);
      Reflect.set(globalThis, HAS_READ, true);
    }
    return this.reload(options);
  };
  await main(process.argv.slice(2));
  process.exit();
}
