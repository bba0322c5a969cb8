//! Independent thread scheduling: each lane has its own PC, and the paths of a warp take turns.
//!
//! - A warp runs one path. Its other lanes are parked, each at its own address.
//! - A branch that splits the lanes, or a call, opens a convergence barrier for them, unless they
//!   already meet at that address or no barrier is free. Lanes that fall through run first.
//! - Only members of the innermost barrier run. It closes when none of them can, and so at once
//!   when the last one gets there.
//! - Lanes at a warp-wide instruction or a block barrier sleep until its members have all come, to
//!   that instruction or one like it. They try again when a lane exits, or nothing else can run.
//! - A path that goes round a polling loop in one piece yields, if any other is awake. Every barrier
//!   closes, and the next parked lane in a circle gets its turn. So a lock is released.
//! - Lanes that are parked at one address run together.
//! - A save spills a warp's barriers from the innermost, then its parked paths, then the warp.
//!
//! Barriers only bring lanes together for speed. No result rests on them, so nothing can overflow.

mod properties;
mod round_trip;

use warpwright_hdl::*;

use crate::Config;
use crate::isa::{Executed, Flow, Meeting, NO_JOIN, PC};
use crate::messages::Piece;
use crate::planes::Planes;
use crate::reconvergence::{Inputs, Outcome, Path, ReconvergencePorts};

/// The threads of a partition's warps, with their convergence barriers.
#[derive(PartialEq)]
pub struct Convergence(pub Config);

record! {
    /// A convergence barrier.
    pub struct Barrier {
        /// Where its members meet.
        join,
        /// A bit for each of them. Some may have exited.
        members,
    }
}

ports! {
    /// The memories of a [`Convergence`], by warp.
    pub struct ThreadState {
        /// The running path's next instruction.
        pub pc: Mem,
        /// Its lanes.
        pub running: Mem,
        /// The lanes that have not exited.
        pub live: Mem,
        /// Those that do not run.
        pub parked: Mem,
        /// Of those, the ones that wait at the instruction before their address.
        pub syncing: Mem,
        /// Of those, the ones for which nothing has changed since they came.
        pub asleep: Mem,
        /// Each bit of the parked lanes' addresses, from the lowest.
        pub addresses: Vec<Mem>,
        /// The lane to which the last yield went.
        pub turn: Mem,
        /// Open barriers.
        pub depth: Mem,
        /// The innermost, if there is one.
        pub innermost: Barrier<Mem>,
        /// What opening barrier `i` of warp `w` replaced is at `w * convergence_barriers + i`.
        pub outer: Barrier<Mem>,
    }
}

/// One warp's words in those memories.
#[derive(Clone, Copy)]
struct Warp<'a> {
    config: &'a Config,
    state: &'a ThreadState,
    index: Bits,
    /// Only a step must see this cycle's earlier writes: nothing else happens to a warp beside it.
    read: fn(Mem, Bits) -> Bits,
}

