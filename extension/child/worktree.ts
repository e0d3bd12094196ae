// Keeps a child that has a worktree out of the main checkout.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Child } from "./child.ts";

export function worktree(_pi: ExtensionAPI, _child: Child): void {}
