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
const BUSIEST_CYCLES = 100;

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
    while (cycles[first] <= cycle - BUSIEST_CYCLES) first++;
    if (last - first >= record) [best, record] = [cycles[first], last - first + 1];
  });
  return best;
}

/** @type {(run: Run) => string} */
function whyNoWarps({ cycles, warps: { had_warps, from } }) {
  if (!had_warps) return "It had no warps in this run. --html-sm chooses another SM.";
  if (from >= cycles) return `The run ended at cycle ${count(cycles)}, and --html-from asks for cycle ${count(from)}.`;
  return `Its last warp had left by cycle ${count(from)}. An earlier --html-from shows its warps.`;
}

/**
 * All the cycles of a bar's state, with any that lie outside the record.
 * @type {(row: WarpRow, bar: Bar) => Bar}
 */
function uncut({ bars, extent }, bar) {
  return [bar === bars[0] ? extent[0] : bar[0], bar === bars[bars.length - 1] ? extent[1] : bar[1]];
}

/** @type {(run: Run, view: View, row: WarpRow) => Row} */
function warpRow({ states, warps: { details, from, until } }, view, row) {
  /** @type {(cycle: number) => WarpRow["owners"][0] | undefined} */
  const ownerFrom = (cycle) => row.owners.find((it) => it[1] > cycle);
  /** @type {Look} */
  const look = {
    ink: (bar) => (bar[2] === 0 ? "#fff" : "#1c2430"),
    colour: (bar) => STATE_COLOURS[states[bar[2]]],
    // An issue is one cycle wide, so its line is left to the tooltip.
    label: (bar) => (bar[2] === 0 ? details[bar[3]].replace(/^.*?:\d+ /, "") : `${states[bar[2]]}: ${details[bar[3]]}`),
    describe: (bar) => `${(ownerFrom(bar[0]) || [])[2]}\n${states[bar[2]]}: ${details[bar[3]]}\n${span(view, uncut(row, bar))}`,
  };
  const [bars, brief] = [barRow(row.name, [row.bars], look, 15), row.name.replace(/([a-z])[a-z]+ /g, "$1")];
  /** The first warp in view, with a sign if the slot has more. */
  const owner = () => {
    const shown = row.owners.filter((it) => it[1] > view.from && it[0] < view.to);
    return shown.length > 0 ? `${shown[0][2]}${shown.length > 1 ? ` +${shown.length - 1}` : ""}` : "";
  };
  return {
    ...bars,
    name: () => `${brief}  ${owner()}`,
    brief: () => owner().replace(/ block |, | warp /g, (it) => (it === ", " ? "," : " ")) || brief,
    paint(surface, top) {
      const { pen, theme, left, width, x } = surface;
      const [start, end] = [from, until].map((it) => Math.min(Math.max(x(it), left), left + width));
      pen.fillStyle = theme.wash;
      pen.fillRect(left, top, start - left, bars.height);
      pen.fillRect(end, top, left + width - end, bars.height);
      bars.paint(surface, top);
    },
  };
}

/** @type {(run: Run, view: View, parent: HTMLElement) => void} */
function showWarps(run, view, parent) {
  const { sm, rows, from, until } = run.warps;
  const title = `Warps of SM ${sm}`;
  if (rows.length === 0) {
    section(title, whyNoWarps(run), parent);
    return;
  }
  const late = from > 0 ? ` The record starts at cycle ${count(from)}.` : "";
  const cut = until < run.cycles ? ` The record is full at cycle ${count(until)}; --html-from starts it later.` : "";
  const shaded = late || cut ? " The shaded cycles are not recorded." : "";
  const timed = run.issued.length === 0 ? " A timed kernel's warps wait out their time at a barrier." : "";
  const about = `Each warp slot's state in each cycle. A row names the first warp in view. Zoom in to read the instructions.${timed}${late}${cut}${shaded}`;
  const lanes = rows.map((row) => row.bars);
  const buttons = [
    button("Busiest cycles", () => {
      const start = busiest(lanes);
      view.show(start, start + BUSIEST_CYCLES);
    }),
    button("All recorded cycles", () => view.show(Math.min(...lanes.map((it) => it[0][0])), most(lanes.map((it) => it[it.length - 1][1])))),
  ];
  const panel = new Panel(view, rows.map((row) => warpRow(run, view, row)), title);
  section(title, about, parent).append(element("div", "controls", ...buttons), stateLegend(run), panel.box);
}
