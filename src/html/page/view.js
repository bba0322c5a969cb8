// The span of cycles that all panels show, with its unit and its place in the page's address.

const FEWEST_CYCLES = 8;
const TIME_UNITS = ["ns", "µs", "ms", "s"];

/**
 * @param {number} nanoseconds
 * @param {number} step The last digit shown is worth no more than this.
 */
function time(nanoseconds, step = nanoseconds / 1000) {
  const power = Math.min(3, Math.max(0, Math.floor(Math.log10(nanoseconds) / 3)));
  const digits = Math.min(9, Math.max(0, Math.ceil(-Math.log10(step / 1000 ** power) - 1e-9)));
  return nanoseconds > 0 ? `${(nanoseconds / 1000 ** power).toFixed(digits)} ${TIME_UNITS[power]}` : "0";
}

class View {
  /**
   * @param {number} cycles Of the whole run.
   * @param {number} clockMhz
   */
  constructor(cycles, clockMhz) {
    this.from = 0;
    this.last = this.to = Math.max(cycles, FEWEST_CYCLES);
    this.cycleNs = 1000 / clockMhz;
    this.inCycles = false;
    /** Each block slot of an SM has a line of its own. */
    this.showsSlots = false;
    /** @type {(() => void)[]} */
    this.painters = [];
    this.isStale = false;
    this.addressTimer = 0;
    this.readAddress();
    addEventListener("hashchange", () => this.readAddress());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.repaint());
  }

  /** The whole cycles that cover the view. */
  get range() {
    return [Math.floor(this.from + 1e-6), Math.ceil(this.to - 1e-6)];
  }

  /** @type {(from: number, to: number) => string} */
  address(from, to) {
    return `#from=${from}&to=${to}${this.inCycles ? "&unit=cycles" : ""}${this.showsSlots ? "&slots" : ""}`;
  }

  readAddress() {
    clearTimeout(this.addressTimer);
    const given = new URLSearchParams(location.hash.slice(1));
    const [from, to] = ["from", "to"].map((key) => this.parse(given.get(key) || ""));
    [this.inCycles, this.showsSlots] = [given.get("unit") === "cycles", given.has("slots")];
    this.place(from || 0, to || this.last);
    this.repaint();
  }

  /** Repaints, and writes the address once the view is at rest. Browsers limit how often a page may do so. */
  changed() {
    clearTimeout(this.addressTimer);
    this.addressTimer = setTimeout(() => history.replaceState(null, "", this.address(this.range[0], this.range[1])), 100);
    this.repaint();
  }

  /** @type {(from: number, to: number) => void} */
  place(from, to) {
    const length = Math.min(Math.max(Math.abs(to - from), FEWEST_CYCLES), this.last);
    this.from = Math.min(Math.max((from + to - length) / 2, 0), this.last - length);
    this.to = this.from + length;
  }

  /** @type {(from: number, to: number) => void} */
  show(from, to) {
    this.place(from, to);
    this.changed();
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

  /**
   * A cycle in the view's unit, which `parse` reads back as the same cycle.
   * @type {(cycle: number) => string}
   */
  format(cycle) {
    return this.inCycles ? count(cycle) : time(cycle * this.cycleNs, this.cycleNs / 2);
  }

  /**
   * As on the command line: a plain number is a cycle, and anything else is a time. NaN if it is neither.
   * @type {(text: string) => number}
   */
  parse(text) {
    const [, number, unit] = /^(\d+\.?\d*|\.\d+)(|[nuµμm]?s)$/.exec(text.replace(/[\s_]|,(?=\d{3}(?!\d))/g, "")) || [];
    const scale = unit ? 1000 ** TIME_UNITS.indexOf(unit.replace(/[uμ]/, "µ")) / this.cycleNs : 1;
    return Math.min(Math.round(Number(number) * scale), this.last);
  }

  /** @type {() => Row} */
  axis() {
    /** @type {Row["paint"]} */
    const paint = ({ pen, x, width, theme }, top) => {
      const unit = this.inCycles ? 1 : this.cycleNs;
      const { step, values } = ticks(this.from * unit, this.to * unit, Math.max(width / 130, 2), 1);
      pen.fillStyle = theme.faint;
      for (const value of values) {
        pen.fillRect(Math.floor(x(value / unit)), top + 4, 1, 18);
        pen.fillText(this.inCycles ? count(value) : time(value, step), x(value / unit) + 4, top + 12);
      }
    };
    return { name: () => (this.inCycles ? "cycle" : "time"), height: 22, lanes: 0, paint, find: () => undefined, next: () => undefined };
  }
}
