// All that a screen gets of the host.

import type { Action } from "./wire.ts";

export type { Action };

export interface Link {
  inspect(query: unknown): Promise<unknown>;
  /** Resolves to a text for the person. `id` is any name of a run. */
  act(id: string, action: Action): Promise<string>;
}
