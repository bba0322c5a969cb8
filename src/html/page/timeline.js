// A run's timeline: from threads and streams, through contexts, to blocks on SMs.

const ROW_HEIGHT = 20;
const NAME_COLOURS = [
  "#2f6db5", "#c8641b", "#2e8555", "#8659b5", "#b8456f",
  "#1d8796", "#8a7217", "#7a5544", "#5563d0", "#5f8220",
];
const MOST_IN_A_LEGEND = 20;
const [MET, MISSED, UNFINISHED] = [0, 1, 2];
/** Of a missed deadline, and of an op that has failed. No name gets this colour. */
const FAILURE_COLOUR = "#b3261e";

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

/** @type {(op: Op) => boolean} */
function hasFailed({ fate }) {
  return fate !== undefined && fate !== "unfinished";
}

/** @type {(op: Op) => string} */
function withFate({ name, fate }) {
  return fate ? `${fate}: ${name}` : name;
}

/** @type {(run: Run, view: View) => Row[]} */
function activityRows(run, view) {
  const held = occupancy(run);
  const peak = most(held.map((it) => it[2]));
  const rows = [levelRow(view, "occupancy", held, { top: peak > 0 && peak < 0.25 ? peak : 1, colour: "#7f9cc0", format: (it) => `${+(100 * it).toPrecision(3)}%` })];
  const steps = run.issued.map(([start, end, issued]) => [start, end, issued / (end - start)]);
  const top = most(steps.map((it) => it[2]));
  const ipc = levelRow(view, "IPC", steps, { top, colour: "#58a67a", format: (it) => `${+it.toPrecision(3)}` });
  return top > 0 ? [...rows, ipc] : rows;
}

/** @type {(run: Run, view: View, colour: Look["colour"]) => Row[]} */
function scheduleRows({ ops, tracks, deadlines, runlists, contexts, misses }, view, colour) {
  const missOf = new Map(misses.map((it) => [it.op, it]));
  /** @type {Look} */
  const asOp = {
    colour,
    rank: (bar) => +hasFailed(ops[bar[2]]),
    label: (bar) => [withFate(ops[bar[2]]), ops[bar[2]].size].join(" "),
    describe(bar) {
      const { kind, name, size, fate, waited_for } = ops[bar[2]];
      return [[`${kind} ${name}`, size, fate].filter(Boolean).join(", "), span(view, bar), waited_for && `waited for ${waited_for}`].filter(Boolean).join("\n");
    },
  };
  /** @type {Look} */
  const asDeadline = {
    colour: (bar) => ["#1b7a43", FAILURE_COLOUR, "#5d6877"][bar[3]],
    rank: (bar) => [MET, UNFINISHED, MISSED].indexOf(bar[3]),
    label(bar) {
      const miss = missOf.get(bar[2]);
      return `${["met", "missed", "unfinished"][bar[3]]}: ${ops[bar[2]].name}${miss ? `, by ${lateness(view, miss)}` : ""}`;
    },
    describe(bar) {
      const miss = missOf.get(bar[2]);
      return `${asDeadline.label(bar)}\nits time ran ${span(view, bar)}${miss ? `\nin the way: ${miss.in_the_way || "nothing"}` : ""}`;
    },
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
      colour: () => "#5a4a78",
      label: (bar) => switches[bar[2]].text,
      describe: (bar) => `${switches[bar[2]].text}\n${span(view, bar)}`,
    };
    const bars = switches.map(({ request, done }, i) => [request, done, i]);
    rows.push(barRow(`context${name}`, [turns], asTurn, ROW_HEIGHT));
    if (bars.length > 0) rows.push(barRow(`switches${name}`, [bars], asSwitch, ROW_HEIGHT));
  }
  return rows.concat(deadlines.map((lane) => barRow("deadlines", [lane], asDeadline, ROW_HEIGHT)));
}

