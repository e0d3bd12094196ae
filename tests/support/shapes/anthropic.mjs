// Anthropic's messages.
import { textOf } from "./text.mjs";

function flatten({ role, content }) {
  const results = Array.isArray(content) ? content.filter(({ type }) => type === "tool_result") : [];
  const said = results.length > 0 && !textOf(content) ? [] : [{ role, text: textOf(content) }];
  return [...results.map((result) => ({ role: "tool", text: textOf(result.content) })), ...said];
}

export function read(body) {
  return {
    model: body.model,
    messages: [{ role: "system", text: textOf(body.system) }, ...body.messages.flatMap(flatten)],
    declared: (body.tools ?? []).map((tool) => ({ ...tool, schema: tool.input_schema })),
  };
}

export function writer(send, { model }) {
  let index = -1;
  let hasCalls = false;
  const delta = (type, fields) => send({ type: "content_block_delta", index, delta: { type, ...fields } });
  const start = (block) => send({ type: "content_block_start", index: ++index, content_block: block });
  send({ type: "message_start", message: { id: "scripted", model, usage: { input_tokens: 0, output_tokens: 0 } } });
  return {
    open({ thinking, name, id }) {
      if (thinking) {
        start({ type: "thinking", thinking: "" });
        return (piece) => delta("thinking_delta", { thinking: piece });
      }
      if (name) {
        hasCalls = true;
        start({ type: "tool_use", id, name, input: {} });
        return (piece) => delta("input_json_delta", { partial_json: piece });
      }
      start({ type: "text", text: "" });
      return (piece) => delta("text_delta", { text: piece });
    },
    close({ thinking }) {
      if (thinking) delta("signature_delta", { signature: "signed" });
      send({ type: "content_block_stop", index });
    },
    end({ finish, usage }) {
      const reason = finish === "length" ? "max_tokens" : (finish ?? (hasCalls ? "tool_use" : "end_turn"));
      const tokens = { input_tokens: usage.input, output_tokens: usage.output };
      send({ type: "message_delta", delta: { stop_reason: reason }, usage: tokens });
      send({ type: "message_stop" });
    },
  };
}
