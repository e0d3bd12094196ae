// A read-only view of git, for a child with no shell.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Child } from "./child.ts";

export function gitView(_pi: ExtensionAPI, _child: Child): void {}
