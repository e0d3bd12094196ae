// Has Pi's loader take the factories of extension files from us, and not from its one cache for the process.
// They go in as built-in extensions, and are given their own paths back.

import type {
  DefaultResourceLoader,
  ExtensionFactory,
  ExtensionRuntime,
  LoadExtensionsResult,
} from "@earendil-works/pi-coding-agent";
import { areFunctions, type Internal, need } from "./internal.ts";
import { emptyLoader, partsOf } from "./loader.ts";

const BUILT_IN = "builtin:";

export const EXTENSION_LOADING: Internal = {
  name: "how it loads an extension's file",
  without: { turnsOff: "sharing a process" },
  async probe() {
    // Any file that exists will do, since it is not read.
    const loader = emptyLoader(process.execPath);
    takeFactories(loader, () => () => (pi) => pi.registerFlag("probe", { type: "boolean" }));
    await loader.reload();
    const [loaded] = loader.getExtensions().extensions;
    return loaded?.path === process.execPath && loaded.flags.has("probe");
  },
};

/** At each load, `prepare` is given all the files before any is evaluated. It gives the way to each one's factory. */
export function takeFactories(
  loader: DefaultResourceLoader,
  prepare: (files: string[]) => (file: string) => ExtensionFactory,
): void {
  const { builtinExtensions } = partsOf(loader);
  const original = Object(loader).loadExtensionPaths;
  need(EXTENSION_LOADING, areFunctions(original));
  async function loadExtensionPaths(paths: string[], runtime?: ExtensionRuntime): Promise<LoadExtensionsResult> {
    const files = paths.filter((path) => !path.startsWith(BUILT_IN));
    const factoryOf = prepare(files);
    for (const file of files) builtinExtensions.set(file, { factory: factoryOf(file) });
    const all = [...files.map((file) => BUILT_IN + file), ...paths.filter((path) => !files.includes(path))];
    const result = await original.call(loader, all, runtime);
    for (const file of files) builtinExtensions.delete(file);
    restorePaths(result, new Map(files.map((file) => [BUILT_IN + file, file])));
    return result;
  }
  Object.assign(loader, { loadExtensionPaths });
}

function restorePaths({ extensions, errors, runtime }: LoadExtensionsResult, files: Map<string, string>): void {
  for (const error of errors) error.path = files.get(error.path) ?? error.path;
  for (const extension of extensions) {
    const path = files.get(extension.path);
    if (path) Object.assign(extension, { path, resolvedPath: path, hidden: undefined, replaceable: undefined });
  }
  const registered = [
    ...extensions.flatMap(({ flags, shortcuts }) => [...flags.values(), ...shortcuts.values()]),
    ...pendingProviders(runtime),
    ...runtime.mcpServers.list().flatMap(({ name }) => runtime.mcpServers.get(name) ?? []),
  ];
  for (const entry of registered) entry.extensionPath = files.get(entry.extensionPath) ?? entry.extensionPath;
}

/** What extensions have asked to add to the session's models. */
export function pendingProviders(runtime: ExtensionRuntime): { extensionPath: string }[] {
  return [
    ...runtime.pendingProviderRegistrations,
    ...runtime.pendingNativeProviderRegistrations,
    ...runtime.pendingVirtualModelRegistrations,
  ];
}
