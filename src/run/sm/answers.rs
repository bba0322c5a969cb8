//! Answering a partition: running what it issues, and delivering instructions and results when due.

use warpwright_hdl::Bundle;
use warpwright_hdl::sim::{Domain, NEVER, Slot};
use warpwright_rtl::isa::{self, Decoded, Executed};
use warpwright_rtl::preemption::Mode;

use super::{Answer, Deferred, Guest, Partition, Sm};
use crate::lanes::{self, GlobalMemory};
use crate::memory::{L2, Route, Traffic, local_base};
use crate::plan::{Op, Plan};
use crate::ptx::Flow;
use crate::run::ending::Fault;
use crate::run::spin::Watch;
use crate::run::tally::Stall;
use crate::run::wiring::read;

impl Sm<'_> {
    /// Sets the inputs that are due in this cycle.
    #[inline(always)]
    pub(super) fn drive(&mut self, domain: &mut Domain) {
        let now = domain.now();
        let busy_until = self.port.busy_until(now);
        let is_running = self.switching.is(Mode::Running);
        let is_busy = is_running && busy_until.is_some();
        let busy_changes = std::mem::replace(&mut self.port_is_busy, is_busy) != is_busy;
        self.due = if is_running {
            busy_until.unwrap_or(NEVER)
        } else {
            self.drive_switching(domain, busy_until)
        };
        for Partition { wires, fetches, writebacks, offering, due, .. } in &mut self.partitions {
            if busy_changes {
                domain.set(wires.memory_busy, self.port_is_busy.into());
            }
            if *due > now {
                self.due = self.due.min(*due);
                continue;
            }
            let (fetched, written) = (fetches.pop(now), writebacks.pop(now));
            let offers = fetched.is_some() || written.is_some();
            if std::mem::replace(offering, offers) || offers {
                offer(self.plan, domain, &wires.fetched, fetched);
                domain.set(wires.writeback.valid, written.is_some().into());
            }
            if let Some(Answer { warp, pc }) = written {
                domain.set(wires.writeback.warp, warp as u64);
                domain.set_words(wires.writeback.registers, self.plan.instructions.writes(pc));
            }
            *due = if offers { now + 1 } else { fetches.next().min(writebacks.next()) };
            self.due = self.due.min(*due);
        }
    }

    /// Answers what a partition put on its ports in the cycle that just ended.
    #[inline(always)]
    pub(super) fn observe_partition(
        &mut self,
        p: usize,
        domain: &mut Domain,
        memory: &GlobalMemory,
    ) {
        let (now, Partition { wires, fetches, withheld, meter, contention, warps, due, .. }) =
            (domain.now(), &mut self.partitions[p]);
        let issue = read(domain, wires.issue);
        let (status, issued) = (read(domain, wires.status), issue.valid << issue.warp);
        meter.update(now - 1, Stall::masks(status, issued), &mut self.guests, |it| &mut it.tally);
        if let Some(contention) = contention {
            contention.update(now - 1, status.resident, status.requested, issued);
        }

        if domain.get(wires.fetch.valid) != 0 {
            let answer = Answer {
                warp: domain.get(wires.fetch.warp) as usize,
                pc: domain.get(wires.fetch.pc) as u32,
            };
            // A timed kernel has no code to wait for.
            let Guest { op, number, .. } = &self.guests[warps[answer.warp].guest];
            let place = op.code_offset.wrapping_add(answer.pc.into());
            let cached = if op.is_timed() { now } else { self.icache.fetch(place, now) };
            let is_parked =
                !self.parked.is_empty() && self.parked.contains(&self.plan.tenant_of(*number));
            if is_parked && self.switching.is(Mode::Running) {
                withheld.push(answer);
            } else {
                fetches.push(cached + u64::from(self.plan.chip.fetch_latency) - 1, answer);
            }
            *due = fetches.next().min(*due);
            self.due = self.due.min(*due);
        }
        if let overflowed @ 1.. = domain.get(wires.overflowed)
            && !self.has_faulted
            && self.switching.is_whole
        {
            let warp = overflowed.trailing_zeros() as usize;
            let (pc, depth) = (warps[warp].last_pc, self.plan.chip.stack_depth);
            let lane = wires
                .paths(domain, warp)
                .next()
                .map_or(0, |path| path.lanes.trailing_zeros() as usize);
            let cause = format!(
                "the SIMT stack overflows its {depth} entries (the chip key `stack_depth`)"
            );
            self.fail(p, Answer { warp, pc }, lanes::Fault { lane, cause }, now - 1, domain);
        }
        if issue.valid != 0 {
            let answer = Answer { warp: issue.warp as usize, pc: issue.pc as u32 };
            if !self.has_faulted {
                self.execute(p, answer, issue.lanes as u32, domain, memory);
            }
            if self.has_faulted {
                self.abandon(p, answer, issue.lanes, domain);
            }
        }
    }

    /// Answers an instruction of a context that has faulted: it does nothing, and its lanes end.
    #[cold]
    fn abandon(&mut self, p: usize, answer: Answer, taken: u64, domain: &mut Domain) {
        let (Partition { wires, writebacks, due, .. }, now) =
            (&mut self.partitions[p], domain.now());
        let exit = Executed { flow: isa::Flow::Exit.into(), target: 0, reconverge: 0, taken };
        wires.executed.zip(exit).map(|_, (slot, value)| domain.set(slot, value));
        domain.set(wires.next.valid, 0);
        if self.plan.program.instructions[answer.pc as usize].uses_memory_port() {
            writebacks.push(now + 1, answer);
            *due = writebacks.next().min(*due);
            self.due = self.due.min(*due);
        }
    }

    pub fn park(&mut self, tenant: usize) {
        self.parked.push(tenant);
    }

    /// A save waits for every warp to have its instruction.
    pub(super) fn release_withheld(&mut self, now: u64) {
        for Partition { withheld, fetches, due, .. } in &mut self.partitions {
            withheld.drain(..).for_each(|answer| fetches.push(now, answer));
            *due = fetches.next().min(*due);
        }
    }

    #[inline(always)]
    fn execute(
        &mut self,
        p: usize,
        answer: Answer,
        active: u32,
        domain: &mut Domain,
        memory: &GlobalMemory,
    ) {
        let (plan, Answer { pc, .. }, cycle) = (self.plan, answer, domain.now() - 1);
        let Partition { wires, warps, writebacks, due, .. } = &mut self.partitions[p];
        let warp = &mut warps[answer.warp];
        let Guest { number: op_number, op, tally, .. } = &mut self.guests[warp.guest];
        (warp.last_issue, warp.last_pc) = (cycle, pc);
        if self.watched.is_some() {
            if std::mem::replace(&mut warp.watched_in, self.watched) != self.watched {
                warp.watch = Watch::default();
            }
            let paths = wires.paths(domain, answer.warp);
            warp.watch.issued(paths, &warp.lanes, warp.awaited == 0, op.kernel, &plan.program);
        }

        let instruction = &plan.program.instructions[pc as usize];
        let members = lanes::members(instruction, &warp.lanes, active);
        let (block, access) = (&mut self.blocks[warp.block_slot].lanes, &mut self.access);
        let sm = self.index - self.instance.sms.start;
        let context = lanes::Context { cycle, sm: sm as u32 };
        let taken = match lanes::execute(
            instruction,
            active,
            &mut warp.lanes,
            block,
            op.lanes,
            memory,
            context,
            access,
        ) {
            Ok(taken) => taken,
            Err(fault) => return self.fail(p, answer, fault, cycle + 1, domain),
        };
        if let Some(members) = members.filter(|_| taken != 0) {
            let missed = warp.stragglers.meet(pc, taken, members & wires.live(domain, answer.warp));
            self.met_apart = self.met_apart.or(missed);
        }
        tally.warp_instructions += 1;
        tally.thread_instructions += u64::from(active.count_ones());
        self.progress += u64::from(access.changed || instruction.flow == Flow::Exit && taken != 0);

        let executed = wires.executed.zip(plan.instructions.executed(pc, taken));
        executed.map(|_, (slot, value)| domain.set(slot, value.into()));
        let exists = (pc as usize + 1) < plan.program.instructions.len();
        let is_there = exists
            && (op.is_timed()
                || self.icache.has_next(op.code_offset.wrapping_add(pc.into()), cycle + 1));
        offer(plan, domain, &wires.next, is_there.then_some(Answer { pc: pc + 1, ..answer }));

        if !instruction.uses_memory_port() {
            return;
        }
        let number = (sm * plan.config.partitions + p) * plan.config.warps + answer.warp;
        let route = if instruction.is_fence() {
            self.port.fence(cycle)
        } else {
            self.port.access(
                access,
                local_base(op.lanes.context, number),
                cycle,
                &mut tally.traffic,
            )
        };
        match route {
            Route::Done(ready) => {
                if access.global != 0 {
                    access.load(memory, &mut warp.lanes);
                }
                if !instruction.writes.is_empty() {
                    writebacks.push(ready, answer);
                    *due = ready.min(*due);
                }
            }
            Route::ToL2(request) => {
                warp.awaited += u32::from(!instruction.writes.is_empty());
                self.for_l2.push(Deferred {
                    cycle,
                    op: *op_number,
                    partition: p,
                    answer,
                    request,
                    access: access.clone(),
                });
            }
        }
        self.due = cycle + 1;
    }

    #[cold]
    fn fail(
        &mut self,
        p: usize,
        Answer { warp, pc }: Answer,
        fault: lanes::Fault,
        cycle: u64,
        domain: &mut Domain,
    ) {
        self.has_faulted = true;
        domain.set(self.wires.switching.fault, 1);
        let warp = &self.partitions[p].warps[warp];
        let Guest { number: op, op: Op { lanes, .. }, .. } = self.guests[warp.guest];
        let (block, thread) =
            (self.block_id(warp), warp.lanes.thread_id(lanes, fault.lane % lanes::LANES));
        self.fault.get_or_insert(Fault {
            cycle,
            sm: self.index,
            op,
            block,
            thread,
            pc,
            cause: fault.cause,
        });
    }

    /// Gives `for_l2[index]` its turn: it takes effect now, and its result is due later.
    pub fn serve(
        &mut self,
        index: usize,
        l2: &mut L2,
        memory: &mut GlobalMemory,
        traffic: &mut Traffic,
    ) {
        let Deferred { cycle, partition, answer, request, access, .. } = &self.for_l2[index];
        let (instruction, partition) =
            (&self.plan.program.instructions[answer.pc as usize], &mut self.partitions[*partition]);
        // Without a result to wait for, the warp may have left its slot by now.
        let mut warp = (!instruction.writes.is_empty()).then(|| &mut partition.warps[answer.warp]);
        if access.global != 0 {
            self.progress +=
                u64::from(access.perform(memory, warp.as_mut().map(|warp| &mut warp.lanes)));
        }
        let ready = self.port.serve(request, *cycle, l2, traffic);
        if warp.is_some() || instruction.is_fence() {
            partition.writebacks.push(ready, *answer);
            partition.due = partition.due.min(ready);
        }
        warp.into_iter().for_each(|warp| warp.awaited -= 1);
        self.due = self.due.min(ready);
    }

    /// Gives `bursts[index]` its turn.
    pub fn serve_burst(&mut self, index: usize, l2: &mut L2) {
        let burst = &self.bursts[index];
        self.due = self.due.min(self.port.serve_stream(burst.bytes, burst.cycle, l2));
    }

    pub fn all_served(&mut self) {
        self.bursts.clear();
        self.for_l2.clear();
        self.port.all_served();
    }
}

/// Puts an instruction, or none, on one of a partition's two instruction ports.
#[inline(always)]
fn offer(plan: &Plan, domain: &mut Domain, port: &Decoded<Slot>, answer: Option<Answer>) {
    domain.set(port.valid, answer.is_some().into());
    if let Some(Answer { warp, pc }) = answer {
        domain.set(port.warp, warp as u64);
        domain.set(port.unit, plan.program.instructions[pc as usize].unit.into());
        domain.set_words(port.reads, plan.instructions.reads(pc));
        domain.set_words(port.writes, plan.instructions.writes(pc));
    }
}
