// Opens what the host sends as prompts: tasks with their assignments, and orders. src/pi/helper.rs writes them.

import type { ExtensionAPI, ExtensionContext, InputEventResult } from "@earendil-works/pi-coding-agent";
import type { Assignment } from "../wire.ts";
import type { AssignmentStep, Child, OrderHandler, Verdict } from "./child.ts";

const SEAL = "\u2063";
const ORDER = `${SEAL}!`;
export const REPORT_ENTRY = "pi-subagent-host";
/** The `customType` of the entry that src/child/fork.rs puts in a fork's session. */
export const FORK_MARKER = "pi-subagent-host-fork";

interface Head {
  assignment?: Assignment;
  isFromPerson?: boolean;
}

export async function runSteps(
  steps: AssignmentStep[],
  assignment: Assignment,
  ctx: ExtensionContext,
): Promise<Verdict> {
  for (const step of steps) {
    if ((await step(assignment, ctx)) === "refuse") return "refuse";
  }
}

export function openEnvelopes(pi: ExtensionAPI): Child {
  const steps: AssignmentStep[] = [];
  const listeners: (() => void)[] = [];
  const handlers = new Map<string, OrderHandler<never>>();
  let assignment: Assignment | undefined;

  const report: Child["report"] = (data) => pi.appendEntry(REPORT_ENTRY, data);

  async function obey(text: string, ctx: ExtensionContext): Promise<InputEventResult> {
    const [name, details]: [string, never] = JSON.parse(text.slice(ORDER.length));
    const handler = handlers.get(name);
    if (!handler) throw new Error(`The helper has no order named ${name}.`);
    await handler(details, ctx);
    return { action: "handled" };
  }

  async function unwrap(text: string, ctx: ExtensionContext): Promise<InputEventResult> {
    const headEnd = text.indexOf("\n");
    const { assignment: enclosed, isFromPerson }: Head = JSON.parse(text.slice(SEAL.length, headEnd));
    if (isFromPerson) for (const listener of listeners) listener();
    if (enclosed) {
      assignment = enclosed;
      if ((await runSteps(steps, enclosed, ctx)) === "refuse") return { action: "handled" };
    }
    const task = text.slice(headEnd + 1, -SEAL.length);
    const template = enclosed?.expandsTemplate ? /^\/([^\s/]+)(?:\s|$)/.exec(task)?.[1] : undefined;
    if (template) {
      if (pi.getCommands().some(({ name, source }) => name === template && source !== "extension")) {
        return { action: "transform", text: task };
      }
      report({ note: `the child has no prompt template /${template}, so it got the task as typed.` });
    }
    // A leading slash would name a template or a skill. The seal stays on until Pi has looked.
    return { action: "transform", text: task.startsWith("/") ? SEAL + task : task };
  }

  pi.on("input", async ({ text, source }, ctx) => {
    if (source === "extension" || !text.startsWith(SEAL)) return { action: "continue" };
    // Pi carries on after a handler that throws, and would send the envelope to the model.
    try {
      return await (text.startsWith(ORDER) ? obey(text, ctx) : unwrap(text, ctx));
    } catch (error) {
      report({ failure: error instanceof Error ? error.message : String(error) });
      return { action: "handled" };
    }
  });

  pi.on("message_end", ({ message }) => {
    if (message.role !== "user" || typeof message.content === "string") return;
    const [first, ...rest] = message.content;
    if (first?.type !== "text" || !first.text.startsWith(`${SEAL}/`)) return;
    return { message: { ...message, content: [{ ...first, text: first.text.slice(SEAL.length) }, ...rest] } };
  });

  return {
    get assignment() {
      return assignment;
    },
    onAssignment: (step) => void steps.push(step),
    onPersonsMessage: (listener) => void listeners.push(listener),
    onOrder: (name, handler) => void handlers.set(name, handler),
    report,
  };
}
