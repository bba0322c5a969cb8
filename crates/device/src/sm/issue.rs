//! Executes the instructions that a partition issues, and drives the results back to it.

use multiversion::multiversion;
use warpwright_hdl::Bundle;
use warpwright_hdl::sim::Domain;
use warpwright_isa::address_space::GlobalMemory;
use warpwright_isa::op::Action;
use warpwright_isa::special::Async;
use warpwright_isa::{Feature, Flow};
use warpwright_lanes as lanes;
use warpwright_lanes::{AsyncOp, WarpSync};
use warpwright_memory::{Requester, Route, local_base};
use warpwright_rtl::isa::{self, Counter, CounterOp, Executed, Group};
use warpwright_rtl::sm::partition::Issue;

use super::l2_requests::L2Request;
use super::ports::drive_instruction;
use super::tensor::tensor_steps;
use super::{Partition, ResidentKernel, Signal, Sm, WarpPc};
use crate::env::Env;
use crate::instructions::{Evaluation, SlowPath};
use crate::wiring::PartitionWires;
use crate::{Fault, Launch, StrayLoad, Supplier};

/// The largest count of a counter operation, which is more groups than a warp can have pending.
const MAX_COUNT: u32 = 1023;

/// The general path, which is kept out of the loop over cycles.
#[multiversion(targets("x86_64+avx2+fma+bmi1+bmi2+lzcnt+popcnt"), attrs(inline(never)))]
fn execute_issued(
    sm: &mut Sm,
    env: &Env,
    first: (usize, WarpPc),
    issue: (bool, u32),
    domain: &mut Domain,
    memory: &GlobalMemory,
) {
    sm.execute_issued(env, first, issue, domain, memory);
}

impl Sm {
    /// Executes an issued instruction, and the next one too if `is_pair`.
    #[inline(always)]
    pub(super) fn run_issued(
        &mut self,
        env: &Env,
        (p, wires): (usize, &PartitionWires),
        issue: Issue<u64>,
        domain: &mut Domain,
        memory: &GlobalMemory,
    ) {
        let first = WarpPc { warp: issue.warp as usize, pc: issue.pc as u32 };
        let (is_pair, active) = (issue.is_pair != 0, issue.lanes as u32);
        if self.partitions[p].drove_counter_op {
            self.partitions[p].drove_counter_op = false;
            domain.set(wires.counter_op.counter, Counter::None.into());
        }
        let control = env.instructions.control(first.pc);
        let may_defer = !is_pair && self.watched.is_none() && !self.has_faulted;
        if !(may_defer
            && control.evaluation != Evaluation::AtIssue
            && self.defer(env, (p, wires), (first, control), active, domain))
        {
            execute_issued(self, env, (p, first), (is_pair, active), domain, memory);
        }
    }

    #[inline(always)]
    fn execute_issued(
        &mut self,
        env: &Env,
        (p, first): (usize, WarpPc),
        (is_pair, active): (bool, u32),
        domain: &mut Domain,
        memory: &GlobalMemory,
    ) {
        self.compute_stretch(env, p, first.warp);
        let (wires, warp) = (&env.wires.partitions[p], &mut self.partitions[p].warps[first.warp]);
        let ResidentKernel { grid, counters, .. } =
            &mut self.resident_kernels[warp.resident_kernel];
        counters.pairs += u64::from(is_pair);
        if self.watched.is_some() && !grid.launch.is_timed() {
            if std::mem::replace(&mut warp.watched_in, self.watched) != self.watched {
                warp.spin_detector = None;
            }
            let (paths, program) = (wires.paths.state(domain, first.warp), &env.program);
            warp.spin_detector.get_or_insert_default().issued(
                paths,
                is_pair,
                &warp.lanes,
                warp.pending_results == 0,
                &grid.launch.kernel,
                program,
            );
        }
        let mut warp_pc = first;
        loop {
            if !self.has_faulted {
                self.execute(env, p, warp_pc, active, domain, memory);
            }
            if self.has_faulted {
                self.abandon(env, p, warp_pc, active, domain);
            }
            if warp_pc.pc == first.pc + u32::from(is_pair) {
                return;
            }
            warp_pc.pc += 1;
        }
    }

