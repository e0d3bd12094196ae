// web-tree-sitter, on which the most used guard depends, expects to be set up once in a process.
//
// Two calls of `Parser.init` at a time make two memories, and a parser from one then reads the other. And each
// `Language.load` takes more than a megabyte for good. So all sessions share one start, and one copy of each grammar.

import { createHash } from "node:crypto";
import { resolve } from "node:path";
import { type Call, wrap } from "../scope/wrap.ts";

const prepared = new WeakSet<object>();

export function shareTreeSitter(library: string, exports: unknown): void {
  if (!/[\\/]web-tree-sitter[\\/]/.test(library)) return;
  const { Parser, Language } = Object(exports);
  if (!Parser || !Language || prepared.has(Parser)) return;
  prepared.add(Parser);
  onceForEach(Parser, "init", () => "");
  onceForEach(Language, "load", (input) => (typeof input === "string" ? resolve(input) : digestOf(input)));
}

const digestOf = (input: Uint8Array | URL): string =>
  input instanceof URL ? input.href : createHash("sha256").update(input).digest("hex");

function onceForEach(owner: object, name: string, keyOf: Call): void {
  const results = new Map<string, Promise<unknown>>();
  wrap(owner, name, (original, args) => {
    const key = keyOf(...args);
    const result: Promise<unknown> = results.get(key) ?? original(...args);
    results.set(key, result);
    result.catch(() => results.delete(key));
    return result;
  });
}
