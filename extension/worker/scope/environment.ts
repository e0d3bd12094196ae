// A session's own variables, command line and working folder.

import fs from "node:fs";
import os from "node:os";
import { resolve } from "node:path";
import { parseEnv } from "node:util";
import { scopes, type Variables } from "./scope.ts";
import { wrap } from "./wrap.ts";

const IS_WINDOWS = process.platform === "win32";
/** Node or Pi applies these to the whole process. */
const PROCESS_WIDE = /^(TZ|NODE_TLS_REJECT_UNAUTHORIZED|(HTTPS?|NO)_PROXY)$/i;
const HOME = IS_WINDOWS ? "USERPROFILE" : "HOME";
const TEMPORARY = IS_WINDOWS ? ["TEMP", "TMP"] : ["TMPDIR", "TMP", "TEMP"];

const workersVariables = process.env;
const variables = (): Variables => scopes.getStore()?.env ?? workersVariables;

/** Pi's start adds to the environment, so a session begins with the worker's. */
export function variablesWith(given: Variables): Variables {
  const { UV_THREADPOOL_SIZE: _, ...inherited } = workersVariables;
  for (const [name, value] of Object.entries(given)) inherited[spelled(name, inherited)] = value;
  return inherited;
}

function spelled(name: string, among = variables()): string {
  if (!IS_WINDOWS) return name;
  return Object.keys(among).find((known) => known.toUpperCase() === name.toUpperCase()) ?? name;
}

function change(key: string | symbol, value: string | undefined): true {
  const name = spelled(String(key));
  if (PROCESS_WIDE.test(name) && variables()[name] !== value) {
    scopes.getStore()?.witness?.beforeSharedChange(`sets ${name}, which holds for a whole process`);
  }
  if (value === undefined) delete variables()[name];
  else variables()[name] = value;
  return true;
}

/** One object for all sessions, since a library may keep it. */
const env = new Proxy<Variables>(
  {},
  {
    get: (_, key) => Reflect.get(variables(), typeof key === "string" ? spelled(key) : key),
    has: (_, key) => typeof key === "string" && spelled(key) in variables(),
    set: (_, key, value) => change(key, String(value)),
    defineProperty: (_, key, { value }) => change(key, String(value)),
    deleteProperty: (_, key) => change(key, undefined),
    ownKeys: () => Object.keys(variables()),
    getOwnPropertyDescriptor: (_, key) => Object.getOwnPropertyDescriptor(variables(), spelled(String(key))),
  },
);

function replaceVariables(given: Variables): void {
  const wanted = { ...given };
  for (const name of Object.keys({ ...env, ...wanted })) change(name, wanted[name]);
}

/** A library that wraps `cwd`, as graceful-fs does, would remember one session's folder for all. So that is ignored. */
function pin(name: string, value: unknown): void {
  Object.defineProperty(process, name, { get: () => value, set() {} });
}

export function scopeEnvironment(): void {
  const { argv, cwd, chdir } = process;
  Object.defineProperty(process, "env", { get: () => env, set: replaceVariables });
  Object.defineProperty(process, "argv", {
    get: () => scopes.getStore()?.argv ?? argv,
    set: (given) => Object.assign(scopes.getStore() ?? {}, { argv: given }),
  });
  pin("cwd", () => scopes.getStore()?.cwd ?? cwd());
  pin("chdir", (folder: string) => {
    const scope = scopes.getStore();
    if (!scope) return chdir(folder);
    // It throws for what is not a folder.
    fs.opendirSync(folder).closeSync();
    scope.cwd = fs.realpathSync(resolve(folder));
  });

  wrap(process, "loadEnvFile", (_original, [file = ".env"]) => {
    for (const [name, value] of Object.entries(parseEnv(fs.readFileSync(file, "utf8")))) env[name] ??= value;
  });
  wrap(os, "homedir", (original) => env[HOME] || original());
  wrap(os, "tmpdir", (original) => {
    const folder = TEMPORARY.map((name) => env[name]).find(Boolean);
    return folder ? resolve(folder) : original();
  });
}
