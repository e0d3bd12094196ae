// The host process: started by the first request, and again by the first one after it has ended.

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { dirname } from "node:path";
import { getAgentDir } from "@earendil-works/pi-coding-agent";
import { extensionVersion, findBinary } from "./binary.ts";
import { MAX_LINE_BYTES, type Outbound, type Progress, type Replies, type Request } from "./wire.ts";

const STDERR_CHARS = 2000;
/** Well past the time that the host takes to end its children. They end with it in any case. */
const SHUTDOWN_PATIENCE_MS = 10_000;

export type News = Exclude<Outbound, { type: "reply" | "refusal" | "progress" }> | { type: "died" };

interface Options {
  signal?: AbortSignal;
  onProgress?(progress: Progress): void;
}

interface Pending extends Options {
  resolve(value: unknown): void;
  reject(error: Error): void;
}

/** The host ended without answering. */
export class HostLost extends Error {}

export class Host {
  readonly #wantsLiveView: boolean;
  readonly #onNews: (news: News) => void;
  #connection?: Connection;

  constructor(wantsLiveView: boolean, onNews: (news: News) => void) {
    this.#wantsLiveView = wantsLiveView;
    this.#onNews = onNews;
  }

  get isRunning(): boolean {
    return this.#connection?.isOpen ?? false;
  }

  async request<R extends Request>(request: R, options: Options = {}): Promise<Replies[R["method"]]> {
    if (!this.#connection?.isOpen) this.#connection = new Connection(this.#wantsLiveView, this.#onNews);
    return (await this.#connection.request(request, options)) as Replies[R["method"]];
  }

  /** For what matters only to a host that is running, and whose failure is nobody's concern. */
  tell(request: Request): void {
    if (this.isRunning) this.request(request).catch(() => {});
  }

  /** Resolves when no child is left. */
  async close(): Promise<void> {
    await this.#connection?.close();
  }
}

class Connection {
  isOpen = true;
  readonly #process: ChildProcessWithoutNullStreams;
  readonly #pending = new Map<number, Pending>();
  readonly #ended: Promise<void>;
  #lastId = 0;
  #stderr = "";

  constructor(wantsLiveView: boolean, onNews: (news: News) => void) {
    const binary = findBinary();
    const args = ["serve", "--extension-version", extensionVersion(), ...(wantsLiveView ? ["--live"] : [])];
    this.#process = spawn(binary, args, {
      cwd: dirname(binary),
      env: { ...process.env, PI_CODING_AGENT_DIR: getAgentDir() },
      // Out of reach of the terminal's signals, so that the parent decides what stops. Windows would open a console.
      detached: process.platform !== "win32",
      windowsHide: true,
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
      for (const line of lines) this.#receive(JSON.parse(line), onNews);
    });
    this.#ended = new Promise((resolve) => {
      this.#process.on("close", (code, signal) => {
        const wasOpen = this.isOpen;
        this.isOpen = false;
        const error = new HostLost(`pi-subagent-host ended (${signal ?? code}). ${this.#stderr}`.trim());
        for (const { reject } of this.#pending.values()) reject(error);
        if (wasOpen) onNews({ type: "died" });
        resolve();
      });
    });
  }

  #note(text: string): void {
    if (process.env.PI_SUBAGENT_LOG) process.stderr.write(text);
    this.#stderr = (this.#stderr + text).slice(-STDERR_CHARS);
  }

  #receive(message: Outbound, onNews: (news: News) => void): void {
    if (message.type === "reply") this.#pending.get(message.id)?.resolve(message.value);
    else if (message.type === "refusal") this.#pending.get(message.id)?.reject(new Error(message.message));
    else if (message.type === "progress") this.#pending.get(message.id)?.onProgress?.(message.progress);
    else if (this.isOpen) onNews(message);
  }

  async request(request: Request, options: Options): Promise<unknown> {
    const id = ++this.#lastId;
    // JavaScript allows half of a surrogate pair, and UTF-8 does not.
    const line = JSON.stringify({ id, request }, (_key, value) =>
      typeof value === "string" ? value.toWellFormed() : value,
    );
    if (Buffer.byteLength(line) > MAX_LINE_BYTES) {
      throw new Error("The call is far past the limit of 8 MiB of text. Put the material in a file, and name that.");
    }
    const cancel = (): void => void (this.isOpen && this.request({ method: "cancel", id }, {}).catch(() => {}));
    try {
      return await new Promise((resolve, reject) => {
        this.#pending.set(id, { ...options, resolve, reject });
        this.#keepPiAlive(true);
        this.#process.stdin.write(`${line}\n`);
        if (options.signal?.aborted) cancel();
        options.signal?.addEventListener("abort", cancel);
      });
    } finally {
      options.signal?.removeEventListener("abort", cancel);
      this.#pending.delete(id);
      this.#keepPiAlive(this.#pending.size > 0 || !this.isOpen);
    }
  }

  /** A program that embeds Pi may end without a shutdown. An idle host must not hold it up. */
  #keepPiAlive(isNeeded: boolean): void {
    const { stdin, stdout, stderr } = this.#process;
    for (const handle of [this.#process, ...([stdin, stdout, stderr] as Partial<Socket>[])]) {
      if (isNeeded) handle.ref?.();
      else handle.unref?.();
    }
  }

  async close(): Promise<void> {
    this.isOpen = false;
    this.#process.stdin.end();
    const deadline = setTimeout(() => this.#process.kill("SIGKILL"), SHUTDOWN_PATIENCE_MS);
    await this.#ended;
    clearTimeout(deadline);
  }
}
