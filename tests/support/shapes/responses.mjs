// OpenAI's Responses, which the Codex backend speaks too.
import { textOf } from "./text.mjs";

const ROLES = { developer: "system", function_call: "assistant", reasoning: "assistant", function_call_output: "tool" };

/** One reply is several items in a row, and counts as one message. */
function messagesOf(items) {
  const messages = items.map(({ role, type, content, output }) => ({
    role: ROLES[role ?? type] ?? role,
    text: textOf(content ?? output),
  }));
  return messages.filter(({ role }, at) => role !== "assistant" || messages[at - 1]?.role !== "assistant");
}

export function read(body) {
  const tools = [body, ...body.input].flatMap((part) => part.tools ?? []);
  return {
    model: body.model,
    thinking: body.reasoning?.effort,
    messages: [...(body.instructions ? [{ role: "system", text: body.instructions }] : []), ...messagesOf(body.input)],
    declared: tools.map((tool) => ({ ...tool, schema: tool.parameters })),
  };
}

/** A part as an item: while it streams, the event of its pieces, and what it holds at its end. */
function itemOf({ id, thinking, name, args, text, phase = "final_answer" }) {
  if (thinking) {
    const whole = { summary: [{ type: "summary_text", text: thinking }], encrypted_content: "sealed" };
    return { opening: { type: "reasoning", id: `rs_${id}`, summary: [] }, event: "reasoning_summary_text", whole };
  }
  if (name) {
    const opening = { type: "function_call", id: `fc_${id}`, call_id: id, name, arguments: "" };
    return { opening, event: "function_call_arguments", whole: { arguments: JSON.stringify(args) } };
  }
  const opening = { type: "message", id: `msg_${id}`, role: "assistant", phase, content: [] };
  return { opening, event: "output_text", whole: { content: [{ type: "output_text", text }] } };
}

export function writer(send) {
  const output = [];
  const emit = (type, fields) => send({ type: `response.${type}`, output_index: output.length, ...fields });
  emit("created", { response: { id: "scripted" } });
  return {
    open(part) {
      const { opening, event } = itemOf(part);
      emit("output_item.added", { item: opening });
      return (delta) => emit(`${event}.delta`, { delta });
    },
    close(part) {
      const { opening, whole } = itemOf(part);
      const item = { ...opening, ...whole };
      emit("output_item.done", { item });
      output.push(item);
    },
    end({ finish, endTurn, usage }) {
      const status = finish === "length" ? "incomplete" : "completed";
      const details = finish === "length" ? { reason: "max_output_tokens" } : undefined;
      const tokens = {
        input_tokens: usage.input,
        output_tokens: usage.output,
        total_tokens: usage.input + usage.output,
      };
      const response = {
        id: "scripted",
        status,
        incomplete_details: details,
        end_turn: endTurn,
        output,
        usage: tokens,
      };
      emit(status, { response });
    },
  };
}
