// Sees to the end of the child's task.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Child } from "./child.ts";

export function ending(_pi: ExtensionAPI, _child: Child): void {}
