// Rows on a canvas. Only the rows in sight are painted, so there may be thousands.

/**
 * @typedef {{ink: string, faint: string, rule: string, wash: string}} Theme
 * @typedef {{pen: CanvasRenderingContext2D, view: View, theme: Theme, left: number, width: number, x: (cycle: number) => number}} Surface
 * @typedef {{text: string, start: number, end: number, index: number}} Found `index` is its place in its lane.
 * @typedef {object} Row
 * @property {() => string} name
 * @property {() => string} [brief] Its name on a narrow screen.
 * @property {number} height
 * @property {number} lanes
 * @property {(surface: Surface, top: number) => void} paint
 * @property {(lane: number, cycle: number, slack: number) => Found | undefined} find What is within `slack` cycles.
 * @property {(lane: number, from: Found | number, step: number) => Found | undefined} next
 *   What is `step` places on from an earlier find, or else what is nearest to a cycle.
 */

const TALLEST_PANEL = 680;
const TEXT_HEIGHT = 13;
/** Left of the plots, for the rows' names: on a narrow screen, and on any other. */
const GUTTERS = [110, 270];
const NARROW = 760;

/** @type {() => Theme} */
function currentTheme() {
  const style = getComputedStyle(document.body);
  const [ink, faint, rule, wash] = ["ink", "faint", "rule", "wash"].map((it) => style.getPropertyValue(`--${it}`));
  return { ink, faint, rule, wash };
}

class Panel {
  /**
   * @param {View} view
   * @param {Row[]} rows
   * @param {string} name
   */
  constructor(view, rows, name) {
    this.view = view;
    this.rows = rows;
    this.canvas = Object.assign(element("canvas", ""), { tabIndex: rows.some((it) => it.lanes > 0) ? 0 : -1 });
    this.canvas.setAttribute("role", "application");
    this.canvas.setAttribute("aria-label", name);
    this.spacer = element("div", "", this.canvas);
    this.box = Object.assign(element("div", "panel", this.spacer), { tabIndex: -1, onscroll: () => this.paint() });
    this.box.style.maxHeight = `${TALLEST_PANEL}px`;
    this.cursor = new Cursor(this);
    view.painters.push(() => this.paint());
    new ResizeObserver(() => view.repaint()).observe(this.box);
  }

  get left() {
    return GUTTERS[this.canvas.clientWidth < NARROW ? 0 : 1];
  }

  get width() {
    return Math.max(this.canvas.clientWidth - this.left, 1);
  }

  /** @type {(cycle: number) => number} */
  x(cycle) {
    return this.left + ((cycle - this.view.from) * this.width) / (this.view.to - this.view.from);
  }

  /** @type {(clientX: number) => number} */
  cycleAt(clientX) {
    const left = clientX - this.canvas.getBoundingClientRect().left - this.left;
    return this.view.from + (left / this.width) * (this.view.to - this.view.from);
  }

  /**
   * A lane's top among all the rows, and its height.
   * @type {(row: number, lane: number) => [number, number]}
   */
  band(row, lane) {
    const each = this.rows[row].height / this.rows[row].lanes;
    return [sum(this.rows.slice(0, row).map((it) => it.height)) + lane * each, each];
  }

  paint() {
    const { canvas, view, rows } = this;
    const whole = sum(rows.map((row) => row.height));
    const height = Math.min(whole, TALLEST_PANEL);
    this.spacer.style.height = `${whole}px`;
    canvas.style.height = `${height}px`;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    pen.textBaseline = "middle";
    const [{ left, width }, theme] = [this, currentTheme()];
    /** @type {Surface} */
    const surface = { pen, view, theme, left, width, x: (cycle) => left + ((cycle - view.from) * width) / (view.to - view.from) };

    let top = -this.box.scrollTop;
    rows.forEach((row, index) => {
      if (top + row.height > 0 && top < height) {
        row.paint(surface, top);
        pen.clearRect(0, top, left, row.height < TEXT_HEIGHT ? 0 : row.height);
        if (index % Math.ceil(TEXT_HEIGHT / row.height) === 0) {
          const name = row.brief && left === GUTTERS[0] ? row.brief() : row.name();
          pen.fillStyle = theme.ink;
          write(pen, name, 0, top + Math.min(Math.max(row.height, TEXT_HEIGHT), 22) / 2, left - 8);
        }
        pen.fillStyle = theme.rule;
        pen.fillRect(left, top + row.height - 1, row.height < TEXT_HEIGHT ? 0 : width, 1);
      }
      top += row.height;
    });
    this.cursor.paint(surface);
  }
}

/**
 * Writes as much of `text` as fits in `width`.
 * @type {(pen: CanvasRenderingContext2D, text: string, x: number, y: number, width: number) => void}
 */
function write(pen, text, x, y, width) {
  const fits = Math.floor((text.length * width) / pen.measureText(text).width);
  if (fits >= text.length) pen.fillText(text, x, y);
  else if (fits >= 8) pen.fillText(`${text.slice(0, fits - 2)}…`, x, y, width);
}
