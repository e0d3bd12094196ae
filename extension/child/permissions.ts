// Tells @gotgenes/pi-permission-system which agent a child is. src/child/permission_rules.rs decides whether it may know.

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Child } from "./child.ts";

const ENTRY = "active_agent";
const AUTHOR = "pi-subagent-host";

function wasNamedByUs({ sessionManager }: ExtensionContext): boolean {
  return sessionManager
    .getEntries()
    .some((entry) => entry.type === "custom" && entry.customType === ENTRY && Object(entry.data).by === AUTHOR);
}

/** `isLoaded` says whether the package runs in this child. */
export function permissions(pi: ExtensionAPI, child: Child, isLoaded: () => boolean): void {
  const name = (agent: string): void => pi.appendEntry(ENTRY, { name: agent, by: AUTHOR });

  child.onAssignment((assignment, ctx) => {
    const rules = assignment.permissionRules;
    const { agent, tools = [] } = rules && "applied" in rules ? rules.applied : {};
    if (!isLoaded()) {
      const note = `No permission system is loaded to enforce the agent's rules, so it lacks: ${tools.join(", ")}`;
      if (tools.length > 0) child.report({ note });
    } else if (agent) {
      name(agent);
      assignment.tools.push(...tools);
      assignment.deniedTools = assignment.deniedTools.filter((tool) => !tools.includes(tool));
    } else {
      if (rules && "withheld" in rules) child.report({ note: rules.withheld });
      // The package keeps the last name that it has seen, so only another takes it back. This one has no file.
      if (wasNamedByUs(ctx)) name(`unnamed-${crypto.randomUUID()}`);
    }
  });
}
