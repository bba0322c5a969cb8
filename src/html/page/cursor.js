// What a pointer, a finger or the keyboard does in a panel, and the tooltip that answers.

/** @typedef {{row: number, lane: number, found: Found}} Choice */

/** A press that moves fewer pixels than this is a tap. */
const TAP_PIXELS = 5;

const tooltip = {
  box: element("div", "tip"),
  /** @type {{explain: () => void} | undefined} */
  owner: undefined,

  /**
   * Puts the box below a point of the window, or above it if there is no room.
   * @type {(text: string, x?: number, y?: number) => void}
   */
  show(text, x = 0, y = 0) {
    const { box } = tooltip;
    if (box.textContent !== text) box.textContent = text;
    const { clientWidth, clientHeight } = document.documentElement;
    const top = y + 14 + box.offsetHeight <= clientHeight ? y + 14 : y - 22 - box.offsetHeight;
    box.style.left = `${Math.max(Math.min(x + 14, clientWidth - box.offsetWidth - 4), 4)}px`;
    box.style.top = `${Math.max(Math.min(top, clientHeight - box.offsetHeight), 0)}px`;
  },

  /**
   * Gives an element a text, which shows while it has the pointer or the focus.
   * @type {(target: HTMLElement, text: string) => HTMLElement}
   */
  attach(target, text) {
    const explain = () => {
      const { left, top, bottom } = target.getBoundingClientRect();
      tooltip.show(target.matches(":hover, :focus") && bottom > 0 && top < innerHeight ? text : "", left, (top + bottom) / 2);
    };
    target.tabIndex = 0;
    target.onfocus = target.onblur = target.onpointerenter = target.onpointerleave = () => {
      tooltip.owner = { explain };
      explain();
    };
    return target;
  },

  install() {
    tooltip.box.setAttribute("role", "status");
    document.body.append(tooltip.box);
    addEventListener("scroll", () => tooltip.owner && tooltip.owner.explain());
  },
};