    /// Retires an instruction of a faulted context: it has no effect, and its lanes exit.
    #[cold]
    fn abandon(&mut self, env: &Env, p: usize, warp_pc: WarpPc, taken: u32, domain: &mut Domain) {
        let Partition { writebacks, due, .. } = &mut self.partitions[p];
        let (wires, now) = (&env.wires.partitions[p], domain.now());
        wires.drive_executed(
            domain,
            Executed { flow: isa::Flow::Exit as u32, target: 0, reconverge: 0, taken },
        );
        drive_instruction(env, domain, wires, 0, None);
        if env.program.instructions[warp_pc.pc as usize].uses_memory_port() {
            writebacks.push(now + 1, warp_pc);
            *due = writebacks.next().min(*due);
            self.due = self.due.min(*due);
        }
    }

    #[inline(always)]
    fn execute(
        &mut self,
        env: &Env,
        p: usize,
        warp_pc: WarpPc,
        active: u32,
        domain: &mut Domain,
        memory: &GlobalMemory,
    ) {
        let (pc, cycle) = (warp_pc.pc, domain.now() - 1);
        let (instruction, control) =
            (&env.program.instructions[pc as usize], env.instructions.control(pc));
        if instruction.has_effect() {
            self.complete_shared_loads(env, self.partitions[p].warps[warp_pc.warp].block_slot);
        }
        let warp = &mut self.partitions[p].warps[warp_pc.warp];
        (warp.last_issue, warp.last_pc) = (cycle, pc);
        if control.may_follow_reduction
            && warp.lanes.write_pending_reductions(&mut self.blocks[warp.block_slot].lanes)
        {
            self.progress += 1;
        }

        let mut executed = control.executed;
        let outcome = match control.slow_path {
            SlowPath::None => self.run_lanes(env, p, warp_pc, active, cycle, memory),
            _ => self.run_slow_path(env, (p, warp_pc), active, &mut executed, domain, memory),
        };
        let outcome = match outcome {
            Ok(taken) if self.has_divergent_sync => {
                let divergent_sync = &mut self.partitions[p].warps[warp_pc.warp].divergent_sync;
                divergent_sync.access(&env.program, &self.access).map(|()| taken)
            }
            outcome => outcome,
        };
        executed.taken = match outcome {
            Ok(taken) => taken,
            Err(fault) => return self.fail(env, p, warp_pc, fault, cycle + 1, domain),
        };
        self.progress +=
            u64::from(self.access.changed || instruction.flow == Flow::Exit && executed.taken != 0);
        let (partition, wires) = (&mut self.partitions[p], &env.wires.partitions[p]);
        let warp = &partition.warps[warp_pc.warp];
        let kernel = &mut self.resident_kernels[warp.resident_kernel];
        warp.lanes.prefetch(env.instructions.operands(pc + 1));
        kernel.count(active);
        partition.read_operands(env, wires, control, &mut self.due, domain);
        wires.drive_executed(domain, executed);
        let is_there = pc + 1 < kernel.launch().kernel.end
            && (kernel.launch().is_timed() || self.icache.has_next(kernel.place_of(pc), cycle + 1));
        drive_instruction(
            env,
            domain,
            wires,
            0,
            is_there.then_some(WarpPc { pc: pc + 1, ..warp_pc }),
        );
        if let Some(port) = env.wires.policies.has_effects {
            self.note_effects(
                port,
                self.partitions[p].warps[warp_pc.warp].block_slot,
                instruction,
                domain,
            );
        }
        if self.access.stray != 0 {
            self.count_stray_load(p, warp_pc, memory);
        }
        if instruction.uses_memory_port() {
            self.use_memory_port(env, p, warp_pc, cycle, memory);
        }
    }

    #[cold]
    fn count_stray_load(&mut self, p: usize, WarpPc { warp, pc }: WarpPc, memory: &GlobalMemory) {
        let op = self.resident_kernels[self.partitions[p].warps[warp].resident_kernel].grid.op;
        let (count, first) =
            (self.access.stray.count_ones().into(), self.access.describe_stray(memory));
        self.stray_loads.push(StrayLoad { op, pc, count, first });
    }

    #[inline(always)]
    fn run_lanes(
        &mut self,
        env: &Env,
        p: usize,
        warp_pc: WarpPc,
        active: u32,
        cycle: u64,
        memory: &GlobalMemory,
    ) -> Result<u32, lanes::Fault> {
        let (instruction, warp) = (
            &env.program.instructions[warp_pc.pc as usize],
            &mut self.partitions[p].warps[warp_pc.warp],
        );
        let (block, launch) = (
            &mut self.blocks[warp.block_slot].lanes,
            &self.resident_kernels[warp.resident_kernel].grid.launch.lanes,
        );
        let context = lanes::Context { cycle, sm: (self.index - self.instance_sms.start) as u32 };
        lanes::execute(
            instruction,
            active,
            &mut warp.lanes,
            block,
            launch,
            memory,
            context,
            &mut self.access,
        )
    }

