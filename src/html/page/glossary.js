// What the words and units of a run's page mean.

/** @type {Record<string, string>} */
const STATE_MEANINGS = {
  issued: "The warp issues an instruction in this cycle.",
  memory: "It needs a result from global or local memory, or waits behind its own fence.",
  dependency: "It needs another result: from arithmetic, shared or constant memory, or a shuffle.",
  barrier: "It waits for other warps of its block.",
  async: "It waits for asynchronous copies or products or for tensor memory, or it sleeps.",
  fetch: "Its next instruction is on its way, after a launch, a taken branch or a cache miss.",
  "unit busy": "It is ready, but its execution unit or the memory port takes no instruction yet.",
  "not selected": "It asked to issue, and the arbiter did not choose it.",
  draining: "It has ended, and waits for its last results.",
  switching: "Its SM is halted for a save, a restore or a fault.",
};

/** @type {(run: Run) => void} */
function showGlossary({ states, clock_mhz }) {
  const swatch = (/** @type {string} */ name) => element("span", "", patch(STATE_COLOURS[name]), name);
  section("Words and units", "In each cycle, a resident warp is in one of these states.").append(
    definitions(states.map((name) => [swatch(name), STATE_MEANINGS[name]])),
    element("h3", "", "Units"),
    definitions([
      ["cycle", `One tick of the chip's clock, which at ${count(clock_mhz)} MHz is ${time(1000 / clock_mhz)}. All times are the simulated GPU's.`],
      ["warp cycle", "One warp that is resident for one cycle."],
      ["instruction", "One instruction that a warp issues, however many of its 32 lanes run it."],
      ["IPC", "Instructions in a cycle, over the whole chip."],
      ["occupancy", "The share of warp slots in use: of the whole chip on the timeline, and elsewhere of the SMs that hold a block."],
      ["p0 s1", "Warp slot 1 of partition 0. Each partition of an SM has a warp scheduler of its own."],
    ])
  );
}
