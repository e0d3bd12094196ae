// A session's own instance of every module of its extensions, so that no variable of one is shared.

import { realpathSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, dirname } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { resolveFrom, withInterop } from "../../pi-internals/jiti.ts";
import type { Scope } from "../scope/scope.ts";
import { Builtins } from "./builtins.ts";
import { type Compiled, compiled, findTarget, type Target } from "./compiled.ts";
import { importLibrary, importProvided, requireLibrary, requireProvided } from "./shared.ts";

export interface Instance {
  readonly code: Compiled;
  /** The extension that first asked for it. */
  readonly extension: string;
  readonly module: { exports: unknown };
  /** Present while it is being evaluated. */
  loading?: Promise<unknown>;
  /** The modules that it waits for meanwhile. */
  readonly awaited: Set<Instance>;
}

export class Instances {
  readonly #scope: Scope;
  readonly #builtins: Builtins;
  readonly #byFile = new Map<string, Instance>();

  constructor(scope: Scope) {
    this.#scope = scope;
    this.#builtins = new Builtins(scope, (from) => this.#createRequire(from));
  }

  get all(): Instance[] {
    return [...this.#byFile.values()];
  }

  /** The extension's default export. */
  async load(extension: string): Promise<unknown> {
    const instance = this.#instance(realpathSync(extension), extension, true);
    await instance.loading;
    const found = Object(withInterop(instance.module.exports)).default;
    return typeof found?.default === "function" ? found.default : found;
  }

  #instance(file: string, extension: string, async: boolean): Instance {
    const known = this.#byFile.get(file);
    if (known) return known;
    const code = compiled(file, async);
    const module = { exports: {}, id: file, filename: file, path: dirname(file) };
    const instance: Instance = { code, extension, module, awaited: new Set() };
    this.#byFile.set(file, instance);
    try {
      const evaluating = code.bind(this.#builtins.globals).call(
        module.exports,
        module.exports,
        this.#requireFor(instance),
        module,
        file,
        module.path,
        (specifier: unknown) => this.#import(String(specifier), instance),
        (specifier: string) => urlOf(code.target(specifier, "import")),
      );
      if (async && code.isTransformed) instance.loading = evaluating.then(() => delete instance.loading);
      return instance;
    } catch (error) {
      this.#byFile.delete(file);
      throw error;
    }
  }

  async #import(specifier: string, importer: Instance): Promise<unknown> {
    const { id, kind } = importer.code.target(specifier, "import");
    if (kind === "provided") {
      const shared = await importProvided(id);
      return withInterop(this.#builtins.own(id)) ?? shared;
    }
    if (kind === "library") return importLibrary(id, this.#scope);
    if (id.endsWith(".node")) return withInterop(this.#addon(id));
    // The importer has not yet been marked as loading, which the search for a circle relies on.
    await undefined;
    const instance = this.#instance(id, importer.extension, true);
    if (instance.loading && !waitsFor(instance, importer)) {
      importer.awaited.add(instance);
      await instance.loading.finally(() => importer.awaited.delete(instance));
    }
    return withInterop(instance.module.exports);
  }

  #require({ id, kind }: Target, extension: string): unknown {
    if (kind === "library") return requireLibrary(id, this.#scope);
    if (kind === "own")
      return id.endsWith(".node") ? this.#addon(id) : this.#instance(id, extension, false).module.exports;
    const shared = requireProvided(id);
    return this.#builtins.own(id) ?? shared;
  }

  #addon(file: string): unknown {
    this.#scope.witness?.beforeSharedChange(`loads a native addon of its own, ${basename(file)}`);
    return requireLibrary(file, this.#scope);
  }

  #requireFor({ code, extension }: Instance): object {
    const require = (specifier: string): unknown => {
      const exports = this.#require(code.target(specifier, "require"), extension);
      return code.isTransformed ? withInterop(exports) : exports;
    };
    return Object.assign(require, { cache: {}, resolve: (name: string) => resolveFrom(code.file, name, false) });
  }

  #createRequire(from: string | URL): object {
    const nodes = createRequire(from);
    const file = String(from).startsWith("file:") ? fileURLToPath(from) : String(from);
    const { extension } = this.#byFile.get(file) ?? { extension: file };
    const require = (specifier: string): unknown =>
      this.#require(findTarget(nodes.resolve(specifier), file, false), extension);
    return Object.assign(require, nodes);
  }
}

function waitsFor(instance: Instance, other: Instance): boolean {
  return instance === other || [...instance.awaited].some((next) => waitsFor(next, other));
}

const urlOf = ({ id, kind }: Target): string => (kind === "provided" ? id : pathToFileURL(id).href);

/** Compiles what an extension imports at its start, and loads its libraries. None of its own code runs. */
export async function compileAhead(file: string, scope: Scope, seen = new Set<string>()): Promise<void> {
  if (seen.has(file)) return;
  seen.add(file);
  const code = compiled(file, true);
  for (const specifier of code.staticImports) {
    const { id, kind } = code.target(specifier, "import");
    if (kind === "provided") await importProvided(id);
    else await (kind === "library" ? importLibrary(id, scope) : compileAhead(id, scope, seen));
  }
}
