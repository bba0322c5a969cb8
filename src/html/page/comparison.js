// The page of a comparison. Its data is what `compare --json` prints.

/**
 * @typedef {Record<string, string>} Point
 * @typedef {{number: number, chip: string, status: string, speedup: ?number, cycles?: number, diagnosis?: string}} Entry
 * @typedef {{set: Point, arbiter: string, geomean_speedup: ?number, longest_wait: ?number, cells?: number,
 *   area_um2?: number, delay_ns?: number, closes?: boolean}} Mean
 * @typedef {{workloads: string[], arbiters: string[], points: Point[], options: string[], runs: Entry[], means: Mean[], warnings: string[]}} Comparison
 * @typedef {{name: string, area: number, speedup: number}} Design
 */

/** @type {(point: Point) => string} */
function inWords(point) {
  return Object.entries(point).map((it) => it.join("=")).join(" ");
}

/**
 * A bar to either side of 1, on a logarithmic scale.
 * @type {(speedup: number, reach: number) => HTMLElement}
 */
function gain(speedup, reach) {
  const length = (50 * Math.abs(Math.log(speedup))) / reach;
  const style = { width: `${length}%`, left: `${speedup < 1 ? 50 - length : 50}%` };
  const bar = element("span", "", patch(speedup < 1 ? "var(--bad)" : "var(--good)", style));
  return element("div", "gain", element("span", "", speedup.toFixed(3)), bar);
}

/** @type {(comparison: Comparison, point: number, means: Mean[]) => HTMLElement} */
function speedups({ workloads, arbiters, runs }, point, means) {
  const byNumber = new Map(runs.map((run) => [run.number, run]));
  const reach = Math.max(most(runs.map((run) => Math.abs(Math.log(run.speedup || 1)))), 0.01);
  /** @type {(run: Entry | undefined) => Node | string} */
  const cell = (run) => {
    if (!run || run.status === "finished") return run && run.speedup ? gain(run.speedup, reach) : "-";
    return Object.assign(element("span", "bad", run.status), { title: run.diagnosis || "" });
  };
  const costs = means.some((it) => it.area_um2 !== undefined) ? ["µm²", "ns", "closes"] : [];
  const rows = means.map(({ arbiter, geomean_speedup, longest_wait, cells, area_um2, delay_ns, closes }) => {
    const mapped = area_um2 === undefined || delay_ns === undefined
      ? costs.map(() => "-")
      : [area_um2.toFixed(1), delay_ns.toFixed(3), closes ? "yes" : "no"];
    const first = point * workloads.length * arbiters.length + arbiters.indexOf(arbiter);
    return [
      arbiter,
      geomean_speedup ? gain(geomean_speedup, reach) : "-",
      ...workloads.map((_, i) => cell(byNumber.get(first + i * arbiters.length))),
      longest_wait === null ? "-" : count(longest_wait),
      cells === undefined ? "-" : count(cells),
      ...mapped,
    ];
  });
  const gains = ["geometric mean", ...workloads];
  return table(["policy", ...gains, "longest wait", "cells", ...costs], rows, gains.map((_, i) => i + 1));
}

/** @type {(tag: string, attributes: Record<string, string | number>, ...children: (Node | string)[]) => SVGElement} */
function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, `${value}`));
  made.append(...children);
  return made;
}

