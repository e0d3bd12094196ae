// The keys that act on a run. The host says which actions a run takes, and carries them out.

import { copyToClipboard } from "@earendil-works/pi-coding-agent";
import type { KeyId } from "@earendil-works/pi-tui";
import type { Action } from "../../parent/link.ts";
import type { Row, RowAction } from "../../wire.ts";
import { messageOf } from "../format.ts";
import { oneLine, printable } from "../layout.ts";
import type { Choice, Footer } from "./footer.ts";
import type { Surroundings } from "./surroundings.ts";

const NAME_CHARS = 60;

/** Each holds on to the run that was selected at the key, whatever the list does before a question is answered. */
export function commandsFor(
  run: Row,
  { link, tell }: Surroundings,
  footer: Footer,
  showDiff: (patch: string) => void,
): Choice[] {
  const name = oneLine(run.name).slice(0, NAME_CHARS);
  const whose = oneLine(run.workOf ?? name);
  const act = (action: Action) => () => footer.reportBriefly(() => link.act(run.id, action));
  // These replies name files, or say how to get work back, so they outlast the inspector.
  const actOnFiles = (action: Action) => () =>
    footer.report(async () => {
      const reply = await link.act(run.id, action);
      tell(printable(reply));
      return reply;
    });
  const confirm = (question: string, yes: () => void) => () =>
    footer.choose(question, [{ key: "y", label: "yes", run: yes }]);
  const saveAs = (name: string) =>
    footer.choose(`Save ${name} for whom?`, [
      { key: "p", label: "this project", run: actOnFiles({ type: "saveScript", name, place: "project" }) },
      { key: "u", label: "you, everywhere", run: actOnFiles({ type: "saveScript", name, place: "user" }) },
    ]);

  const commands: Partial<Record<RowAction, [KeyId, string, () => void]>> = {
    stop: ["x", "stop", confirm(`Stop ${name}?`, act({ type: "stop" }))],
    endCommand: [
      "e",
      "end command",
      confirm(
        `End only the command ${oneLine(run.command?.line ?? "").slice(0, NAME_CHARS)}?`,
        act({ type: "endCommand", call: run.command?.call ?? "" }),
      ),
    ],
    restart: ["r", "restart", confirm(`Start ${name} again from its task?`, act({ type: "restart" }))],
    pause: ["p", "pause", act({ type: "pause" })],
    unpause: ["p", "go on", act({ type: "unpause" })],
    background: ["b", "background", act({ type: "background" })],
    keep: ["shift+k", "keep", act({ type: "keep" })],
    unkeep: ["shift+k", "don't keep", act({ type: "unkeep" })],
    diff: [
      "d",
      "diff",
      () => footer.report(async () => showDiff(await link.act(run.id, { type: "worktree", action: "diff" }))),
    ],
    apply: [
      "a",
      "apply",
      confirm(`Apply the changes of ${whose} to your files?`, actOnFiles({ type: "worktree", action: "apply" })),
    ],
    undo: [
      "u",
      "undo",
      confirm(`Undo the last apply of the changes of ${whose}?`, actOnFiles({ type: "worktree", action: "undo" })),
    ],
    discard: [
      "shift+d",
      "discard",
      confirm(`Discard the changes of ${whose}?`, actOnFiles({ type: "worktree", action: "discard" })),
    ],
    take: ["t", "take", confirm(`Apply ${name}, and discard the other attempts?`, actOnFiles({ type: "take" }))],
    sendFindings: [
      "shift+s",
      "send findings",
      confirm(`Have ${whose} act on this answer?`, act({ type: "sendFindings" })),
    ],
    resumeWorkflow: [
      "r",
      "resume",
      () =>
        footer.report(async () =>
          confirm(`${await link.act(run.id, { type: "forecast" })} Resume?`, act({ type: "resumeWorkflow" }))(),
        ),
    ],
    saveScript: ["w", "save script", () => footer.ask("Save the script under which name?", saveAs)],
  };
  const offered = run.actions.map((action) => commands[action]).filter((command) => command !== undefined);
  const { path } = run;
  if (path) offered.push(["c", "copy path", () => footer.report(() => copy(path))]);
  return offered.map(([key, label, run]) => ({ key, label, run }));
}

/** The path is in either outcome, so that it can be selected by hand where there is no clipboard. */
function copy(path: string): Promise<string> {
  return copyToClipboard(path).then(
    () => `Copied ${path}`,
    (error) => `${messageOf(error)}. The path is ${path}`,
  );
}
