// What the helper gives each of its features.

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Assignment } from "../wire.ts";

/** A step that returns "refuse" keeps the task from starting. It should have reported why. */
// biome-ignore lint/suspicious/noConfusingVoidType: most steps return nothing
export type Verdict = "refuse" | void;

export type AssignmentStep = (assignment: Assignment, ctx: ExtensionContext) => Verdict | Promise<Verdict>;

export type OrderHandler<Details> = (details: Details, ctx: ExtensionContext) => void | Promise<void>;

/** One session of a child, and its line to the host. */
export interface Child {
  /** What the host asked for with the current task. Absent until the first task arrives. */
  readonly assignment: Assignment | undefined;
  /** Runs before each task, in the order of registration. A step that throws fails the task. */
  onAssignment(step: AssignmentStep): void;
  /** Runs when a person steers the child, before Pi has the message. */
  onPersonsMessage(listener: () => void): void;
  /** Handles `helper::order(name, details)`. Pi answers the host's command when the handler has finished. */
  onOrder<Details>(name: string, handler: OrderHandler<Details>): void;
  /** Sends the host a `HelperReport`. It is also saved in the session file, but the model never sees it. */
  report(report: Record<string, unknown>): void;
}

/** Called once for each session. One process can host many, so all state belongs inside the call. */
export type Feature = (pi: ExtensionAPI, child: Child) => void;
