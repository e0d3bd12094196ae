// Notices that a function which all sessions share has been replaced, by comparing with what it was.

import { DISPATCHERS } from "../scope/install.ts";
import { scopes } from "../scope/scope.ts";

const GLOBALS = `Array Buffer Date Error Function Headers JSON Map Math Number Object Promise Reflect RegExp Request
  Response Set String URL console`.split(/\s+/);
/** Code sets this for a moment, to read a stack. */
const UNWATCHED = ["prepareStackTrace"];

export interface Patch {
  reason: string;
  /** What the code that made it is likely to contain, the most telling first. */
  traces: string[];
}

interface Watched {
  name: string;
  /** A method that is added to a prototype is a patch too. */
  isPrototype: boolean;
  keys: PropertyKey[];
  values: unknown[];
  size: number;
}

const watched = new Map<object, Watched>();

/** No getter is run. */
function functionKeys(object: object): PropertyKey[] {
  const isFunction = (key: PropertyKey) => typeof Object.getOwnPropertyDescriptor(object, key)?.value === "function";
  return Reflect.ownKeys(object).filter((key) => isFunction(key) && !UNWATCHED.includes(String(key)));
}

function watch(name: string, object: object, keys = functionKeys(object)): void {
  const isPrototype = name.endsWith(".prototype");
  if (watched.has(object) || (keys.length === 0 && !isPrototype)) return;
  const values = keys.map((key) => Reflect.get(object, key));
  watched.set(object, { name, isPrototype, keys, values, size: isPrototype ? Reflect.ownKeys(object).length : 0 });
}

function watchClass(name: string, type: unknown): void {
  const { prototype } = Object(type);
  if (typeof type !== "function" || !prototype || Reflect.ownKeys(prototype).length < 2) return;
  watch(name, type);
  watch(`${name}.prototype`, prototype);
}

/** Node's modules can be written to. Pi's cannot, but their classes can. */
export function watchModule(id: string, module: object): void {
  if (id === "node:process") return;
  const isNodes = id.startsWith("node:");
  const name = id.replace("node:", "");
  if (isNodes) watch(name, module, [...functionKeys(module), ...("globalAgent" in module ? ["globalAgent"] : [])]);
  watchClass(name, module);
  for (const key of isNodes ? functionKeys(module) : Object.keys(module))
    watchClass(String(key), Reflect.get(module, key));
  if (id === "node:fs") watch("fs.promises", Reflect.get(module, "promises"));
}

export function watchGlobals(): void {
  scopes.run(undefined, () => watch("globalThis", globalThis, [...functionKeys(globalThis), ...DISPATCHERS]));
  for (const name of GLOBALS) {
    watchClass(name, Reflect.get(globalThis, name));
    watch(name, Reflect.get(globalThis, name));
  }
  for (const name of ["stdout", "stderr"] as const) watch(`process.${name}`, process[name], ["write"]);
}

/** Those made since the last look. It looks from outside any scope, where a session's own globals do not show. */
export function newPatches(): Patch[] {
  const patches: Patch[] = [];
  scopes.run(undefined, () => {
    for (const [object, entry] of watched) {
      const { name, isPrototype, keys, values } = entry;
      if (isPrototype && Reflect.ownKeys(object).length !== entry.size) {
        entry.size = Reflect.ownKeys(object).length;
        keys.push(...functionKeys(object).filter((key) => !keys.includes(key)));
      }
      for (let index = 0; index < keys.length; index++) {
        const value = Reflect.get(object, keys[index]);
        if (value === values[index]) continue;
        values[index] = value;
        patches.push(patchOf(name, keys[index], value));
      }
    }
  });
  return patches;
}

export const forgetPatches = (): void => void newPatches();

function patchOf(owner: string, key: PropertyKey, value: unknown): Patch {
  if (DISPATCHERS.some((each) => each === key))
    return { reason: "replaces the dispatcher of all requests", traces: ["setGlobalDispatcher"] };
  const text = typeof value === "function" ? Function.prototype.toString.call(value) : "";
  const word = String(key);
  return {
    reason: `patches ${owner}.${word}`,
    traces: [`${word} = ${text}`, ...(text.length > 40 ? [text] : []), `.${word} = `],
  };
}
