// The wording in which Pi rejects a tool's arguments.

import { validateToolArguments } from "@earendil-works/pi-ai";
import type { Internal } from "./internal.ts";

export const REJECTION_WORDING: Internal = {
  name: "how it words a rejected tool call",
  without: { turnsOff: "leaving a rejected answer out of the error that tells of it" },
  probe() {
    const tool = { name: "probe", description: "", parameters: { type: "object", required: ["wanted"] } };
    try {
      validateToolArguments(tool, { type: "toolCall", id: "", name: tool.name, arguments: { sent: true } });
    } catch (error) {
      const faults = faultsIn(String(error));
      return faults.includes("wanted") && !faults.includes("sent");
    }
  },
};

/** Pi follows the faults with all of the arguments. */
export const faultsIn = (rejection: string): string => rejection.split("\n\nReceived arguments:")[0];