/** @type {(run: Run, view: View, colour: Look["colour"]) => Row[]} */
function smRows({ sms, ops }, view, colour) {
  /** @type {Look} */
  const look = {
    colour,
    label: (bar) => `${ops[bar[2]].name} #${bar[3]}`,
    describe: (bar) => `block ${bar[3]} of ${[ops[bar[2]].name, ops[bar[2]].fate].filter(Boolean).join(", ")}\n${span(view, bar)}`,
  };
  const slots = Math.max(most(sms.map((lanes) => lanes.length)), 1);
  const used = sms.map((lanes, sm) => ({ lanes, sm })).filter((it) => it.lanes.length > 0);
  const tall = 15 * slots + 3;
  const height = view.showsSlots ? tall : Math.min(tall, Math.max(Math.floor(TALLEST_PANEL / used.length), 4));
  /** @type {(lanes: Lane[]) => Lane[]} */
  const padded = (lanes) => Array.from({ length: slots }, (_, slot) => lanes[slot] || []);
  return used.map(({ lanes, sm }) => barRow(`SM ${sm}`, padded(lanes), look, height));
}

const HELP = [
  ["mouse", "Point at a bar to read it, and double-click to zoom to it. Drag to move, drag with Shift to select a range, and scroll with Ctrl to zoom."],
  ["touch", "Tap a bar to read it. Drag to move, and pinch to zoom."],
  ["keys", "Tab to a panel. The arrows go from bar to bar, and with Shift they move the view. Enter zooms to the bar, + and - zoom, and 0 shows all."],
];

/**
 * Returns the element over which the toolbar stays in sight.
 * @type {(run: Run, view: View) => HTMLElement}
 */
function showTimeline(run, view) {
  const isWork = (/** @type {Op} */ op) => ["kernel", "copy"].includes(op.kind);
  const names = [...new Set(run.ops.filter((op) => isWork(op) && !hasFailed(op)).map((op) => op.name))];
  const places = new Map(names.map((name, index) => [name, index]));
  const colours = run.ops.map((op) => (hasFailed(op) ? FAILURE_COLOUR : isWork(op) ? colourOf(places.get(op.name) || 0) : "#79828e"));
  /** @type {Look["colour"]} */
  const colour = (bar) => colours[bar[2]];
  const failures = [...new Set(run.ops.filter(hasFailed).map(withFate))].map((name) => ({ name, colour: FAILURE_COLOUR }));

  const slots = Object.assign(element("input", ""), { type: "checkbox", checked: view.showsSlots });
  slots.onchange = () => {
    view.showsSlots = slots.checked;
    view.changed();
  };
  let showsSlots = view.showsSlots;
  view.painters.push(() => {
    if (showsSlots !== view.showsSlots) {
      sms.cursor.picked = undefined;
      sms.rows = smRows(run, view, colour);
    }
    showsSlots = slots.checked = view.showsSlots;
  });
  const sms = new Panel(view, smRows(run, view, colour), "blocks on SMs");
  const idle = run.is_cut ? 0 : run.sms.length - sms.rows.length;
  const made = section("Timeline", "The page's address keeps the view, so you can reload it or send it on.");
  made.append(
    element("details", "", element("summary", "", "Mouse, touch and keys"), definitions(HELP)),
    waveformCommand(run, view),
    legend([...failures, ...names.map((name, i) => ({ name, colour: colourOf(i) }))].slice(0, MOST_IN_A_LEGEND)),
    viewToolbar(view),
    new Panel(view, activityRows(run, view), "occupancy and IPC").box,
    element("h3", "", "Threads, streams and contexts"),
    new Panel(view, scheduleRows(run, view, colour), "threads, streams and contexts").box,
    element("h3", "", idle > 0 ? `Blocks on SMs, without the ${idle} that had none` : "Blocks on SMs"),
    element("label", "", slots, " A line for each block slot"),
    sms.box
  );
  return made;
}
