// The tool through which a child submits an answer that must match a schema. The host judges the answer.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { TSchema } from "typebox";
import { faultsIn } from "../pi-internals/rejection.ts";
import type { Child } from "./child.ts";
import { STRUCTURED_TOOL } from "./tools.ts";

/** The keywords that say what kind of value belongs where. The host has inlined every reference. */
interface Schema {
  type?: string | string[];
  const?: unknown;
  enum?: unknown[];
  properties?: Record<string, Schema>;
  additionalProperties?: Schema;
  prefixItems?: Schema[];
  items?: Schema | Schema[];
  allOf?: Schema[];
  anyOf?: Schema[];
  oneOf?: Schema[];
}

function mayBeText(schema: Schema): boolean {
  const values = schema.enum ?? (schema.const === undefined ? undefined : [schema.const]);
  return (
    [schema.type ?? "string"].flat().includes("string") &&
    (values?.some((value) => typeof value === "string") ?? true) &&
    (schema.allOf?.every(mayBeText) ?? true) &&
    ((schema.anyOf ?? schema.oneOf)?.some(mayBeText) ?? true)
  );
}

/** What any branch of `schema` says of one part of its value. */
function partOf(schema: Schema, pick: (branch: Schema) => Schema | undefined): Schema {
  const branchesOf = (it: Schema): Schema[] => [
    it,
    ...[it.allOf, it.anyOf, it.oneOf].flatMap((list) => list?.flatMap(branchesOf) ?? []),
  ];
  const anyOf = branchesOf(schema).flatMap((branch) => pick(branch) ?? []);
  return anyOf.length > 0 ? { anyOf } : {};
}

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** Some models send a list or an object as JSON text. It is read as JSON where the schema allows no text. */
export function decode(sent: unknown, schema: Schema): unknown {
  const value = typeof sent === "string" && !mayBeText(schema) ? parsed(sent) : sent;
  if (Array.isArray(value)) {
    const itemAt = (at: number) => (it: Schema) =>
      it.prefixItems?.[at] ?? (Array.isArray(it.items) ? it.items[at] : it.items);
    return value.map((item, at) => decode(item, partOf(schema, itemAt(at))));
  }
  if (typeof value !== "object" || value === null) return value;
  const field = (name: string) => (it: Schema) => it.properties?.[name] ?? it.additionalProperties;
  return Object.fromEntries(
    Object.entries(value).map(([name, part]) => [name, decode(part, partOf(schema, field(name)))]),
  );
}

export function structured(pi: ExtensionAPI, child: Child): void {
  /** By call. Pi converts what it gives to `execute`, so that null can become false and prose a list. */
  const sentArguments = new Map<string, unknown>();

  child.onAssignment(({ outputSchema }) => {
    if (!outputSchema) return;
    const schema = outputSchema as Schema;
    pi.registerTool({
      name: STRUCTURED_TOOL,
      label: "Structured output",
      description: "Submit your final answer. Call it once, last.",
      parameters: schema as TSchema,
      prepareArguments: (sent) => decode(sent, schema),
      execute: async (id) => ({
        content: [{ type: "text", text: "Submitted." }],
        details: { submitted: JSON.stringify(decode(sentArguments.get(id), schema)) },
        terminate: true,
      }),
    });
  });

  pi.on("tool_execution_start", ({ toolName, toolCallId, args }) => {
    if (toolName === STRUCTURED_TOOL) sentArguments.set(toolCallId, args);
  });

  pi.on("tool_execution_end", ({ toolCallId, isError, result }) => {
    if (!sentArguments.delete(toolCallId) || !isError) return;
    child.report({ rejection: faultsIn(String(result.content?.[0]?.text)).toWellFormed() });
  });
}
