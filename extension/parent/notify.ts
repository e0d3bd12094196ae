// The package's name, and the way to say something to the person in any mode.

import type { ExtensionContext } from "@earendil-works/pi-coding-agent";

export const NAME = "pi-subagent-host";

export function tell(ctx: ExtensionContext, message: string, level: "info" | "warning" | "error" = "info"): void {
  if (ctx.hasUI) ctx.ui.notify(message, level);
  else process.stderr.write(`${message}\n`);
}
