// A span of cycles that several panels show together, with its axis and its buttons.

/** Left of the plots, for the rows' names. */
const GUTTER = 170;
const FEWEST_CYCLES = 8;

/**
 * @param {number} nanoseconds
 * @param {number} step The last digit shown is worth no more than this.
 */
function time(nanoseconds, step = nanoseconds / 1000) {
  const power = Math.min(3, Math.max(0, Math.floor(Math.log10(nanoseconds) / 3)));
  const digits = Math.min(9, Math.max(0, Math.ceil(-Math.log10(step / 1000 ** power) - 1e-9)));
  const unit = ["ns", "µs", "ms", "s"][power];
  return nanoseconds > 0 ? `${(nanoseconds / 1000 ** power).toFixed(digits)} ${unit}` : "0";
}

class View {
  /**
   * @param {number} first
   * @param {number} last
   * @param {number} clockMhz
   */
  constructor(first, last, clockMhz) {
    this.first = this.from = first;
    this.last = this.to = Math.max(last, first + FEWEST_CYCLES);
    this.cycleNs = 1000 / clockMhz;
    /** @type {(() => void)[]} */
    this.painters = [];
    this.isStale = false;
  }

  /** @type {(from: number, to: number) => void} */
  show(from, to) {
    const length = Math.min(Math.max(to - from, FEWEST_CYCLES), this.last - this.first);
    this.from = Math.min(Math.max((from + to - length) / 2, this.first), this.last - length);
    this.to = this.from + length;
    this.repaint();
  }

  /** @type {(factor: number, around?: number) => void} */
  zoom(factor, around = (this.from + this.to) / 2) {
    const scale = Math.max(1 / factor, FEWEST_CYCLES / (this.to - this.from));
    this.show(around - (around - this.from) * scale, around + (this.to - around) * scale);
  }

  /** @type {(share: number) => void} */
  pan(share) {
    const cycles = share * (this.to - this.from);
    this.show(this.from + cycles, this.to + cycles);
  }

  /** Once for each frame, however many events come in it. */
  repaint() {
    if (!this.isStale) requestAnimationFrame(() => this.paint());
    this.isStale = true;
  }

  paint() {
    this.isStale = false;
    this.painters.forEach((painter) => painter());
  }

  /** @type {(cycles: number) => string} */
  duration(cycles) {
    return time(cycles * this.cycleNs);
  }

  controls() {
    /** @type {(name: string, onclick: () => void) => HTMLElement} */
    const button = (name, onclick) => Object.assign(element("button", "", name), { onclick });
    const shown = element("output", "");
    this.painters.push(() => {
      shown.value = `cycles ${count(this.from)} to ${count(this.to)}`;
    });
    return element(
      "div",
      "controls",
      button("Zoom in", () => this.zoom(2)),
      button("Zoom out", () => this.zoom(0.5)),
      button("Earlier", () => this.pan(-0.5)),
      button("Later", () => this.pan(0.5)),
      button("All", () => this.show(this.first, this.last)),
      shown
    );
  }

  /** @type {(inCycles: boolean) => Row} */
  axis(inCycles) {
    const unit = inCycles ? 1 : this.cycleNs;
    /** @type {Row["paint"]} */
    const paint = ({ pen, x, width }, top) => {
      const { step, values } = ticks(this.from * unit, this.to * unit, width / 130, 1);
      for (const value of values) {
        pen.fillStyle = FAINT;
        pen.fillRect(Math.floor(x(value / unit)), top + 4, 1, 18);
        pen.fillText(inCycles ? count(value) : time(value, step), x(value / unit) + 4, top + 12);
      }
    };
    return { name: inCycles ? "cycle" : "time", height: 22, paint, find: () => undefined };
  }
}
