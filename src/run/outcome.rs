//! The results of a run.

use std::collections::BTreeMap;

use warpwright_device::{
    Contention, History, InstructionCounters, Measurements, StrayLoad, Switch, TimeSlice,
};
use warpwright_driver::{Failures, Reset};
use warpwright_isa::address_space::GlobalMemory;
use warpwright_lanes::MAX_PRINTED_BYTES;
use warpwright_memory::L1Counts;

use super::record::Records;
use super::{Ending, OpRecord, PropertyCoverage, Run, WatchedProperty, Waves};
use crate::plan::Plan;
use crate::workload::Mismatch;

const LISTED_STRAY_LOADS: usize = 4;

pub struct Outcome {
    pub ending: Ending,
    /// Further failures, in other contexts.
    pub other_failures: Vec<Ending>,
    /// The time-slice groups that hang.
    pub hung: Vec<usize>,
    /// What a shortage of hardware contexts or stream slots did after a failure.
    shortages: Vec<String>,
    pub cycles: u64,
    /// The context switches, in order of request.
    pub switches: Vec<Switch>,
    pub time_slices: Vec<TimeSlice>,
    /// By op. The host may not have submitted them all.
    pub ops: Vec<OpRecord>,
    /// Cycles in which an SM held a block, over all SMs.
    pub active_sm_cycles: u128,
    /// By warp slot of a partition.
    pub l1_by_warp: Vec<L1Counts>,
    /// Contention at the warp arbiters. All zeros unless it was measured.
    pub contention: Contention,
    /// Property coverage, if properties were checked. It is not part of the report.
    pub coverage: Option<PropertyCoverage>,
    pub watched: Vec<WatchedProperty>,
    /// Issues and stalls by PC, if they were counted.
    pub lines: BTreeMap<u32, InstructionCounters>,
    /// Empty unless `Options::follow` was set.
    pub history: History,
    /// What kernels printed, in order of (cycle, SM, lane).
    pub printed: String,
    /// What kernels printed, as raw bytes that need not be UTF-8.
    pub printed_bytes: Vec<u8>,
    /// Under `exec`: what kernels printed after their programs last took it.
    pub unflushed: Vec<u8>,
    pub memory: GlobalMemory,
    /// The instructions that loaded from just outside an allocation.
    pub stray_loads: Vec<StrayLoad>,
    /// Reasons why the results may differ from a real GPU's.
    pub warnings: Vec<String>,
    /// What to tell the user about the waveform.
    pub notes: Vec<String>,
}

impl Run {
    /// The results of a run that has ended. `is_checked` if its properties were.
    pub fn finish(&mut self, plan: &mut Plan, is_checked: bool, waves: Option<Waves>) -> Outcome {
        let (stopped, cycles) = self.end.take().expect("the run has ended");
        let Measurements { active_sm_cycles, l1_by_warp, contention, mut lines, history } =
            self.driver.stop(cycles);
        self.keep_events();
        let stopped = if is_checked { self.finish_checking(stopped) } else { stopped };

        let Records {
            mut ops,
            children,
            warnings: of_kernels,
            mut switches,
            mut time_slices,
            printed,
            unflushed,
            mut stray_loads,
            ..
        } = std::mem::take(&mut self.records);
        let mut warnings = [plan.warnings(), of_kernels].concat();
        warnings.extend(self.timing.check(plan).err().map(|it| it.in_brief()));
        warnings.extend(children.adopt(
            plan,
            &mut ops,
            stray_loads.values_mut().map(|it| &mut it.op),
        ));
        for op in &mut ops {
            op.spans.sort_by_key(|span| span.block);
        }
        let instance = |tsg: usize| plan.sharing.tsgs[tsg].instance;
        switches.retain(|switch| switch.done <= cycles);
        switches.sort_by_key(|switch| (switch.request, instance(switch.from)));
        time_slices.sort_by_key(|slice| instance(slice.tsg));
        lines.retain(|&pc, _| !plan.modules.is_built_in(pc));
        if printed.len() > MAX_PRINTED_BYTES {
            let kept = MAX_PRINTED_BYTES >> 20;
            warnings.push(format!("only the first {kept} MiB that kernels printed is kept"));
        }

        let failures = self.driver.failures();
        let shortages = shortages(plan, &failures);
        let Failures { resets, hung, waiters, .. } = failures;
        let memory = std::mem::take(self.driver.device.memory_mut());
        let wrong = if stopped.is_none() { mismatches(plan, &ops, &memory) } else { Vec::new() };
        let gravest_first = [
            stopped,
            (!resets.is_empty()).then_some(Ending::Fault(resets)),
            memory.first_missing.map(Ending::Unallocated),
            (!hung.is_empty()).then_some(Ending::Deadlock(waiters)),
            (!wrong.is_empty()).then_some(Ending::Mismatch(wrong)),
        ];
        let mut failures = gravest_first.into_iter().flatten();
        let simulator = self.driver.device.simulator();
        let unmet =
            || simulator.check_liveness(cycles.saturating_sub(1)).err().map(Ending::PropertyFailed);
        let ending = failures.next().or_else(unmet).unwrap_or(Ending::Finished);
        let mut outcome = Outcome {
            watched: WatchedProperty::all(simulator, &ending),
            ending,
            other_failures: failures.collect(),
            hung,
            shortages,
            cycles,
            switches,
            time_slices,
            ops,
            active_sm_cycles,
            l1_by_warp,
            contention,
            coverage: is_checked.then(|| PropertyCoverage::of(simulator)),
            lines,
            history,
            printed: String::from_utf8_lossy(&printed).into(),
            printed_bytes: printed,
            unflushed: unflushed.concat(),
            memory,
            warnings,
            stray_loads: stray_loads.into_values().collect(),
            notes: Vec::new(),
        };
        let notes = waves.and_then(|waves| waves.finish(&self.driver.device, &outcome));
        outcome.notes = notes.unwrap_or_default();
        outcome.warnings.extend(describe_stray_loads(plan, &outcome.stray_loads));
        outcome
    }
}

