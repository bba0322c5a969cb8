//! A partition's ports: reads its outputs, and drives instructions and results when they are due.

use multiversion::multiversion;
use warpwright_hdl::sim::{Domain, NEVER};
use warpwright_isa::address_space::GlobalMemory;
use warpwright_lanes as lanes;
use warpwright_memory::L2;
use warpwright_rtl::sm::partition::{Fetch, Issue, Status};
use warpwright_rtl::sm::preemption::Mode;

use super::{Partition, RemoteRequest, Sm, WarpPc};
use crate::env::Env;
use crate::measure::perf_counters::Stall;
use crate::wiring::{Outputs, PartitionWires};
use crate::{Fault, Supplier, TsgId};

impl Sm {
    /// Sets the inputs that are due in this cycle.
    #[inline(always)]
    pub(super) fn drive(&mut self, env: &Env, domain: &mut Domain) {
        let now = domain.now();
        if self.async_ops.due <= now {
            self.run_async_ops(env, domain);
        }
        if self.is_fault_due {
            self.is_fault_due = false;
            domain.set(env.wires.switching.fault, 1);
        }
        let busy_until = self.port.busy_until(now);
        let is_running = self.switching.is(Mode::Running);
        let is_busy = is_running && busy_until.is_some();
        let busy_changes = std::mem::replace(&mut self.port_is_busy, is_busy) != is_busy;
        self.due = if is_running {
            busy_until.unwrap_or(NEVER)
        } else {
            self.drive_switching(env, domain)
        }
        .min(self.async_ops.due);
        if env.wires.policies.watches_l1 {
            self.due = self.drive_l1_events(env, domain).min(self.due);
        }
        if busy_changes {
            env.wires.partitions.iter().for_each(|it| domain.set(it.memory_busy, is_busy.into()));
        }
        let mut due = self.due;
        for (partition, wires) in self.partitions.iter_mut().zip(&env.wires.partitions) {
            if partition.due <= now {
                partition.drive(env, wires, domain);
            }
            due = due.min(partition.due);
        }
        self.due = due;
    }

    /// Handles a partition's outputs from the cycle that just ended.
    #[inline(always)]
    pub(super) fn observe_partition(
        &mut self,
        env: &Env,
        (p, wires): (usize, &PartitionWires),
        domain: &mut Domain,
        memory: &GlobalMemory,
    ) {
        let (partition, now) = (&mut self.partitions[p], domain.now());
        let Outputs { issue, fetch, overflowed, status } = wires.read(domain);
        let is_metered = partition.meter.try_update(now - 1, status, issue.valid << issue.warp);
        if !is_metered | (fetch.valid | overflowed != 0) | partition.is_measured {
            observe_rare_outputs(self, env, p, is_metered, domain);
        }
        if issue.valid != 0 {
            self.run_issued(env, (p, wires), issue, domain, memory);
        }
    }

    #[inline(always)]
    fn observe_rare_outputs(&mut self, env: &Env, p: usize, is_metered: bool, domain: &mut Domain) {
        let Outputs { issue, fetch, overflowed, status } = env.wires.partitions[p].read(domain);
        if !is_metered {
            let stalls = Stall::masks(status, issue.valid << issue.warp);
            self.partitions[p].meter.update(domain.now() - 1, stalls);
        }
        if self.partitions[p].is_measured {
            self.partitions[p].measure(domain.now() - 1, issue, status);
            self.monitor_warps(env, p, domain);
        }
        if fetch.valid != 0 {
            self.fetch(env, p, fetch, domain.now());
        }
        if overflowed != 0 && !self.has_faulted && self.switching.is_fully_resident {
            self.overflow(env, p, overflowed.trailing_zeros() as usize, domain);
        }
    }

