//! A partition: the models of its four units, joined, with random lanes and memories behind them.

use warpwright_hdl::Bundle;
use warpwright_rtl::Config;
use warpwright_rtl::barrier::{Event, Report};
use warpwright_rtl::isa::{Flow, Unit};
use warpwright_rtl::messages::{Launch, Piece};
use warpwright_rtl::partition::{Fetch, Issue, Partition, PartitionPorts};
use warpwright_rtl::simt_stack::Outcome;
use warpwright_rtl::warp_table::Progress;

use super::arbiter::Arbitration;
use super::scoreboard::Board;
use super::simt_stack::Stacks;
use super::warp_table::{News, Table};
use crate::fuzz::case::Choices;
use crate::fuzz::rig::Rig;
use crate::fuzz::unit::{Model, Varies};

pub struct Scheduler {
    config: Config,
    pub table: Table,
    board: Board,
    stacks: Stacks,
    arbitration: Arbitration,
    /// The warps that could issue in the last cycle.
    requested: usize,
    fetch: Option<Fetch<usize>>,
    /// Warps whose fetch has not been answered.
    fetching: Vec<usize>,
    pub report: Option<Report<usize>>,
}

/// What the rest of an SM does in one cycle.
pub struct Surroundings {
    pub launch: Option<Launch<usize>>,
    pub release: usize,
    /// Block slots whose timer runs. As in a timed kernel, their warps do not exit.
    pub timed: usize,
    pub halt: bool,
}

impl Scheduler {
    pub fn new(config: Config) -> Self {
        Self {
            config,
            table: Table::new(config),
            board: Board::new(config),
            stacks: Stacks::new(config),
            arbitration: Arbitration::new(config),
            requested: 0,
            fetch: None,
            fetching: Vec::new(),
            report: None,
        }
    }

    pub fn cycle(
        &mut self,
        ports: &PartitionPorts,
        Surroundings { launch, release, timed, halt }: Surroundings,
        choices: &mut Choices,
        rig: &mut Rig,
    ) {
        // The last cycle's grant is only worked out now, when a policy with no model has shown it.
        let chosen = || (rig.peek(ports.issue.valid) == 1).then(|| rig.peek(ports.issue.warp));
        let issued = self.arbitration.grant(self.requested, chosen);
        let is_control = self.board.clock(issued) == Some(Unit::Control);
        issued.inspect(|&warp| self.arbitration.take(warp));
        self.expect_registers(ports, issued, rig);
        let in_flight = self.board.in_flight();

        self.stacks.settle();
        self.report = None;
        let next_is_cached = !choices.happens("the next instruction misses");
        let mut continues = false;
        let progress = issued.map(|warp| {
            let slot = self.table.warps[warp].expect("it has issued").block_slot;
            let mut instruction = self.stacks.any_instruction(warp, is_control, choices);
            if instruction.flow == Flow::Exit && timed >> slot & 1 == 1 {
                instruction.flow = Flow::Barrier;
            }
            rig.drive_record(ports.executed, instruction.on_the_port());
            let outcome = self.stacks.step(warp, instruction);
            continues = outcome == Outcome::Continues;

            let news = match instruction.flow {
                _ if instruction.taken == 0 => None,
                Flow::Barrier => Some((Event::Arrive, self.stacks.warps[warp].live())),
                Flow::Exit => Some((Event::Exit, instruction.taken)),
                _ => None,
            };
            self.report = news.map(|(event, lanes)| Report {
                event: event as usize,
                slot,
                threads: lanes.count_ones() as usize,
            });
            let refetch = outcome == Outcome::Jumps || continues && !next_is_cached;
            let arrives = matches!(news, Some((Event::Arrive, _)));
            rig.cover("a warp jumps as it reaches a barrier", arrives && outcome == Outcome::Jumps);
            let [refetch, arrives, finishes] =
                [refetch, arrives, outcome == Outcome::Finishes].map(usize::from);
            Progress { valid: 1, warp, refetch, arrives, finishes }
        });

        self.board.write_back((ports.writeback, ports.memory_busy), choices, rig);
        self.board.decode(ports.next, (issued.filter(|_| next_is_cached), continues), choices, rig);
        self.fetching.extend(self.fetch.map(|fetch| fetch.warp));
        let answered = choices.maybe("a fetch is answered", 0..self.fetching.len());
        let fetched = answered.map(|place| self.fetching.remove(place));
        self.board.decode(ports.fetched, (fetched, true), choices, rig);

        if let Some(launch) = launch {
            self.stacks.launch(launch);
            self.arbitration.launch(launch.warp);
        }
        let unsettled = self.stacks.unsettled();
        let fetch = self.table.clock(&News { launch, progress, release, unsettled, in_flight });
        self.fetch =
            fetch.map(|warp| Fetch { valid: 1, warp, pc: self.stacks.warps[warp].running.pc });
        self.requested =
            if halt { 0 } else { self.board.ready() & !self.table.those(|warp| warp.at_barrier) };
    }

