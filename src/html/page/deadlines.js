// The deadlines that a run missed.

const MISSES_AT_FIRST = 20;

/** @type {(view: View, miss: Miss) => string} */
function lateness(view, { due, end, is_finished }) {
  return `${is_finished ? "" : "over "}${view.duration(Math.max(end - due, 0))}`;
}

/** @type {(run: Run, view: View) => void} */
function showMisses({ misses, ops }, view) {
  if (misses.length === 0) return;
  /** @type {(miss: Miss) => (Node | string)[]} */
  const row = (miss) => {
    const { op, submitted, due, end, in_the_way } = miss;
    const margin = Math.ceil((end - submitted) / 8);
    const name = Object.assign(element("a", "", ops[op].name), { href: view.address(Math.max(submitted - margin, 0), end + margin) });
    name.onclick = () => document.querySelectorAll("section")[0].scrollIntoView();
    return [name, view.duration(submitted), view.duration(due - submitted), lateness(view, miss), in_the_way || "nothing", ops[op].waited_for || "nothing"];
  };
  const list = (/** @type {Miss[]} */ shown) =>
    table(["op", "submitted", "allowed", "late by", "in the way", "it waited for"], shown.map(row), [4, 5], "prose");
  const first = list(misses.slice(0, MISSES_AT_FIRST));
  const all = button(`List all ${count(misses.length)}`, () => {
    first.replaceWith(list(misses));
    all.remove();
  });
  const about = "Choose a name to see it on the timeline. In an op's way are the contexts that had its SMs, and the work of its own context that ran, between its submission and its end.";
  section("Missed deadlines", about).append(first, misses.length > MISSES_AT_FIRST ? all : "");
}
