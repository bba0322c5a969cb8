// What warps did: cycle by cycle on one SM, and in total by kernel and by line.

/** @type {Record<string, string>} */
const STATE_COLOURS = {
  issued: "#14713a",
  memory: "#7fb2e5",
  dependency: "#f2c46d",
  barrier: "#c5a3e0",
  async: "#7fd6d6",
  fetch: "#f0a1b5",
  "unit busy": "#eda57d",
  "not selected": "#c4dd9a",
  draining: "#c9ced6",
  switching: "#8f98a5",
};
const CYCLES_AT_FIRST = 100;
const MOST_ROWS = 40;

/** @type {(run: Run) => HTMLElement} */
function stateLegend({ states }) {
  return legend(states.map((name) => ({ name, colour: STATE_COLOURS[name] })));
}

/**
 * The start of the stretch in which the most instructions issue.
 * @type {(lanes: Lane[]) => number}
 */
function busiest(lanes) {
  const issues = lanes.flat().filter((bar) => bar[2] === 0);
  const cycles = Float64Array.from(issues, (bar) => bar[0]).sort();
  let [best, record, first] = [0, 0, 0];
  cycles.forEach((cycle, last) => {
    while (cycles[first] <= cycle - CYCLES_AT_FIRST) first++;
    if (last - first >= record) [best, record] = [cycles[first], last - first + 1];
  });
  return best;
}

/** @type {(run: Run) => void} */
function showWarps(run) {
  const { sm, rows, code, until } = run.warps;
  const title = `Warps of SM ${sm}`;
  if (rows.length === 0) {
    section(title, "It had no warps. --html-sm and --html-from choose another SM or time.");
    return;
  }
  const lanes = rows.map((row) => row.bars);
  const first = Math.min(...lanes.map((lane) => lane[0][0]));
  const view = new View(first, most(lanes.map((lane) => lane[lane.length - 1][1])), run.clock_mhz);
  /** @type {Look} */
  const look = {
    ink: (bar) => (bar[2] === 0 ? "#fff" : INK),
    colour: (bar) => STATE_COLOURS[run.states[bar[2]]],
    label: (bar) => (bar[2] === 0 ? code[bar[3]] : run.states[bar[2]]),
    describe: (bar) => `${look.label(bar)}\n${span(view, bar)}`,
  };
  const cut = until < run.cycles ? ` The record is full at cycle ${count(until)}; --html-from starts it later.` : "";
  const timed = run.issued.length === 0 ? " A timed kernel's warps wait out their time at a barrier." : "";
  const about = `Each warp slot's state in each cycle, opened where the most issue. Zoom in to read the instructions.${timed}${cut}`;
  const panel = new Panel(view, rows.map((row) => barRow(row.name, [row.bars], look, 15)));
  section(title, about).append(view.controls(), stateLegend(run), new Panel(view, [view.axis(true)]).box, panel.box);
  const start = busiest(lanes);
  view.show(start, start + CYCLES_AT_FIRST);
  view.paint();
}

/** @type {(run: Run, cycles: number[], whole: number) => HTMLElement} */
function stack({ states }, cycles, whole) {
  const parts = states.map((name, i) => {
    const part = patch(STATE_COLOURS[name], { width: `${(100 * cycles[i]) / (whole || 1)}%` });
    return Object.assign(part, { title: `${name}: ${percent(cycles[i] / sum(cycles))}` });
  });
  return element("div", "stack", ...parts);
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
