// Google's generateContent.
import { textOf } from "./text.mjs";

function flatten({ role, parts }) {
  const results = parts.flatMap(({ functionResponse }) => functionResponse?.response ?? []);
  if (results.length > 0) return results.map(({ output, error }) => ({ role: "tool", text: output ?? error }));
  return { role: role === "model" ? "assistant" : role, text: textOf(parts) };
}

export function read(body, path) {
  const tools = (body.tools ?? []).flatMap((group) => group.functionDeclarations);
  return {
    model: path.match(/models\/(.+):/)[1],
    messages: [{ role: "system", text: textOf(body.systemInstruction?.parts) }, ...body.contents.flatMap(flatten)],
    declared: tools.map((tool) => ({ ...tool, schema: tool.parametersJsonSchema })),
  };
}

export function writer(send) {
  const part = (fields) => send({ candidates: [{ content: { role: "model", parts: [fields] } }] });
  return {
    // A call is never sent in pieces.
    open: ({ name, thinking }) => (name ? () => {} : (text) => part({ text, ...(thinking && { thought: true }) })),
    close({ name, args }) {
      if (name) part({ functionCall: { name, args }, thoughtSignature: "c2lnbmVk" });
    },
    end({ finish, usage }) {
      send({
        candidates: [{ finishReason: finish === "length" ? "MAX_TOKENS" : (finish ?? "STOP") }],
        usageMetadata: {
          promptTokenCount: usage.input,
          candidatesTokenCount: usage.output,
          totalTokenCount: usage.input + usage.output,
        },
      });
    },
  };
}
