// Gives a session its own instance of every extension module, so that no variable of one is shared.

import { AsyncLocalStorage } from "node:async_hooks";
import nodeModule from "node:module";
import { isAbsolute, join } from "node:path";
import { pathToFileURL } from "node:url";
import { DefaultResourceLoader, getAgentDir, getPackageDir, SettingsManager } from "@earendil-works/pi-coding-agent";

/** Tells the instances of a module apart in Node's cache. */
const QUERY = "subagent-session";
const PIS_OWN = pathToFileURL(join(getPackageDir(), "dist")).href;

const instances = new AsyncLocalStorage<string>();
let loads = 0;
let lastLoad: Promise<unknown> = Promise.resolve();
let emptyLoader: DefaultResourceLoader | undefined;

/** Pi has one cache of extensions for the process, so sessions load one after another. */
export function withOwnModules<T>(load: () => Promise<T>): Promise<T> {
  const loading = lastLoad.then(async () => {
    await clearPisCache();
    return instances.run(String(++loads), load);
  });
  lastLoad = loading.catch(() => {});
  return loading;
}

/** Pi clears it whenever a loader loads for a second time. */
async function clearPisCache(): Promise<void> {
  if (!emptyLoader) {
    bypassNodesCache();
    const nothing = { noExtensions: true, noSkills: true, noPromptTemplates: true, noThemes: true };
    const place = { cwd: process.cwd(), agentDir: getAgentDir(), settingsManager: SettingsManager.inMemory() };
    emptyLoader = new DefaultResourceLoader({ ...place, ...nothing, noContextFiles: true });
    await emptyLoader.reload();
  }
  await emptyLoader.reload();
}

/** Pi evaluates TypeScript itself, but leaves plain ES modules to Node, which evaluates each URL once. */
function bypassNodesCache(): void {
  nodeModule.registerHooks({
    resolve(specifier, context, next) {
      const found = next(specifier, context);
      const isModuleFile = [...context.conditions].includes("import") && found.url.startsWith("file:");
      const instance = isModuleFile && !found.url.startsWith(PIS_OWN) && instanceFor(specifier, context.parentURL);
      if (!instance) return found;
      const url = new URL(found.url);
      url.searchParams.set(QUERY, instance);
      return { ...found, url: url.href };
    },
  });
}

/** Pi asks for an extension by its full path, and that for its own files by relative ones. Libraries stay shared. */
function instanceFor(specifier: string, importer = ""): string | null | undefined {
  if (specifier.startsWith(".")) return URL.parse(importer)?.searchParams.get(QUERY);
  return specifier.startsWith("file:") || isAbsolute(specifier) ? instances.getStore() : undefined;
}