/** @type {(designs: Design[], unit: string) => SVGElement} */
function speedAgainstArea(designs, unit) {
  const [left, right, top, bottom] = [70, 720, 20, 380];
  const speeds = designs.map((it) => it.speedup);
  const margin = Math.max((Math.max(...speeds) - Math.min(...speeds)) / 10, 0.005);
  const [low, high] = [Math.min(...speeds) - margin, Math.max(...speeds) + margin];
  const widest = 1.08 * most(designs.map((it) => it.area)) + 1;
  const x = (/** @type {number} */ area) => left + ((right - left) * area) / widest;
  const y = (/** @type {number} */ speedup) => bottom - ((bottom - top) * (speedup - low)) / (high - low);

  const plot = shape("svg", { viewBox: "0 0 900 430", width: 900 });
  for (const area of ticks(0, widest, 8, 1).values) {
    plot.append(shape("path", { d: `M${x(area)} ${top}V${bottom}` }));
    plot.append(shape("text", { x: x(area), y: bottom + 18, "text-anchor": "middle" }, count(area)));
  }
  for (const speedup of ticks(low, high, 7).values) {
    plot.append(shape("path", { d: `M${left} ${y(speedup)}H${right}` }));
    plot.append(shape("text", { x: left - 8, y: y(speedup) + 4, "text-anchor": "end" }, speedup.toFixed(3)));
  }
  plot.append(shape("text", { x: (left + right) / 2, y: bottom + 40, "text-anchor": "middle" }, `${unit} in one instance`));
  plot.append(shape("text", { transform: `translate(12 ${(top + bottom) / 2}) rotate(-90)`, "text-anchor": "middle" }, "speed-up"));

  // What a label must keep clear of: each one's left, right and middle.
  const taken = designs.map((it) => [x(it.area) - 5, x(it.area) + 5, y(it.speedup)]);
  for (const { name, area, speedup } of [...designs].sort((a, b) => b.speedup - a.speedup)) {
    const beats = (/** @type {Design} */ it) =>
      it.area <= area && it.speedup >= speedup && (it.area < area || it.speedup > speedup);
    const [start, end] = [x(area) + 10, x(area) + 14 + 7 * name.length];
    const isClear = (/** @type {number} */ at) => taken.every((it) => it[0] > end || it[1] < start || Math.abs(it[2] - at) > 12);
    const level = [0, -14, 14, -28, 28, 42].map((it) => y(speedup) + it).find(isClear) || y(speedup);
    taken.push([start, end, level]);
    plot.append(
      shape("path", { d: `M${x(area)} ${y(speedup)}L${start} ${level}`, class: "leader" }),
      shape("circle", { cx: x(area), cy: y(speedup), r: 5, class: designs.some(beats) ? "" : "best" }, shape("title", {}, name)),
      shape("text", { x: start + 2, y: level + 4 }, name)
    );
  }
  return plot;
}

/** @type {(comparison: Comparison) => void} */
function showComparison(comparison) {
  const { arbiters, points, options, warnings, runs } = comparison;
  document.title = `Policies against ${arbiters[0]}`;
  document.body.append(
    element("h1", "", document.title),
    definitions([["chip", [...new Set(runs.map((it) => it.chip))].join(", ")], ["policies", arbiters.join(", ")], ["options", options.join(" ") || "none"]]),
    ...warnings.map((warning) => element("pre", "", warning))
  );
  points.forEach((point, index) => {
    const means = comparison.means.filter((mean) => inWords(mean.set) === inWords(point));
    const setting = inWords(point) && ` with ${inWords(point)}`;
    section(`Speed-up${setting}`, `The cycles that kernels take with ${arbiters[0]}, over those with each policy.`)
      .append(speedups(comparison, index, means));
    const unit = means.some((it) => it.area_um2 !== undefined) ? "µm²" : "cells";
    const designs = means.flatMap(({ arbiter: name, cells, area_um2, geomean_speedup: speedup }) => {
      const area = unit === "cells" ? cells : area_um2;
      return area !== undefined && speedup ? [{ name, area, speedup }] : [];
    });
    const about = designs.length > 0
      ? "The geometric mean against the area. A dot is filled if no other policy is both as small and as fast."
      : "No policy has both a speed-up and an area. Areas need Yosys.";
    section(`Speed against area${setting}`, about).append(designs.length > 0 ? element("div", "scrolling", speedAgainstArea(designs, unit)) : "");
  });
  section("Words and units", "").append(
    definitions([
      ["speed-up", `Above 1, a policy takes fewer cycles than ${arbiters[0]}.`],
      ["longest wait", "The most cycles for which a warp asked to issue and was passed over."],
      ["cells", "The gates and flip-flops of one instance, as Yosys counts them."],
      ["µm², ns, closes", "With --liberty: the area, the longest path, and whether that path fits the chip's clock."],
    ])
  );
}
