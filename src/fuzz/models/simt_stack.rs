//! The SIMT stack: a list of paths for each warp. Lanes that leave are struck out of it at once.

use warpwright_hdl::Bundle;
use warpwright_rtl::Config;
use warpwright_rtl::isa::{Executed, Flow, NO_JOIN};
use warpwright_rtl::messages::{Launch, Piece};
use warpwright_rtl::simt_stack::{Outcome, ReconvergencePorts, SimtStack};

use super::resources::any_entry;
use super::warp_table::any_launch;
use crate::fuzz::case::Choices;
use crate::fuzz::rig::{Rig, mask};
use crate::fuzz::unit::Model;

const NOWHERE: usize = NO_JOIN as usize;

#[derive(Clone, Copy, Default)]
pub struct Path {
    pub pc: usize,
    pub lanes: usize,
    join: usize,
    /// A call left it on the stack.
    is_caller: bool,
}

/// What some lanes have run.
#[derive(Clone, Copy)]
pub struct Instruction {
    pub flow: Flow,
    pub taken: usize,
    target: usize,
    reconverge: usize,
}

impl Instruction {
    pub fn on_the_port(self) -> Executed<usize> {
        let Self { flow, taken, target, reconverge } = self;
        Executed { flow: flow as usize, target, reconverge, taken }
    }
}

#[derive(Clone, Default)]
pub struct Warp {
    pub running: Path,
    waiting: Vec<Path>,
    overflowed: bool,
}

impl Warp {
    pub fn live(&self) -> usize {
        self.waiting.iter().fold(self.running.lanes, |lanes, path| lanes | path.lanes)
    }

    /// It has lanes, but its running path has none or has reached its join.
    fn is_unsettled(&self) -> bool {
        self.live() != 0 && (self.running.lanes == 0 || self.running.pc == self.running.join)
    }

    fn can_run(&self) -> bool {
        self.live() != 0 && !self.is_unsettled() && !self.overflowed
    }

    fn pop(&mut self) {
        let path = self.waiting.pop().expect("live lanes wait somewhere");
        self.running = Path { is_caller: false, ..path };
    }

    fn step(&mut self, instruction: Instruction, depth: usize) -> Outcome {
        let Instruction { flow, taken, target, reconverge: join } = instruction;
        self.running.pc += 1;
        let after = self.running;
        let others = after.lanes & !taken;
        match flow {
            _ if taken == 0 => {}
            Flow::Branch if others == 0 || target == after.pc => self.running.pc = target,
            Flow::Branch => {
                if after.join != join {
                    self.waiting.push(Path { pc: join, ..after });
                }
                let sides = [(target, taken), (after.pc, others)].into_iter();
                let sides = sides.filter(|&(pc, _)| pc != join);
                self.waiting.extend(sides.map(|(pc, lanes)| Path { pc, lanes, join, ..after }));
                self.pop();
            }
            Flow::Call => {
                self.waiting.push(Path { is_caller: true, ..after });
                self.running = Path { pc: target, lanes: taken, join: NOWHERE, is_caller: false };
            }
            Flow::Return | Flow::Exit => {
                self.running.lanes = others;
                let paths = self.waiting.iter_mut().rev();
                let left = paths.take_while(|path| flow == Flow::Exit || !path.is_caller);
                left.for_each(|path| path.lanes &= !taken);
            }
            _ => {}
        }
        self.overflowed = self.waiting.len() > depth;
        if self.is_unsettled() {
            self.pop();
        }
        match () {
            () if self.overflowed => Outcome::Overflows,
            () if self.live() == 0 => Outcome::Finishes,
            () if self.running.pc == after.pc && !self.is_unsettled() => Outcome::Continues,
            () => Outcome::Jumps,
        }
    }
}

pub struct Stacks {
    config: Config,
    pub warps: Vec<Warp>,
}

impl Stacks {
    pub fn new(config: Config) -> Self {
        Self { config, warps: vec![Warp::default(); config.warps] }
    }

