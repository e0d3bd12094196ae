// Says where a child comes from: in its session's header, and to a provider that bills by who asked.
// src/child/plan/provenance.rs sets the variables.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Child } from "./child.ts";

export function provenance(pi: ExtensionAPI, child: Child): void {
  /** A person's messages that are not in the conversation yet. */
  let queued = 0;
  let isAnsweringPerson = false;

  child.onPersonsMessage(() => queued++);

  child.onAssignment((_assignment, { sessionManager }) => {
    queued = process.env.PI_SUBAGENT_STARTED_BY === "model" ? 0 : 1;
    const header = sessionManager.getHeader();
    const isNew = !sessionManager.getEntries().some(({ type }) => type === "message");
    // Pi writes this very object when the task arrives. No flag or command sets it for a session at a given path.
    if (header && isNew) header.parentSession ??= process.env.PI_SUBAGENT_PARENT_FILE || undefined;
  });

  // Pi tells Copilot that a person wrote any message in the user's role, and each of those is a premium request.
  pi.on("before_provider_headers", ({ headers }, { model }) => {
    if (!isAnsweringPerson && model?.provider === "github-copilot") headers["X-Initiator"] = "agent";
  });

  pi.on("message_end", ({ message }) => {
    if (message.role === "assistant" && message.stopReason !== "error") isAnsweringPerson = false;
    if (message.role !== "user" || queued === 0) return;
    queued--;
    isAnsweringPerson = true;
  });
}