    pub fn has_overflowed(&self) -> bool {
        self.stacks.overflowed() != 0
    }

    /// A save begins. The model keeps its warps, but they lose their instructions and their arbiter
    /// its memory.
    pub fn leave(&mut self) {
        self.board.evict(self.table.those(|_| true));
        self.board.rest();
        if !self.table.by_age.is_empty() {
            self.arbitration = Arbitration::new(self.config);
        }
        self.table.by_age.iter().for_each(|&warp| self.arbitration.launch(warp));
    }

    /// A cycle of a save or a restore: each warp that comes back must ask for where it was.
    pub fn cycle_away(&mut self, ports: &PartitionPorts, choices: &mut Choices, rig: &mut Rig) {
        rig.expect(ports.issue.valid, &false);
        rig.drive(ports.writeback.valid, &false);
        let warp = (rig.peek(ports.fetch.valid) == 1).then(|| rig.peek(ports.fetch.warp));
        warp.inspect(|&warp| rig.expect(ports.fetch.pc, &self.stacks.warps[warp].running.pc));
        rig.cover("a warp is restored", warp.is_some());
        self.board.decode(ports.fetched, (warp, true), choices, rig);
    }

    fn expect_registers(&self, ports: &PartitionPorts, issued: Option<usize>, rig: &mut Rig) {
        let (Self { table, board, stacks, .. }, status) = (self, ports.status);
        let issue = issued.map(|warp| {
            let path = stacks.warps[warp].running;
            Issue { valid: 1, warp, pc: path.pc, lanes: path.lanes }
        });
        rig.expect(status.requested, &self.requested);
        rig.expect_message(ports.issue, issue);
        rig.expect_message(ports.fetch, self.fetch);
        rig.expect_message(ports.report, self.report);
        rig.expect_message(ports.retired, table.retired);
        rig.expect(ports.overflowed, &stacks.overflowed());
        rig.expect(status.resident, &table.those(|_| true));
        rig.expect(status.finished, &table.those(|warp| warp.finished));
        rig.expect(status.at_barrier, &table.those(|warp| warp.at_barrier));
        rig.expect(status.buffered, &board.buffered());
        rig.expect_within(status.blocked, &board.blocked(), &board.buffered());
        rig.expect_within(status.loading, &board.loading(), &board.buffered());
        rig.cover("a warp retires", table.retired.is_some());
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Running,
    Halted,
    Taking { has_asked: bool },
    Putting,
}

pub struct Fuzzed {
    scheduler: Scheduler,
    stage: Stage,
    pieces: Vec<Piece<usize>>,
}

impl Fuzzed {
    /// Plays the preemption unit.
    fn preempt(&mut self, ports: &PartitionPorts, choices: &mut Choices, rig: &mut Rig) {
        let (is_quiet, mut take, mut put) =
            (self.stage != Stage::Running && rig.peek(ports.is_quiet) == 1, false, None);
        self.stage = match self.stage {
            Stage::Running if choices.one_in(40) => Stage::Halted,
            Stage::Halted if self.scheduler.has_overflowed() => Stage::Running,
            Stage::Halted if is_quiet => {
                self.scheduler.leave();
                Stage::Taking { has_asked: false }
            }
            Stage::Taking { has_asked: true } => {
                self.pieces.push(ports.taken.map(|_, it| rig.peek(it)));
                Stage::Taking { has_asked: false }
            }
            Stage::Taking { .. } if is_quiet => {
                take = rig.peek(ports.resident) != 0;
                if take { Stage::Taking { has_asked: true } } else { Stage::Putting }
            }
            Stage::Putting if is_quiet && self.pieces.is_empty() => Stage::Running,
            Stage::Putting => {
                put = self.pieces.pop();
                Stage::Putting
            }
            stage => stage,
        };
        rig.drive(ports.halt, &(self.stage != Stage::Running));
        rig.drive(ports.take, &take);
        rig.drive_message(ports.put, put);
    }
}

impl Model for Fuzzed {
    type Unit = Partition;
    const VARIES: Varies = Varies::TwoArbiters;

    fn unit(config: Config) -> Partition {
        Partition(config)
    }

    fn new(config: Config) -> Self {
        Self { scheduler: Scheduler::new(config), stage: Stage::Running, pieces: Vec::new() }
    }

    fn cycle(&mut self, ports: &PartitionPorts, choices: &mut Choices, rig: &mut Rig) {
        self.preempt(ports, choices, rig);
        let (table, halt) = (&self.scheduler.table, self.stage != Stage::Running);
        let (launch, release) =
            if halt { (None, 0) } else { (table.any_launch(choices), table.any_release(choices)) };
        rig.drive_message(ports.launch, launch);
        rig.drive(ports.release, &release);
        match self.stage {
            Stage::Running | Stage::Halted => self.scheduler.cycle(
                ports,
                Surroundings { launch, release, timed: 0, halt },
                choices,
                rig,
            ),
            _ => self.scheduler.cycle_away(ports, choices, rig),
        }
    }
}
