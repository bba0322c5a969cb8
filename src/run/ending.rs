//! How a run ends.

use std::collections::BTreeSet;

use warpwright_chip::PolicyChoice;
use warpwright_device::{Fault, Waiter};
use warpwright_driver::{Reset, Stop};
use warpwright_hdl::sim::Failure;
use warpwright_isa::address_space::region_start;
use warpwright_rtl::policy::Point;

use crate::plan::Plan;
use crate::report::triple;
use crate::workload::Mismatch;

/// The text diagnosis lists this many waiting paths. The JSON report has them all.
const LISTED_WAITERS: usize = 8;

pub enum Ending {
    Finished,
    Mismatch(Vec<Mismatch>),
    Deadlock(Vec<Waiter>),
    Fault(Vec<Reset>),
    /// A copy or a write needed memory at this address, and none was allocated.
    Unallocated(u64),
    PropertyFailed(Failure),
    Limit,
    Interrupted,
    /// Under `exec`: why the programs' work was not all done.
    Abandoned(String),
}

impl From<Stop> for Ending {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Limit => Self::Limit,
            Stop::PropertyFailed(failure) => Self::PropertyFailed(failure),
        }
    }
}

/// A launch that runs functionally is on no SM.
fn on_sm(sm: Option<usize>) -> String {
    sm.map_or(String::new(), |sm| format!(" on SM {sm}"))
}

fn describe_fault(fault: &Fault, plan: &Plan) -> String {
    let Fault { cycle, sm, grid, block, thread, pc, cause, .. } = fault;
    let (name, kernel) = (&*grid.launch.name, &grid.launch.kernel_name);
    let (sm, instruction) = (on_sm(*sm), &plan.program().instructions[*pc as usize]);
    let alias =
        if name == kernel { String::new() } else { format!(" (`{}`)", name.escape_debug()) };
    format!(
        "{cause}\n  in kernel `{kernel}`{alias}, block {}, thread {},{sm} in cycle {cycle}\n  at {}: {}",
        triple(*block),
        triple(*thread),
        instruction.source(),
        instruction.text(),
    )
}

fn describe_reset(reset: &Reset, plan: &Plan) -> String {
    let Reset { tsg, cycle, fault, kernels } = reset;
    let tsg = &plan.sharing.tsgs[*tsg];
    let name = tsg.name.escape_debug();
    let Some(fault) = fault else {
        let names: BTreeSet<_> =
            kernels.iter().map(|name| format!("`{}`", name.escape_debug())).collect();
        let (names, limit) = (Vec::from_iter(names).join(", "), plan.chip.watchdog);
        return format!(
            "the watchdog reset context `{name}` in cycle {cycle}: {names} neither ended nor yielded within {limit}"
        );
    };
    describe_fault(fault, plan)
        + &match (tsg.contexts.len(), plan.sharing.tsgs.len()) {
            (2.., _) => format!("\n  which takes down the MPS clients `{name}`"),
            (_, 2..) => format!("\n  which resets context `{name}`"),
            _ => String::new(),
        }
}

impl Ending {
    /// The ending's name in the report.
    pub fn status(&self) -> &'static str {
        match self {
            Self::Finished => "finished",
            Self::Mismatch(_) => "mismatch",
            Self::Deadlock(_) => "deadlock",
            Self::Fault(_) | Self::Unallocated(_) => "fault",
            Self::PropertyFailed(_) => "property_failed",
            Self::Limit | Self::Interrupted | Self::Abandoned(_) => "limit",
        }
    }

    /// The SM to look at first.
    pub fn sm(&self) -> Option<usize> {
        match self {
            Self::Deadlock(waiters) => waiters.first()?.sm,
            Self::Fault(resets) => resets.iter().find_map(|reset| reset.fault.as_ref()?.sm),
            Self::PropertyFailed(failure) => {
                failure.name.split('.').find_map(|scope| scope.strip_prefix("sm")?.parse().ok())
            }
            _ => None,
        }
    }

    /// What went wrong in a run of `cycles`, if anything did.
    pub fn diagnosis(&self, plan: &Plan, cycles: u64) -> Option<String> {
        Some(match self {
            Self::Finished => return None,
            Self::Mismatch(buffers) => {
                buffers.iter().map(Mismatch::to_string).collect::<Vec<_>>().join("\n")
            }
            Self::PropertyFailed(failure) if failure.is_bound() => failure.to_string(),
            Self::PropertyFailed(failure)
                if let Some(point) = failure.name.split('.').find_map(Point::of_unit) =>
            {
                let choice = PolicyChoice { point, name: point.of(&plan.config).name().into() };
                let waiver = match point {
                    _ if !failure.name.ends_with("one_grant_if_any_request") => "",
                    Point::Warp => {
                        "\n  one that means to hold grants back needs `parameter THROTTLES = 1`"
                    }
                    Point::Placement => {
                        "\n  it may hold a grant back only while its input `may_wait` is set"
                    }
                    _ => "",
                };
                let option = choice.option();
                format!(
                    "{failure}\n  `warpwright prove {option} {choice}` looks for the shortest such run{waiver}"
                )
            }
            Self::PropertyFailed(failure)
                if let Some((unit, file)) = (plan.chip.verilog.units.iter())
                    .find(|it| failure.name.split('.').any(|scope| scope == it.0.name())) =>
            {
                let option = format!("--unit {}={file}", unit.name());
                format!(
                    "{failure}\n  `warpwright fuzz {option}`, on the same chip, looks for a short run that does this"
                )
            }
            Self::PropertyFailed(failure) => failure.to_string(),
            &Self::Unallocated(address) => {
                let buffer = plan.addresses.iter().rposition(|&it| it == region_start(address));
                let name = buffer.map_or("a buffer", |it| &plan.workload.buffers[it].name);
                format!(
                    "a copy or a write used `{}` while it was not allocated",
                    name.escape_debug()
                )
            }
            Self::Abandoned(cause) => {
                format!("the run ended after {cycles} cycles, because {cause}")
            }
            Self::Limit => format!("the run reached its limit of {cycles} cycles"),
            Self::Interrupted => format!("the run was interrupted after {cycles} cycles"),
            Self::Fault(resets) => resets
                .iter()
                .map(|reset| describe_reset(reset, plan))
                .collect::<Vec<_>>()
                .join("\n"),
            Self::Deadlock(waiters) => {
                let mut lines = vec![format!("no warp can make progress by cycle {cycles}")];
                lines.extend(waiters.iter().take(LISTED_WAITERS).map(|waiter| {
                    let Waiter { kernel, sm, block, warp, mask, pc, source, instruction, waits_on } = waiter;
                    let (kernel, sm) = (kernel.escape_debug(), on_sm(*sm));
                    format!(
                        "  `{kernel}` block {} warp {warp}{sm}, mask {mask}, PC {pc}\n    at {source}: {instruction}\n    wait on {waits_on}",
                        triple(*block)
                    )
                }));
                if let more @ 1.. = waiters.len().saturating_sub(LISTED_WAITERS) {
                    lines.push(format!("  and {more} more, which --json lists"));
                }
                lines.join("\n")
            }
        })
    }
}
