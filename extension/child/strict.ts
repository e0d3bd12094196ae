// Keeps our tools out of OpenAI's strict mode, in the parent and in a child.
//
// On the Responses API a tool is strict unless it says otherwise, and Pi leaves that unsaid for Codex and some
// others. The model must then fill every optional field.

const OUR_TOOLS = ["subagent", "subagent_models", "subagent_control", "subagent_workflow"];
/** Other packages have a `workflow` too, so ours is known by this. */
export const WORKFLOW_DESCRIPTION =
  "Run a script that fans out to many agents and merges results. Call with {} first for the guide.";

/** A Responses request, or any part of one that can declare tools. */
interface Part {
  type?: string;
  name?: string;
  description?: string;
  strict?: boolean | null;
  tools?: unknown;
  input?: unknown;
}

function mark(part: Part, names: string[]): void {
  const isOurs = names.includes(part.name ?? "") || part.description === WORKFLOW_DESCRIPTION;
  // Chat completions nest a tool's name deeper, and are left alone.
  if (part.type === "function" && isOurs) part.strict = false;
  // Some models get their tools in items of the input.
  for (const list of [part.tools, part.input]) {
    if (Array.isArray(list)) for (const item of list) mark(Object(item), names);
  }
}

/** Changes a request in place. `helpersTools` are ours too. */
export function loosen(payload: unknown, helpersTools: string[] = []): void {
  // Google's Interactions API declares tools in the same shape, and refuses `strict`. A virtual model hides the API,
  // so the request must tell: each Responses request has this key, if only with no value.
  if ("prompt_cache_key" in Object(payload)) mark(Object(payload), [...OUR_TOOLS, ...helpersTools]);
}
