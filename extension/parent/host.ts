// A session's host: started by the first request, and again by the first one after it has ended.

import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Replies, Request } from "../wire.ts";
import { extensionVersion } from "./binary.ts";
import { Connection, type News, type RequestOptions } from "./connection.ts";
import { parkedHosts } from "./reload.ts";

/** What the courier knew of the parent before a reload. */
interface Memory {
  mayWake: boolean;
}

interface Parked extends Memory {
  connection: Connection;
  missed: News[];
}

export class Host {
  readonly #sessionId: string;
  readonly #args: string[];
  readonly #onNews: (news: News) => void;
  #connection?: Connection;

  constructor(ctx: ExtensionContext, onNews: (news: News) => void) {
    this.#sessionId = ctx.sessionManager.getSessionId();
    this.#args = [`--session=${this.#sessionId}`, ...(ctx.mode === "tui" ? ["--live"] : [])];
    this.#onNews = onNews;
  }

  get isRunning(): boolean {
    return this.#connection?.isOpen ?? false;
  }

  async request<R extends Request>(request: R, options: RequestOptions = {}): Promise<Replies[R["method"]]> {
    if (!this.#connection?.isOpen) this.#connection = new Connection(this.#args);
    this.#connection.onNews = this.#onNews;
    return (await this.#connection.request(request, options)) as Replies[R["method"]];
  }

  /** For what matters only to a host that is running, and whose failure is nobody's concern. */
  tell(request: Request): void {
    if (this.isRunning) this.request(request).catch(() => {});
  }

  /** Leaves the host and its runs to the extension that a reload is about to load. */
  park(memory: Memory): void {
    if (!this.#connection?.isOpen) return;
    const parked: Parked = { ...memory, connection: this.#connection, missed: [] };
    parked.connection.onNews = (news) => void (news.type === "live" || parked.missed.push(news));
    parkedHosts().set(this.#sessionId, parked);
    this.#connection = undefined;
  }

  /** A host of another version speaks another wire format, so it is closed as at a quit. */
  async unpark(): Promise<Memory | undefined> {
    const parked = parkedHosts().get(this.#sessionId) as Parked | undefined;
    parkedHosts().delete(this.#sessionId);
    if (parked?.connection.version !== extensionVersion()) return void (await parked?.connection.close());
    this.#connection = parked.connection;
    this.#connection.onNews = this.#onNews;
    for (const news of parked.missed) this.#onNews(news);
    return parked;
  }

  async close(): Promise<void> {
    await this.#connection?.close();
  }
}
