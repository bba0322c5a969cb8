// The kinds of row. Painting one costs by the pixel, not by the number of things in it.

/**
 * @typedef {number[]} Bar Its start and end, and then whatever its `Look` needs.
 * @typedef {Bar[]} Lane Bars in order, which do not overlap.
 * @typedef {object} Look
 * @property {(bar: Bar) => string} colour
 * @property {(bar: Bar) => string} label
 * @property {(bar: Bar) => string} describe
 * @property {(bar: Bar) => string} [ink] For its label.
 * @property {(bar: Bar) => number} [rank] Where bars share a pixel, one of the highest rank is seen and named. From 0 to 2.
 */

/**
 * @param {Lane} lane
 * @param {number} cycle
 * @param {number} low Where the search starts.
 */
function firstEndingAfter(lane, cycle, low = 0) {
  for (let high = lane.length; low < high; ) {
    const middle = (low + high) >> 1;
    if (lane[middle][1] > cycle) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** @type {(surface: Surface, lane: Lane, look: Look, top: number, height: number) => void} */
function paintLane({ pen, view, left: gutter, width, x }, lane, look, top, height) {
  const pixel = (view.to - view.from) / width;
  let index = firstEndingAfter(lane, view.from - pixel / 2);
  while (index < lane.length && lane[index][0] <= view.to) {
    const bar = lane[index];
    const left = Math.min(Math.max(Math.floor(x(bar[0])), gutter), gutter + width - 1);
    const length = Math.max(Math.min(Math.floor(x(bar[1])), gutter + width) - left, 1);
    pen.fillStyle = look.colour(bar);
    pen.fillRect(left, top, length > 5 ? length - 1 : length, height);
    if (length > 20 && height >= TEXT_HEIGHT - 1) {
      pen.fillStyle = look.ink ? look.ink(bar) : "#fff";
      write(pen, look.label(bar), left + 3, top + height / 2 + 0.5, length - 6);
    }
    index = firstEndingAfter(lane, view.from + (left + length - gutter + 0.5) * pixel, index + 1);
  }
}

/** @type {(name: string, lanes: Lane[], look: Look, height: number) => Row} */
function barRow(name, lanes, look, height) {
  const each = (height - (height < TEXT_HEIGHT ? 1 : 3)) / lanes.length;
  const thickness = each >= TEXT_HEIGHT && lanes.length > 1 ? each - 1 : each;
  const { rank } = look;
  const layers = lanes.map((lane) => (rank ? [0, 1, 2].map((it) => lane.filter((bar) => rank(bar) === it)) : [lane]));
  /** @type {(lane: number, index: number) => Found | undefined} */
  const found = (lane, index) => {
    const bar = lanes[lane][index];
    return bar && { text: `${name}: ${look.describe(bar)}`, start: bar[0], end: bar[1], index };
  };
  return {
    name: () => name,
    height,
    lanes: lanes.length,
    paint(surface, top) {
      layers.forEach((own, i) => own.forEach((layer) => paintLane(surface, layer, look, top + 1 + i * each, thickness)));
    },
    find(lane, cycle, slack) {
      /** @type {(layer: Lane, reach: number) => Bar | undefined} */
      const near = (layer, reach) => [layer[firstEndingAfter(layer, cycle - reach)]].find((it) => it && it[0] <= cycle + reach);
      const bar = [...layers[lane]].reverse().map((layer) => near(layer, 0) || near(layer, slack)).find(Boolean);
      return bar && found(lane, lanes[lane].indexOf(bar, firstEndingAfter(lanes[lane], bar[1] - 1)));
    },
    next: (lane, from, step) =>
      found(lane, typeof from === "number" ? Math.min(firstEndingAfter(lanes[lane], from), lanes[lane].length - 1) : from.index + step),
  };
}

/**
 * A level over time. Each pixel shows its mean.
 * @param {View} view
 * @param {string} name
 * @param {Lane} steps Each with its level. Between them it is zero.
 * @param {{top: number, colour: string, format: (level: number) => string}} scale
 * @returns {Row}
 */
function levelRow(view, name, steps, { top: peak, colour, format }) {
  const height = 64;
  const before = [0];
  steps.forEach(([start, end, level], i) => before.push(before[i] + (end - start) * level));
  /** @type {(cycle: number) => number} */
  const area = (cycle) => {
    const index = firstEndingAfter(steps, cycle);
    const [start, , level] = steps[index] || [0, 0, 0];
    return before[index] + Math.max(cycle - start, 0) * level;
  };
  /** @type {(cycle: number, length: number) => number} */
  const mean = (cycle, length) => (area(cycle + length) - area(cycle)) / length;
  /** @type {(start: number, length: number) => Found} */
  const found = (start, length) => {
    const text = `${name} ${format(mean(start, length))} in cycles ${count(start)} to ${count(start + length)}`;
    return { text, start, end: start + length, index: 0 };
  };
  return {
    name: () => `${name}, 0 to ${format(peak)}`,
    brief: () => name,
    height,
    lanes: 1,
    paint({ pen, left, width }, top) {
      const pixel = (view.to - view.from) / width;
      pen.fillStyle = colour;
      for (let i = 0; i < width; i++) {
        const tall = (height - 7) * Math.min(mean(view.from + i * pixel, pixel) / peak, 1);
        pen.fillRect(left + i, top + height - 1 - tall, 1, tall);
      }
    },
    find: (_, cycle, slack) => found(Math.floor(cycle), Math.ceil(slack)),
    next(_, from, step) {
      const length = Math.ceil((view.to - view.from) / 40);
      const start = typeof from === "number" ? Math.floor(from) : from.start + step * length;
      return start >= 0 && start < view.last ? found(start, length) : undefined;
    },
  };
}
