// Rows on a canvas. Only the rows in sight are painted, so there may be thousands.

/**
 * @typedef {{pen: CanvasRenderingContext2D, view: View, width: number, x: (cycle: number) => number}} Surface
 * @typedef {{text: string, start: number, end: number}} Found
 * @typedef {object} Row
 * @property {string} name
 * @property {number} height
 * @property {(surface: Surface, top: number) => void} paint
 * @property {(cycle: number, depth: number, slack: number) => Found | undefined} find
 *   What is within `slack` cycles, at a `depth` in the row from 0 to 1.
 */

const TALLEST_PANEL = 680;
const TEXT_HEIGHT = 13;

class Panel {
  /**
   * @param {View} view
   * @param {Row[]} rows
   */
  constructor(view, rows) {
    this.view = view;
    this.rows = rows;
    this.canvas = element("canvas", "");
    this.spacer = element("div", "", this.canvas);
    this.box = element("div", "panel", this.spacer);
    this.box.style.maxHeight = `${TALLEST_PANEL}px`;
    this.box.onscroll = () => this.paint();
    view.painters.push(() => this.paint());
    new ResizeObserver(() => view.repaint()).observe(this.box);
    this.listen();
  }

  get width() {
    return Math.max(this.canvas.clientWidth - GUTTER, 1);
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
    const width = this.width;
    /** @type {Surface["x"]} */
    const x = (cycle) => GUTTER + ((cycle - view.from) * width) / (view.to - view.from);

    let top = -this.box.scrollTop;
    rows.forEach((row, index) => {
      if (top + row.height > 0 && top < height) {
        row.paint({ pen, view, width, x }, top);
        pen.clearRect(0, top, GUTTER, row.height < TEXT_HEIGHT ? 0 : row.height);
        if (index % Math.ceil(TEXT_HEIGHT / row.height) === 0) {
          pen.fillStyle = INK;
          write(pen, row.name, 0, top + Math.min(Math.max(row.height, TEXT_HEIGHT), 22) / 2, GUTTER - 8);
        }
        pen.fillStyle = RULE;
        pen.fillRect(GUTTER, top + row.height - 1, row.height < TEXT_HEIGHT ? 0 : width, 1);
      }
      top += row.height;
    });
  }

  /** @type {(event: MouseEvent) => number} */
  cycleAt(event) {
    const left = event.clientX - this.canvas.getBoundingClientRect().left - GUTTER;
    return this.view.from + (left / this.width) * (this.view.to - this.view.from);
  }

  /** @type {(event: MouseEvent) => Found | undefined} */
  find(event) {
    const { view } = this;
    const cycle = this.cycleAt(event);
    let depth = event.clientY - this.canvas.getBoundingClientRect().top + this.box.scrollTop;
    for (const row of cycle < view.from ? [] : this.rows) {
      if (depth < row.height) return row.find(cycle, depth / row.height, (view.to - view.from) / this.width);
      depth -= row.height;
    }
    return undefined;
  }

  listen() {
    const { canvas, view } = this;
    const tip = element("div", "tip");
    canvas.onpointerleave = () => tip.remove();
    canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
    canvas.onpointermove = (event) => {
      if (event.buttons === 1) view.pan(-event.movementX / this.width);
      const found = event.buttons === 0 && this.find(event);
      if (!found) return tip.remove();
      tip.textContent = found.text;
      document.body.append(tip);
      tip.style.left = `${Math.min(event.clientX + 14, innerWidth - 480)}px`;
      tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight)}px`;
    };
    canvas.ondblclick = (event) => {
      const found = this.find(event);
      if (!found) return view.zoom(4, this.cycleAt(event));
      const margin = (found.end - found.start) / 8;
      view.show(found.start - margin, found.end + margin);
    };
    canvas.onwheel = (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      view.zoom(2 ** (-event.deltaY / 150), this.cycleAt(event));
    };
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
