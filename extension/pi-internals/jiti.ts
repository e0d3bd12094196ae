// Pi's own compiler and resolver of extensions. It is what an extension gets as `require`.

import { dirname } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { areFunctions, type Internal, need } from "./internal.ts";

interface Jiti {
  (specifier: string): unknown;
  import(specifier: string): Promise<unknown>;
  transform(module: { filename: string; source: string; ts: boolean; async: boolean; jsx?: unknown }): string;
  esmResolve(specifier: string, from: { parentURL: string; paths: string[] }): string | URL;
  resolve(specifier: string, from: { parentURL: string; paths: string[] }): string;
  options: { virtualModules?: object; alias?: object; jsx?: unknown };
}

export const JITI: Internal = {
  name: "how it compiles an extension",
  without: { turnsOff: "sharing a process" },
  probe: () => jiti() && isPis("@earendil-works/pi-coding-agent"),
};

/** What compiled code expects to be given, in this order. */
export const MODULE_PARAMETERS = "exports, require, module, __filename, __dirname, jitiImport, jitiESMResolve";

export function jiti(): Jiti {
  const found = Object(typeof require === "function" && require);
  need(JITI, areFunctions(found.import, found.transform, found.esmResolve, found.resolve) && found.options);
  return found;
}

/** Whether Pi hands extensions its own copy of this module. */
export function isPis(specifier: string): boolean {
  const { virtualModules = {}, alias = {} } = jiti().options;
  return Object.hasOwn(virtualModules, specifier) || Object.hasOwn(alias, specifier);
}

/** The body of a function. The options are Pi's, so that what the parent has compiled is found in the cache. */
export function transform(filename: string, source: string, async: boolean): string {
  const ts = /\.[cm]?tsx?$/.test(filename);
  const code = jiti().transform({ filename, source, ts, async, jsx: jiti().options.jsx });
  const fault = /^exports\.__JITI_ERROR__ = (.*)/.exec(code)?.[1];
  if (fault) throw new SyntaxError(fault);
  return code;
}

export function staticImportsOf(code: string): string[] {
  return [...code.matchAll(/await jitiImport\("([^"]+)"\)/g)].map(([, specifier]) => specifier);
}

export function resolveFrom(importer: string, specifier: string, async: boolean): string {
  const from = { parentURL: pathToFileURL(importer).href, paths: [dirname(importer)] };
  const found = String(async ? jiti().esmResolve(specifier, from) : jiti().resolve(specifier, from));
  return found.startsWith("file:") ? fileURLToPath(found) : found;
}

/** As jiti shows a module: it stands in for a default export that it lacks, and that export for names that it lacks. */
export function withInterop(exports: unknown): unknown {
  if (Object(exports) !== exports) return exports;
  return new Proxy(Object(exports), {
    get(module, key) {
      if (key === "__esModule") return true;
      if (key === "default") return module.default ?? module;
      if (key in module) return module[key];
      const value = Object(module.default) === module.default ? module.default[key] : undefined;
      return typeof value === "function" ? value.bind(module.default) : value;
    },
  });
}