impl Warp<'_> {
    fn get(self, memory: Mem) -> Bits {
        (self.read)(memory, self.index)
    }

    fn add(self, memory: Mem, lanes: Bits) {
        memory.write(self.index, self.get(memory) | lanes);
    }

    fn remove(self, memory: Mem, lanes: Bits) {
        memory.write(self.index, self.get(memory) & !lanes);
    }

    fn addresses(self) -> Planes {
        Planes::new(self.state.addresses.iter().map(|&plane| self.get(plane)).collect())
    }

    fn run(self, pc: Bits, lanes: Bits) {
        self.state.pc.write(self.index, pc);
        self.state.running.write(self.index, lanes);
    }

    fn park(self, pc: Bits, lanes: Bits) {
        for (bit, &plane) in self.state.addresses.iter().enumerate() {
            plane.write(self.index, self.get(plane) & !lanes | mux(pc.bit(bit), lanes, 0));
        }
        self.add(self.state.parked, lanes);
    }

    /// With no barrier open, all lanes are members and they meet nowhere.
    fn barrier(self) -> Barrier {
        let (is_open, it) = (self.get(self.state.depth).any(), self.state.innermost);
        Barrier {
            join: mux(is_open, self.get(it.join), NO_JOIN),
            members: mux(is_open, self.get(it.members), Bits::ones(self.config.lanes)),
        }
    }

    /// The lanes that wait at the innermost barrier.
    fn joined(self) -> Bits {
        let ThreadState { parked, syncing, .. } = *self.state;
        let Barrier { join, members } = self.barrier();
        self.addresses().equal_to(join) & members & self.get(parked) & !self.get(syncing)
    }

    fn place(self, level: Bits) -> Bits {
        let most = self.config.convergence_barriers;
        let address = Shape::up_to(self.config.warps * most);
        self.index.resize(address) * most + level.resize(address)
    }

    fn open(self, barrier: Barrier) {
        let (ThreadState { depth, innermost, outer, .. }, index) = (self.state, self.index);
        outer.write(self.place(self.get(*depth)), innermost.map(|_, it| self.get(it)));
        innermost.write(index, barrier);
        depth.write(index, self.get(*depth) + 1);
    }

    fn close(self) {
        let level = self.get(self.state.depth) - 1;
        self.state
            .innermost
            .write(self.index, self.state.outer.map(|_, it| (self.read)(it, self.place(level))));
        self.state.depth.write(self.index, level);
    }

    fn start(self, pc: Bits, lanes: Bits, live: Bits) {
        let ThreadState { parked, syncing, asleep, turn, depth, .. } = *self.state;
        self.run(pc, lanes);
        self.state.live.write(self.index, live);
        [parked, syncing, asleep, turn, depth].into_iter().for_each(|it| it.write(self.index, 0));
    }

    /// One cycle of looking for a path. Returns whether it has found one.
    fn settle(self) -> Bit {
        let ThreadState { parked, syncing, asleep, turn, depth, .. } = *self.state;
        let ready = self.get(parked) & !self.get(asleep) & self.barrier().members & !self.joined();
        let in_turn = ready & self.get(turn).to_onehot(self.config.lanes);
        let leader = mux(in_turn.any(), in_turn, ready.lowest());
        let (addresses, waiting) = (self.addresses(), self.get(syncing));
        let (address, retries) = (addresses.at(leader).resize(PC), (waiting & leader).any());
        let lanes = ready & addresses.equal_to(address) & mux(retries, waiting, !waiting);
        let is_open = self.get(depth).any();
        when(ready.any(), || {
            self.run(address - retries.resize(PC), lanes);
            [parked, syncing].into_iter().for_each(|it| self.remove(it, lanes));
        })
        .else_when(is_open, || self.close())
        .otherwise(|| asleep.write(self.index, 0));
        ready.any()
    }

    /// Moves the running lanes on from the instruction at `here`, which some of them have taken.
    /// Returns whether they must stop so that others can run or join them.
    fn divert(self, here: Bits, executed: Executed, meeting: Meeting, is_whole: Bit) -> Bit {
        let ThreadState { running, live, parked, syncing, asleep, turn, depth, .. } = *self.state;
        let Executed { flow, target, reconverge, taken } = executed;
        let (lanes, next, index) = (self.get(running), here + 1, self.index);
        let (others, awake) = (lanes & !taken, self.get(parked) & !self.get(asleep));
        let (branches, calls) = (flow.eq(Flow::Branch) | flow.eq(Flow::Poll), flow.eq(Flow::Call));
        let syncs = flow.eq(Flow::Sync) | flow.eq(Flow::Barrier);
        let goal = mux(branches | calls | flow.eq(Flow::Return), target, next);
        let rest = mux(meeting.repeats & (syncs | flow.eq(Flow::Return)), here, next);

        let join = mux(calls, next, reconverge);
        let parts = calls | branches & others.any() & target.ne(next);
        let is_new = join.ne(self.barrier().join) & join.ne(NO_JOIN);
        when(parts & is_new & self.get(depth).lt(self.config.convergence_barriers), || {
            self.open(Barrier { join, members: lanes });
        });

        let freed = mux(syncs & is_whole, self.get(syncing) & meeting.alike & meeting.members, 0);
        when(flow.eq(Flow::Exit), || {
            [live, running].into_iter().for_each(|it| self.remove(it, taken));
            asleep.write(index, 0);
        })
        .else_when(syncs & !is_whole | others.any() & goal.ne(rest), || {
            let sleepers = mux(syncs & !is_whole, taken, 0);
            let goes_first = rest.eq(self.barrier().join) & sleepers.none();
            self.park(mux(goes_first, rest, goal), mux(goes_first, others, taken));
            self.run(mux(goes_first, goal, rest), mux(goes_first, taken, others));
            [syncing, asleep].into_iter().for_each(|it| self.add(it, sleepers));
        })
        .otherwise(|| self.state.pc.write(index, goal));

        let yields = flow.eq(Flow::Poll) & others.none() & awake.any();
        when(freed.any(), || [syncing, asleep].into_iter().for_each(|it| self.remove(it, freed)));
        when(yields | !freed.within(self.barrier().members), || depth.write(index, 0));
        when(yields, || {
            let last = self.get(turn).to_onehot(self.config.lanes);
            turn.write(index, awake.next_after(last).lowest_index());
        });
        yields | freed.any()
    }

    /// The piece that a save takes next: a barrier, a parked path, or the warp.
    fn top(self, valid: Bit) -> Piece {
        let ThreadState { pc, running, live, parked, syncing, asleep, turn, depth, .. } =
            *self.state;
        let (is_barrier, addresses) = (self.get(depth).any(), self.addresses());
        let address = addresses.at(self.get(parked).lowest()).resize(PC);
        let (lanes, barrier) = (self.get(parked) & addresses.equal_to(address), self.barrier());
        let is_path = !is_barrier & lanes.any();
        let one_of = |of_barrier: Bits, of_path: Bits, of_warp: Bits| {
            mux(is_barrier, of_barrier, mux(is_path, of_path, of_warp))
        };
        Piece {
            valid,
            is_entry: is_barrier | is_path,
            warp: self.index,
            flag: is_barrier,
            pc: one_of(barrier.join, address, self.get(pc)),
            lanes: one_of(barrier.members, lanes, self.get(running)),
            join: mux(is_barrier | is_path, 0, self.get(turn).resize(PC)),
            live: mux(is_path, self.get(syncing) & lanes, self.get(live)),
            returned: mux(is_path, self.get(asleep) & lanes, 0),
            ..Piece::of(self.config).map(|_, shape| Bits::lit(shape, 0))
        }
    }
}

