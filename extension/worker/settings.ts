// A session's settings and trust. Pi takes a lock for each read of these files, which was the largest cost of opening
// a session. So a worker reads a file again only when it has changed.

import { statSync } from "node:fs";
import { join } from "node:path";
import {
  CONFIG_DIR_NAME,
  getAgentDir,
  hasTrustRequiringProjectResources,
  ProjectTrustStore,
  SettingsManager,
} from "@earendil-works/pi-coding-agent";
import { type SettingsStorage, storageOf } from "../pi-internals/loader.ts";

const known = new Map<string, { version: string; value: unknown }>();

/** Changes whenever the file does. */
export function versionOf(file: string): string {
  const stats = statSync(file, { throwIfNoEntry: false });
  return [stats?.ino, stats?.size, stats?.ctimeMs].join();
}

function whileUnchanged<T>(file: string, key: string, read: () => T): T {
  const version = versionOf(file);
  if (known.get(key)?.version !== version) known.set(key, { version, value: read() });
  return known.get(key)?.value as T;
}

/** `decided` is what `--approve` or `--no-approve` says. */
export function settingsFor(cwd: string, decided: boolean | undefined): SettingsManager {
  const storage = storageFor(cwd);
  const saved = (): boolean | null =>
    whileUnchanged(join(getAgentDir(), "trust.json"), cwd, () => new ProjectTrustStore(getAgentDir()).get(cwd));
  const byDefault = (): boolean =>
    !hasTrustRequiringProjectResources(cwd) ||
    SettingsManager.fromStorage(storage, { projectTrusted: false }).getDefaultProjectTrust() === "always";
  return SettingsManager.fromStorage(storage, { projectTrusted: decided ?? saved() ?? byDefault() });
}

function storageFor(cwd: string): SettingsStorage {
  const locking = (): SettingsStorage =>
    storageOf(SettingsManager.create(cwd, getAgentDir(), { projectTrusted: false }));
  return {
    withLock(scope, update) {
      const file = join(scope === "global" ? getAgentDir() : join(cwd, CONFIG_DIR_NAME), "settings.json");
      const text = whileUnchanged(file, file, () => {
        let read: string | undefined;
        locking().withLock(scope, (current) => {
          read = current;
          return undefined;
        });
        return read;
      });
      if (update(text) !== undefined) locking().withLock(scope, update);
    },
  };
}
