//! Named barriers: each block's barriers for some of its warps, which count warps.
//!
//! - A warp arrives, says how many the barrier is for, and either waits or goes on.
//! - The arrival that makes up that number wakes the warps that wait there, and no others. The
//!   barrier is then ready for its next use, in the same cycle.
//! - A warp that exits does not count.
//! - A save takes each waiting warp's barrier along with the warp, and the counts with the block.

use warpwright_hdl::*;

use crate::Config;
use crate::messages::Piece;

/// The SM's named barriers.
#[derive(PartialEq)]
pub struct NamedBarriers(pub Config);

record! {
    /// A warp that has reached a named barrier.
    pub struct Arrival {
        /// There is one this cycle.
        valid,
        /// It waits there.
        waits,
        /// Its slot in its partition.
        warp,
        /// Its block's slot.
        slot,
        /// The barrier's number in the block.
        barrier,
        /// The warps that the barrier is for.
        expected,
    }
}

impl Arrival<Shape> {
    pub(crate) fn of(config: &Config) -> Self {
        let (bit, barrier) = (Shape::bits(1), Shape::below(config.named_barriers));
        let (warp, slot, expected) = (config.warp(), config.slot(), config.warp_count());
        Self { valid: bit, waits: bit, warp, slot, barrier, expected }
    }
}

record! {
    /// The fields of a [`Piece`] that concern a waiting warp.
    #[expect(missing_docs)]
    pub struct Waiter { valid, warp, slot, barrier }
}

impl<T: Copy> Waiter<T> {
    fn of(Piece { valid, warp, slot, barrier, .. }: Piece<T>) -> Self {
        Self { valid, warp, slot, barrier }
    }
}

impl Waiter {
    /// Valid only if the piece is a warp.
    pub(crate) fn of_warp(piece: Piece) -> Self {
        Self { valid: piece.valid & !piece.is_entry, ..Self::of(piece) }
    }
}

ports! {
    /// One partition's side of [`NamedBarriers`].
    pub struct Side {
        /// A warp arrives.
        pub arrival: Arrival<In>,
        /// The warps that go on.
        pub wake: Bits,
        /// `leaving_warp` leaves for a save.
        pub leaves: In,
        /// The warp that `waited_at` describes.
        pub leaving_warp: In,
        /// One more than the number of its barrier, or zero if it does not wait here.
        pub waited_at: Bits,
        /// A warp comes back, with that as its `barrier`.
        pub returning: Waiter<In>,
    }
}

ports! {
    /// The ports of [`NamedBarriers`].
    pub struct NamedBarriersPorts {
        /// A block starts, or leaves for a save.
        pub start: In,
        /// Its block slot.
        pub slot: In,
        /// The warps that have arrived at each of its barriers, side by side from barrier 0.
        pub counts: In,
        /// Those of `slot` at the start of the cycle.
        pub shown_counts: Bits,
        /// For each partition.
        pub sides: Vec<Side>,
    }
}

/// One partition's waiting warps, and where each waits.
struct Waiting {
    warps: Reg,
    slots: Mem,
    barriers: Mem,
    wake: Reg,
}

impl Waiting {
    fn add(&self, warp: In, slot: In, barrier: Bits) {
        self.warps.set_bit(warp, true);
        self.slots.write(warp, slot);
        self.barriers.write(warp, barrier);
    }
}

/// Where barrier number `barrier` lies in a block's counts.
fn offset(config: &Config, barrier: Bits) -> Bits {
    barrier.resize(16) * config.arrivals().width()
}

impl Module for NamedBarriers {
    type Ports = NamedBarriersPorts;

    fn build(&self, m: &Scope) -> NamedBarriersPorts {
        let config = &self.0;
        let (warps, shape, piece) = (config.warps, Arrival::of(config), Piece::of(config));
        let (start, slot) = (m.input("start", 1), m.input("slot", config.slot()));
        let counts = m.input("counts", config.named_counts());

        let arrived = m.mem("arrived", config.blocks, config.named_counts());
        let waiting = |p| Waiting {
            warps: m.reg(format!("waiting{p}"), warps),
            slots: m.mem(format!("slots{p}"), warps, shape.slot),
            barriers: m.mem(format!("barriers{p}"), warps, shape.barrier),
            wake: m.reg(format!("wake{p}"), warps),
        };
        let waiting: Vec<_> = (0..config.partitions).map(waiting).collect();
        let side = |(p, here): (usize, &Waiting)| {
            let leaving_warp = m.input(format!("leaving_warp{p}"), shape.warp);
            let number = here.barriers.read(leaving_warp).resize(piece.barrier) + 1;
            let waited_at = mux(here.warps.bit_at(leaving_warp), number, 0);
            Side {
                arrival: m.input(format!("arrival{p}"), shape),
                wake: m.output(format!("wake{p}"), here.wake),
                leaves: m.input(format!("leaves{p}"), 1),
                leaving_warp,
                waited_at: m.output(format!("waited_at{p}"), waited_at),
                returning: m.input(format!("returning{p}"), Waiter::of(piece)),
            }
        };
        let sides: Vec<_> = waiting.iter().enumerate().map(side).collect();

        waiting.iter().for_each(|it| it.wake.next(0));
        for (side, here) in sides.iter().zip(&waiting) {
            let Arrival { valid, waits, warp, slot, barrier, expected } = side.arrival;
            when(valid, || {
                let (all, at) = (arrived.latest(slot), offset(config, *barrier));
                let before = (all >> at).resize(config.arrivals());
                let is_last = (before.resize(expected.shape()) + 1).ge(expected);
                let change = before ^ mux(is_last, 0, before + 1);
                arrived.write(slot, all ^ change.resize(all.shape()) << at);
                when(waits, || here.add(warp, slot, *barrier));
                when(is_last, || {
                    for Waiting { warps: set, slots, barriers, wake } in &waiting {
                        let is_there =
                            |w| slots.latest(w).eq(slot) & barriers.latest(w).eq(barrier);
                        let woken = set.latest() & Bits::from_fn(warps, is_there);
                        set.clear(woken);
                        wake.set(woken);
                    }
                });
            });
        }
        for (side, here) in sides.iter().zip(&waiting) {
            let Waiter { valid, warp, slot, barrier } = side.returning;
            when(side.leaves, || here.warps.set_bit(side.leaving_warp, false));
            when(valid & barrier.any(), || {
                here.add(warp, slot, (barrier - 1).resize(shape.barrier))
            });
        }
        when(start, || arrived.write(slot, counts));

        let shown_counts = m.output("shown_counts", arrived.read(slot));
        let ports = NamedBarriersPorts { start, slot, counts, shown_counts, sides };
        promises(m, config, &ports, arrived, &waiting);
        ports
    }
}

