// OpenAI's chat completions.
import { textOf } from "./text.mjs";

export function read(body) {
  const role = { developer: "system" };
  return {
    model: body.model,
    thinking: body.reasoning_effort,
    messages: body.messages.map((m) => ({ role: role[m.role] ?? m.role, text: textOf(m.content) })),
    declared: (body.tools ?? []).map((tool) => ({ ...tool.function, schema: tool.function.parameters })),
  };
}

export function writer(send) {
  const chunk = (fields) => send({ id: "scripted", ...fields });
  const delta = (fields) => chunk({ choices: [{ index: 0, delta: fields }] });
  let calls = 0;
  delta({ role: "assistant" });
  return {
    open(part) {
      if (part.thinking) return (piece) => delta({ reasoning_content: piece });
      if (!part.name) return (piece) => delta({ content: piece });
      const index = calls++;
      delta({ tool_calls: [{ index, id: part.id, type: "function", function: { name: part.name } }] });
      return (piece) => delta({ tool_calls: [{ index, function: { arguments: piece } }] });
    },
    end({ finish, usage }) {
      chunk({ choices: [{ index: 0, delta: {}, finish_reason: finish ?? (calls ? "tool_calls" : "stop") }] });
      chunk({ choices: [], usage: { prompt_tokens: usage.input, completion_tokens: usage.output } });
      send("[DONE]");
    },
  };
}
