// A session's dialogs, asked over its own connection as Pi's RPC mode asks them.

import { randomUUID } from "node:crypto";
import type { ExtensionUIContext, ExtensionUIDialogOptions } from "@earendil-works/pi-coding-agent";

export interface DialogAnswer {
  id: string;
  value?: string;
  confirmed?: boolean;
}

export class Dialogs {
  readonly #send: (request: object) => void;
  readonly #waiting = new Map<string, (answer?: DialogAnswer) => void>();
  /** The host takes no questions from a session that is starting or closing. Those count as cancelled. */
  #areHeard = false;

  constructor(send: (request: object) => void) {
    this.#send = send;
  }

  /** All but questions and notices goes to the worker's own UI, which the host ignores as it does any child's. */
  over(workers: ExtensionUIContext): ExtensionUIContext {
    return {
      ...workers,
      notify: (message, notifyType) =>
        this.#send({ type: "extension_ui_request", id: randomUUID(), method: "notify", message, notifyType }),
      select: async (title, options, limits) => (await this.#ask({ method: "select", title, options }, limits))?.value,
      confirm: async (title, message, limits) =>
        (await this.#ask({ method: "confirm", title, message }, limits))?.confirmed ?? false,
      input: async (title, placeholder, limits) =>
        (await this.#ask({ method: "input", title, placeholder }, limits))?.value,
      editor: async (title, prefill) => (await this.#ask({ method: "editor", title, prefill }))?.value,
    };
  }

  begin(): void {
    this.#areHeard = true;
  }

  answer(answer: DialogAnswer): void {
    this.#waiting.get(answer.id)?.(answer);
  }

  end(): void {
    this.#areHeard = false;
    for (const settle of this.#waiting.values()) settle();
  }

  async #ask(request: object, { signal, timeout }: ExtensionUIDialogOptions = {}): Promise<DialogAnswer | undefined> {
    if (!this.#areHeard || signal?.aborted) return undefined;
    const id = randomUUID();
    const { promise, resolve } = Promise.withResolvers<DialogAnswer | undefined>();
    const cancel = (): void => resolve(undefined);
    const timer = timeout ? setTimeout(cancel, timeout) : undefined;
    signal?.addEventListener("abort", cancel);
    this.#waiting.set(id, resolve);
    this.#send({ type: "extension_ui_request", id, ...request, timeout });
    return promise.finally(() => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", cancel);
      this.#waiting.delete(id);
    });
  }
}
