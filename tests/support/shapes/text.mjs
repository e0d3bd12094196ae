/** The text of a message's content, in a provider's form or in Pi's. */
export const textOf = (content) =>
  typeof content === "string" ? content : (content ?? []).map((block) => block.text ?? "").join("");