    fn fetch(&mut self, env: &Env, p: usize, fetch: Fetch<u64>, now: u64) {
        let Partition { fetches, withheld, warps, due, .. } = &mut self.partitions[p];
        let warp_pc = WarpPc { warp: fetch.warp as usize, pc: fetch.pc as u32 };
        // A timed kernel has no code to wait for.
        let kernel = &self.resident_kernels[warps[warp_pc.warp].resident_kernel];
        let (grid, place) = (&kernel.grid, kernel.place_of(warp_pc.pc));
        let cached = if grid.launch.is_timed() {
            now
        } else {
            self.icache.fetch(place, now).max(warps[warp_pc.warp].starts_at)
        };
        let is_hung = self.hung_tsgs.contains(&grid.tsg);
        if is_hung && self.switching.is(Mode::Running) {
            withheld.push(warp_pc);
        } else {
            fetches.push(cached + u64::from(env.chip.fetch_latency) - 1, warp_pc);
        }
        *due = fetches.next().min(*due);
        self.due = self.due.min(*due);
    }

    #[cold]
    fn overflow(&mut self, env: &Env, p: usize, warp: usize, domain: &mut Domain) {
        let (pc, depth) = (self.partitions[p].warps[warp].last_pc, env.chip.stack_depth);
        let lane = env.wires.partitions[p].paths.state(domain, warp)[0].lanes.trailing_zeros();
        let cause =
            format!("the SIMT stack overflows its {depth} entries (the chip key `stack_depth`)");
        let fault = lanes::Fault { lane: lane as usize, cause };
        self.fail(env, p, WarpPc { warp, pc }, fault, domain.now() - 1, domain);
    }

    pub fn withhold_fetches(&mut self, tsg: TsgId) {
        self.hung_tsgs.push(tsg);
    }

    /// Releases the withheld fetches, since a save waits for every warp to have its instruction.
    pub(super) fn release_withheld(&mut self, now: u64) {
        for Partition { withheld, fetches, due, .. } in &mut self.partitions {
            withheld.drain(..).for_each(|warp_pc| fetches.push(now, warp_pc));
            *due = fetches.next().min(*due);
        }
    }

    /// Records that a remote request has been served, and completes in cycle `done`.
    pub fn finish_remote(
        &mut self,
        env: &Env,
        request: &RemoteRequest,
        done: u64,
        has_changed_memory: bool,
    ) {
        let partition = &mut self.partitions[request.partition];
        let warp = &mut partition.warps[request.warp_pc.warp];
        warp.groups.unserved -= 1;
        if !env.program.instructions[request.warp_pc.pc as usize].writes.is_empty() {
            warp.pending_results -= 1;
            partition.writebacks.push(done, request.warp_pc);
            partition.due = partition.due.min(done);
        }
        self.progress += u64::from(has_changed_memory);
        self.async_ops.is_changing_until =
            self.async_ops.is_changing_until.max(if has_changed_memory { done } else { 0 });
        self.stay_busy(done);
    }

    /// Records a fault that was found between windows.
    pub fn fail_later(&mut self, fault: Fault) {
        self.is_fault_due |= !std::mem::replace(&mut self.has_faulted, true);
        self.due = self.due.min(fault.cycle);
        self.fault.get_or_insert(fault);
    }

    /// Has L2 serve `bursts[index]`.
    pub fn serve_burst(&mut self, index: usize, l2: &mut L2) {
        let burst = &self.dma.bursts[index];
        self.due = self.due.min(self.port.serve_stream(burst.bytes, burst.cycle, l2));
    }
}

#[multiversion(targets("x86_64+avx2+fma+bmi1+bmi2+lzcnt+popcnt"), attrs(inline(never)))]
fn observe_rare_outputs(sm: &mut Sm, env: &Env, p: usize, is_metered: bool, domain: &mut Domain) {
    sm.observe_rare_outputs(env, p, is_metered, domain);
}

