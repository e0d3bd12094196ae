// `/subagents` and `/workflows`: the inspector in the terminal UI, and a plain listing anywhere else.

import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Link } from "../parent/link.ts";
import { tell } from "../parent/notify.ts";
import type { Row } from "../wire.ts";
import { messageOf } from "./format.ts";
import { ask } from "./inspector/queries.ts";
import { RunList } from "./inspector/run-list.ts";
import { Screen } from "./inspector/screen.ts";
import { oneLine, printable } from "./layout.ts";
import { remark, workRow } from "./rows.ts";

type Place = "subagents" | "workflows";

const NO_WORKFLOWS = "No workflow runs yet.";

export async function openInspector(ctx: ExtensionContext, link: Link, place: Place): Promise<void> {
  try {
    if (ctx.mode === "tui") await show(ctx, link, place);
    else tell(ctx, printable(await listing(link, place)));
  } catch (error) {
    tell(ctx, printable(messageOf(error)), "error");
  }
}

async function show(ctx: ExtensionContext, link: Link, place: Place): Promise<void> {
  const list = new RunList(link);
  await list.refresh();
  if (place === "workflows" && !(await list.goToFirstWorkflow())) return tell(ctx, NO_WORKFLOWS);
  // Only an overlay gets the whole terminal, and in Pi's full-screen mode the page keys and the mouse wheel.
  await ctx.ui.custom<void>(
    (tui, theme, keys, close) => new Screen({ link, tui, theme, keys, close, tell: (text) => tell(ctx, text) }, list),
    { overlay: true, overlayOptions: { anchor: "top-left", width: "100%", maxHeight: "100%" } },
  );
}

async function listing(link: Link, place: Place): Promise<string> {
  const { here, elsewhere, sessionCost } = await ask(link, { type: "overview", unfolded: [] });
  const total = sessionCost > 0 ? `\nThis session: $${sessionCost.toFixed(4)}.` : "";
  if (place === "subagents") return (await ask(link, { type: "listing" })) + total;
  const workflows = [...here, ...elsewhere].filter(({ phases }) => phases);
  return workflows.map(summary).join("\n") || NO_WORKFLOWS;
}

function summary(run: Row): string {
  const cells = workRow(run.name, run.state, run, remark(run)).map(([, text]) => text);
  return [run.id, ...cells.slice(1), run.path ?? ""].filter(Boolean).map(oneLine).join("  ");
}
