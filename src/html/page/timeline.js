// A run's timeline: from threads and streams, through contexts, to blocks on SMs.

const ROW_HEIGHT = 20;
const NAME_COLOURS = [
  "#2f6db5", "#c8641b", "#2e8555", "#8659b5", "#b8456f",
  "#1d8796", "#8a7217", "#7a5544", "#5563d0", "#5f8220",
];
const MOST_IN_A_LEGEND = 20;
const [MET, MISSED, UNFINISHED] = [0, 1, 2];

/** @type {(index: number) => string} */
function colourOf(index) {
  return NAME_COLOURS[index % NAME_COLOURS.length];
}

/** @type {(view: View, bar: Bar) => string} */
function span(view, [start, end]) {
  const cycles = `cycles ${count(start)} to ${count(end)}`;
  return `from ${view.duration(start)}, for ${view.duration(end - start)} (${cycles})`;
}

/**
 * The share of all warp slots that blocks hold.
 * @type {(run: Run) => Lane}
 */
function occupancy({ sms, ops, warp_slots }) {
  /** @type {Map<number, number>} */
  const changes = new Map();
  for (const [start, end, op] of sms.flat(2)) {
    changes.set(start, (changes.get(start) || 0) + ops[op].warps);
    changes.set(end, (changes.get(end) || 0) - ops[op].warps);
  }
  const cycles = Array.from(Float64Array.from(changes.keys()).sort());
  let warps = 0;
  return cycles.slice(1).map((end, i) => {
    warps += changes.get(cycles[i]) || 0;
    return [cycles[i], end, warps / warp_slots];
  });
}

/** @type {(run: Run) => Row[]} */
function activityRows(run) {
  const held = occupancy(run);
  const peak = most(held.map((it) => it[2]));
  const rows = [levelRow("occupancy", held, { top: peak > 0 && peak < 0.25 ? peak : 1, colour: "#7f9cc0", format: (it) => `${+(100 * it).toPrecision(3)}%` })];
  const steps = run.issued.map(([start, end, issued]) => [start, end, issued / (end - start)]);
  const top = most(steps.map((it) => it[2]));
  const ipc = levelRow("IPC", steps, { top, colour: "#58a67a", format: (it) => `${+it.toPrecision(3)}` });
  return top > 0 ? [...rows, ipc] : rows;
}

/** @type {(run: Run, view: View, colour: Look["colour"]) => Row[]} */
function scheduleRows({ ops, tracks, deadlines, runlists, contexts }, view, colour) {
  /** @type {Look} */
  const asOp = {
    colour,
    label: (bar) => ops[bar[2]].name,
    describe(bar) {
      const { kind, name, waited_for } = ops[bar[2]];
      return `${kind} ${name}\n${span(view, bar)}${waited_for && `\nwaited for ${waited_for}`}`;
    },
  };
  /** @type {Look} */
  const asDeadline = {
    colour: (bar) => [GOOD, BAD, FAINT][bar[3]],
    label: (bar) => `${["met", "missed", "unfinished"][bar[3]]}: ${ops[bar[2]].name}`,
    describe: (bar) => `${asDeadline.label(bar)}\nits time ran ${span(view, bar)}`,
  };
  const rows = tracks.map(({ name, lanes }) => barRow(name, lanes, asOp, 3 + (ROW_HEIGHT - 3) * lanes.length));
  for (const { name, turns, switches } of runlists) {
    /** @type {Look} */
    const asTurn = {
      colour: (bar) => ["#46566b", "#7d8da3", "#6b5f46", "#46686b"][bar[2] % 4],
      label: (bar) => contexts[bar[2]],
      describe: (bar) => `${contexts[bar[2]]}\n${span(view, bar)}`,
    };
    /** @type {Look} */
    const asSwitch = {
      colour: () => INK,
      label: (bar) => switches[bar[2]].text,
      describe: (bar) => `${switches[bar[2]].text}\n${span(view, bar)}`,
    };
    const bars = switches.map(({ request, done }, i) => [request, done, i]);
    rows.push(barRow(`context${name}`, [turns], asTurn, ROW_HEIGHT));
    if (bars.length > 0) rows.push(barRow(`switches${name}`, [bars], asSwitch, ROW_HEIGHT));
  }
  /** @type {(lane: Lane) => Lane[]} */
  const worstOnTop = (lane) => [MET, UNFINISHED, MISSED].map((verdict) => lane.filter((bar) => bar[3] === verdict));
  return rows.concat(deadlines.map((lane) => layeredRow("deadlines", worstOnTop(lane), asDeadline, ROW_HEIGHT)));
}

/** @type {(run: Run, view: View, colour: Look["colour"], isTall: boolean) => Row[]} */
function smRows({ sms, ops }, view, colour, isTall) {
  /** @type {Look} */
  const look = {
    colour,
    label: (bar) => `${ops[bar[2]].name} #${bar[3]}`,
    describe: (bar) => `block ${bar[3]} of ${ops[bar[2]].name}\n${span(view, bar)}`,
  };
  const slots = Math.max(most(sms.map((lanes) => lanes.length)), 1);
  const used = sms.map((lanes, sm) => ({ lanes, sm })).filter((it) => it.lanes.length > 0);
  const tall = 15 * slots + 3;
  const height = isTall ? tall : Math.min(tall, Math.max(Math.floor(TALLEST_PANEL / used.length), 4));
  /** @type {(lanes: Lane[]) => Lane[]} */
  const padded = (lanes) => Array.from({ length: slots }, (_, slot) => lanes[slot] || []);
  return used.map(({ lanes, sm }) => barRow(`SM ${sm}`, padded(lanes), look, height));
}

/** @type {(run: Run) => void} */
function showTimeline(run) {
  const view = new View(0, run.cycles, run.clock_mhz);
  const isWork = (/** @type {Op} */ op) => ["kernel", "copy"].includes(op.kind);
  const names = [...new Set(run.ops.filter(isWork).map((op) => op.name))];
  const places = new Map(names.map((name, index) => [name, index]));
  const colours = run.ops.map((op) => (isWork(op) ? colourOf(places.get(op.name) || 0) : "#79828e"));
  /** @type {Look["colour"]} */
  const colour = (bar) => colours[bar[2]];

  const axis = new Panel(view, [view.axis(false)]);
  axis.box.classList.add("axis");
  const sms = new Panel(view, smRows(run, view, colour, false));
  const tall = Object.assign(element("input", ""), { type: "checkbox" });
  tall.onchange = () => {
    sms.rows = smRows(run, view, colour, tall.checked);
    sms.paint();
  };
  const controls = view.controls();
  controls.insertBefore(element("label", "", tall, " A line for each block slot"), controls.lastChild);
  const idle = run.is_cut ? 0 : run.sms.length - sms.rows.length;
  const help = "Drag to move, and hold Ctrl and scroll to zoom. Point at a bar to read it, or double-click to zoom to it.";
  section("Timeline", help).append(
    controls,
    legend(names.slice(0, MOST_IN_A_LEGEND).map((name, i) => ({ name, colour: colourOf(i) }))),
    axis.box,
    new Panel(view, activityRows(run)).box,
    element("h3", "", "Threads, streams and contexts"),
    new Panel(view, scheduleRows(run, view, colour)).box,
    element("h3", "", idle > 0 ? `Blocks on SMs, without the ${idle} that had none` : "Blocks on SMs"),
    sms.box
  );
  view.paint();
}
