// Carries other extensions' requests to the host, and the host's news of children to them.

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { JsonValue, Milestone } from "../wire.ts";
import { isBusTaken } from "./bus.ts";
import { callerOf } from "./caller.ts";
import type { Host } from "./host.ts";

interface Subject {
  id: string;
  type?: string;
  description?: string;
}

export class Envoy {
  readonly #pi: ExtensionAPI;
  readonly #ctx: ExtensionContext;
  readonly #host: Host;
  /** The children that a listener knows of and that have not ended. A spawned one goes by its caller's words. */
  readonly #unfinished = new Map<string, Subject>();
  /** Events wait for this, since a caller cannot know its child's events before it has the id. */
  #spawned: Promise<unknown> = Promise.resolve();

  constructor(pi: ExtensionAPI, ctx: ExtensionContext, host: Host) {
    this.#pi = pi;
    this.#ctx = ctx;
    this.#host = host;
  }

  spawn(request: Record<string, unknown>): Promise<{ id: string }> {
    const spawning = this.#start(request);
    const heard = spawning.then(() => new Promise((resolve) => setImmediate(resolve)));
    this.#spawned = Promise.allSettled([this.#spawned, heard]);
    return spawning;
  }

  async #start({ type, prompt, options }: Record<string, unknown>): Promise<{ id: string }> {
    const { signal, ...plain } = Object(options);
    const spawn = Object({ type, prompt, options: plain });
    const id = await this.#host.request({ method: "spawn", spawn, caller: await callerOf(this.#pi, this.#ctx) });
    this.#unfinished.set(id, { id, type: spawn.type, description: plain.description });
    const stop = (): void => this.#host.tell({ method: "stop", run: id });
    if (signal?.aborted) stop();
    signal?.addEventListener?.("abort", stop, { once: true });
    return { id };
  }

  async stop(run: string): Promise<void> {
    await this.#host.request({ method: "stop", run });
  }

  async announce(milestone: Milestone, data: JsonValue): Promise<void> {
    await this.#spawned;
    const told: Subject = Object(data);
    const known = this.#unfinished.get(told.id);
    const subject = {
      id: told.id,
      type: known?.type ?? told.type,
      description: known?.description ?? told.description,
    };
    if (milestone === "completed" || milestone === "failed") this.#unfinished.delete(told.id);
    else this.#unfinished.set(told.id, subject);
    if (!isBusTaken()) this.#pi.events.emit(`subagents:${milestone}`, { ...told, ...subject });
  }

  /** A listener would otherwise wait for ever. */
  async announceLoss(): Promise<void> {
    const error = "pi-subagent-host ended before the child did.";
    await Promise.all(
      [...this.#unfinished.keys()].map((id) => this.announce("failed", { id, status: "error", error })),
    );
  }
}
