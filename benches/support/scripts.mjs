// Workflow scripts are written as functions, so that the linter reads them. They run in the sandbox, where `agent`,
// `parallel` and `rollup` are globals and nothing of the module around them exists.

import { tool } from "../../tests/support/index.mjs";

export const scriptOf = (body) => `return (${body})(args);`;

export const workflow = (body, args) =>
  tool("workflow", { script: scriptOf(body), args: JSON.stringify(args), wait: true });
