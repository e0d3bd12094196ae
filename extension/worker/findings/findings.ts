// Tells the host which of a session's extensions cannot be kept apart, and refuses a session that loads one.

import { versionOfExtension } from "../modules/packages.ts";
import { newPatches } from "./patches.ts";
import { newStrays } from "./strays.ts";
import type { Suspects } from "./suspects.ts";

export interface Finding {
  extension: string;
  version: string;
}

/** What the host says of findings with a session. */
export interface Precedents {
  findings?: Finding[];
  despiteFindings?: boolean;
}

/** Those of this worker, which the host cannot yet have told a session that is opening. */
const noticed: (Finding & { reason: string })[] = [];

export class Findings {
  readonly #precedents: Precedents;
  readonly #suspects: Suspects;
  readonly #send: (message: object) => void;
  #refusal: Error | undefined;
  #hasTask = false;

  constructor(precedents: Precedents, suspects: Suspects, send: (message: object) => void) {
    this.#precedents = precedents;
    this.#suspects = suspects;
    this.#send = send;
  }

  /** Throws if the child is to have a process of its own. */
  check(): void {
    const { findings = [], despiteFindings } = this.#precedents;
    if (despiteFindings) return;
    if (this.#refusal) throw this.#refusal;
    const known = [...noticed, ...findings].find(
      ({ extension, version }) => this.#suspects.has(extension) && versionOfExtension(extension) === version,
    );
    if (known) throw new Error(`${known.extension} ${"reason" in known ? known.reason : "cannot share a process"}`);
  }

  /** From here on the child finishes where it is. */
  begin(): void {
    this.check();
    this.#hasTask = true;
  }

  beforeSharedChange(reason: string): void {
    this.note(reason);
    if (!this.#hasTask) this.check();
    this.#spend();
  }

  /** `suspect` is the extension that has just run, if no other can have. */
  lookForPatches(suspect?: string): void {
    if (this.#suspects.isEmpty) return;
    for (const { reason, traces } of [...newPatches(), ...newStrays()]) {
      const extension = this.#suspects.withCode(traces) ?? suspect;
      if (!extension) continue;
      this.note(reason, extension);
      this.#spend();
    }
  }

  note(reason: string, extension = this.#suspects.running()): void {
    if (!extension) return;
    this.#refusal ??= new Error(`${extension} ${reason}`);
    const version = versionOfExtension(extension);
    if (noticed.some((known) => known.extension === extension && known.version === version)) return;
    noticed.push({ extension, version, reason });
    this.#send({ type: "cannot_share", extension, version, reason });
  }

  /** A user who shares despite findings would otherwise get a new worker for each child. */
  #spend(): void {
    if (!this.#precedents.despiteFindings) this.#send({ type: "worker_spent" });
  }
}
