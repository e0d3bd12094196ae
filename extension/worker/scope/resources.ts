// What would end with a Pi of its own ends with the session: timers, servers, sockets, watchers and threads.

import fs from "node:fs";
import net, { Server, type Socket } from "node:net";
import timers from "node:timers";
import promises from "node:timers/promises";
import { promisify } from "node:util";
import threads from "node:worker_threads";
import { type Scope, scopes } from "./scope.ts";
import { watchingForStall } from "./stalls.ts";
import { type Call, wrap } from "./wrap.ts";

/** Who starts one of these starts it for one session, so a library's end with the session too. */
export function scopeResources(): void {
  wrap(globalThis, "setInterval", (original, args) => owned(original(...args), clearInterval));
  wrap(globalThis, "clearInterval", (original, [timer]) => {
    scopes.getStore()?.disown(timer);
    original(timer);
  });
  wrap(fs, "watch", (original, args) => owned(original(...args), (watcher: fs.FSWatcher) => watcher.close()));
  wrap(fs, "watchFile", (original, args) => {
    const watcher = original(...args);
    owned(args, () => fs.unwatchFile(args[0], args.at(-1)));
    return watcher;
  });
  wrap(Server.prototype, "listen", (original, args) => {
    const scope = scopes.getStore();
    const server: Server = original(...args);
    server.on("connection", (socket: Socket) => scope && ownSocket(scope, socket));
    return owned(server, () => server.close());
  });
}

function owned<Resource>(resource: Resource, end: (resource: Resource) => unknown): Resource {
  return scopes.getStore()?.own(resource, end) ?? resource;
}

/** `node:timers` for a session's extensions. A library's timeouts are left to run, since one may serve all sessions. */
export function timersOf(scope: Scope) {
  const starting =
    (start: Call, clear: Call, repeats = false): Call =>
    (callback, ...rest) => {
      if (typeof callback !== "function") return start(callback, ...rest);
      function fire(this: unknown, ...args: unknown[]): void {
        if (!repeats) scope.disown(timer);
        if (!scope.isClosed) watchingForStall(() => callback.apply(this, args));
      }
      const timer = scopes.run(scope, () => start(fire, ...rest));
      return scope.own(timer, clear);
    };
  const clearing = (clear: Call) => (timer: unknown) => {
    scope.disown(timer);
    clear(timer);
  };
  const waits = waitsOf(scope);
  return {
    setTimeout: Object.assign(starting(timers.setTimeout, timers.clearTimeout), {
      [promisify.custom]: waits.setTimeout,
    }),
    setImmediate: Object.assign(starting(timers.setImmediate, timers.clearImmediate), {
      [promisify.custom]: waits.setImmediate,
    }),
    setInterval: starting(timers.setInterval, timers.clearInterval, true),
    clearTimeout: clearing(timers.clearTimeout),
    clearImmediate: clearing(timers.clearImmediate),
    clearInterval: clearing(timers.clearInterval),
    promises: waits,
  };
}

/** `node:timers/promises`. After the close a wait never settles: a loop that caught its error would spin for ever. */
function waitsOf(scope: Scope) {
  async function untilClosed<Value>(wait: (signal: AbortSignal) => Promise<Value>, given?: AbortSignal) {
    const closing = scope.own(new AbortController(), (controller) => controller.abort());
    try {
      return await wait(given ? AbortSignal.any([given, closing.signal]) : closing.signal);
    } finally {
      scope.disown(closing);
      if (scope.isClosed) await new Promise(() => {});
    }
  }
  type Options = { signal?: AbortSignal; ref?: boolean };
  const setTimeout = (ms?: number, value?: unknown, options?: Options) =>
    untilClosed((signal) => promises.setTimeout(ms, value, { ...options, signal }), options?.signal);
  const setImmediate = (value?: unknown, options?: Options) =>
    untilClosed((signal) => promises.setImmediate(value, { ...options, signal }), options?.signal);
  async function* setInterval(ms?: number, value?: unknown, options?: Options) {
    for (;;) yield await setTimeout(ms, value, options);
  }
  const wait = (ms: number, options?: Options) => setTimeout(ms, undefined, options);
  return { setTimeout, setImmediate, setInterval, scheduler: { wait, yield: () => setImmediate() } };
}

function ownSocket(scope: Scope, socket: Socket): Socket {
  return scope.own(socket, () => socket.destroy()).on("close", () => scope.disown(socket));
}

/** A library's sockets are left open, since it may pool them. */
export function connectorsOf(scope: Scope): object {
  const connect: Call = (...args) => ownSocket(scope, Reflect.apply(net.connect, net, args));
  return { connect, createConnection: connect };
}

export function workerClassOf(scope: Scope): typeof threads.Worker {
  return class Worker extends threads.Worker {
    constructor(file: string | URL, options?: threads.WorkerOptions) {
      super(file, { ...options, env: options?.env ?? { ...scope.env } });
      scope.own(this, () => this.terminate()).on("exit", () => scope.disown(this));
    }
  };
}
