// How many findings get from a fan-out to its report, by each way of handing them on.
//
//   node benches/evidence.mjs                    what each method shows, with a scripted model
//   node benches/evidence.mjs PROVIDER/MODEL     what a real model then reports

import { buildDebug, installPackages } from "../scripts/toolchain.mjs";
import { measureReports } from "./evidence/reported.mjs";
import { measureShown } from "./evidence/shown.mjs";
import { readArguments, refuse } from "./support/command.mjs";
import { printMachine } from "./support/report.mjs";

const USAGE =
  "node benches/evidence.mjs [PROVIDER/MODEL] [--logs N] [--findings N] [--copies N] [--budget BYTES] [--seeds N] [--first-seed N]";
const LOGS = { least: 16, most: 64 };

const { words, ...sizes } = readArguments(USAGE, {
  logs: 24,
  findings: 30,
  copies: 6,
  budget: 2560,
  seeds: 3,
  "first-seed": 1,
});
if (words.length > 1) refuse(`Name one model. \`pi --list-models\` lists them.\nUsage: ${USAGE}`);
if (sizes.logs < LOGS.least || sizes.logs > LOGS.most) refuse(`--logs must be from ${LOGS.least} to ${LOGS.most}.`);
if (sizes.findings + sizes.copies > 3 * sizes.logs)
  refuse("--findings and --copies may be three for each log at most.");
installPackages();
// The time goes to the model, so the build's profile does not matter.
buildDebug();

if (words.length === 0) await measureShown();
else measureReports(words[0], sizes);
printMachine();
