// The tool through which a child submits an answer that must match a schema.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { TSchema } from "typebox";
import type { Child } from "./child.ts";

const STRUCTURED_TOOL = "structured_output";

export function structured(pi: ExtensionAPI, child: Child): void {
  child.onAssignment(({ outputSchema }) => {
    if (!outputSchema) return;
    pi.registerTool({
      name: STRUCTURED_TOOL,
      label: "Structured output",
      description: "Submit your final answer. Call it once, last.",
      parameters: outputSchema as TSchema,
      execute: async (_id, value) => ({
        content: [{ type: "text", text: "Submitted." }],
        details: { submitted: JSON.stringify(value) },
        terminate: true,
      }),
    });
  });
}
