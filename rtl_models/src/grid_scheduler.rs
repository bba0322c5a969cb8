//! The grid scheduler: holds the kernels that are under way, and says whose blocks are placed.
//!
//! - A kernel keeps its slot until its last block has ended.
//! - Kernels with blocks left to place form a line. Only its head places any: the most urgent
//!   kernel, and of those the first to come. One behind it waits even if it would fit.
//! - A more urgent kernel takes over between two blocks, and evicts none. It waits for a cooperative
//!   kernel that has begun, since all of that one's blocks must be resident together, and
//!   for the rest of a cluster.
//! - With [`Config::passing`], a head that has no room lets the next kernel try. Once a block has
//!   ended, and the kernel whose turn it is has had one try, the turn goes back to the front.
//! - Otherwise a head that has no room lets the next try only on SMs outside its mask, if there are
//!   any. The turn goes back at the first stall after a block has ended or a kernel has come.

mod properties;

use warpwright_hdl::*;

use crate::Config;
use crate::messages::{BLOCK, Done, Kernel, Notice, Start, URGENCY};
use crate::planes::{PlaneRegs, shift_down};

/// The grid scheduler.
#[derive(PartialEq)]
pub struct GridScheduler(pub Config);

ports! {
    /// The ports of [`GridScheduler`].
    pub struct GridSchedulerPorts {
        /// It can take a kernel.
        pub room: Bit,
        /// A new kernel's stream.
        pub admit: Notice<In>,
        /// How urgent it is.
        pub urgency: In,
        /// The kernel.
        pub kernel: Kernel<In>,
        /// The dispatcher must turn to another kernel.
        pub start: Start,
        /// That kernel.
        pub start_kernel: Kernel,
        /// The stream of the kernel that the dispatcher has.
        pub head: Notice,
        /// For each mask from the first: the SMs in it.
        pub masks: Vec<In>,
        /// The SMs that the dispatcher may use now.
        pub allowed: Bits,
        /// The dispatcher placed one of its blocks in the last cycle.
        pub placed: In,
        /// The dispatcher found no room for it in the last cycle.
        pub stalled: In,
        /// Some blocks of a cluster have been placed, and others have not.
        pub is_midway: In,
        /// A block has ended.
        pub done: Done<In>,
        /// A kernel's last block ended in the last cycle.
        pub finished: Notice,
    }
}

/// The kernels that are under way, by slot.
struct Table {
    resident: Reg,
    kernels: Kernel<Mem>,
    streams: Mem,
    placed: Mem,
    ended: Mem,
}

/// The kernels with blocks left to place, in order of arrival from place 0 up. A place is
/// named by a mask of it and all behind it.
struct Line {
    taken: Reg,
    slots: PlaneRegs,
    urgencies: PlaneRegs,
    /// Those that have let others pass.
    passed: Reg,
}

/// A place as a one-hot mask.
fn first_of(place: Bits) -> Bits {
    place & !(place << 1)
}

/// The SMs of a kernel's `mask`.
fn sms_of(config: &Config, masks: &[In], mask: Bits) -> Bits {
    let numbered = (1_usize..).zip(masks);
    numbered
        .fold(Bits::ones(config.sms), |others, (number, &sms)| mux(mask.eq(number), sms, others))
}

impl Line {
    fn leave(&self, moving: Bits) {
        self.taken.next(self.taken >> 1);
        self.slots.shift_down(moving);
        self.urgencies.shift_down(moving);
        shift_down(self.passed, moving);
    }

    fn join(&self, slot: Bits, urgency: Bits) {
        let place = first_of(!self.taken.latest());
        self.taken.set(place);
        self.slots.write_at(place, slot);
        self.urgencies.write_at(place, urgency);
    }

    /// The place of the kernel whose turn it is. If all have let others pass, that is the first.
    fn front(&self) -> Bits {
        let (all, untried) = (self.taken.latest(), self.taken.latest() & !self.passed.latest());
        let most_urgent = self.urgencies.latest().largest(mux(untried.any(), untried, all));
        most_urgent | !(most_urgent - 1)
    }
}

impl Module for GridScheduler {
    type Ports = GridSchedulerPorts;