/// The contract for one barrier of one block, and one warp slot of each partition.
fn promises(m: &Scope, config: &Config, ports: &NamedBarriersPorts, all: Mem, waiting: &[Waiting]) {
    let (block, barrier) =
        (m.any_index("block", config.blocks), m.any_index("barrier", config.named_barriers));
    let part_of = |counts: Bits| (counts >> offset(config, barrier)).resize(config.arrivals());
    let count = m.reg("count", config.arrivals());
    m.lemma("counts_its_arrivals").holds(part_of(all.read(block)).eq(count));
    m.assert("shows_what_a_start_would_restore")
        .given(ports.slot.eq(block))
        .holds(part_of(ports.shown_counts).eq(count));

    // Whether each partition's warp comes to that barrier, and whether it is the last.
    let mut arrivals = Vec::new();
    for (p, Side { arrival, returning, .. }) in ports.sides.iter().enumerate() {
        let is_named = arrival.barrier.le(config.named_barriers - 1);
        m.require(format!("partition{p}_names_a_barrier")).holds(
            arrival.valid.implies(is_named & arrival.expected.le(config.partitions * config.warps)),
        );
        m.model_require(format!("partition{p}_gets_back_what_was_saved"))
            .holds(returning.valid.implies(returning.barrier.le(config.named_barriers)));
        let comes = arrival.valid & arrival.slot.eq(block) & arrival.barrier.eq(barrier);
        let is_last =
            comes & (count.latest().resize(arrival.expected.shape()) + 1).ge(arrival.expected);
        when(comes, || count.next(mux(is_last, 0, count.latest() + 1)));
        arrivals.push((comes, is_last));
    }
    when(ports.start & ports.slot.eq(block), || count.next(part_of(*ports.counts)));

    let warp = m.any_index("warp", config.warps);
    for (p, (side, here)) in ports.sides.iter().zip(waiting).enumerate() {
        let Side { arrival, returning, leaves, leaving_warp, .. } = *side;
        let (waits, is_elsewhere) =
            (m.flag(format!("waits{p}"), false), m.flag(format!("is_elsewhere{p}"), false));
        let is_listed = here.warps.bit_at(warp);
        let is_here = here.slots.read(warp).eq(block) & here.barriers.read(warp).eq(barrier);
        let stays = arrival.valid & arrival.waits & arrival.warp.eq(warp);
        let returns = returning.valid & returning.warp.eq(warp) & returning.barrier.any();
        m.require(format!("partition{p}_has_no_warp_in_two_places"))
            .holds((stays | returns).implies(!is_listed & !(stays & returns)));
        m.lemma(format!("knows_who_waits_in_partition{p}")).holds(
            (is_listed & is_here).eq(waits)
                & (is_listed & !is_here)
                    .implies(is_elsewhere & here.barriers.read(warp).le(config.named_barriers - 1)),
        );
        let number = barrier.resize(side.waited_at.shape()) + 1;
        m.assert(format!("says_where_a_warp_of_partition{p}_waits"))
            .given(leaving_warp.eq(warp))
            .holds(
                (*waits).implies(side.waited_at.eq(number)) & side.waited_at.any().eq(is_listed),
            );

        let mut is_due = Bits::lit(1, 0);
        for (other, &(comes, is_last)) in arrivals.iter().enumerate() {
            when(stays & comes & (other == p), || waits.next(true));
            is_due = is_due | is_last & waits.latest();
            when(is_last, || waits.next(false));
        }
        when(stays, || is_elsewhere.next(!arrivals[p].0));
        m.assert(format!("wakes_a_warp_of_partition{p}_with_the_last_arrival"))
            .given(is_due)
            .holds_next(side.wake.bit_at(warp));
        m.assert(format!("wakes_no_warp_of_partition{p}_sooner"))
            .given(side.wake.bit_at(warp))
            .holds(past(is_due | is_elsewhere.latest() & (is_listed | stays)));
        when(leaves & leaving_warp.eq(warp), || waits.next(false));
        when(returns, || {
            let is_back = returning.slot.eq(block) & returning.barrier.eq(number);
            waits.next(is_back);
            is_elsewhere.next(!is_back);
        });
    }
    m.cover("wakes_two_warps", concat(ports.sides.iter().map(|it| it.wake)).count_ones().gt(1));
}
