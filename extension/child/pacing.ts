// Paces the child's requests to its provider.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Child } from "./child.ts";

export function pacing(_pi: ExtensionAPI, _child: Child): void {}
