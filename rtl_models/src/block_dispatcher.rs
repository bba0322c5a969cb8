//! The block dispatcher: places a kernel's blocks on SMs, in order, one a cycle.
//!
//! - It never reads an SM. It keeps its own credits, and gets a block's back when the SM reports
//!   that block's end. A block stays where it lands.
//! - A block needs a block slot, threads and shared memory on one SM, and for each warp a warp slot
//!   and registers in one partition.
//! - It drops its kernel whenever it is given another, and places nothing in that cycle.
//! - A cooperative kernel's first block waits until there is room for all. Once it has begun, it
//!   goes on whether or not the runlist lets it.
//! - It uses only the SMs that are `allowed`.
//!
//! It keeps each SM's room, the number of this kernel's blocks that would still fit there. One set
//! of dividers works that out for one SM a cycle: for all of them when a kernel arrives, which
//! delays its first block by a cycle for each SM, and afterwards for an SM whose block has ended.

mod properties;

use warpwright_hdl::*;

pub use crate::ledger::Books;
use crate::ledger::{Holding, Ledger, warps_of};
use crate::messages::{BLOCK, Block, Done, Kernel, Start};
use crate::planes::PlaneRegs;
use crate::{Config, Placement};

/// The block dispatcher.
#[derive(PartialEq)]
pub struct BlockDispatcher(pub Config);

ports! {
    /// The ports of [`BlockDispatcher`].
    pub struct BlockDispatcherPorts {
        /// Turns it to `kernel`.
        pub start: Start<In>,
        /// The kernel.
        pub kernel: Kernel<In>,
        /// The SMs that its blocks may go to.
        pub allowed: In,
        /// The SMs that have room for one, allowed or not. It means nothing before the survey's end.
        pub has_room: Bits,
        /// It may place a kernel's first block.
        pub may_begin: In,
        /// It may place later ones.
        pub may_continue: In,
        /// It places a block now, or could place one next without `may_begin`.
        pub is_placing: Bit,
        /// The block placed in the last cycle.
        pub block: Block,
        /// The SM that it goes to.
        pub sm: Bits,
        /// It had no room for its kernel in the last cycle.
        pub stalled: Bit,
        /// From each SM: a bit for each block slot whose block ends now.
        pub ended: Vec<In>,
        /// A block whose credits came back in the last cycle.
        pub done: Done,
        /// Its credits, for saying what a kernel lacks.
        pub books: Books,
    }
}

/// Where the dispatcher keeps what it knows of a block.
fn record(config: &Config, sm: Bits, slot: Bits) -> Bits {
    let address = Shape::up_to(config.sms * config.blocks);
    sm.resize(address) * config.blocks + slot.resize(address)
}

impl Module for BlockDispatcher {
    type Ports = BlockDispatcherPorts;