    /// Runs an instruction that syncs lanes, uses a counter or starts asynchronous operations.
    #[inline(never)]
    fn run_slow_path(
        &mut self,
        env: &Env,
        (p, warp_pc): (usize, WarpPc),
        active: u32,
        executed: &mut Executed<u32>,
        domain: &mut Domain,
        memory: &GlobalMemory,
    ) -> Result<u32, lanes::Fault> {
        let (program, cycle) = (&env.program, domain.now() - 1);
        let instruction = &program.instructions[warp_pc.pc as usize];
        if matches!(instruction.op.action, Action::Async(Async::PrerequisitePoll)) {
            let slot = self.partitions[p].warps[warp_pc.warp].block_slot;
            self.blocks[slot].lanes.awaits_prerequisite =
                cycle < self.prerequisite_met_at(env, slot);
        }
        let (wires, warp) = (&env.wires.partitions[p], &mut self.partitions[p].warps[warp_pc.warp]);
        let (slot, resident_kernel) = (warp.block_slot, warp.resident_kernel);
        let live = wires.paths.live(domain, warp_pc.warp);
        let members = lanes::members(instruction, &warp.lanes, active)?;

        let taken = match (env.instructions.control(warp_pc.pc).slow_path, wires.sync) {
            (SlowPath::WarpSync, Some(port)) => {
                let waiting = wires.paths.syncing(domain, warp_pc.warp);
                let WarpSync { taken, sync, target, partners } = lanes::resolve_warp_sync(
                    (program, instruction),
                    &warp.lanes,
                    [active, live, wires.leader.map_or(0, |it| domain.get(it) as u32)],
                    waiting,
                );
                port.zip(sync).map(|_, (slot, value)| domain.set(slot, value.into()));
                executed.target =
                    if instruction.flow == Flow::Return && taken != 0 { target } else { 0 };
                if instruction.flow == Flow::Barrier && partners.is_some() && taken != 0 {
                    warp.spin_detector.iter_mut().for_each(|it| it.arrived());
                }
                let is_done = match partners {
                    Some(others) if !others.is_empty() && taken != 0 => {
                        let parts = [&[(&instruction.op, taken)], &others[..]].concat();
                        lanes::execute_together(
                            &parts,
                            &mut warp.lanes,
                            &mut self.blocks[slot].lanes,
                            &self.resident_kernels[resident_kernel].grid.launch.lanes,
                        )?
                    }
                    partners => partners.is_none() || taken == 0,
                };
                self.run_lanes(
                    env,
                    p,
                    warp_pc,
                    if is_done { 0 } else { taken | sync.same_sync },
                    cycle,
                    memory,
                )?;
                taken
            }
            _ => {
                let taken = self.run_lanes(env, p, warp_pc, active, cycle, memory)?;
                if let Some(members) = members.filter(|_| taken != 0) {
                    let warp = &mut self.partitions[p].warps[warp_pc.warp];
                    if instruction.flow == Flow::Barrier {
                        warp.spin_detector.iter_mut().for_each(|it| it.arrived());
                    }
                    warp.divergent_sync.record_sync(program, warp_pc.pc, taken, members & live)?;
                    self.has_divergent_sync |= members & live & !taken != 0;
                }
                taken
            }
        };
        if taken == 0 {
            return Ok(0);
        }

        let Launch { kernel, lanes: launch, .. } =
            &*self.resident_kernels[resident_kernel].grid.launch;
        let (warp, async_ops) =
            (&self.partitions[p].warps[warp_pc.warp].lanes, &mut self.blocks[slot].lanes.async_ops);
        if instruction.flow == Flow::Exit
            && kernel.features.iter().any(|it| it.0 == Feature::Clusters)
        {
            async_ops.push(warp.leave_cluster(taken));
        }
        let sleeps = matches!(
            async_ops.last(),
            Some(
                AsyncOp::Sleep { .. }
                    | AsyncOp::AwaitPhase { .. }
                    | AsyncOp::AwaitPrerequisite
                    | AsyncOp::Runtime(_)
            )
        );
        let steps = async_ops.iter().map(|it| match it {
            AsyncOp::Product(work) => tensor_steps(&env.chip, work),
            _ => 0,
        });
        let steps = steps.sum::<u32>().min(MAX_COUNT);
        let counter_op = match instruction.op.action {
            _ if steps > 0 => Some((Counter::Product, 0, steps)),
            Action::Barrier { waits, .. } => {
                let (number, warps) = lanes::named(&instruction.op, warp, launch, taken)?;
                warps.map(|warps| {
                    (if waits { Counter::Barrier } else { Counter::Arrive }, number, warps)
                })
            }
            Action::Async(Async::Commit(kind)) => Some((Counter::Commit, kind as u32, MAX_COUNT)),
            Action::Async(Async::Wait { kind, most, commits }) => {
                Some((if commits { Counter::Commit } else { Counter::Groups }, kind as u32, most))
            }
            Action::Matrix(_) if !sleeps => {
                self.call_tensor_allocator(env, p, warp_pc.warp, domain)
            }
            _ if instruction.is_poll_back_edge => Some((Counter::Poll, 0, 0)),
            _ => sleeps.then_some((Counter::Commit, Group::Sleep as u32, 0)),
        };
        if let Some((counter, index, count)) = counter_op {
            let counter_op = CounterOp { counter: counter as u32, index, count };
            wires.counter_op.zip(counter_op).map(|_, (slot, value)| domain.set(slot, value.into()));
            self.partitions[p].drove_counter_op = true;
        }
        self.take_async_ops(env, p, warp_pc, cycle);
        Ok(taken)
    }

