// Repeats a request while its answer is on screen.

const PAUSE_MS = 300;
/** After a slow answer the pause is this many times as long, so that a long listing cannot keep the host busy. */
const REST = 5;

/** Only drawing schedules the next poll, so a screen that Pi has taken away without a word stops asking. */
export class Poller {
  readonly #work: () => Promise<void>;
  #timer?: NodeJS.Timeout;
  #pauseMs = 0;

  /** `work` must not reject. */
  constructor(work: () => Promise<void>) {
    this.#work = work;
  }

  schedule(): void {
    this.#timer ??= setTimeout(() => this.#poll(), this.#pauseMs).unref();
  }

  stop(): void {
    clearTimeout(this.#timer);
  }

  async #poll(): Promise<void> {
    const started = performance.now();
    await this.#work();
    this.#pauseMs = Math.max((performance.now() - started) * REST, PAUSE_MS);
    this.#timer = undefined;
  }
}
