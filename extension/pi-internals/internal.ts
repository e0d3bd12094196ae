// This folder holds every use of something that Pi neither documents nor exports, since any release may take it away.
//
// Each use is an `Internal` with a probe. A feature calls `need` before it relies on one, so none fails in silence.
// `doctor` runs the probes that all.ts lists, and tests/pi/internals.test.mjs breaks each of them.
// The binary carries this folder, so it may import only Pi's and Node's modules, and types.

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";

/** What `doctor` is told of an internal that this Pi lacks. src/events/event.rs reads it. */
export interface Lack {
  /** Completes "This Pi has changed ...". */
  name: string;
  /** A feature that protects the user refuses the call. One that only saves time is turned off. */
  without: { refuses: string } | { turnsOff: string };
}

export interface Internal extends Lack {
  /** Tries it on a live session. It is lacking if the result is falsy, or if this throws. */
  probe(ctx: ExtensionContext, pi: ExtensionAPI): unknown;
}

/** Throws the refusal that a person or a model gets. Where only time is saved, the host goes on without. */
export function need({ name }: Internal, isPresent: unknown): asserts isPresent {
  if (!isPresent) throw new Error(`This Pi has changed ${name}. Update pi-subagent-host, or run its \`doctor\`.`);
}

export async function isPresent(internal: Internal, ctx: ExtensionContext, pi: ExtensionAPI): Promise<boolean> {
  try {
    return Boolean(await internal.probe(ctx, pi));
  } catch {
    return false;
  }
}

export const areFunctions = (...values: unknown[]): boolean => values.every((value) => typeof value === "function");
