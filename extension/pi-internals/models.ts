// The model runtime behind an extension's registry.

import { type ExtensionContext, ModelRuntime } from "@earendil-works/pi-coding-agent";
import { type Internal, need } from "./internal.ts";

export const MODEL_RUNTIME: Internal = {
  name: "where its models and keys are kept",
  without: { refuses: "children that need a key from the parent" },
  probe: modelRuntimeOf,
};

export function modelRuntimeOf({ modelRegistry }: ExtensionContext): ModelRuntime {
  const { runtime } = Object(modelRegistry);
  need(MODEL_RUNTIME, runtime instanceof ModelRuntime);
  return runtime;
}
