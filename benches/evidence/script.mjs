// The workflow: one fan-out, then each way of reporting on those same results. Each has a phase and runs alone.

export async function scanAndReport({ texts, model, budget }) {
  const options = { model, tools: [] };
  const scan = (text) =>
    `Here is a log.\n\n${text}\n\nCopy every sentence of the log that has a serial number, word for word, one on each line.`;
  // A very small model needs the examples. Their numbers are too short to be scored.
  const report = [
    "List all the pumps in the logs below, like this:",
    "- The pump at London has serial number 12.",
    "- The pump at Paris has serial number 34.",
  ].join("\n");

  phase("Children");
  const scans = await parallel(
    texts.map((text, index) => () => agent(scan(text), { ...options, label: `log:${index + 1}` })),
  );
  const failed = scans.find((result) => !result.ok);
  if (failed) throw new Error(`${failed.label}: ${failed.error}`);
  const joined = scans.map((result) => result.output).join("\n\n");

  const methods = {
    // The documents are ASCII, so a character is a byte.
    "Join, then cut": () => agent(`${report}\n\n${joined.slice(0, budget)}`, options),
    "Fair handoff": () => agent(report, { ...options, inputs: scans }),
    "Layered reports": () => rollup(scans, report, { ...options, groupSize: Math.ceil(Math.sqrt(scans.length)) }),
  };
  const reports = [];
  for (const [method, run] of Object.entries(methods)) {
    phase(method);
    const { ok, error, session, output, notes } = await run();
    if (!ok) throw new Error(`${method}: ${error}`);
    reports.push({ method, session, output, notes });
  }
  return { joined, reports };
}
