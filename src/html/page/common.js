// Elements, numbers and colours. A user's text only ever becomes a text node.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** @type {(title: string, about: string, parent?: HTMLElement) => HTMLElement} */
function section(title, about, parent = document.body) {
  const made = element("section", "", element("h2", "", title), element("p", "", about));
  return parent.appendChild(made);
}

/**
 * A table that is wider than the window scrolls, so that no number or name is split.
 * @param {string[]} header
 * @param {(Node | string)[][]} rows
 * @param {number[]} words The columns that are not figures.
 * @param {"" | "prose"} kind In prose, the columns of words may wrap at their spaces.
 */
function table(header, rows, words = [], kind = "") {
  /** @type {(tag: "th" | "td", cells: (Node | string)[]) => HTMLElement} */
  const row = (tag, cells) =>
    element("tr", "", ...cells.map((it, i) => element(tag, words.includes(i) ? "words" : "", it)));
  const made = element("table", kind, row("th", header));
  rows.forEach((cells) => made.append(row("td", cells)));
  return element("div", "scrolling", made);
}

/** @type {(entries: (Node | string)[][]) => HTMLElement} */
function definitions(entries) {
  return element("dl", "", ...entries.flatMap(([term, meaning]) => [element("dt", "", term), element("dd", "", meaning)]));
}

/** @type {(colour: string, style?: Partial<CSSStyleDeclaration>) => HTMLElement} */
function patch(colour, style = {}) {
  const made = element("i", "");
  Object.assign(made.style, style, { background: colour });
  return made;
}

/** @type {(entries: {name: string, colour: string}[]) => HTMLElement} */
function legend(entries) {
  const keys = entries.map(({ name, colour }) => element("span", "", patch(colour), name));
  return element("div", "legend", ...keys);
}

/** @type {(value: number) => string} */
function count(value) {
  return Math.round(value).toLocaleString("en-US");
}

/** @type {(share: number) => string} */
function percent(share) {
  return `${(100 * share).toFixed(1)}%`;
}

/** @type {(values: number[]) => number} */
function sum(values) {
  return values.reduce((a, b) => a + b, 0);
}

/** @type {(values: number[]) => number} */
function most(values) {
  return values.reduce((a, b) => Math.max(a, b), 0);
}

/**
 * The multiples of a round step, of which about `wanted` lie from `from` to `to`.
 * @type {(from: number, to: number, wanted: number, least?: number) => {step: number, values: number[]}}
 */
function ticks(from, to, wanted, least = 0) {
  const rough = Math.max((to - from) / wanted, least);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((it) => it * power >= rough) || 10);
  const first = Math.ceil(from / step);
  const length = Math.floor(to / step) - first + 1;
  return { step, values: Array.from({ length }, (_, i) => (first + i) * step) };
}
