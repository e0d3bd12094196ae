// Finds the extensions that are neither Pi's nor ours, without loading them.

import { existsSync, readFileSync } from "node:fs";
import { dirname, join, sep } from "node:path";
import { type DefaultPackageManager, getAgentDir, type parseArgs } from "@earendil-works/pi-coding-agent";

const PACKAGE = "pi-subagent-host";

export async function otherExtensions(
  packages: DefaultPackageManager,
  { extensions = [], noExtensions }: ReturnType<typeof parseArgs>,
): Promise<string[]> {
  const given = await packages.resolveExtensionSources(extensions, { temporary: true });
  const configured = noExtensions ? [] : (await packages.resolve(async () => "skip")).extensions;
  const paths = [...given.extensions, ...configured].filter(({ enabled }) => enabled).map(({ path }) => path);
  return paths.filter((path) => !path.startsWith("builtin:") && !isOurs(path));
}

function isOurs(path: string): boolean {
  if (path.startsWith(join(getAgentDir(), PACKAGE, "child-"))) return true;
  const manifest = join(dirname(path), "..", "package.json");
  const isEntry = path.endsWith(`${sep}${join("extension", "index.ts")}`) && existsSync(manifest);
  return isEntry && JSON.parse(readFileSync(manifest, "utf8")).name === PACKAGE;
}
