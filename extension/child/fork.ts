// Makes a fork's requests begin as its parent's last one did, so that the provider's cache holds.
//
// Pi records the prompt and the tools in system messages, and the copied conversation has the parent's. Before the
// task Pi adds one more, with all that is different in this child. That one is kept out of each request: what it
// says goes in front of the task, and the tools that it adds wait until the child needs them.

import { getCurrentSystemPrompt, getCurrentTools, type SystemMessage, type Tool } from "@earendil-works/pi-ai";
import {
  type AgentSession,
  type ExtensionAPI,
  estimateTokens,
  type SessionEntry,
} from "@earendil-works/pi-coding-agent";
import { sessionOf, setCacheKey, wrapRequests } from "../pi-internals/session.ts";
import type { Child } from "./child.ts";
import { FORK_MARKER } from "./envelope.ts";
import { STRUCTURED_TOOL } from "./tools.ts";

const INTRODUCTION = "You are now a subagent, forked from the conversation above. Do only the task that follows.";
/** Sections of the prompt that list tools. The briefing says which may be used. */
const TOOL_SECTIONS = ["tools", "rules"];

type Message = AgentSession["messages"][number];

/** What src/child/fork.rs writes after the copied entries. */
interface Marker {
  sourceId: string;
  /** Null in a fork of a child. */
  parentRequest: { model: string | null; systemPrompt: string | null } | null;
}

/** A place where the conversation passed from a parent to its fork. A fork of a fork has two. */
interface Seam {
  marker: Marker;
  /** Pi's account of what is different in the fork, and then the task. */
  opening: Message[];
}

const isSystem = (message: Message): message is SystemMessage => message.role === "system";
const isSame = (a: Message, b: Message): boolean => a.role === b.role && a.timestamp === b.timestamp;
const namesOf = (tools: { name: string }[]): string[] => tools.map(({ name }) => name);

const markerOf = (entry: SessionEntry): Marker | undefined =>
  entry.type === "custom" && entry.customType === FORK_MARKER ? (entry.data as Marker) : undefined;

/** No cache is left to keep after a compaction, or where a fork of a child has another prompt or other tools. */
function seamsOf({ sessionManager }: AgentSession): Seam[] {
  let seams: Seam[] = [];
  let opensForkOfChild = false;
  for (const entry of sessionManager.getBranch()) {
    const marker = markerOf(entry);
    const opening = seams.at(-1)?.opening;
    if (entry.type === "compaction") {
      seams = [];
    } else if (marker) {
      opensForkOfChild = !marker.parentRequest;
      if (marker.parentRequest) seams.push({ marker, opening: [] });
    } else if (entry.type === "message" && opensForkOfChild) {
      if (isSystem(entry.message)) seams = [];
      opensForkOfChild = entry.message.role !== "user";
    } else if (entry.type === "message" && opening?.at(-1)?.role !== "user") {
      opening?.push(entry.message);
    }
  }
  return seams;
}

function withBriefing(task: Message, paragraphs: string[]): Message {
  if (task.role !== "user") return task;
  const content = typeof task.content === "string" ? [{ type: "text" as const, text: task.content }] : task.content;
  return { ...task, content: [{ type: "text", text: `${paragraphs.join("\n\n")}\n\nTask:\n` }, ...content] };
}

function describeTools(usable: string[], withheld: Tool[]): string[] {
  const later = namesOf(withheld).filter((name) => name !== STRUCTURED_TOOL);
  const schema = withheld.find(({ name }) => name === STRUCTURED_TOOL)?.parameters;
  return [
    `Of the declared tools you may use: ${usable.join(", ") || "none"}. The others are blocked.`,
    later.length > 0 && `You also have ${later.join(", ")}. To have them declared, call one, or any blocked tool.`,
    schema &&
      `While ${STRUCTURED_TOOL} is not declared, make your last message nothing but its arguments, ` +
        `as JSON of this schema: ${JSON.stringify(schema)}`,
  ].filter((paragraph) => typeof paragraph === "string");
}

/** Where the child first needed a withheld tool: after a call that it could not make, or an answer sent back. */
function firstNeed(work: Message[], usable: string[], withheld: Tool[]): number | undefined {
  const submits = namesOf(withheld).includes(STRUCTURED_TOOL);
  const at = work.findIndex((message) =>
    message.role === "toolResult" ? !usable.includes(message.toolName) : submits && message.role === "user",
  );
  if (at < 0 || withheld.length === 0) return undefined;
  // Nothing may come between the results of one reply.
  const next = work.findIndex((message, index) => index >= at && message.role !== "toolResult");
  return next < 0 ? work.length : next;
}

