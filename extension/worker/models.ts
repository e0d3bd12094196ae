// The models and keys of a worker's sessions. They share the worker's, unless an extension adds to them.

import { join } from "node:path";
import { getAgentDir, ModelRuntime } from "@earendil-works/pi-coding-agent";
import { scopes } from "./scope/scope.ts";
import { wrap } from "./scope/wrap.ts";
import { versionOf } from "./settings.ts";

/** Pi's model runtime reads these when it is refreshed, which takes too long to do for every session. */
const MODEL_FILES = ["models.json", "auth.json"];
const CHANGES = [
  ...["registerProvider", "registerNativeProvider", "unregisterProvider"],
  ...["registerVirtualModel", "unregisterVirtualModel"],
];

export class Models {
  readonly #shared: ModelRuntime;
  #version = versionOfModelFiles();
  #refreshed: Promise<unknown> | undefined;

  constructor(workers: ModelRuntime) {
    this.#shared = workers;
    for (const name of CHANGES) {
      wrap(workers, name, (original, args) => {
        scopes.getStore()?.witness?.beforeSharedChange("changes the providers after it has loaded");
        return original(...args);
      });
    }
    // Pi disposes of a session's models when its successor has others.
    wrap(workers, "dispose", async () => {});
  }

  async shared(): Promise<ModelRuntime> {
    const version = versionOfModelFiles();
    if (version !== this.#version) {
      this.#refreshed = scopes.run(undefined, () => this.#shared.refresh({ allowNetwork: false }));
    }
    this.#version = version;
    await this.#refreshed;
    return this.#shared;
  }

  /** It has yet to be refreshed. The providers of Pi's built-in extensions come from the worker's. */
  async own(): Promise<ModelRuntime> {
    const models = await ModelRuntime.create({ refreshOnCreate: false });
    for (const id of this.#shared.getRegisteredProviderIds()) {
      const provider = this.#shared.getRegisteredNativeProvider(id);
      if (provider) models.registerNativeProvider(provider);
    }
    return models;
  }
}

function versionOfModelFiles(): string {
  return MODEL_FILES.map((name) => versionOf(join(getAgentDir(), name))).join();
}
