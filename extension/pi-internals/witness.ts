// An extension whose flag has another name each time that this module is evaluated.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

const INSTANCE = crypto.randomUUID();

export default function witness(pi: ExtensionAPI): void {
  pi.registerFlag(INSTANCE, { type: "boolean" });
}