fn describe_stray_loads(plan: &Plan, loads: &[StrayLoad]) -> Vec<String> {
    let describe = |StrayLoad { op, pc, count, first }: &StrayLoad| {
        let (kernel, instruction) =
            (plan.name(*op).escape_debug(), &plan.program().instructions[*pc as usize]);
        let times = if *count == 1 { "once".into() } else { format!("{count} times") };
        format!(
            "`{kernel}` loaded out of bounds {times}, and read zeros: first at {first}\n  at {}: {}",
            instruction.source(),
            instruction.text()
        )
    };
    let more = loads.len().checked_sub(LISTED_STRAY_LOADS).filter(|&it| it > 0);
    let more = more.map(|it| {
        format!("{it} more instructions loaded out of bounds, which the JSON report lists")
    });
    loads.iter().take(LISTED_STRAY_LOADS).map(describe).chain(more).collect()
}

fn shortages(plan: &Plan, failures: &Failures) -> Vec<String> {
    let name = |&tsg: &usize| format!("`{}`", plan.sharing.tsgs[tsg].name.escape_debug());
    let names: Vec<_> = failures.without_stream_slot.iter().map(name).collect();
    let lack = "had a call that waited for a stream slot: raise the chip key `streams`";
    let resets = failures.gpu_resets.iter().map(|cycle| {
        format!("\nthe driver reset the GPU in cycle {cycle} to recover its hardware contexts")
    });
    resets.chain((!names.is_empty()).then(|| format!("\n{} {lack}", names.join(", ")))).collect()
}

/// The buffers that are not as expected, in the contexts that finished all their work.
fn mismatches(plan: &Plan, ops: &[OpRecord], memory: &GlobalMemory) -> Vec<Mismatch> {
    let mut is_finished = vec![true; plan.workload.contexts.len()];
    for op in (0..ops.len()).filter(|&op| !ops[op].is_finished) {
        is_finished[plan.workload.context_of(op)] = false;
    }
    let buffers = plan.workload.buffers.iter().zip(&plan.addresses).zip(&plan.buffer_owners);
    let buffers = buffers.filter(|&(_, &owner)| is_finished[owner]);
    buffers
        .filter_map(|((buffer, &address), _)| buffer.check(buffer.contents(address, memory)?))
        .collect()
}

impl Outcome {
    /// Whether the SMs had more than one context, or a context was switched out.
    pub fn is_shared(&self, plan: &Plan) -> bool {
        plan.sharing.tsgs.len() > 1 || !self.switches.is_empty()
    }

    /// Everything that went wrong, if anything did.
    pub fn diagnosis(&self, plan: &Plan) -> Option<String> {
        let other_failures = self.other_failures.iter().filter_map(|it| {
            Some(format!("\n{}: {}", it.status(), it.diagnosis(plan, self.cycles)?))
        });
        let first = self.ending.diagnosis(plan, self.cycles)?;
        Some(first + &other_failures.collect::<String>() + &self.shortages.concat())
    }

    /// The fault or the watchdog timeout that has ended a time-slice group, if one has.
    pub fn reset_of(&self, tsg: usize) -> Option<&Reset> {
        std::iter::once(&self.ending).chain(&self.other_failures).find_map(|ending| match ending {
            Ending::Fault(resets) => resets.iter().find(|it| it.tsg == tsg),
            _ => None,
        })
    }

    /// By context: `finished`, or the status that kept the context from finishing.
    pub fn statuses(&self, plan: &Plan) -> Vec<&'static str> {
        let mut statuses = vec![Ending::Finished.status(); plan.workload.contexts.len()];
        for op in (0..plan.op_count()).filter(|&op| !self.ops[op].is_finished) {
            statuses[plan.workload.context_of(op)] = match &self.ending {
                _ if self.reset_of(plan.tsg_of(op)).is_some() => "fault",
                Ending::Fault(_) if !self.hung.is_empty() => "deadlock",
                ending => ending.status(),
            };
        }
        statuses
    }
}
