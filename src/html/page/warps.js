// What one SM's warps did, cycle by cycle.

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
