// The modules of extensions, each compiled once for the worker, and again when its file has changed.

import { existsSync, readFileSync, realpathSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, extname, isAbsolute, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { constants, runInThisContext } from "node:vm";
import { isPis, MODULE_PARAMETERS, resolveFrom, staticImportsOf, transform } from "../../pi-internals/jiti.ts";
import { excuseStall } from "../scope/stalls.ts";
import type { Call } from "../scope/wrap.ts";
import { versionOf } from "../settings.ts";
import { isLibrary } from "./packages.ts";

/** The globals of which each session has its own. */
const OWN_GLOBALS = `globalThis, global, process,
  setTimeout, setInterval, setImmediate, clearTimeout, clearInterval, clearImmediate`.replace(/\s+/g, " ");
const CODE = /\.(json|[cm]?[jt]sx?)$/;

/** Where an import leads. `id` is the name of one of Node's or Pi's modules, or a file. */
export interface Target {
  id: string;
  kind: "provided" | "library" | "own";
}

export class Compiled {
  readonly file: string;
  readonly version: string;
  /** Takes the session's globals, and gives the function that evaluates the module. */
  readonly bind: (globals: object) => Call;
  /** Plain CommonJS and JSON run as they are. */
  readonly isTransformed: boolean;
  readonly mayRegisterProviders: boolean;
  readonly #targets = { import: new Map<string, Target>(), require: new Map<string, Target>() };

  constructor(file: string, version: string, async: boolean) {
    excuseStall();
    const source = readFileSync(file, "utf8").replace(/^\uFEFF/, "");
    const plain = plainFunction(file, source);
    this.file = file;
    this.version = version;
    this.bind = plain ?? functionOf(file, transform(file, source, async), async);
    this.isTransformed = !plain;
    this.mayRegisterProviders = /\.(un)?register(Provider|VirtualModel)\b/.test(source);
  }

  get code(): string {
    return String(this.bind);
  }

  get staticImports(): string[] {
    return staticImportsOf(this.code);
  }

  target(specifier: string, way: "import" | "require"): Target {
    const target = this.#targets[way].get(specifier) ?? findTarget(specifier, this.file, way === "import");
    this.#targets[way].set(specifier, target);
    return target;
  }
}

const cache = new Map<string, Compiled>();

/** Code that is required cannot await its imports, so it is compiled apart. */
export function compiled(file: string, async: boolean): Compiled {
  const [key, version] = [`${async} ${file}`, versionOf(file)];
  const known = cache.get(key);
  if (known?.version === version) return known;
  // A file that has gone may have moved, and so every import is looked up again.
  if (known && !existsSync(file)) cache.clear();
  const fresh = new Compiled(file, version, async);
  cache.set(key, fresh);
  return fresh;
}

function functionOf(filename: string, body: string, async: boolean): Compiled["bind"] {
  const code = `({ ${OWN_GLOBALS} }) => ${async ? "async " : ""}function (${MODULE_PARAMETERS}) { ${body}\n}`;
  return runInThisContext(code, { filename, importModuleDynamically: constants.USE_MAIN_CONTEXT_DEFAULT_LOADER });
}

/** As Node does, this takes a `.js` file for an ES module if it does not compile as a script. */
function plainFunction(file: string, source: string): Compiled["bind"] | undefined {
  const ending = extname(file);
  if (ending === ".json") return functionOf(file, `module.exports = JSON.parse(${JSON.stringify(source)})`, false);
  if (ending !== ".js" && ending !== ".cjs") return undefined;
  try {
    return functionOf(file, source.replace(/^#!/, "//"), false);
  } catch (error) {
    if (ending === ".cjs") throw error;
  }
}

export function findTarget(specifier: string, importer: string, async: boolean): Target {
  if (isBuiltin(specifier)) return { id: `node:${specifier.replace(/^node:/, "")}`, kind: "provided" };
  if (isPis(specifier)) return { id: specifier, kind: "provided" };
  if (specifier.startsWith("data:")) return { id: specifier, kind: "library" };
  const wanted = specifier.startsWith("file:") ? fileURLToPath(specifier) : specifier;
  // Most imports name their file in full, and Pi's resolver is slow.
  const named =
    (wanted.startsWith(".") || isAbsolute(wanted)) && CODE.test(wanted) && resolve(dirname(importer), wanted);
  const id = realpathSync(named && existsSync(named) ? named : resolveFrom(importer, wanted, async));
  const isOwn = (CODE.test(id) || id.endsWith(".node")) && !isLibrary(id, importer);
  return { id, kind: isOwn ? "own" : "library" };
}
