// One host process, and the JSON lines to and from it.

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { MAX_LINE_BYTES, type Outbound, type Progress, type Request } from "../wire.ts";
import { extensionVersion, hostCommand } from "./binary.ts";

const STDERR_CHARS = 2000;
/** Well past the time that the host takes to end its children. They end with it in any case. */
const SHUTDOWN_PATIENCE_MS = 20_000;
/** A name and not a class, since a connection outlives a reload, which loads every class anew. */
export const HOST_LOST = "HostLost";
export const HOST_FROZEN = "HostFrozen";
const TICK_MS = 250;
const PING_AFTER_MS = 1000;
/** How long a host may answer nothing at all, not even a ping, before a request is given up. */
const SILENCE_MS = 30_000;
const SILENCE_AFTER_ABORT_MS = 4000;

export type News = Exclude<Outbound, { type: "reply" | "refusal" | "progress" | "staying" }> | { type: "died" };

export interface RequestOptions {
  signal?: AbortSignal;
  onProgress?(progress: Progress): void;
  /** Asked now and then, since Pi has no event for it. The host is told once it holds. */
  isSpokenTo?(): boolean;
  silenceMs?: number;
}

interface Pending extends RequestOptions {
  resolve(value: unknown): void;
  reject(error: Error): void;
}

/** A wrapper script may print to stdout too. */
function parse(line: string): Outbound | undefined {
  try {
    const message = JSON.parse(line);
    return typeof message.type === "string" ? message : undefined;
  } catch {}
}

export class Connection {
  readonly version = extensionVersion();
  isOpen = true;
  onNews: (news: News) => void = () => {};
  readonly #process: ChildProcessWithoutNullStreams;
  readonly #pending = new Map<number, Pending>();
  readonly #ended = Promise.withResolvers<void>();
  #lastId = 0;
  #stderr = "";
  #ticker?: NodeJS.Timeout;
  /** Counted in ticks, so that a machine's sleep or a busy Pi adds nothing. */
  #silentMs = 0;

  constructor(args: string[]) {
    const { program, options } = hostCommand();
    // Detached, it is out of reach of the terminal's signals, and can outlive this Pi for a kept run.
    this.#process = spawn(program, ["serve", "--extension-version", this.version, ...args], {
      ...options,
      detached: true,
    });
    // A write fails only when the host is gone, which `close` reports.
    this.#process.stdin.on("error", () => {});
    this.#process.on("error", (error) => this.#note(error.message));
    this.#process.stderr.setEncoding("utf8").on("data", (text: string) => this.#note(text));
    let unfinished = "";
    this.#process.stdout.setEncoding("utf8").on("data", (text: string) => {
      // Not readline, which also splits at U+2028.
      const lines = text.split("\n");
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop() ?? "";
      for (const line of lines) if (line) this.#receive(line);
    });
    this.#process.on("close", (code, signal) => this.#end(`ended (${signal ?? code})`));
  }

  #note(text: string): void {
    if (process.env.PI_SUBAGENT_LOG) process.stderr.write(text);
    this.#stderr = (this.#stderr + text).slice(-STDERR_CHARS);
  }

  #receive(line: string): void {
    const message = parse(line);
    this.#silentMs = 0;
    if (!message) this.#note(`${line}\n`);
    else if (message.type === "reply") this.#pending.get(message.id)?.resolve(message.value);
    else if (message.type === "refusal") this.#pending.get(message.id)?.reject(new Error(message.message));
    else if (message.type === "progress") this.#pending.get(message.id)?.onProgress?.(message.progress);
    else if (message.type === "staying") this.#letGo();
    else if (this.isOpen) this.onNews(message);
  }

  #letGo(): void {
    this.#end("stays for its kept runs");
    this.#process.stdout.destroy();
    this.#process.stderr.destroy();
    this.#process.unref();
  }

  #end(how: string): void {
    const wasOpen = this.isOpen;
    this.isOpen = false;
    const error = Object.assign(new Error(`pi-subagent-host ${how}. ${this.#stderr}`.trim()), { name: HOST_LOST });
    for (const { reject } of this.#pending.values()) reject(error);
    if (wasOpen) this.onNews({ type: "died" });
    this.#ended.resolve();
  }

  async request(request: Request, options: RequestOptions): Promise<unknown> {
    const id = ++this.#lastId;
    // JavaScript allows half of a surrogate pair, and UTF-8 does not.
    const line = JSON.stringify({ id, request }, (_key, value) =>
      typeof value === "string" ? value.toWellFormed() : value,
    );
    if (Buffer.byteLength(line) > MAX_LINE_BYTES) {
      throw new Error("The call is far past the limit of 8 MiB of text. Put the material in a file, and name that.");
    }
    const cancel = (): void => this.#say({ method: "cancel", id });
    try {
      return await new Promise((resolve, reject) => {
        this.#pending.set(id, { ...options, resolve, reject });
        this.#updateHoldOnPi();
        this.#process.stdin.write(`${line}\n`);
        if (options.signal?.aborted) cancel();
        options.signal?.addEventListener("abort", cancel);
      });
    } finally {
      options.signal?.removeEventListener("abort", cancel);
      this.#pending.delete(id);
      this.#updateHoldOnPi();
    }
  }

  /** Nobody waits for its reply. */
  #say(request: Request): void {
    if (this.isOpen) this.#process.stdin.write(`${JSON.stringify({ id: ++this.#lastId, request })}\n`);
  }

  #tick(): void {
    this.#silentMs += TICK_MS;
    if (this.#silentMs === PING_AFTER_MS) this.#say({ method: "ping" });
    for (const [id, pending] of this.#pending) {
      if (pending.isSpokenTo?.()) {
        pending.isSpokenTo = undefined;
        this.#say({ method: "spokenTo", id });
      }
      if (this.#silentMs < (pending.signal?.aborted ? SILENCE_AFTER_ABORT_MS : (pending.silenceMs ?? SILENCE_MS)))
        continue;
      this.#say({ method: "cancel", id });
      const cause = `pi-subagent-host (process ${this.#process.pid}) does not answer, so the call was given up.`;
      pending.reject(Object.assign(new Error(`${cause} If it stays so, end that process.`), { name: HOST_FROZEN }));
    }
  }

  /** A program that embeds Pi may end without a shutdown. An idle host must not hold it up. */
  #updateHoldOnPi(): void {
    if (this.#pending.size > 0) this.#ticker ??= setInterval(() => this.#tick(), TICK_MS).unref();
    else this.#ticker = void clearInterval(this.#ticker);
    const { stdin, stdout, stderr } = this.#process;
    for (const handle of [this.#process, ...([stdin, stdout, stderr] as Partial<Socket>[])]) {
      if (this.#pending.size > 0) handle.ref?.();
      else handle.unref?.();
    }
  }

  /** Resolves when no child is left but those of kept runs. The timer keeps Pi alive until then. */
  async close(): Promise<void> {
    this.isOpen = false;
    this.#process.stdin.end();
    const deadline = setTimeout(
      () => this.#process.kill("SIGKILL"),
      Math.max(SHUTDOWN_PATIENCE_MS - this.#silentMs, PING_AFTER_MS),
    );
    await this.#ended.promise;
    clearTimeout(deadline);
  }
}