    fn build(&self, m: &Scope) -> BlockDispatcherPorts {
        let config = &self.0;
        let Config { sms, blocks, placement, .. } = *config;
        let kernel = m.reg("kernel", Kernel::of(config));
        let grid = m.reg("grid", config.grid());
        let placed = m.reg("placed", BLOCK);
        let active = m.name("active", placed.ne(kernel.blocks));
        let start = m.input("start", Start::of(config));
        let next_kernel = m.input("start_kernel", Kernel::of(config));
        let ended: Vec<In> = (0..sms).map(|sm| m.input(format!("ended{sm}"), blocks)).collect();

        let allowed = m.input("allowed", sms);
        let [may_begin, may_continue] = ["may_begin", "may_continue"].map(|name| m.input(name, 1));

        let ledger = Ledger::new(m, config, sms);
        let holdings = m.mem("holdings", sms * blocks, Holding::of(Block::of(config)));
        let owners = m.mem("owners", sms * blocks, config.grid());
        let record = |sm, slot| record(config, sm, slot);
        let room = PlaneRegs::new(m, "room", sms, Shape::up_to(blocks));
        let stale = m.reg("stale", sms);
        let watched = m.any_index("watched", sms);
        let at_start = properties::Moment::of(watched, &ledger, &room);

        // Any number of blocks may end at once. Their credits come back one a cycle.
        let (owed, owing) = (m.mem("owed", sms, blocks), m.reg("owing", sms));
        for (sm, &ended) in ended.iter().enumerate() {
            when(ended.any(), || {
                owed.write(sm, owed.read(sm) | ended);
                owing.set_bit(sm, true);
            });
        }
        let done = m.reg("done", Done::of(config));
        let (valid, sm) = (owing.latest().any(), owing.latest().lowest_index());
        done.valid.next(valid);
        let (slots, owed_to_watched) = (owed.latest(sm), owed.latest(watched));
        let slot = slots.lowest_index();
        let refund =
            properties::Refund { valid, sm, slot, sms: owing.latest(), slots, owed_to_watched };
        when(valid, || {
            let others = slots & (slots - 1);
            ledger.refund(sm, slot, holdings.read(record(sm, slot)));
            done.grid.next(owners.read(record(sm, slot)));
            owed.write(sm, others);
            owing.set_bit(sm, others.any());
            stale.set_bit(sm, true);
        });

        when(active & stale.latest().any(), || {
            let sm = stale.latest().lowest_index();
            room.write(
                sm,
                ledger.free(sm).block_room(*kernel.threads, *kernel.registers, *kernel.shared),
            );
            stale.set_bit(sm, false);
        });

        let after_refund = properties::Moment::of(watched, &ledger, &room);

        let (block, last_sm) = (m.reg("block", Block::of(config)), m.reg("sm", Shape::below(sms)));
        let turn = m.reg("turn", sms);
        let surveyed = m.name("surveyed", active & stale.latest().none());
        let any_room = m.output("has_room", room.latest().nonzero());
        m.only_when(surveyed, any_room);
        let has_room = m.name("candidates", any_room & allowed);
        let sm = match placement {
            Placement::MostRoom => break_tie(config, room.latest().largest(has_room)),
            Placement::RoundRobin => has_room.next_after(turn).lowest_index(),
        };
        let all_fit = room.latest().only(*allowed).total().resize(BLOCK).ge(kernel.blocks);
        let fits = mux(kernel.cooperative & placed.none(), all_fit, has_room.any());
        let may_place = mux(placed.any(), may_continue | kernel.cooperative, may_begin);
        let (tries, room_there) = (surveyed & !start.valid & may_place, room.latest().of(sm));
        let stalled = m.flag("stalled", false);
        stalled.next(tries & !fits);
        let warps = warps_of(config, *kernel.threads).resize(config.warp_count());

        let warp_room = ledger.free(sm).warp_room(*kernel.registers);
        let levels = levels(&warp_room, warps, config);

        block.valid.next(false);
        when(tries & fits, || {
            let Kernel { tag, entry, duration, threads, registers, shared, .. } =
                kernel.map(|_, reg| *reg);
            let slot = (!ledger.slots.latest(sm)).lowest_index();
            let spread = concat(spread(&warp_room, warps, levels[levels.len() - 1]));
            let (valid, index) = (Bits::lit(1, 1), *placed);
            let new = Block {
                valid,
                slot,
                index,
                kernel: tag,
                entry,
                duration,
                threads,
                registers,
                shared,
                spread,
            };
            block.next(new);
            last_sm.next(sm);
            turn.next(sm.to_onehot(sms));
            placed.next(placed + 1);
            ledger.charge(sm, slot, Holding::of(new));
            holdings.write(record(sm, slot), Holding::of(new));
            owners.write(record(sm, slot), grid);
            room.write(sm, room_there - 1);
        })
        .else_when(start.valid, || {
            kernel.next(next_kernel);
            grid.next(start.grid);
            placed.next(start.first);
            stale.next(Bits::ones(sms));
        });

        let is_midway = placed.latest().any() & placed.latest().ne(kernel.blocks.latest());
        let goes_on = is_midway & (may_continue | kernel.cooperative.latest());
        let ports = BlockDispatcherPorts {
            allowed,
            has_room: any_room,
            may_begin,
            may_continue,
            is_placing: m.output("is_placing", block.valid.latest() | goes_on),
            start,
            kernel: next_kernel,
            block: m.output("block", block),
            sm: m.output("sm", last_sm),
            stalled: m.output("stalled", stalled),
            ended,
            done: m.output("done", done),
            books: ledger.books(),
        };
        let at_end = properties::Moment::of(watched, &ledger, &room);
        let state = properties::State {
            kernel,
            grid,
            placed,
            ledger,
            holdings,
            owners,
            owed,
            owing,
            stale,
            turn,
        };
        let cycle = properties::Cycle {
            at_start,
            refund,
            after_refund,
            warp_room,
            levels,
            at_end,
            block: block.map(|_, field| field.latest()),
            sm: last_sm.latest(),
        };
        properties::state(m, config, &ports, &state, &cycle);
        ports
    }
}

/// One of the SMs that have the most room.
fn break_tie(config: &Config, tied: Bits) -> Bits {
    if !config.evens_first {
        return tied.lowest_index();
    }
    let even = tied & Bits::from_fn(config.sms, |sm| Bits::lit(1, (sm % 2 == 0).into()));
    mux(even.any(), even, tied).lowest_index()
}

/// How many warps the partitions can take while each keeps `level` of its `room`.
fn room_above(room: &[Bits], level: Bits) -> Bits {
    sum(level.shape(), room.iter().map(|room| room.saturating_sub(level)))
}

/// Each step of a binary search for the highest level that has room for `warps` above it.
fn levels(room: &[Bits], warps: Bits, config: &Config) -> Vec<Bits> {
    let mut level = Bits::lit(config.warp_count(), 0);
    let step = |bit| {
        let higher = level | 1_usize << bit;
        level = mux(room_above(room, higher).ge(warps), higher, level);
        level
    };
    (0..Shape::up_to(config.warps).width()).rev().map(step).collect()
}

/// Shares `warps` among partitions, emptiest first: all room above the next level, then one each.
fn spread(room: &[Bits], warps: Bits, level: Bits) -> Vec<Bits> {
    let mut left = warps - room_above(room, level + 1);
    let share = |room: &Bits| {
        let extra = (left.any() & room.gt(level)).resize(level.shape());
        left = left - extra;
        room.saturating_sub(level + 1) + extra
    };
    room.iter().map(share).collect()
}
