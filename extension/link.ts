// All that a screen gets of the host.

export type Action =
  | { type: "steer" | "resume"; message: string }
  | { type: "stop" | "restart" | "pause" | "unpause" | "keep" | "unkeep" | "background" | "diff" | "apply" | "discard" }
  | { type: "saveScript"; name: string; scope: "project" | "user" };

export interface Link {
  inspect(query: unknown): Promise<unknown>;
  /** Resolves to a text for the person. `id` is any name of a run. */
  act(id: string, action: Action): Promise<string>;
}
