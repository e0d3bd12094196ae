// What a session has to itself in a Pi of its own, and must still have in a worker.
//
// All work that a session sets off, however late, runs in its scope. The other files of this folder make Node consult it.

import { AsyncLocalStorage } from "node:async_hooks";
import { EventEmitter } from "node:events";

export type Variables = Record<string, string | undefined>;
export type Slots = Record<PropertyKey, unknown>;

export interface Surroundings {
  argv: string[];
  cwd: string;
  env: Variables;
  /** Goes in front of each command, and makes its processes this session's. See src/tree/. */
  commandPrefix: string[];
}

/** Is told what happens in a scope. Each text follows the name of an extension. */
export interface Witness {
  /** A Pi of its own would have ended. */
  end(cause: string, error?: unknown): void;
  /** Something is about to be done to the whole process. Throws if it can still be prevented. */
  beforeSharedChange(reason: string): void;
  /** The siblings have had to wait. */
  afterStall(reason: string): void;
  /** The worker should take no more sessions. */
  spend(): void;
}

/** The worker's own values of the globals that a session has written. */
export const workersGlobals: Slots = Object.create(null);

export const scopes = new AsyncLocalStorage<Scope | undefined>();

export class Scope implements Surroundings {
  argv: string[];
  cwd: string;
  env: Variables;
  readonly commandPrefix: string[];
  globals: Slots = Object.create(workersGlobals);
  /** What its extensions have asked of `process.on`. */
  readonly listeners = new EventEmitter().setMaxListeners(0);
  readonly fileCalls = new Set<object>();
  httpIdleTimeoutMs: number | undefined;
  /** Absent once it has closed. */
  witness: Witness | undefined;
  readonly #cleanUps = new Map<unknown, () => void>();

  constructor({ argv, cwd, env, commandPrefix }: Surroundings, witness: Witness) {
    this.argv = argv;
    this.cwd = cwd;
    this.env = env;
    this.commandPrefix = commandPrefix;
    this.witness = witness;
  }

  get isClosed(): boolean {
    return !this.witness;
  }

  /** Has `resource` end with the session, as it would with a process. */
  own<Resource>(resource: Resource, end: (resource: Resource) => unknown): Resource {
    if (this.isClosed) end(resource);
    else this.#cleanUps.set(resource, () => end(resource));
    return resource;
  }

  disown(resource: unknown): void {
    this.#cleanUps.delete(resource);
  }

  /** Lets go of all that is the session's, since a pooled socket keeps the scope in which it was made. */
  close(exitCode: number): void {
    this.witness = undefined;
    const exits = this.listeners.listeners("exit").map((listener) => () => listener(exitCode));
    for (const cleanUp of [...exits, ...this.#cleanUps.values()]) {
      try {
        cleanUp();
      } catch (error) {
        console.error(error);
      }
    }
    this.#cleanUps.clear();
    this.listeners.removeAllListeners();
    this.globals = Object.create(workersGlobals);
  }
}
