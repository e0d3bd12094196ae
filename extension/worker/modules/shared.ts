// The modules that all sessions share: Node's, Pi's, and the libraries that extensions depend on.

import { createRequire } from "node:module";
import { jiti } from "../../pi-internals/jiti.ts";
import { forgetPatches, watchGlobals, watchModule } from "../findings/patches.ts";
import { Scope, scopes, workersGlobals } from "../scope/scope.ts";
import { excuseStall } from "../scope/stalls.ts";
import { overlay } from "../scope/wrap.ts";
import { shareTreeSitter } from "./tree-sitter.ts";

/** pi-ai keeps these providers in one table for the process. */
const REGISTERS_PROVIDER = /^(register|unregister|reset)\w*Providers?$/;

interface Library {
  exports: unknown;
  /** What its loading did that each session would need for itself. */
  fault?: string;
}

const provided = new Map<string, unknown>();
const libraries = new Map<string, Library>();

/** One of Node's or Pi's. Where Pi is not bundled, only an import gives the copy that Pi itself uses. */
export async function importProvided(id: string): Promise<unknown> {
  return provided.get(id) ?? remember(id, Object(await jiti().import(id)));
}

export function requireProvided(id: string): unknown {
  if (!id.startsWith("node:")) return provided.get(id) ?? guarded(Object(jiti()(id)));
  if (!provided.has(id)) remember(id, Object(jiti()(id)));
  return process.getBuiltinModule(id);
}

function remember(id: string, module: Record<string, unknown>): unknown {
  const isNodes = id.startsWith("node:");
  watchModule(id, isNodes ? Object(process.getBuiltinModule(id)) : module);
  provided.set(id, isNodes ? module : guarded(module));
  return provided.get(id);
}

let watching: Promise<unknown> | undefined;

/** An extension can patch these without importing anything. */
export function watchPi(): Promise<unknown> {
  watching ??= importProvided("@earendil-works/pi-coding-agent").then(watchGlobals);
  return watching;
}

function guarded(module: Record<string, unknown>): object {
  const names = Object.keys(module).filter((name) => REGISTERS_PROVIDER.test(name));
  const guard =
    (name: string) =>
    (...args: unknown[]) => {
      scopes.getStore()?.witness?.beforeSharedChange(`calls ${name}, which holds for a whole process`);
      return Reflect.apply(Object(module[name]), module, args);
    };
  return names.length === 0 ? module : overlay(module, Object.fromEntries(names.map((name) => [name, guard(name)])));
}

export async function importLibrary(id: string, scope: Scope): Promise<unknown> {
  const library = libraryFor(`import ${id}`, scope, () => jiti().import(id));
  try {
    await library.exports;
  } catch (error) {
    libraries.delete(`import ${id}`);
    throw error;
  }
  return checked(library, scope);
}

export function requireLibrary(id: string, scope: Scope): unknown {
  return checked(
    libraryFor(`require ${id}`, scope, () => createRequire(id)(id)),
    scope,
  );
}

function checked({ exports, fault }: Library, scope: Scope): unknown {
  if (fault) scope.witness?.beforeSharedChange(`loads a library that ${fault}`);
  return exports;
}

/** It loads in a copy of the session's scope that never closes, so that what it sets up can serve later sessions. */
function libraryFor(key: string, session: Scope, load: () => unknown): Library {
  const known = libraries.get(key);
  if (known) return known;
  excuseStall();
  const library: Library = { exports: undefined };
  const before = { ...session.env };
  const scope = new Scope(
    { ...session, env: { ...before }, commandPrefix: [] },
    {
      end: (cause, error) => session.witness?.end(cause, error),
      beforeSharedChange: (fault) => Object.assign(library, { fault }),
      afterStall() {},
      spend() {},
    },
  );
  scope.globals = workersGlobals;
  function finish(exports: unknown): unknown {
    // A library's patch is made once, as it would be in each Pi that loads the library.
    forgetPatches();
    shareTreeSitter(key, exports);
    const name = Object.keys(scope.env).find((each) => scope.env[each] !== before[each]);
    if (name) library.fault = `sets ${name} as it loads`;
    Object.assign(session.env, name && scope.env);
    return exports;
  }
  const loading = scopes.run(scope, load);
  library.exports = loading instanceof Promise ? loading.then(finish) : finish(loading);
  libraries.set(key, library);
  return library;
}
