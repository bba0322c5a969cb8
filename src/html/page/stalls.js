// What all warps spent their cycles on, by kernel and by line.

const MOST_ROWS = 40;

/** @type {(run: Run, cycles: number[], whole: number) => HTMLElement} */
function stack({ states }, cycles, whole) {
  const parts = states.map((name, i) => patch(STATE_COLOURS[name], { width: `${(100 * cycles[i]) / (whole || 1)}%` }));
  const text = states.flatMap((name, i) => (cycles[i] > 0 ? [`${name}: ${percent(cycles[i] / sum(cycles))}`] : [])).join("\n");
  return tooltip.attach(element("div", "stack", ...parts), text);
}

/** @type {(run: Run, cycles: number[]) => string} */
function mostly({ states }, cycles) {
  const worst = most(cycles);
  return worst > 0 ? `${states[cycles.indexOf(worst)]} ${percent(worst / sum(cycles))}` : "timed";
}

/** @type {(rows: unknown[], things: string) => string} */
function cutShort(rows, things) {
  return rows.length > MOST_ROWS ? ` These are the first ${MOST_ROWS} ${things}; --json --lines has more.` : "";
}

/** @type {(run: Run) => void} */
function showStalls(run) {
  const { kernels, lines } = run;
  if (kernels.length === 0) return;
  const byKernel = kernels.slice(0, MOST_ROWS).map((it) => [
    it.name,
    count(it.launches),
    count(it.cycles),
    count(it.instructions),
    (it.instructions / (it.cycles || 1)).toFixed(2),
    percent(it.occupancy),
    stack(run, it.warp_cycles, sum(it.warp_cycles)),
    mostly(run, it.warp_cycles),
  ]);
  const header = ["kernel", "launches", "cycles", "instructions", "IPC", "occupancy", "warp cycles", "mostly"];
  section("Stalls by kernel", `What resident warps did in each of their cycles.${cutShort(kernels, "kernels")}`)
    .append(stateLegend(run), table(header, byKernel, [6, 7]));

  if (lines.length === 0) return;
  const totals = lines.map((it) => sum(it.warp_cycles));
  const byLine = lines.slice(0, MOST_ROWS).map((it) => [
    it.source,
    element("code", "", it.instruction),
    percent(it.share),
    stack(run, it.warp_cycles, totals[0]),
    mostly(run, it.warp_cycles),
  ]);
  const about = "The costliest first. A stall counts for the instruction that waited to issue, or for the barrier that held it.";
  section("Stalls by line", about + cutShort(lines, "lines"))
    .append(table(["line", "instruction", "share", "warp cycles", "mostly"], byLine, [1, 3, 4]));
}
