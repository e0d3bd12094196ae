// All that a screen gets of the host.

import type { Action, Query, QueryResult } from "../wire.ts";

export type { Action };

export interface Link {
  inspect(query: Query): Promise<QueryResult>;
  /** Resolves to a text for the person. `id` is any name of a run. */
  act(id: string, action: Action): Promise<string>;
}
