// Shapes the child's system prompt.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Child } from "./child.ts";

export function prompt(pi: ExtensionAPI, child: Child): void {
  pi.on("before_agent_start", ({ systemPromptOptions: options }) => {
    const additions = [options.appendSystemPrompt, child.assignment?.systemPrompt];
    options.appendSystemPrompt = additions.filter(Boolean).join("\n\n");
  });
}