impl Module for Convergence {
    type Ports = ReconvergencePorts;

    fn build(&self, m: &Scope) -> ReconvergencePorts {
        let config = &self.0;
        let Config { warps, lanes, convergence_barriers: barriers, .. } = *config;
        let (inputs, meeting) = (Inputs::new(m, config), m.input("meeting", Meeting::of(config)));
        let Inputs { launch, step, spill, fill, .. } = inputs;

        let barrier = Barrier { join: PC, members: Shape::bits(lanes) };
        let lane_set = |name: &str| m.mem(name, warps, lanes);
        let state = ThreadState {
            pc: m.mem("pc", warps, PC),
            running: lane_set("running"),
            live: lane_set("live"),
            parked: lane_set("parked"),
            syncing: lane_set("syncing"),
            asleep: lane_set("asleep"),
            addresses: (0..PC.width()).map(|bit| lane_set(&format!("address_bit{bit}"))).collect(),
            turn: m.mem("turn", warps, Shape::below(lanes)),
            depth: m.mem("depth", warps, Shape::up_to(barriers)),
            innermost: m.mem("innermost", warps, barrier),
            outer: m.mem("outer", warps * barriers, barrier),
        };
        let ThreadState { pc, running, live, parked, syncing, asleep, turn, .. } = state;
        let unsettled = m.reg("unsettled", warps);
        let warp_at = |index: Bits| Warp { config, state: &state, index, read: Mem::read };
        let watched = warp_at(m.any_index("warp", warps));
        let at_start = properties::Moment::of(m, watched, None);

        let leaving = warp_at(*inputs.spill_warp);
        let warp = Warp { read: Mem::latest, ..warp_at(*inputs.step_warp) };
        let (top, executed) = (leaving.top(*spill), inputs.executed.map(|_, it| *it));
        let (here, told) = (inputs.last(warp.get(pc)), meeting.map(|_, it| *it));
        let present = executed.taken | warp.get(syncing) & told.alike;
        let is_whole = m.name("is_whole", (told.members & warp.get(live)).within(present));
        let arriving = mux(is_whole, warp.get(live), 0);

        let stops = m.wire("stops", 1);
        when(step, || pc.write(warp.index, here + 1));
        let mut gives_way = Bits::lit(1, 0);
        let is_diverted = step & executed.flow.ne(Flow::Next) & executed.taken.any();
        when(is_diverted, || gives_way = warp.divert(here, executed, told, is_whole));
        stops.drive(mux(is_diverted, gives_way, false));

        let now = Path { pc: warp.get(pc), lanes: warp.get(running), join: warp.barrier().join };
        let is_over = stops | now.lanes.none() | now.pc.eq(now.join);
        m.rarely([is_diverted, is_over, *unsettled]);
        m.by_cases([*unsettled]);
        when(step & is_over, || {
            let (joined, away) = (warp.joined(), warp.get(parked) & warp.barrier().members);
            when(!stops & now.lanes.any() & away.eq(joined), || {
                warp.add(running, joined);
                warp.remove(parked, joined);
                warp.close();
            })
            .otherwise(|| {
                warp.park(now.pc, now.lanes);
                running.write(warp.index, 0);
                unsettled.set_bit(warp.index, warp.get(live).any());
            });
        });
        let goes_on = warp.get(running).any() & warp.get(pc).eq(here + 1);
        let otherwise = mux(warp.get(live).any(), Outcome::Jumps, Outcome::Finishes);
        let outcome = mux(step, mux(goes_on, Outcome::Continues, otherwise), Outcome::Continues);

        when(unsettled.any(), || {
            let has_found = warp_at(unsettled.lowest_index()).settle();
            when(has_found, || unsettled.clear(unsettled.lowest()));
        });
        when(launch.valid, || {
            warp_at(*launch.warp).start(*launch.pc, *launch.lanes, *launch.lanes)
        });

        when(spill, || {
            when(top.flag, || leaving.close())
                .else_when(top.is_entry, || {
                    [parked, syncing, asleep]
                        .into_iter()
                        .for_each(|it| leaving.remove(it, top.lanes));
                })
                .otherwise(|| [live, running].into_iter().for_each(|it| it.write(top.warp, 0)));
        });
        when(fill.valid, || {
            let (warp, piece) = (warp_at(*fill.warp), fill.map(|_, it| *it));
            when(!piece.is_entry, || {
                warp.start(piece.pc, piece.lanes, piece.live);
                turn.write(warp.index, piece.join.resize(Shape::below(lanes)));
            })
            .else_when(piece.flag, || warp.open(Barrier { join: piece.pc, members: piece.lanes }))
            .otherwise(|| {
                warp.park(piece.pc, piece.lanes);
                warp.add(syncing, piece.live);
                warp.add(asleep, piece.returned);
            });
        });

        let ports = ReconvergencePorts {
            outcome: m.output("outcome", outcome),
            arriving: m.output("arriving", arriving),
            unsettled: m.output("unsettled_now", unsettled.latest()),
            overflowed: m.output("overflowed", m.reg("never", warps)),
            issue_pc: m.output("issue_pc", pc.latest(inputs.issue_warp)),
            issue_lanes: m.output("issue_lanes", running.latest(inputs.issue_warp)),
            fetch_pc: m.output("fetch_pc", pc.latest(inputs.fetch_warp)),
            top: m.output("top", top),
            inputs,
            meeting: Some(meeting),
            stack: None,
            threads: Some(state.clone()),
        };
        let at_end =
            properties::Moment::of(m, Warp { read: Mem::latest, ..watched }, Some(&at_start));
        let seen =
            properties::Seen { warp: watched.index, at_start, at_end, unsettled: *unsettled };
        properties::state(m, config, &ports, &state, &seen);
        round_trip::state(m, config, &ports, &state, &seen);
        ports
    }
}
