//! The text signals of a waveform: each issued instruction, each warp's state, and its lanes' PCs.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use warpwright_device::Stall;
use warpwright_hdl::Bundle;
use warpwright_hdl::sim::Simulator;
use warpwright_hdl::wave::Label;
use warpwright_lanes::lanes_of;
use warpwright_rtl::isa::PC;
use warpwright_rtl::sm::partition::Status;

use crate::plan::Plan;

/// From a traced signal's scope and name to its index in [`Simulator::traced`].
type Signals<'a> = FxHashMap<(&'a str, &'a str), usize>;

/// By PC. The list grows as a live run loads kernels.
pub type InstructionTexts = Rc<RefCell<Vec<String>>>;

pub fn labels(plan: &Plan, simulator: &Simulator, texts: &InstructionTexts) -> Vec<Label> {
    let traced = simulator.traced();
    let signals: Signals = traced.iter().map(|it| (&*it.scope, &*it.name)).zip(0..).collect();
    let (warps, mut labels) = (0..plan.config.warps, Vec::new());
    for signal in traced {
        let scope = &signal.scope;
        if signal.name == "status_resident" {
            labels.push(instruction(&signals, scope, texts.clone()));
            labels.extend(warps.clone().map(|warp| warp_state(&signals, scope, warp)));
        } else if signal.name == "address_bit0_0" && scope.ends_with(".convergence") {
            labels.extend(warps.clone().map(|warp| warp_splits(&signals, scope, warp)));
        }
    }
    labels
}

/// The instruction that the partition at `scope` issued.
fn instruction(signals: &Signals, scope: &str, texts: InstructionTexts) -> Label {
    let inputs = ["issue_valid", "issue_warp", "issue_pc", "issue_is_pair"];
    Label {
        scope: scope.into(),
        name: "instruction".into(),
        inputs: inputs.map(|name| signals[&(scope, name)]).into(),
        text: Box::new(move |values| match *values {
            [1, warp, pc, is_pair] => {
                format!(
                    "w{warp} {}",
                    texts.borrow()[pc as usize..=(pc + is_pair) as usize].join(" + ")
                )
            }
            _ => String::new(),
        }),
    }
}

/// `ISSUE`, or the reason for which the warp stalled.
fn warp_state(signals: &Signals, scope: &str, warp: usize) -> Label {
    let find = |name: &str| signals[&(scope, name)];
    let status = Status::<()>::default().map(|field, ()| find(&format!("status_{field}")));
    Label {
        scope: scope.into(),
        name: format!("warp{warp}"),
        inputs: [vec![find("issue_valid"), find("issue_warp")], status.leaves()].concat(),
        text: Box::new(move |values| {
            let (issued, mut fields) = (values[0] << values[1], values[2..].iter().copied());
            let status = status.map(|_, _| fields.next().unwrap_or(0));
            let otherwise = if issued >> warp & 1 != 0 { "ISSUE" } else { "" };
            Stall::of(warp, &Stall::masks(status, issued)).map_or(otherwise, Stall::name).into()
        }),
    }
}

/// The lanes at each PC. The hardware keeps the PCs of inactive lanes bit-sliced, which nobody can
/// read in a waveform.
fn warp_splits(signals: &Signals, scope: &str, warp: usize) -> Label {
    let memories = (["pc", "running", "inactive", "syncing"].map(String::from).into_iter())
        .chain((0..PC.width()).map(|bit| format!("address_bit{bit}")));
    Label {
        scope: scope.into(),
        name: format!("splits_{warp}"),
        inputs: memories.map(|name| signals[&(scope, &*format!("{name}_{warp}"))]).collect(),
        text: Box::new(splits_text),
    }
}

fn splits_text(values: &[u64]) -> String {
    let [pc, running, inactive, syncing, ref address_bits @ ..] = *values else {
        return String::new();
    };
    let mut splits = BTreeMap::<_, u32>::new();
    for lane in lanes_of(inactive as u32) {
        let address = address_bits.iter().rev().fold(0, |high, bits| high << 1 | bits >> lane & 1);
        // A lane that waits at a barrier or `.sync` has the address of the next instruction.
        let waits = syncing >> lane & 1;
        *splits.entry((address - waits, waits != 0)).or_default() |= 1 << lane;
    }
    let running = (running != 0).then(|| format!("{running:08x} runs {pc}"));
    let others = splits.iter().map(|(&(pc, waits), lanes)| {
        format!("{lanes:08x} {} {pc}", if waits { "syncs at" } else { "at" })
    });
    running.into_iter().chain(others).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_are_decoded_from_bit_sliced_addresses() {
        // Lanes 4 and 5 are at 6. Lane 6 waits at 2, so its address is 3.
        let address_bits = [0b100_0000, 0b111_0000, 0b011_0000];
        let text = splits_text(&[&[9, 0xf, 0b111_0000, 0b100_0000][..], &address_bits].concat());
        assert_eq!(text, "0000000f runs 9, 00000040 syncs at 2, 00000030 at 6");
        assert_eq!(splits_text(&[9, 0, 0, 0, 0]), "");
    }
}
