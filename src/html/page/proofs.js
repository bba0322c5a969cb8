// The page of `prove --html`: every claim, with what it rests on.

/**
 * @typedef {{name: string, kind: string, source: string, result: string, detail: string, restrictions: string[],
 *   assumes: string[], trace: ?string, induction_trace: ?string}} Claim
 * @typedef {{unit: string, name: string, source: string, discharged_by: string, status: string}} Assumption
 * @typedef {{killed: number, mutants: number, only_bound: boolean}} Score
 * @typedef {{unit: string, size: string, properties: Claim[], score: ?Score}} ProvedUnit
 * @typedef {{chip: string, options: string[][], units: ProvedUnit[], assumptions: Assumption[], to_waveforms: string[]}} Proofs
 */

/** @type {Record<string, [string, string]>} Each result's class, and what it means. */
const RESULTS = {
  refuted: ["bad", "A legal run breaks the property."],
  unknown: ["doubtful", "Time ran out, or no run was found in which the property applies."],
  vacuous: ["doubtful", "The property never applies, or the assumptions contradict each other."],
  unreachable: ["doubtful", "No legal run reaches the cover."],
  bounded: ["doubtful", "The property holds in the first cycles. That is no proof."],
  starves: ["doubtful", "A requester can wait for ever, which the contract allows."],
  unfair: ["doubtful", "A requester can be served twice while another waits."],
  assumed: ["", "The statement is an assumption of yours."],
  proved: ["good", "The property holds in every cycle of every legal run, and applies in some."],
  covered: ["good", "A legal run reaches the cover."],
};

/** @type {(result: string, text?: string) => HTMLElement} */
function verdict(result, text = result) {
  return element("span", `verdict ${result in RESULTS ? RESULTS[result][0] : ""}`, text);
}

/** @type {(claims: Claim[]) => [string, number][]} */
function tally(claims) {
  /** @type {[string, number][]} */
  const all = Object.keys(RESULTS).map((result) => [result, claims.filter((it) => it.result === result).length]);
  return all.filter((it) => it[1] > 0);
}

/** @type {(score: ?Score) => string} */
function caught(score) {
  if (!score) return "no score";
  return `${score.killed} of ${score.mutants}${score.only_bound ? ", by your assertions alone" : ""}`;
}

/** @type {(text: string, href: string) => HTMLElement} */
function link(text, href) {
  return Object.assign(element("a", "", text), { href });
}

/** @type {(proofs: Proofs, claim: Claim) => HTMLElement} */
function evidence({ to_waveforms }, { detail, restrictions, trace, induction_trace }) {
  const made = element("span", "", detail);
  const path = trace || induction_trace;
  if (path) {
    const address = [".", ...to_waveforms, ...path.split("/")].map(encodeURIComponent).join("/");
    made.append(" ", link(trace ? "waveform" : "failing step", address), " ", link("GTKWave view", address.replace(/vcd$/, "gtkw")));
  }
  if (restrictions.length) made.append(element("small", "", `only where: ${restrictions.join("; ")}`));
  return made;
}

/** @type {(proofs: Proofs, unit: ProvedUnit, place: number) => void} */
function showUnit(proofs, { unit, size, properties, score }, place) {
  const made = section(`${unit} (${size})`, `Mutants caught: ${caught(score)}.`);
  made.id = `unit${place}`;
  const assumptions = proofs.assumptions.filter((it) => it.unit === unit && properties.some((claim) => claim.assumes.includes(it.name)));
  /** @type {(name: string, source: string) => HTMLElement} */
  const named = (name, source) => element("span", "", element("code", "", name), element("small", "", source));
  const order = Object.keys(RESULTS);
  const rows = [...properties].sort((a, b) => order.indexOf(a.result) - order.indexOf(b.result)).map((it) => {
    const numbers = it.assumes.map((name) => 1 + assumptions.findIndex((known) => known.name === name));
    const assumes = numbers.length > 1 && numbers.length === assumptions.length ? "all" : numbers.sort((a, b) => a - b).join(", ");
    return [named(it.name, it.source), it.kind, verdict(it.result), evidence(proofs, it), assumes || "nothing"];
  });
  made.append(table(["claim", "kind", "result", "evidence", "assumes"], rows, [1, 2, 3, 4], "prose"));
  if (assumptions.length) {
    const assumed = assumptions.map((it, at) => [`${at + 1}`, named(it.name, it.source), it.discharged_by, verdict(it.status, it.status.replace(/`/g, ""))]);
    made.append(element("h3", "", "Assumptions"), table(["", "assumption", "kept by", "there"], assumed, [1, 2, 3], "prose"));
  }
}

/** @type {(proofs: Proofs) => void} */
function showProofs(proofs) {
  const { chip, options, units } = proofs;
  const totals = tally(units.flatMap((it) => it.properties));
  document.title = `Proofs for ${chip}`;
  document.body.append(
    element("h1", "", document.title),
    element("p", "", ["warpwright prove", ...options.flat()].join(" ")),
    element("div", "figures", ...totals.map(([result, claims]) => element("div", "", element("b", "", verdict(result, count(claims))), result))),
  );
  const rows = units.map(({ unit, size, properties, score }, place) => [
    link(unit, `#unit${place}`),
    size,
    element("span", "", ...tally(properties).flatMap(([result, claims]) => [verdict(result, `${claims} ${result}`), " "])),
    caught(score),
  ]);
  const about = "A mutant is the unit with one planted fault. Those that are proved to change nothing are not counted.";
  section("Units", about).append(table(["unit", "size", "claims", "mutants caught"], rows, [1, 2, 3], "prose"));
  const meanings = totals.map(([result]) => [verdict(result), RESULTS[result][1]]);
  section("Results", "").append(table(["result", "meaning"], meanings, [1], "prose"));
  units.forEach((unit, place) => showUnit(proofs, unit, place));
}
