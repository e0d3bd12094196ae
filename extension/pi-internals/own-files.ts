// Keeps Babel off the files that the binary carries. Pi compiles them at their first use, and
// Babel takes ten times as long as Node does to strip their types.
//
// This only saves time, so it has no probe: what it cannot do is left to Babel.

import nodeModule from "node:module";
import { fileURLToPath, pathToFileURL } from "node:url";
import { Script } from "node:vm";

const CARRIED = ["child", "pi-internals", "worker"];

/** Holds for all that the calling extension imports from now on. */
export function compileOwnFilesQuickly(): void {
  const options = Object(Object(require).options);
  const folders = CARRIED.map((name) => pathToFileURL(fileURLToPath(new URL(`../${name}/`, import.meta.url))).href);
  const babel = options.transform;
  options.transform = (file: { filename: string; source: string; async: boolean }) => {
    const url = pathToFileURL(file.filename).href;
    try {
      if (file.async && folders.some((folder) => url.startsWith(folder)))
        return { code: functionBodyOf(file.source, url) };
    } catch {}
    return babel(file);
  };
}

/**
 * It knows the forms of import and export that our formatter writes, and throws at any other.
 * An import is read once, which is enough where no files form a circle and no export is assigned to.
 */
export function functionBodyOf(source: string, url: string): string {
  const exported = ["__esModule: true"];
  const body = nodeModule
    .stripTypeScriptTypes(source)
    .replace(/^import (?:(\w+),? )?(?:\{([^}]*)\} )?from (".+");/gm, (_, main, names = "", specifier) => {
      const bindings = `${main ? `default: ${main},` : ""}${names.replaceAll(" as ", ": ")}`;
      return `const {${bindings}} = await jitiImport(${specifier});`;
    })
    .replace(/^export (default )?((?:async )?(?:function\*?|const|class) (\w+))/gm, (_, main, declaration, name) => {
      exported.push(main ? `default: ${name}` : name);
      return declaration;
    })
    .replace(/(?<![.#\w])import\("/g, 'jitiImport("')
    .replace(/\bimport\.meta\.url\b/g, () => JSON.stringify(url));
  const code = `"use strict";${body}\nObject.assign(exports, { ${exported.join(", ")} });`;
  new Script(`async () => {${code}}`);
  return code;
}