    pub fn unsettled(&self) -> usize {
        mask(&self.warps, Warp::is_unsettled)
    }

    pub fn overflowed(&self) -> usize {
        mask(&self.warps, |warp| warp.overflowed)
    }

    /// Starts a cycle: the first warp that is looking for a path pops one.
    pub fn settle(&mut self) {
        self.warps.iter_mut().find(|warp| warp.is_unsettled()).map(Warp::pop);
    }

    pub fn step(&mut self, warp: usize, instruction: Instruction) -> Outcome {
        self.warps[warp].step(instruction, self.config.stack_depth)
    }

    pub fn launch(&mut self, Launch { warp, pc, lanes, .. }: Launch<usize>) {
        let running = Path { pc, lanes, join: NOWHERE, is_caller: false };
        self.warps[warp] = Warp { running, ..Warp::default() };
    }

    /// Plays the lanes. Addresses lie close together, so that paths do reach their joins.
    pub fn any_instruction(
        &self,
        warp: usize,
        is_control: bool,
        choices: &mut Choices,
    ) -> Instruction {
        let Warp { running: Path { pc, lanes, join, .. }, ref waiting, .. } = self.warps[warp];
        // An overflow ends its warp for good, so only some moods risk one.
        let may_push = waiting.len() + 2 <= self.config.stack_depth;
        let flow = match () {
            () if !is_control => Flow::Next,
            () if !may_push && choices.happens("overflow") => {
                choices.one_of(&[Flow::Branch, Flow::Branch, Flow::Branch, Flow::Call])
            }
            () if may_push && choices.happens("branch") => Flow::Branch,
            () if may_push && choices.happens("call") => Flow::Call,
            () if waiting.iter().any(|it| it.is_caller) && choices.happens("return") => {
                Flow::Return
            }
            // Mostly from deep in the stack, which leaves many entries to pop.
            () if choices.happens("exit") && (waiting.len() > 2 || choices.one_in(4)) => Flow::Exit,
            () => choices.one_of(&[Flow::Next, Flow::Barrier]),
        };
        // Most calls and exits take every lane: deep stacks then have lanes to part, or none left.
        let is_whole = matches!(flow, Flow::Call | Flow::Exit) && !choices.one_in(3);
        let taken = if is_whole { lanes } else { choices.subset(lanes) };
        if !matches!(flow, Flow::Branch | Flow::Call) {
            return Instruction { flow, taken, target: 0, reconverge: 0 };
        }
        let ahead = pc + choices.between(1, 6);
        let reconverge = choices.one_of(&[ahead, ahead, ahead, join, join, NOWHERE]);
        let target = match choices.below(8) {
            0 | 1 if reconverge != NOWHERE => reconverge,
            2 if join != NOWHERE => join,
            3 => pc.saturating_sub(choices.below(3)),
            4 => any_entry(choices),
            _ => pc + choices.between(1, 3),
        };
        Instruction { flow, taken, target, reconverge }
    }
}

pub struct Fuzzed {
    stacks: Stacks,
    /// A warp on its way from one slot to another, and its pieces that are out.
    moving: Option<[usize; 2]>,
    pieces: Vec<Piece<usize>>,
    is_filling: bool,
}

