// Draws a child's messages with the components that Pi draws its own with.

import * as pi from "@earendil-works/pi-coding-agent";
import type { Component, TUI } from "@earendil-works/pi-tui";
import type { Message, Position, Role, ToolUse } from "../../wire.ts";
import { drawMarkdown } from "../answer.ts";
import { drawCall, drawResult } from "../draw.ts";
import { plural } from "../format.ts";
import type { Pen } from "../layout.ts";

type Renderers = NonNullable<ConstructorParameters<typeof pi.ToolExecutionComponent>[4]>;
type PiMessage = NonNullable<ConstructorParameters<typeof pi.AssistantMessageComponent>[0]>;
type Assistant = Extract<Role, { type: "assistant" }>;

/** How much of a tool's output is drawn. */
export type Detail = "collapsed" | "expanded";

export interface Setting {
  tui: TUI;
  /** The child's folder, against which Pi shortens paths. */
  cwd: string;
}

const BUILT_IN_TOOLS = new Map<string, (cwd: string) => Renderers>([
  ["bash", pi.createBashToolDefinition],
  ["edit", pi.createEditToolDefinition],
  ["find", pi.createFindToolDefinition],
  ["grep", pi.createGrepToolDefinition],
  ["ls", pi.createLsToolDefinition],
  ["powershell", pi.createPowerShellToolDefinition],
  ["read", pi.createReadToolDefinition],
  ["write", pi.createWriteToolDefinition],
]);
const OUR_TOOLS = ["subagent", "subagent_control", "subagent_models", "workflow", "subagent_workflow"];
const CUT = "Part of this message is too long to show here. `pi-subagent-host show --transcript` prints all of it.";

/** A message with the results of its tool calls, which Pi draws inside each call. */
export class Block {
  readonly #messages: Message[];
  #drawn?: { width: number; detail: Detail; lines: string[] };

  private constructor(messages: Message[]) {
    this.#messages = messages;
  }

  /** Blocks of `earlier` that have not changed are used again, with their lines. */
  static group(messages: Message[], earlier: Block[]): Block[] {
    const groups: Message[][] = [];
    for (const message of messages) {
      const group = groups.at(-1);
      if (group && callsOf(group[0]).some((call) => answers(message, call))) group.push(message);
      else groups.push([message]);
    }
    const known = new Map(earlier.map((block) => [block.#messages[0], block]));
    return groups.map((group) => {
      const block = known.get(group[0]);
      return block && block.#messages.length === group.length ? block : new Block(group);
    });
  }

  get position(): Position {
    return this.#messages[0].position;
  }

  get next(): Position {
    return this.#messages[this.#messages.length - 1].next;
  }

  /** How much of the conversation lies before it, from 0 to 1. */
  get share(): number {
    return this.#messages[0].share;
  }

  lines(pen: Pen, setting: Setting, detail: Detail): string[] {
    if (this.#drawn?.width !== pen.width || this.#drawn.detail !== detail) {
      const cut = this.#messages.some(({ isCut }) => isCut) ? pen.wrapped("warning", CUT) : [];
      this.#drawn = { width: pen.width, detail, lines: [...this.#draw(pen, setting, detail), ...cut] };
    }
    return this.#drawn.lines;
  }

  #draw(pen: Pen, setting: Setting, detail: Detail): string[] {
    const [message, ...results] = this.#messages;
    const { role, text } = message;
    const tool = (call: ToolUse, result?: Message) =>
      pen.component(() => toolComponent(call, result, setting, detail), `${call.name}\n${result?.text ?? ""}`);
    switch (role.type) {
      case "user":
        return ["", ...pen.component(() => new pi.UserMessageComponent(text), text)];
      case "note":
        return ["", pen.line(["customMessageLabel", `[${role.title}]`]), ...drawMarkdown(pen, text)];
      case "toolResult":
        // The rest of a long result, or one whose call is out of reach. No built-in renderer could do without the call.
        return tool({ id: role.callId, name: `${role.tool} (continued)`, arguments: {} }, message);
      case "assistant": {
        const resultOf = (call: ToolUse) => results.find((result) => answers(result, call));
        return [...drawAssistant(pen, text, role), ...role.calls.flatMap((call) => tool(call, resultOf(call)))];
      }
    }
  }
}

const callsOf = ({ role }: Message): ToolUse[] => (role.type === "assistant" ? role.calls : []);

const answers = ({ role, position }: Message, call: ToolUse): boolean =>
  role.type === "toolResult" && role.callId === call.id && position.part === 0;

export function drawAssistant(pen: Pen, text: string, { thinking = "", stopReason, error }: Partial<Assistant> = {}) {
  const content = [
    { type: "thinking", thinking },
    { type: "text", text },
  ];
  const message = { role: "assistant", content, stopReason, errorMessage: error ?? undefined } as PiMessage;
  return pen.component(() => new pi.AssistantMessageComponent(message), text);
}

/** Never marked as started or complete: that would start a timer, or read the user's files for a preview. */
function toolComponent(call: ToolUse, result: Message | undefined, { tui, cwd }: Setting, detail: Detail): Component {
  const renderers = renderersOf(call.name, cwd);
  const component = new pi.ToolExecutionComponent(call.name, call.id, call.arguments ?? {}, {}, renderers, tui, cwd);
  component.setExpanded(detail === "expanded");
  if (result?.role.type === "toolResult") {
    const { images, details, isError } = result.role;
    const text = [result.text, images && `[${plural(images, "image")}]`].filter(Boolean).join("\n");
    component.updateResult({ content: [{ type: "text", text }], details, isError });
  }
  return component;
}

function renderersOf(name: string, cwd: string): Renderers {
  if (!OUR_TOOLS.includes(name)) return BUILT_IN_TOOLS.get(name)?.(cwd) ?? {};
  return {
    renderCall: (args, theme, { expanded }) => drawCall(name, args, theme, expanded),
    renderResult: (result, options, theme, { isError }) => drawResult(result, options, theme, isError),
  };
}
