//! What a waveform's window is centred on.

use warpwright_chip::properties;
use warpwright_device::Switch;
use warpwright_hdl::Design;
use warpwright_hdl::wave::Waveform;
use warpwright_io::InputError;
use warpwright_rtl::Granularity;

use crate::plan::Plan;
use crate::run::Run;

/// The scope of the signals of [`Trigger::When`].
pub const CONDITION: &str = "chip.trigger.when";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trigger {
    Failure,
    /// The switch of this number, from 1, is requested.
    Switch(usize),
    /// The first block of the first launch with this name, or of this kernel, starts.
    Kernel(String),
    /// A SystemVerilog expression over the chip's signals is true.
    When(String),
}

/// `design`, with the verdict and the inputs of `condition` in the scope [`CONDITION`].
pub fn with_condition(design: &Design, condition: &str) -> Result<Design, InputError> {
    let name = CONDITION.trim_start_matches("chip.");
    let design = properties::bind_cover(design, "--trigger when", name, condition)?;
    Ok(design.with_verdicts(|it, _| it == name).without_property(name))
}

fn launches(name: &str, plan: &Plan, op: usize) -> bool {
    plan.kernel(op).is_some_and(|it| plan.name(op) == name || it.kernel_name == name)
}

/// Looks for a trigger in a run.
pub struct TriggerSearch {
    trigger: Trigger,
    /// The cycles to keep on each side.
    around: u64,
    /// The op whose start is the trigger, and how many ops have been searched for it.
    awaited_op: Option<usize>,
    searched_ops: usize,
}

impl TriggerSearch {
    pub fn new(trigger: Trigger, around: u64, plan: &Plan, run: &Run) -> Result<Self, InputError> {
        if let Trigger::Kernel(name) = &trigger
            && !run.driver.is_open
            && !(0..plan.op_count()).any(|op| launches(name, plan, op) || plan.may_launch(op, name))
        {
            return Err(InputError::unknown("kernel", name, plan.launch_names()));
        }
        Ok(Self { trigger, around, awaited_op: None, searched_ops: 0 })
    }

    /// Moves `waveform`'s window if the run's last window calls for that.
    pub fn look(&mut self, plan: &Plan, run: &Run, waveform: &mut Waveform) {
        let (device, records) = (&run.driver.device, &run.records);
        match &self.trigger {
            Trigger::Kernel(name) if waveform.triggered().is_none() => {
                if self.awaited_op.is_none() {
                    let mut ops =
                        std::mem::replace(&mut self.searched_ops, plan.op_count())..plan.op_count();
                    self.awaited_op =
                        ops.find(|&op| launches(name, plan, op)).or(records.children.named(name));
                }
                let started = |op: usize| {
                    let ended = records.get(op).active.as_ref().map(|active| active.start);
                    device.resident_since(op).into_iter().chain(ended).min()
                };
                self.awaited_op.and_then(started).into_iter().for_each(|it| waveform.trigger(it));
            }
            &Trigger::Switch(number) if !waveform.is_complete() => {
                let ongoing = device.switches().map(|it| Switch { done: run.now(), ..*it });
                let mut switches = Vec::from_iter(records.switches.iter().copied().chain(ongoing));
                switches.sort_by_key(|it| it.request);
                // The next switch may restore what this one saves. Any other wait may last for seconds.
                for switch in switches.iter().skip(number - 1).take(2) {
                    waveform.trigger(switch.request);
                    if plan.config.granularity == Granularity::Instruction
                        && switch.request < waveform.end()
                    {
                        waveform.extend(switch.done + 1 + self.around);
                    }
                }
            }
            _ => {}
        }
    }
}
