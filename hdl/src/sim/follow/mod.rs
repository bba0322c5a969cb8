//! `Options::follow`: steering a checked run's picked indices to values that are in use.
//!
//! The state that a property keeps for an index is valid only if the index has been constant since
//! reset, so an index cannot simply be overwritten. Instead each part's inputs are recorded, the
//! part is replayed from reset with other index values, and it continues from that replay's state.
//! A replay checks every property too, so it finds what a run with those values would have found.

mod record;
mod sweep;
mod usage;

use std::sync::Arc;

use self::record::InputRecord;
pub(super) use self::sweep::sweep;
use self::usage::Usage;
use super::NEVER;
use super::assemble::draw;
use super::domain::Code;
use crate::flat::{Cell, CellId, Island, Kept, Mention, Relation, Reset, effect};
use crate::netlist::ModuleDef;

/// Indices get new values once inputs have changed in this many cycles, and again when the record
/// is full. Each move replays the run so far, so moves become rarer.
const MOVES: [u64; 5] = [16, 32, 64, 256, 1024];
/// An index's values may be seen in use only once another index is right: a register's, for
/// example, only once its warp's is.
const REPLAYS_FOR_A_MOVE: usize = 3;
const RECORD_BYTES_OF_A_PART: usize = 1 << 20;
const RECORD_BYTES_IN_ALL: usize = 1 << 27;

struct Index {
    name: String,
    cell: CellId,
    count: usize,
    /// The index's group, as a position in [`Indices::groups`].
    group: usize,
}

/// An island's movable picked indices, shared by all its instances.
pub(super) struct Indices {
    island: Arc<Island>,
    code: Arc<Code>,
    /// The indices that only properties depend on.
    all: Vec<Index>,
    /// Sets of indices that feed a common property.
    groups: Vec<Vec<usize>>,
    /// By cell: the group that it depends on.
    group_of: Vec<Option<usize>>,
    /// Each word of the probes of the island's mentions.
    probes: Vec<ProbeWord>,
    /// The words of the block that the island's own logic never writes.
    inputs: Vec<usize>,
}

/// One word of the cell to which a step copies a signal that a property relates to an index.
struct ProbeWord {
    /// The word's place in the block.
    offset: usize,
    /// The word's place in the signal.
    number: u32,
    index: u32,
    relation: Relation,
}

impl Indices {
    /// `code` compiles a step that checks and follows. `None` if no index can move.
    pub fn of(
        island: &Arc<Island>,
        modules: &[ModuleDef],
        code: impl FnOnce() -> Arc<Code>,
    ) -> Option<Self> {
        let leaders = island.index_groups();
        let is_logic =
            |&(cell, _): &(&Cell, _)| cell.kept == Kept::Always && cell.on_change != effect::FAILED;
        let fixed: Vec<_> =
            island.cells.iter().zip(&leaders).filter(is_logic).filter_map(|it| *it.1).collect();

        let (mut all, mut groups, mut known) = (Vec::new(), Vec::<Vec<usize>>::new(), Vec::new());
        for (cell, count) in island.indices() {
            let Some(leader) = leaders[cell].filter(|it| !fixed.contains(it)) else { continue };
            let group = known.iter().position(|&it| it == leader).unwrap_or_else(|| {
                known.push(leader);
                groups.push(Vec::new());
                groups.len() - 1
            });
            groups[group].push(all.len());
            all.push(Index { name: String::new(), cell, count, group });
        }
        if all.is_empty() {
            return None;
        }
        let place = |all: &[Index], cell| all.binary_search_by_key(&cell, |it| it.cell).ok();
        for frame in &island.frames {
            for signal in modules[frame.module].signals.iter().rev() {
                let cell = island.cell_behind(frame.first_node + signal.node);
                if let Some(index) = cell.and_then(|cell| place(&all, cell)) {
                    all[index].name.clone_from(&signal.name);
                }
            }
        }
        let group_of = leaders.iter().map(|&it| Some(all[place(&all, it?)?].group)).collect();
        let mentions = island.mentions.iter().filter_map(|&it| Some((place(&all, it.index)?, it)));
        let probes = mentions.flat_map(|(index, Mention { relation, probe, .. })| {
            let (cell, index) = (&island.cells[probe], index as u32);
            let offsets = (0..).zip(cell.offset..cell.offset + cell.words());
            offsets.map(move |(number, offset)| ProbeWord { offset, number, index, relation })
        });
        let inputs = island.inputs.iter().map(|&cell| &island.cells[cell]);
        Some(Self {
            island: island.clone(),
            code: code(),
            probes: probes.collect(),
            inputs: inputs.flat_map(|cell| cell.offset..cell.offset + cell.words()).collect(),
            all,
            groups,
            group_of,
        })
    }

    fn offset(&self, index: &Index) -> usize {
        self.island.cells[index.cell].offset
    }

    fn values(&self, block: &[u64]) -> Vec<u64> {
        self.all.iter().map(|index| block[self.offset(index)]).collect()
    }

    /// The names and values of the indices that `cell` depends on.
    pub fn describe(&self, cell: CellId, block: &[u64]) -> Vec<String> {
        let group = self.all.iter().filter(|it| Some(it.group) == self.group_of[cell]);
        group.map(|it| format!("{} = {}", it.name, block[self.offset(it)])).collect()
    }
}

