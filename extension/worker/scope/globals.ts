// The `globalThis` and the `process` that a session's extensions are given.
//
// What they write to `globalThis` goes to a slot of the session's. The real one gets an accessor for it, so that a bare
// name, Pi and libraries find the value of whichever session is running.

import { EventEmitter } from "node:events";
import { PassThrough } from "node:stream";
import { type Scope, type Slots, scopes, workersGlobals } from "./scope.ts";
import { type Call, overlay } from "./wrap.ts";

const LISTENER_METHODS = Object.keys(EventEmitter.prototype).filter(
  (name) => typeof Reflect.get(EventEmitter.prototype, name) === "function",
);

/** The sessions that have a slot for each key. */
const holders = new Map<PropertyKey, Set<Scope>>();

const currentSlots = (): Slots => scopes.getStore()?.globals ?? workersGlobals;
const plain = (value: unknown): PropertyDescriptor => ({ value, writable: true, enumerable: true, configurable: true });

/** False if the real property cannot be replaced. */
export function makeSlot(key: PropertyKey): boolean {
  if (holders.has(key)) return true;
  const real = Object.getOwnPropertyDescriptor(globalThis, key);
  if (real?.configurable === false) return false;
  if (real) workersGlobals[key] = Reflect.get(globalThis, key);
  holders.set(key, new Set());
  return Reflect.defineProperty(globalThis, key, {
    get: () => currentSlots()[key],
    set: (value) => Object.defineProperty(currentSlots(), key, plain(value)),
    enumerable: real?.enumerable ?? false,
    configurable: true,
  });
}

function hold(key: PropertyKey, scope: Scope): void {
  const sessions = holders.get(key);
  if (!sessions || sessions.has(scope)) return;
  sessions.add(scope);
  scope.own({ key }, () => {
    sessions.delete(scope);
    if (sessions.size > 0 || key in workersGlobals) return;
    holders.delete(key);
    Reflect.deleteProperty(globalThis, key);
  });
}

/** `given` holds the session's own `process` and timers. */
export function globalOf(scope: Scope, given: Slots): object {
  const slots = scope.globals;
  const isReal = (key: PropertyKey): boolean => !(key in slots || holders.has(key)) && key in globalThis;
  const has = (key: PropertyKey): boolean => key in slots || isReal(key);
  function get(key: PropertyKey): unknown {
    if (Object.hasOwn(slots, key)) return slots[key];
    if (key === "globalThis" || key === "global") return proxy;
    if (Object.hasOwn(given, key)) return given[key];
    return isReal(key) ? Reflect.get(globalThis, key) : slots[key];
  }
  function define(key: PropertyKey, descriptor: PropertyDescriptor): boolean {
    // What is left out of a descriptor stays as it was.
    if (has(key) && !Object.hasOwn(slots, key)) Object.defineProperty(slots, key, plain(get(key)));
    if (makeSlot(key)) {
      hold(key, scope);
    } else {
      scope.witness?.beforeSharedChange(`replaces the global ${String(key)}`);
      Reflect.set(globalThis, key, descriptor.value);
    }
    return Reflect.defineProperty(slots, key, descriptor);
  }
  const proxy: object = new Proxy(slots, {
    get: (_, key) => get(key),
    has: (_, key) => has(key),
    set: (_, key, value) => (Object.hasOwn(slots, key) ? Reflect.set(slots, key, value) : define(key, plain(value))),
    defineProperty: (_, key, descriptor) => define(key, descriptor),
    deleteProperty: (_, key) => Reflect.deleteProperty(slots, key) && (!has(key) || define(key, plain(undefined))),
    ownKeys: () => [...new Set([...Reflect.ownKeys(globalThis).filter(has), ...Reflect.ownKeys(slots)])],
    getPrototypeOf: () => Object.getPrototypeOf(globalThis),
    getOwnPropertyDescriptor(_, key) {
      if (Object.hasOwn(slots, key) || !has(key)) return Object.getOwnPropertyDescriptor(slots, key);
      return { ...plain(get(key)), enumerable: Object.getOwnPropertyDescriptor(globalThis, key)?.enumerable };
    },
  });
  return proxy;
}

/** Its listeners, and whatever is written to it, stay in the session. */
export function processOf(scope: Scope, getBuiltinModule: Call): NodeJS.Process {
  let stdin: PassThrough | undefined;
  const own = {
    getBuiltinModule,
    get env() {
      return process.env;
    },
    set env(given) {
      process.env = given;
    },
    get argv() {
      return scope.argv;
    },
    set argv(given) {
      scope.argv = given;
    },
    get stdin() {
      stdin ??= new PassThrough().on("newListener", (event) => {
        if (event === "data" || event === "readable") scope.witness?.beforeSharedChange("reads process.stdin");
      });
      return stdin;
    },
  };
  const proxy = overlay(process, own, own);
  for (const name of LISTENER_METHODS) {
    Reflect.set(own, name, (...args: unknown[]) => {
      const result = Reflect.get(scope.listeners, name).apply(scope.listeners, args);
      return result === scope.listeners ? proxy : result;
    });
  }
  return proxy;
}
