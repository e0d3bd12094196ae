// The workflow: one fan-out, then each way of reporting on those same results. Each has a phase and runs alone.

export async function scanAndReport({ scans, report, budget, calibrate }) {
  phase("Children");
  const results = await parallel(
    scans.prompts.map((prompt, index) => () => agent(prompt, { ...scans.options, label: `log:${index + 1}` })),
  );
  const failed = results.find((result) => !result.ok);
  if (failed) throw new Error(`${failed.label}: ${failed.error}`);
  const joined = results.map((result) => result.output).join("\n");

  const { prompt, options } = report;
  const methods = {
    ...(calibrate && { "Sees it all": () => agent(`${prompt}\n\n${joined}`, options) }),
    // The texts are ASCII, so a character is a byte.
    "Join, then cut": () => agent(`${prompt}\n\n${joined.slice(0, budget)}`, options),
    "Fair handoff": () => agent(prompt, { ...options, inputs: results }),
    "Groups of 8": () => rollup(results, prompt, { ...options, groupSize: 8 }),
    "Packed by size": () => rollup(results, prompt, options),
    "Merged findings": async () => {
      const { findings } = await mergeFindings(results, { ...options, agent_type: undefined });
      const entries = findings.map(({ text, duplicates }) => [text, ...duplicates].join(" Also: "));
      return { ok: true, output: entries.join("\n"), isList: true };
    },
  };
  const reports = [];
  for (const [method, run] of Object.entries(methods)) {
    phase(method);
    const { ok, error, output, isList } = await run();
    if (!ok) throw new Error(`${method}: ${error}`);
    reports.push({ method, output, isList });
  }
  return { joined, reports };
}
