// The page of a run. `src/html/run.rs` writes its data.

/**
 * @typedef {{name: string, kind: string, warps: number, waited_for: string, size?: string, fate?: string}} Op
 * @typedef {{op: number, submitted: number, due: number, end: number, is_finished: boolean, in_the_way: string}} Miss
 * @typedef {{name: string, bars: Lane, owners: [number, number, string][], extent: [number, number]}} WarpRow
 *   A bar has its state and its detail. The record may cut the first and the last short of the `extent`.
 * @typedef {object} Run Times are in cycles.
 * @property {string} title
 * @property {{command: string, options: string[], program: string}} rerun
 * @property {[string, string][]} setup
 * @property {Miss[]} misses
 * @property {[string, string][]} figures
 * @property {string[]} messages
 * @property {boolean} is_cut Later blocks are missing.
 * @property {number} cycles
 * @property {number} clock_mhz
 * @property {number} warp_slots Of the whole chip.
 * @property {string[]} states Issuing is the first, and the stalls follow.
 * @property {string[]} contexts
 * @property {Op[]} ops
 * @property {{name: string, lanes: Lane[]}[]} tracks A bar has its op.
 * @property {Lane[]} deadlines A bar has its op, and 0 if it was met, 1 if missed, or 2 if the run ended first.
 * @property {{name: string, turns: Lane, switches: {request: number, done: number, text: string}[]}[]} runlists
 * @property {Lane[][]} sms For each block slot. A bar has its op and its block.
 * @property {Lane} issued A bar has its instructions.
 * @property {{sm: number, had_warps: boolean, from: number, until: number, rows: WarpRow[], details: string[]}} warps
 * @property {{name: string, launches: number, cycles: number, instructions: number, occupancy: number, warp_cycles: number[]}[]} kernels
 * @property {{source: string, instruction: string, share: number, warp_cycles: number[]}[]} lines
 */

/** @type {(run: Run) => void} */
function showRun(run) {
  document.title = run.title;
  const figures = run.figures.map(([name, value]) => element("span", "", element("b", "", value), name));
  document.body.append(
    element("h1", "", run.title),
    element("details", "", element("summary", "", [run.setup[0][1], run.rerun.options.join(" ")].filter(Boolean).join("; ")), definitions(run.setup)),
    element("div", "figures", ...figures),
    ...run.messages.map((message) => element("pre", "", message))
  );
  const view = new View(run.cycles, run.clock_mhz);
  showWarps(run, view, showTimeline(run, view));
  showMisses(run, view);
  showStalls(run);
  showGlossary(run);
  tooltip.install();
  view.paint();
}