impl Fuzzed {
    /// Plays a save and a restore. The model's warp never leaves it. Returns whether one moves.
    fn move_a_warp(
        &mut self,
        ports: &ReconvergencePorts,
        choices: &mut Choices,
        rig: &mut Rig,
    ) -> bool {
        let (warps, is_settled) = (&self.stacks.warps, self.stacks.unsettled() == 0);
        if self.moving.is_none() && is_settled && choices.one_in(24) {
            let from = choices.pick("spill", (0..warps.len()).filter(|&it| warps[it].can_run()));
            let places = (0..warps.len()).filter(|&it| warps[it].live() == 0 || Some(it) == from);
            self.moving = from.zip(choices.pick("fill", places)).map(Into::into);
        }
        let is_spilling = self.moving.is_some() && !self.is_filling;
        rig.drive(ports.spill, &is_spilling);
        let Some([from, to]) = self.moving else {
            rig.drive(ports.fill.valid, &false);
            return false;
        };
        [ports.launch.valid, ports.step].into_iter().for_each(|port| rig.drive(port, &false));
        let piece = if is_spilling { None } else { self.pieces.pop() };
        rig.drive_message(ports.fill, piece.map(|piece| Piece { warp: to, ..piece }));
        if is_spilling {
            rig.drive(ports.spill_warp, &from);
            self.is_filling =
                self.pieces.push_mut(ports.top.map(|_, it| rig.peek(it))).is_entry == 0;
            rig.cover("a warp is spilled with entries", self.pieces.len() > 2);
        } else if self.pieces.is_empty() {
            self.stacks.warps[to] = std::mem::take(&mut self.stacks.warps[from]);
            (self.moving, self.is_filling) = (None, false);
        }
        true
    }
}

impl Model for Fuzzed {
    type Unit = SimtStack;

    fn unit(config: Config) -> SimtStack {
        SimtStack(config)
    }

    fn new(config: Config) -> Self {
        Self { stacks: Stacks::new(config), moving: None, pieces: Vec::new(), is_filling: false }
    }

    fn cycle(&mut self, ports: &ReconvergencePorts, choices: &mut Choices, rig: &mut Rig) {
        if self.move_a_warp(ports, choices, rig) {
            return;
        }
        let (config, stacks) = (self.stacks.config, &mut self.stacks);
        let those = |stacks: &Stacks, test: fn(&Warp) -> bool| -> Vec<usize> {
            (0..config.warps).filter(|&warp| test(&stacks.warps[warp])).collect()
        };
        let empty = choices.maybe("launch", those(stacks, |warp| warp.live() == 0));
        let launch = empty.map(|warp| any_launch(warp, &config, choices));
        let stepping = choices.pick("step", those(stacks, Warp::can_run));
        let stepping = stepping.filter(|_| !choices.one_in(8));
        rig.drive_message(ports.launch, launch);
        rig.drive(ports.step, &stepping.is_some());
        rig.expect(ports.overflowed, &stacks.overflowed());
        rig.cover("two warps look for a path", stacks.unsettled().count_ones() > 1);

        stacks.settle();
        if let Some(warp) = stepping {
            let instruction = stacks.any_instruction(warp, !choices.happens("plain"), choices);
            rig.drive(ports.step_warp, &warp);
            rig.drive_record(ports.executed, instruction.on_the_port());
            let outcome = stacks.step(warp, instruction);
            let (warp, flow) = (&stacks.warps[warp], instruction.flow);
            rig.expect(ports.outcome, &(outcome as usize));
            rig.expect(ports.arriving, &warp.live());
            let overflows = outcome == Outcome::Overflows;
            rig.cover("a branch overflows", overflows && flow == Flow::Branch);
            rig.cover("a call overflows", overflows && flow == Flow::Call);
            rig.cover("a return empties a path", flow == Flow::Return && warp.is_unsettled());
            rig.cover(
                "a warp ends with entries left",
                warp.live() == 0 && !warp.waiting.is_empty(),
            );
        }
        launch.inspect(|&launch| stacks.launch(launch));
        rig.expect(ports.unsettled, &stacks.unsettled());

        let settled = those(stacks, Warp::can_run);
        if let Some(warp) = choices.pick("issue", settled.clone()) {
            rig.drive(ports.issue_warp, &warp);
            rig.expect(ports.issue_pc, &stacks.warps[warp].running.pc);
            rig.expect(ports.issue_lanes, &stacks.warps[warp].running.lanes);
        }
        if let Some(warp) = choices.pick("fetch", settled) {
            rig.drive(ports.fetch_warp, &warp);
            rig.expect(ports.fetch_pc, &stacks.warps[warp].running.pc);
        }
    }
}