/// A part's run from reset with other values for its indices.
pub(super) struct Replay {
    pub block: Vec<u64>,
    /// The cycle in which a property failed, which ended the replay.
    pub failed: Option<u64>,
    usage: Usage,
    steps: u64,
}

/// Records one part's inputs, and moves its picked indices by replaying them.
#[derive(Clone)]
pub(super) struct Follower {
    pub indices: Arc<Indices>,
    record: InputRecord,
    /// The last recorded cycle, once the record is full.
    full_at: Option<u64>,
    most_bytes: usize,
    /// The index values in use, in the run and in all its replays.
    usage: Usage,
    moves: usize,
    seed: u64,
}

impl Follower {
    pub fn new(indices: Arc<Indices>, seed: u64) -> Self {
        let (record, usage) = (InputRecord::new(indices.inputs.len()), Usage::new(&indices));
        let most_bytes = RECORD_BYTES_OF_A_PART;
        Self { indices, record, full_at: None, most_bytes, usage, moves: 0, seed }
    }

    /// Limits the record to its share of memory, given the simulation's number of `followers`.
    pub fn share_memory(&mut self, followers: usize) {
        self.most_bytes = RECORD_BYTES_OF_A_PART.min(RECORD_BYTES_IN_ALL / followers);
    }

    /// Ends the record with cycle `last`, and freezes the indices at their current values.
    pub fn stop(&mut self, last: u64) {
        self.full_at.get_or_insert(last);
    }

    /// The part has been stepped in cycle `now`. Returns the replay that moved its indices, or in
    /// which a property failed.
    pub fn after_step(&mut self, block: &mut [u64], path: &str, now: u64) -> Option<Replay> {
        if self.full_at.is_some() {
            return None;
        }
        self.usage.observe(&self.indices, block);
        self.record.add(now, self.indices.inputs.iter().map(|&offset| block[offset]));
        if self.record.bytes() >= self.most_bytes {
            self.full_at = Some(now);
        } else if MOVES.get(self.moves).is_none_or(|&due| self.record.changes() < due) {
            return None;
        }
        self.moves += 1;

        let (mut values, mut last) = (self.indices.values(block), None);
        for _ in 0..REPLAYS_FOR_A_MOVE {
            let known = self.usage.indices_in_use();
            for (number, value) in values.iter_mut().enumerate() {
                let (choices, seed) = (self.usage.choices(number), self.seed ^ self.moves as u64);
                if choices > 0 {
                    *value = self.usage.choice(number, draw(seed, path, number, choices) as usize);
                }
            }
            let replay = last.insert(self.replay(block, &values, now));
            if replay.failed.is_some() || self.usage.indices_in_use() == known {
                break;
            }
        }
        let replay = last?;
        if replay.failed.is_none() {
            self.adopt(block, &replay);
        }
        Some(replay)
    }

    /// Takes over the indices of `replay`, and all the state that depends on them.
    fn adopt(&mut self, block: &mut [u64], replay: &Replay) {
        let Indices { island, group_of, .. } = &*self.indices;
        for (cell, group) in island.cells.iter().zip(group_of) {
            if group.is_some() && cell.on_change & effect::STATE != 0 {
                let words = cell.offset..cell.offset + cell.words();
                block[words.clone()].copy_from_slice(&replay.block[words]);
            }
        }
        self.usage.continue_from(&replay.usage);
    }

    /// Replays the record through cycle `last` with these index `values`, and marks in `live` the
    /// properties that applied.
    fn replay(&mut self, live: &mut [u64], values: &[u64], last: u64) -> Replay {
        let indices = &*self.indices;
        let Indices { island, code, all, inputs, .. } = indices;
        let mut block = vec![0; island.words];
        for cell in &island.cells {
            block[cell.offset] = match cell.reset {
                Reset::To(value) => value,
                Reset::DrawnBelow(_) => live[cell.offset],
            };
        }
        inputs.iter().for_each(|&offset| block[offset] = 0);
        all.iter().zip(values).for_each(|(index, &value)| block[indices.offset(index)] = value);

        let (mut record, mut usage) = (self.record.reader(), Usage::new(indices));
        let (mut wake, mut steps, mut failed) = (0, 0, None);
        while let now = record.next_cycle().min(wake)
            && now <= last
            && failed.is_none()
        {
            record.apply(now, |input, flipped| block[inputs[input]] ^= flipped);
            let effects = code.step(&mut block, now);
            usage.observe(indices, &block);
            steps += 1;
            failed = (effects & effect::FAILED != 0).then_some(now);
            wake = now + 1;
            if effects & effect::STATE == 0 {
                let deadlines = island.timers.iter().map(|&it| block[island.cells[it].offset]);
                wake = deadlines.filter(|&deadline| deadline > now).min().unwrap_or(NEVER);
            }
        }
        for &cell in island.frames.iter().flat_map(|frame| &frame.applied) {
            live[island.cells[cell].offset] |= block[island.cells[cell].offset];
        }
        self.usage.add(&usage);
        Replay { block, failed, usage, steps }
    }
}
