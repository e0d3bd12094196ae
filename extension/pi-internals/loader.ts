// The parts of Pi's resource loader and of its settings that are tied to a folder.

import {
  DefaultPackageManager,
  DefaultResourceLoader,
  type ExtensionFactory,
  getAgentDir,
  type ResourceLoader,
  SettingsManager,
} from "@earendil-works/pi-coding-agent";
import { areFunctions, type Internal, need } from "./internal.ts";

export type SettingsStorage = Parameters<typeof SettingsManager.fromStorage>[0];

export interface LoaderParts {
  cwd: string;
  settingsManager: SettingsManager;
  packageManager: DefaultPackageManager;
  builtinExtensions: Map<string, { factory: ExtensionFactory }>;
  discoverSystemPromptFile(): string | undefined;
  discoverAppendSystemPromptFile(): string | undefined;
}

export const LOADER_PARTS: Internal = {
  name: "the parts of its resource loader",
  without: { refuses: "children in a subfolder or a worktree of a trusted project" },
  probe: () => partsOf(emptyLoader()),
};

export const SETTINGS_STORAGE: Internal = {
  name: "where its settings are read from",
  without: { refuses: "children in a worktree of a trusted project" },
  probe: () => storageOf(SettingsManager.inMemory()),
};

export function partsOf(loader: ResourceLoader): LoaderParts {
  const parts: LoaderParts = Object(loader);
  need(
    LOADER_PARTS,
    typeof parts.cwd === "string" &&
      parts.settingsManager instanceof SettingsManager &&
      parts.packageManager instanceof DefaultPackageManager &&
      parts.builtinExtensions instanceof Map &&
      areFunctions(parts.discoverSystemPromptFile, parts.discoverAppendSystemPromptFile),
  );
  return parts;
}

export function storageOf(settings: SettingsManager): SettingsStorage {
  const { storage } = Object(settings);
  need(SETTINGS_STORAGE, areFunctions(storage?.withLock));
  return storage;
}

export function shareStorage(from: SettingsManager, to: SettingsManager): void {
  Object.assign(to, { storage: storageOf(from) });
}

export const NO_RESOURCES = {
  noExtensions: true,
  noSkills: true,
  noPromptTemplates: true,
  noThemes: true,
  noContextFiles: true,
};

/** A loader that finds nothing but the given extensions. */
export function emptyLoader(...additionalExtensionPaths: string[]): DefaultResourceLoader {
  const place = { cwd: process.cwd(), agentDir: getAgentDir(), settingsManager: SettingsManager.inMemory() };
  return new DefaultResourceLoader({ ...place, ...NO_RESOURCES, additionalExtensionPaths });
}