    fn build(&self, m: &Scope) -> GridSchedulerPorts {
        let config = &self.0;
        let slots = config.kernels;
        let (admit, urgency) = (m.input("admit", Notice::of(config)), m.input("urgency", URGENCY));
        let kernel = m.input("kernel", Kernel::of(config));
        let (placed, stalled) = (m.input("placed", 1), m.input("stalled", 1));
        let (is_midway, done) = (m.input("is_midway", 1), m.input("done", Done::of(config)));

        let table = Table {
            resident: m.reg("resident", slots),
            kernels: m.mem("kernels", slots, Kernel::of(config)),
            streams: m.mem("streams", slots, config.stream()),
            placed: m.mem("blocks_placed", slots, BLOCK),
            ended: m.mem("blocks_ended", slots, BLOCK),
        };
        let line = Line {
            taken: m.reg("line", slots),
            slots: PlaneRegs::new(m, "line_slot", slots, config.grid()),
            urgencies: PlaneRegs::new(m, "line_urgency", slots, URGENCY),
            passed: m.reg("passed", slots),
        };
        let head = m.reg("head", Notice::of(config));
        let (slot, place) = (m.reg("head_slot", config.grid()), m.reg("head_place", slots));
        let freed = m.flag("freed", false);
        let finished = m.reg("finished", Notice::of(config));

        let at_start = properties::View::of(&line);
        // The SMs that kernels which have let others pass are waiting for.
        let fence = m.reg("fence", config.sms);
        let masks: Vec<_> =
            (1..=config.masks).map(|it| m.input(format!("mask{it}"), config.sms)).collect();
        let own = sms_of(config, &masks, table.kernels.mask.read(slot));
        if config.passing || config.masks > 0 {
            when(done.valid | admit.valid & !config.passing, || freed.next(true));
            let round_ends = freed.latest() & (placed & config.passing | stalled | !head.valid);
            when(round_ends, || {
                freed.next(false);
                line.passed.next(0);
                fence.next(0);
            });
            when(stalled & (!round_ends & (!(fence | own)).any() | config.passing), || {
                line.passed.set(first_of(*place));
                fence.set(mux(config.passing, 0, own));
            });
        }
        let is_fenced = (line.passed.latest() & first_of(*place)).none();
        let allowed = if config.masks > 0 { own & !mux(is_fenced, fence.latest(), 0) } else { own };
        when(placed, || {
            let count = table.placed.read(slot) + 1;
            table.placed.write(slot, count);
            when(count.eq(table.kernels.blocks.read(slot)), || {
                line.leave(*place);
                head.valid.next(false);
            });
        });
        finished.valid.next(false);
        when(done.valid, || {
            let count = table.ended.read(done.grid) + 1;
            table.ended.write(done.grid, count);
            when(count.eq(table.kernels.blocks.read(done.grid)), || {
                table.resident.set_bit(done.grid, false);
                finished.valid.next(true);
                finished.stream.next(table.streams.read(done.grid));
            });
        });

        let (front, choice) = (line.front(), properties::View::of(&line));
        let must_go_on =
            table.kernels.cooperative.read(slot) & table.placed.latest(slot).any() | is_midway;
        let stays = head.valid.latest() & (must_go_on | front.eq(place));
        let grid = line.slots.latest().at(first_of(front)).resize(config.grid());
        let valid = mux(line.taken.latest().any(), !stays, false);
        let start = m.output("start", Start { valid, grid, first: table.placed.latest(grid) });
        let start_kernel = m.output("start_kernel", table.kernels.read(grid));
        when(valid, || {
            head.next(Notice { valid, stream: table.streams.read(grid) });
            slot.next(grid);
            place.next(front);
        });

        // A full line implies a full table. Saying so spares a proof from counting.
        let room = m.output("room", (!table.resident).any() & !line.taken.bit(slots - 1));
        let free_slot = (!table.resident).lowest_index();
        when(admit.valid, || {
            table.resident.set_bit(free_slot, true);
            table.kernels.write(free_slot, kernel);
            table.streams.write(free_slot, admit.stream);
            table.placed.write(free_slot, 0);
            table.ended.write(free_slot, 0);
            line.join(free_slot, *urgency);
        });

        let ports = GridSchedulerPorts {
            room,
            admit,
            urgency,
            kernel,
            start,
            start_kernel,
            head: m.output("head", head),
            masks,
            allowed: m.output("allowed", allowed),
            placed,
            stalled,
            is_midway,
            done,
            finished: m.output("finished", finished),
        };
        let state = properties::State {
            table,
            slot,
            place,
            freed,
            fence,
            free_slot,
            at_start,
            choice,
            front,
            has_head: head.valid.latest(),
        };
        properties::state(m, config, &ports, &state);
        ports
    }
}