    #[inline(always)]
    fn use_memory_port(
        &mut self,
        env: &Env,
        p: usize,
        warp_pc: WarpPc,
        cycle: u64,
        memory: &GlobalMemory,
    ) {
        let access = &self.access;
        let (instruction, Partition { warps, writebacks, due, .. }) =
            (&env.program.instructions[warp_pc.pc as usize], &mut self.partitions[p]);
        let warp = &mut warps[warp_pc.warp];
        let ResidentKernel { grid, counters, .. } =
            &mut self.resident_kernels[warp.resident_kernel];
        let sm = self.index - self.instance_sms.start;
        let slot = p * env.config.warps + warp_pc.warp;
        let number = sm * env.config.partitions * env.config.warps + slot;
        self.due = cycle + 1;
        self.lsu_requests |= 1 << p;
        let route = if instruction.is_fence() {
            self.port.fence(cycle)
        } else {
            self.port.access(
                access,
                Requester { slot, local_base: local_base(grid.launch.lanes.context, number) },
                cycle,
                &mut counters.traffic,
            )
        };
        if access.changed && !self.sleepers.watches.is_empty() {
            self.async_ops.due = cycle + 1;
        }
        let has_result = !instruction.writes.is_empty();
        match route {
            // The next two cases are served as remote requests.
            _ if matches!(instruction.op.action, Action::Async(Async::ClusterPoll)) => {}
            _ if access.remote != 0 => {
                self.partitions[p].supplied_by(warp_pc, cycle, Supplier::OtherSm);
                self.request_cluster_access(env, p, warp_pc, cycle);
            }
            Route::Done(ready) if access.is_staged() => {
                warp.groups.finish(Group::Copy, ready);
                let block = (grid.op, self.blocks[warp.block_slot].lanes.index);
                self.signal(ready, block, Signal::Data(access.copied(memory)));
            }
            Route::Done(ready) => {
                if access.global != 0 {
                    access.load(memory, &mut warp.lanes);
                }
                if has_result {
                    writebacks.push(ready, warp_pc);
                    *due = ready.min(*due);
                }
            }
            Route::ToL2(request) => {
                warp.pending_results += u32::from(has_result);
                warp.groups.unserved += u32::from(access.is_staged());
                let block = self.blocks[warp.block_slot].lanes.index;
                let (resident_kernel, partition) = (warp.resident_kernel, p);
                let request = L2Request {
                    cycle,
                    resident_kernel,
                    block,
                    partition,
                    warp_pc,
                    has_result,
                    request,
                };
                access.prefetch(memory);
                self.for_l2.push(request, access);
            }
        }
    }

    #[cold]
    pub(super) fn fail(
        &mut self,
        env: &Env,
        p: usize,
        WarpPc { warp, pc }: WarpPc,
        fault: lanes::Fault,
        cycle: u64,
        domain: &mut Domain,
    ) {
        self.has_faulted = true;
        domain.set(env.wires.switching.fault, 1);
        let warp = &self.partitions[p].warps[warp];
        let (grid, block) =
            (self.resident_kernels[warp.resident_kernel].grid.clone(), self.block_id(warp));
        let thread = warp.lanes.thread_id(&grid.launch.lanes, fault.lane % warpwright_isa::LANES);
        self.fault.get_or_insert(Fault {
            cycle,
            sm: Some(self.index),
            grid,
            block,
            thread,
            pc,
            kind: fault.kind(&env.program.instructions[pc as usize], &self.access),
            cause: fault.cause,
        });
    }
}
