// Gives a compacted child its task again, word for word, since a summary may drop the one rule that mattered.

import type { ContextEvent, ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Child } from "./child.ts";
import { FORK_MARKER } from "./envelope.ts";

type Message = ContextEvent["messages"][number];

const OPENING = "What you were told before that summary, word for word and oldest first. It still holds.";

function textOf(message: Message): string[] {
  if (message.role !== "user") return [];
  const { content } = message;
  return [
    typeof content === "string" ? content : content.map((part) => (part.type === "text" ? part.text : "")).join(""),
  ];
}

/** A fork's copied history holds what somebody else was told. */
function toldToChild({ sessionManager }: ExtensionContext): Message[] {
  const branch = sessionManager.getBranch();
  const own = branch.slice(branch.findLastIndex((it) => it.type === "custom" && it.customType === FORK_MARKER) + 1);
  return own.flatMap((entry) => (entry.type === "message" && entry.message.role === "user" ? [entry.message] : []));
}

export function keepTask(pi: ExtensionAPI, child: Child): void {
  let hasReported = false;

  pi.on("context", ({ messages }, ctx) => {
    const summary = messages.findIndex(({ role }) => role === "compactionSummary");
    if (summary < 0) return;
    const present = new Set(messages.filter(({ role }) => role === "user").map(({ timestamp }) => timestamp));
    const lost = toldToChild(ctx).filter(({ timestamp }) => !present.has(timestamp));
    const texts = [...new Set(lost.flatMap(textOf))];
    // A character for each token is about a quarter of the window. More would bring the next compaction at once.
    let room = ctx.model?.contextWindow || Infinity;
    const fitting = new Set<string>();
    for (const text of [...texts.slice(0, 1), ...texts.slice(1).reverse()]) {
      if (text.length > room) continue;
      fitting.add(text);
      room -= text.length;
    }
    if (fitting.size < texts.length && !hasReported) {
      hasReported = true;
      child.report({
        note: "after a compaction the child had only a summary of its task, which is too long to keep whole.",
      });
    }
    if (fitting.size === 0) return;
    const content = [OPENING, ...texts.filter((text) => fitting.has(text))].join("\n\n");
    return { messages: messages.toSpliced(summary + 1, 0, { role: "user", content, timestamp: 0 }) };
  });
}