class Cursor {
  /** @param {Panel} panel */
  constructor(panel) {
    this.panel = panel;
    /** @type {{clientX: number, clientY: number} | undefined} Where a mouse rests. */
    this.hover = undefined;
    /** @type {Choice | undefined} What a tap or a key has chosen. */
    this.picked = undefined;
    /** @type {Map<number, number>} By pointer that is down: where it is. */
    this.pressed = new Map();
    this.travel = 0;
    /** @type {[number, number] | undefined} The cycles that a drag with Shift has covered. */
    this.selection = undefined;
    const { canvas, view } = panel;
    canvas.onpointerdown = (event) => this.press(event);
    canvas.onpointermove = (event) => this.move(event);
    canvas.onpointerup = canvas.onpointercancel = (event) => this.release(event);
    canvas.onpointerleave = () => this.rest(undefined);
    canvas.onkeydown = (event) => this.key(event);
    canvas.onblur = () => this.pick(undefined);
    canvas.ondblclick = (event) => {
      const pick = this.at(event);
      if (pick) this.zoomTo(pick.found);
      else view.zoom(4, panel.cycleAt(event.clientX));
    };
    canvas.onwheel = (event) => {
      const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 40;
      if (event.ctrlKey || event.metaKey) view.zoom(2 ** ((-event.deltaY * pixels) / 150), panel.cycleAt(event.clientX));
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) view.pan((event.deltaX * pixels) / panel.width);
      else return;
      event.preventDefault();
    };
  }

  /** @type {(point: {clientX: number, clientY: number}, pixels?: number) => Choice | undefined} */
  at({ clientX, clientY }, pixels = 1) {
    const { view, rows, canvas, box, width } = this.panel;
    const [cycle, { top, bottom }] = [this.panel.cycleAt(clientX), canvas.getBoundingClientRect()];
    if (cycle < view.from || clientY < top || clientY > bottom) return undefined;
    let depth = clientY - top + box.scrollTop;
    const row = rows.findIndex((it) => (depth -= it.height) < 0);
    if (row < 0) return undefined;
    const lane = Math.floor((1 + depth / rows[row].height) * rows[row].lanes);
    const found = rows[row].find(lane, cycle, (pixels * (view.to - view.from)) / width);
    return found && { row, lane, found };
  }

  /** @param {Cursor["hover"]} point */
  rest(point) {
    this.hover = point;
    if (point) tooltip.owner = this;
    this.explain();
  }

  /** @param {Choice | undefined} pick */
  pick(pick) {
    [this.picked, this.hover] = [pick, undefined];
    if (pick) tooltip.owner = this;
    this.panel.paint();
  }

  /** Shows the tooltip of what is under the mouse, or else of the pick while that is in sight. */
  explain() {
    const { hover, picked, panel } = this;
    const pointed = hover && this.at(hover);
    if (tooltip.owner !== this) return;
    if (hover && pointed) return tooltip.show(pointed.found.text, hover.clientX, hover.clientY);
    if (!picked || picked.found.end < panel.view.from || picked.found.start > panel.view.to) return tooltip.show("");
    const [{ left, top, bottom }, [above, height]] = [panel.canvas.getBoundingClientRect(), panel.band(picked.row, picked.lane)];
    const y = top + above + height / 2 - panel.box.scrollTop;
    const isInSight = y >= Math.max(top, 0) && y <= Math.min(bottom, innerHeight);
    tooltip.show(isInSight ? picked.found.text : "", left + Math.max(panel.x(picked.found.start), panel.left), y);
  }

  /** @param {PointerEvent} event */
  press(event) {
    if (event.button !== 0) return;
    this.panel.canvas.setPointerCapture(event.pointerId);
    this.pressed.set(event.pointerId, event.clientX);
    this.travel = this.pressed.size > 1 ? Infinity : 0;
    const cycle = this.panel.cycleAt(event.clientX);
    this.selection = event.shiftKey ? [cycle, cycle] : undefined;
  }

  /** @param {PointerEvent} event */
  move({ pointerId, clientX, clientY }) {
    const [{ panel, pressed }, before] = [this, this.pressed.get(pointerId)];
    if (before === undefined) return this.rest({ clientX, clientY });
    const other = [...pressed].find((it) => it[0] !== pointerId);
    pressed.set(pointerId, clientX);
    this.travel += Math.abs(clientX - before);
    this.rest(undefined);
    if (this.selection) {
      this.selection[1] = panel.cycleAt(clientX);
      panel.paint();
    } else if (other) {
      const [apart, wasApart] = [clientX, before].map((it) => Math.max(Math.abs(it - other[1]), TAP_PIXELS));
      panel.view.zoom(apart / wasApart, panel.cycleAt(other[1]));
    } else if (clientX !== before) panel.view.pan((before - clientX) / panel.width);
  }

  /** @param {PointerEvent} event */
  release(event) {
    const { selection, panel } = this;
    this.selection = undefined;
    if (!this.pressed.delete(event.pointerId) || event.type === "pointercancel") return;
    if (this.travel < TAP_PIXELS) {
      panel.canvas.focus({ preventScroll: true });
      this.pick(this.at(event, event.pointerType === "touch" ? 10 : 1));
    } else if (selection) panel.view.show(Math.round(Math.min(...selection)), Math.round(Math.max(...selection)));
  }

  /** @param {Found} found */
  zoomTo({ start, end }) {
    this.panel.view.show(start - (end - start) / 8, end + (end - start) / 8);
  }

  /** @param {KeyboardEvent} event */
  key(event) {
    const [{ view }, found] = [this.panel, this.picked && this.picked.found];
    const zoom = (/** @type {number} */ factor) => () =>
      view.zoom(factor, found && Math.min(Math.max(found.start, view.from), view.to));
    /** @type {Record<string, () => void>} */
    const actions = {
      ArrowLeft: () => (event.shiftKey ? view.pan(-0.25) : this.step(0, -1)),
      ArrowRight: () => (event.shiftKey ? view.pan(0.25) : this.step(0, 1)),
      ArrowUp: () => this.step(-1, 0),
      ArrowDown: () => this.step(1, 0),
      Enter: () => found && this.zoomTo(found),
      Escape: () => this.pick(undefined),
      "+": zoom(2),
      "=": zoom(2),
      "-": zoom(0.5),
      0: () => view.show(0, view.last),
    };
    if (event.ctrlKey || event.metaKey || event.altKey || !actions[event.key]) return;
    event.preventDefault();
    actions[event.key]();
  }

  /**
   * Moves the pick by lanes or along its lane, and brings it into sight.
   * @type {(down: number, along: number) => void}
   */
  step(down, along) {
    const [{ rows, view }, { picked }] = [this.panel, this];
    if (picked && along) return this.reveal({ ...picked, found: rows[picked.row].next(picked.lane, picked.found, along) || picked.found });
    const lanes = rows.flatMap((it, row) => Array.from({ length: it.lanes }, (_, lane) => ({ row, lane })));
    const first = picked ? down + lanes.findIndex((it) => it.row === picked.row && it.lane === picked.lane) : 0;
    for (let at = first; lanes[at]; at += picked ? down : 1) {
      const found = rows[lanes[at].row].next(lanes[at].lane, Math.max(view.from, picked ? picked.found.start : 0), 0);
      if (found) return this.reveal({ ...lanes[at], found });
    }
  }

  /** @param {Choice} pick */
  reveal(pick) {
    const [{ view, box, canvas }, { start, end }] = [this.panel, pick.found];
    if (end <= view.from || start >= view.to) view.pan((start - view.from) / (view.to - view.from) - 0.5);
    const [top, height] = this.panel.band(pick.row, pick.lane);
    box.scrollTop = Math.min(Math.max(box.scrollTop, top + height - box.clientHeight), top);
    const y = canvas.getBoundingClientRect().top + top - box.scrollTop;
    // The toolbar covers the top of the window.
    if (y < innerHeight / 4 || y + height > innerHeight) scrollBy(0, y - innerHeight / 2);
    this.pick(pick);
  }

  /** @param {Surface} surface */
  paint({ pen, theme, left, x }) {
    const { selection, picked, panel } = this;
    [pen.fillStyle, pen.strokeStyle, pen.lineWidth] = ["#7f9cc055", theme.ink, 2];
    if (selection) pen.fillRect(x(selection[0]), 0, x(selection[1]) - x(selection[0]), TALLEST_PANEL);
    if (picked && picked.found.end >= panel.view.from) {
      const [[top, height], from] = [panel.band(picked.row, picked.lane), Math.max(x(picked.found.start), left)];
      pen.strokeRect(from, top - panel.box.scrollTop, Math.min(x(picked.found.end), left + panel.width) - from, height);
    }
    this.explain();
  }
}
