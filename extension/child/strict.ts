// Keeps our tools out of OpenAI's strict mode, in the parent and in a child.
//
// On the Responses API a tool is strict unless it says otherwise, and Pi leaves that unsaid for Codex and some
// others. The model must then fill every optional field.

const OUR_TOOLS = new Set([
  "subagent",
  "subagent_models",
  "subagent_control",
  "workflow",
  "structured_output",
  "git_view",
]);

/** A Responses request, or any part of one that can declare tools. */
interface Part {
  type?: string;
  name?: string;
  strict?: boolean | null;
  tools?: unknown;
  input?: unknown;
}

/** Changes a request in place. Other APIs nest a tool's name deeper, or give it no type, and are left alone. */
export function loosen(payload: unknown): void {
  const part: Part = Object(payload);
  if (part.type === "function" && OUR_TOOLS.has(part.name ?? "")) part.strict = false;
  // Some models get their tools in items of the input.
  for (const list of [part.tools, part.input]) {
    if (Array.isArray(list)) list.forEach(loosen);
  }
}
