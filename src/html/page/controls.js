// The buttons and fields that move the view, and the command that writes its waveform.

/** @type {(name: string, onclick: () => void) => HTMLButtonElement} */
function button(name, onclick) {
  return Object.assign(element("button", "", name), { onclick });
}

/** @type {(view: View) => HTMLElement[]} */
function rangeFields(view) {
  const fields = ["from", "to"].map((name) => Object.assign(element("input", ""), { type: "text", name }));
  const mistake = element("output", "");
  const unit = element("select", "", new Option("time"), new Option("cycles"));
  unit.setAttribute("aria-label", "unit");
  unit.onchange = () => {
    view.inCycles = unit.value === "cycles";
    view.changed();
  };
  const apply = (/** @type {HTMLInputElement} */ edited) => {
    const [from, to] = fields.map((it) => view.parse(it.value));
    if (isNaN(from + to)) mistake.value = "Give a cycle, or a time such as 2.5 us.";
    else if (from < to) view.show(from, to);
    // The other end is probably typed next.
    else if (edited === fields[0]) view.show(from, view.last);
    else mistake.value = "The end must come after the start.";
  };
  fields.forEach((field) => (field.onchange = () => apply(field)));
  let shown = "";
  view.painters.push(() => {
    const texts = view.range.map((cycle) => view.format(cycle));
    if (texts.join() === shown) return;
    // A field that is rewritten loses its selection, and with it what is being typed.
    fields.forEach((field, i) => field.value !== texts[i] && (field.value = texts[i]));
    [shown, unit.value, mistake.value] = [texts.join(), view.inCycles ? "cycles" : "time", ""];
  });
  return [...fields.map((it) => element("label", "", `${it.name} `, it)), unit, mistake];
}

/** @type {(view: View) => HTMLElement} */
function viewToolbar(view) {
  const buttons = [
    button("Zoom in", () => view.zoom(2)),
    button("Zoom out", () => view.zoom(0.5)),
    button("Earlier", () => view.pan(-0.5)),
    button("Later", () => view.pan(0.5)),
    button("All", () => view.show(0, view.last)),
  ];
  return element("div", "toolbar", element("div", "controls", ...buttons, ...rangeFields(view)), new Panel(view, [view.axis()], "axis").box);
}

/** @type {(run: Run, view: View) => HTMLElement} */
function waveformCommand({ rerun: { command, options, program }, warps }, view) {
  const code = element("code", "");
  view.painters.push(() => {
    const waves = `--trace front_end --trace sm${warps.sm} --from ${view.range[0]} --to ${view.range[1]}`;
    code.textContent = [command, ...options, waves, program].join(" ").trim();
  });
  const copy = button("Copy", () => navigator.clipboard.writeText(code.textContent || ""));
  return element("div", "", element("p", "", "This command writes a waveform of the range in view:"), element("div", "command", code, navigator.clipboard ? copy : ""));
}
