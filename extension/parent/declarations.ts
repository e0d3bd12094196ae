// Asks the binary what the user's own files change in the tool declarations.

import { execFile } from "node:child_process";
import { promisify } from "node:util";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Declarations } from "../wire.ts";
import { hostCommand } from "./binary.ts";
import { outline } from "./parent.ts";

const PATIENCE_MS = 10_000;

/** With no binary or a broken config there is no answer. The tools stay as they are, so that a call can explain. */
export async function askDeclarations(pi: ExtensionAPI, ctx: ExtensionContext): Promise<Declarations | undefined> {
  try {
    const parent = JSON.stringify(outline(pi, ctx));
    const { program, options } = hostCommand();
    const asked = promisify(execFile)(program, ["declarations"], { ...options, timeout: PATIENCE_MS });
    asked.child.stdin?.on("error", () => {}).end(parent);
    return JSON.parse((await asked).stdout.trimEnd().split("\n").at(-1) ?? "");
  } catch {}
}