/** Leaves `inherited` as it is, and tells the child with its task what its `own` system messages would have. */
function keepParentsOpening(inherited: Message[], own: SystemMessage[], [bareTask, ...work]: Message[]): Message[] {
  const declared = namesOf(getCurrentTools(inherited));
  const ownTools = getCurrentTools([...inherited, ...own]);
  const usable = declared.filter((name) => namesOf(ownTools).includes(name));
  const withheld = ownTools.filter(({ name }) => !declared.includes(name));
  const sections = own.flatMap((message) => Object.entries(message.sections ?? {}));
  const news = sections.flatMap(([name, text]) => (text && !TOOL_SECTIONS.includes(name) ? text : []));

  const task = withBriefing(bareTask, [INTRODUCTION, ...news, ...describeTools(usable, withheld)]);
  const need = firstNeed(work, usable, withheld);
  if (need !== undefined) work.splice(need, 0, { role: "system", content: "", toolsAdded: withheld, timestamp: 0 });
  return [...inherited, task, ...work];
}

/** As Pi sends a prompt that an extension has replaced: whole, at the head, with every tool. */
function withWholePrompt(messages: Message[], content: string): Message[] {
  const head: Message = { role: "system", content, toolsAdded: getCurrentTools(messages), timestamp: 0 };
  return [head, ...messages.filter((message) => !isSystem(message))];
}

function checkWindow(session: AgentSession): void {
  const { model, messages } = session;
  const estimated = messages.reduce((sum, message) => sum + estimateTokens(message), 0);
  const tokens = Math.max(estimated, session.getContextUsage()?.tokens ?? 0);
  if (!model || model.contextWindow <= 0 || tokens < model.contextWindow) return;
  throw new Error(
    `The conversation has about ${tokens} tokens, and does not fit the context window of ` +
      `${model.provider}/${model.id} (${model.contextWindow}). Choose a larger model, or delegate without \`fork\`.`,
  );
}

/** The JSON that a reply consists of, bare or in a code fence. */
function jsonOf(reply: Message): string | undefined {
  if (reply.role !== "assistant" || reply.stopReason !== "stop") return undefined;
  const text = reply.content.findLast((block) => block.type === "text")?.text ?? "";
  return /^(?:```(?:json)?\s*)?(\{.*\})(?:\s*```)?$/s.exec(text.trim())?.[1];
}

const isOnParentsModel = ({ marker }: Seam, { model }: AgentSession): boolean =>
  marker.parentRequest?.model === `${model?.provider}/${model?.id}`;

/** The messages of a request, and the parent's prompt if an extension had replaced the recorded one. */
function project(given: Message[], session: AgentSession): { messages: Message[]; wholePrompt?: string } {
  let messages = given;
  let wholePrompt: string | undefined;
  for (const [depth, seam] of seamsOf(session).entries()) {
    const task = seam.opening.at(-1);
    const taskAt = messages.findLastIndex((message) => task?.role === "user" && isSame(message, task));
    if (taskAt < 0) continue;
    const own = seam.opening.filter(isSystem);
    const inherited = messages.slice(0, taskAt).filter((message) => !own.some((it) => isSame(it, message)));
    if (!isOnParentsModel(seam, session) || !inherited.some(isSystem)) {
      messages = messages.with(taskAt, withBriefing(messages[taskAt], [INTRODUCTION]));
      continue;
    }
    const sent = seam.marker.parentRequest?.systemPrompt;
    if (depth === 0 && sent && sent !== getCurrentSystemPrompt(inherited)) wholePrompt = sent;
    messages = keepParentsOpening(inherited, own, messages.slice(taskAt));
  }
  return { messages, wholePrompt };
}

function followParent(session: AgentSession): void {
  wrapRequests(session, (transform) => async (given, signal) => {
    const { messages, wholePrompt } = project(given, session);
    const transformed = await transform(messages, signal);
    return wholePrompt ? withWholePrompt(transformed, wholePrompt) : transformed;
  });
}

export function fork(pi: ExtensionAPI, child: Child): void {
  let isFollowing = false;

  child.onAssignment((_assignment, ctx) => {
    const session = sessionOf(ctx);
    const last = session.sessionManager.getBranch().findLast((entry) => entry.type === "message" || markerOf(entry));
    if (last?.type !== "message") checkWindow(session);
    // A source that is a fork itself has the key of its own source.
    const first = session.sessionManager.getBranch().map(markerOf).find(Boolean);
    if (first) setCacheKey(session, first.sourceId);
    // Codex keeps its WebSockets under that key too, and a source that ends in this worker closes them all.
    if (first && !first.parentRequest) session.agent.transport = "sse";
    if (seamsOf(session).length === 0 || isFollowing) return;
    followParent(session);
    isFollowing = true;
  });

  pi.on("message_end", ({ message }) => {
    if (!isFollowing) return;
    const submission = child.assignment?.outputSchema && jsonOf(message);
    if (submission) child.report({ submission });
    // Pi would say that the tool does not exist, though the model can see it.
    if (message.role === "toolResult" && message.isError && !pi.getActiveTools().includes(message.toolName)) {
      const text = `The tool ${message.toolName} is not available for this task.`;
      return { message: { ...message, content: [{ type: "text", text }] } };
    }
  });
}