impl Partition {
    /// Sets the inputs that are due in this cycle.
    #[inline(always)]
    fn drive(&mut self, env: &Env, wires: &PartitionWires, domain: &mut Domain) {
        let now = domain.now();
        if self.operands_free_at <= now {
            domain.set(wires.operands_busy, 0);
            self.operands_free_at = NEVER;
        }
        let (fetched, written, completed) =
            (self.fetches.pop(now), self.writebacks.pop(now), self.group_completions.pop(now));
        let has_events = fetched.is_some() | written.is_some() | completed.is_some();
        if std::mem::replace(&mut self.is_driving, has_events) | has_events {
            drive_instruction(env, domain, wires, 1, fetched);
            let (warp, kind) = completed.map_or((0, 0), |(warp, kind)| (warp as u64, kind.into()));
            let port = domain.words_mut(wires.group_complete.first(3));
            port.copy_from_slice(&[completed.is_some().into(), warp, kind]);
            let port = domain.words_mut(wires.writeback);
            port[0] = written.is_some().into();
            if let Some(WarpPc { warp, pc }) = written {
                port[1] = warp as u64;
                copy_mask(&mut port[2..], env.instructions.writes(pc));
                if self.is_measured
                    && let Some(monitor) = &mut self.monitor
                {
                    monitor.written_back(env, now, WarpPc { warp, pc });
                }
            }
        }
        let next =
            self.fetches.next().min(self.writebacks.next()).min(self.group_completions.next());
        self.due = if has_events { now + 1 } else { next.min(self.operands_free_at) };
    }

    /// Tells the monitor what supplies the result of an instruction that issued in cycle `issued`.
    #[inline(always)]
    pub(super) fn supplied_by(&mut self, warp_pc: WarpPc, issued: u64, supplier: Supplier) {
        if self.is_measured
            && let Some(monitor) = &mut self.monitor
        {
            monitor.supplied_by(warp_pc, issued, supplier);
        }
    }

    /// Updates the measurements that options have asked for.
    fn measure(&mut self, cycle: u64, issue: Issue<u64>, status: Status<u64>) {
        let issued = issue.valid << issue.warp;
        if let Some(contention) = &mut self.contention {
            contention.update(cycle, status.resident, status.requested, issued);
        }
        if let Some(lines) = &mut self.lines {
            lines.update(cycle, Stall::masks(status, issued));
            if issue.valid != 0 {
                let (slot, is_pair) = (issue.warp as usize, issue.is_pair != 0);
                lines.issued(slot, [self.warps[slot].last_pc, issue.pc as u32], is_pair);
            }
        }
    }
}

/// Drives an instruction, or none, on a partition's `next` port (0) or its `fetched` port (1).
#[inline(always)]
pub(super) fn drive_instruction(
    env: &Env,
    domain: &mut Domain,
    wires: &PartitionWires,
    port: usize,
    warp_pc: Option<WarpPc>,
) {
    let words = domain.words_mut(wires.instruction_ports[port]);
    words[0] = warp_pc.is_some().into();
    let Some(WarpPc { warp, pc }) = warp_pc else { return };
    words[1] = warp as u64;
    copy_decoded(&mut words[2..], env.instructions.decoded(pc));
    if let Some(&second) = wires.paired.get(port) {
        let words = domain.words_mut(second);
        words[0] = env.instructions.control(pc).is_pairable.into();
        if words[0] != 0 {
            copy_decoded(&mut words[1..], env.instructions.decoded(pc + 1));
        }
    }
}

/// Copies an instruction's unit and its two register masks, of which `from` has the low words.
#[inline(always)]
fn copy_decoded(to: &mut [u64], from: &[u64]) {
    let (width, words) = (to.len() / 2, from.len() / 2);
    to[0] = from[0];
    copy_mask(&mut to[1..], &from[1..][..words]);
    copy_mask(&mut to[1 + width..], &from[1 + words..]);
}

/// Most programs use one word of a mask, and for so little `memcpy` costs more than the copy.
#[inline(always)]
fn copy_mask(to: &mut [u64], from: &[u64]) {
    match *from {
        [word] => to[0] = word,
        _ => to[..from.len()].copy_from_slice(from),
    }
}
