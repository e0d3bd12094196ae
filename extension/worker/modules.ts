// Gives a session its own instance of every extension module, so that no variable of one is shared.

import { AsyncLocalStorage } from "node:async_hooks";
import nodeModule from "node:module";
import { isAbsolute, join } from "node:path";
import { pathToFileURL } from "node:url";
import { getPackageDir } from "@earendil-works/pi-coding-agent";
import { extensionCacheClearer } from "../pi-internals/sdk.ts";

/** Tells the instances of a module apart in Node's cache. */
const QUERY = "subagent-session";
const PIS_OWN = pathToFileURL(join(getPackageDir(), "dist")).href;

const instances = new AsyncLocalStorage<string>();
let loads = 0;
let lastLoad: Promise<unknown> = Promise.resolve();
let prepared: ReturnType<typeof extensionCacheClearer> | undefined;

/** Pi has one cache of extensions for the process, so sessions load one after another. */
export function withOwnModules<T>(load: () => Promise<T>): Promise<T> {
  const loading = lastLoad.then(async () => {
    prepared ??= extensionCacheClearer().finally(bypassNodesCache);
    const clearPisCache = await prepared;
    await clearPisCache();
    return instances.run(String(++loads), load);
  });
  lastLoad = loading.catch(() => {});
  return loading;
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
