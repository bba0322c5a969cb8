//! A run's waveform, and the view on which it opens.

mod files;
mod notes;
mod recording;
mod stream_notes;
mod switch_notes;
mod trigger;
mod warp_notes;

use std::ops::Range;

pub use files::WaveFiles;
pub use recording::{Recording, Rows};
pub use trigger::Trigger;
use warpwright_device::Device;
use warpwright_hdl::Design;
use warpwright_hdl::sim::Simulator;
use warpwright_hdl::wave::{SaveFile, Window, Written};
use warpwright_io::InputError;
use warpwright_io::output::{Output, defer_error};

use self::trigger::{CONDITION, TriggerSearch};
use super::{Ending, Options, Outcome, Run};
use crate::plan::Plan;

const DEFAULT_SCOPES: [&str; 2] = ["front_end", "sm0"];

/// GTKWave opens on this many cycles, few enough for each instruction to be legible.
const CYCLES_IN_VIEW: u64 = 7;

#[derive(Clone)]
pub struct WaveOptions {
    pub files: WaveFiles,
    /// The scopes to trace. Empty for the default.
    pub scopes: Vec<String>,
    /// [`Window::Around`] if there is a trigger.
    pub window: Window,
    pub trigger: Option<Trigger>,
}

impl WaveOptions {
    pub fn scopes(&self) -> Vec<String> {
        let own = if self.scopes.is_empty() {
            DEFAULT_SCOPES.map(String::from).into()
        } else {
            self.scopes.clone()
        };
        own.into_iter().chain(self.condition().map(|_| CONDITION.into())).collect()
    }

    fn condition(&self) -> Option<&str> {
        if let Some(Trigger::When(condition)) = &self.trigger { Some(condition) } else { None }
    }
}

/// `design`, with the signals that explain each property that may fail in the run, and its trigger.
pub fn with_explanations(design: Design, options: &Options) -> Result<Design, InputError> {
    let Some(waves) = &options.waves else { return Ok(design) };
    let design = match &options.repeats {
        Some(failure) => design.with_verdict_of(&failure.name),
        None => design.with_verdicts(|_, is_always_checked| options.check || is_always_checked),
    };
    match waves.condition() {
        Some(condition) => trigger::with_condition(&design, condition),
        None => Ok(design),
    }
}

/// Fails unless `simulator` traces each of `scopes`.
pub fn require_scopes(
    scopes: &[String],
    simulator: &Simulator,
    plan: &Plan,
) -> Result<(), InputError> {
    let Some(scope) = scopes.iter().find(|scope| !simulator.traces(scope)) else { return Ok(()) };
    let (sm, partition) = (plan.sms() - 1, plan.config.partitions - 1);
    Err(InputError::new(format!("--trace: the chip has no scope `{scope}`")).help(format!(
        "give a unit such as `scoreboard`, or a path such as `front_end.runlist` or \
         `sm{sm}.partition{partition}.arbiter`; `warpwright list` names the units"
    )))
}

/// A few cycles around `cycle`, among those that a file `holds`.
pub fn view_around(cycle: u64, holds: &Range<u64>) -> Range<u64> {
    let from =
        cycle.saturating_sub(CYCLES_IN_VIEW / 2).min(holds.end.saturating_sub(CYCLES_IN_VIEW));
    from.max(holds.start)..from.max(holds.start) + CYCLES_IN_VIEW
}

pub struct Waves {
    options: WaveOptions,
    /// `None` once a write has failed. The run goes on without a waveform.
    file: Option<(Output, Recording)>,
    search: Option<TriggerSearch>,
}

impl Waves {
    /// `None` unless the options ask for a waveform.
    pub fn create(
        options: &Options,
        plan: &Plan,
        run: &mut Run,
    ) -> Result<Option<Self>, InputError> {
        let Some(options) = options.waves.clone() else { return Ok(None) };
        require_scopes(&options.scopes, run.driver.device.simulator(), plan)?;
        let around = if let Window::Around(cycles) = options.window { cycles } else { 0 };
        let search = options
            .trigger
            .clone()
            .map(|it| TriggerSearch::new(it, around, plan, run))
            .transpose()?;
        let (output, sink) = options.files.create()?;
        let mut recording =
            defer_error(output.check(Recording::new(sink, options.window, plan, run)));
        let signals = run.driver.device.simulator().traced();
        if let Some(condition) =
            signals.iter().find(|it| it.scope == CONDITION && it.name == "happens")
        {
            recording.iter_mut().for_each(|it| it.waveform.trigger_on(condition));
        }
        Ok(Some(Self { options, file: recording.map(|it| (output, it)), search }))
    }

    /// Writes the cycles up to the end of the last window.
    pub fn record(&mut self, plan: &Plan, run: &mut Run) {
        let Some((output, recording)) = &mut self.file else { return Recording::abandon(run) };
        self.search.iter_mut().for_each(|it| it.look(plan, run, &mut recording.waveform));
        if defer_error(output.check(recording.record(plan, run))).is_none() {
            self.file = None;
        }
    }

    /// Closes the waveform and writes the save file. Returns notes for the user, unless the waveform could
    /// not be written.
    pub fn finish(self, device: &Device, outcome: &Outcome) -> Option<Vec<String>> {
        let (Self { options, file, .. }, Outcome { ending, cycles, .. }) = (self, outcome);
        let ((output, recording), simulator) = (file?, device.simulator());
        let triggered = recording.waveform.triggered();
        let marker = match (&options.trigger, ending) {
            (Some(Trigger::Kernel(_) | Trigger::Switch(_) | Trigger::When(_)), _) => triggered,
            (_, Ending::Finished) => None,
            (_, Ending::PropertyFailed(failure)) => Some(failure.cycle),
            // The last cycle is the one in which the fault is raised.
            (_, Ending::Fault(_)) if device.stops_at_fault() => Some(cycles.saturating_sub(2)),
            _ => Some(cycles.saturating_sub(1)),
        };
        let mut notes = options.notes(marker, simulator, outcome);
        let (Written { cycles: held, busiest, .. }, rows) =
            defer_error(output.finish(recording.finish(*cycles)))?;

        let [dump, colours] = options.files.names();
        let mut save = SaveFile::new(simulator, &dump, device.chip().clock_mhz, &rows.notes.all);
        let (marker, has_warps) =
            (marker.filter(|cycle| held.contains(cycle)), rows.warps.has_warps(&rows.notes));
        // Nothing need happen in the cycle in which a hang is noticed.
        let is_hang = matches!((ending, triggered), (Ending::Deadlock(_), None));
        let mut view = view_around(marker.filter(|_| !is_hang).unwrap_or(busiest), &held);
        if let Some(Trigger::Switch(number)) = options.trigger {
            let shown =
                outcome.switches.iter().skip(number - 1).take(2).filter(|it| it.request < held.end);
            let done = shown.map(|it| it.done).max().unwrap_or(0);
            // The margin leaves room for the last row's text.
            view.end = (done + done.saturating_sub(view.start) / 4).min(held.end).max(view.end);
            notes.extend(later_transfer(outcome, number, held.end));
        } else if !has_warps && marker.is_none() && rows.streams.is_some() {
            view = held.start..held.end.max(view.end);
        }
        save.view(view, marker);

        if let Ending::PropertyFailed(failure) = ending {
            save.property(&failure.name);
            save.group(failure.scope().trim_start_matches("chip."), true, |save| {
                save.scope(failure.scope())
            });
        }
        if options.condition().is_some() {
            save.group("trigger", true, |save| save.verdict(CONDITION));
        }
        let switches = rows
            .switches
            .as_ref()
            .filter(|_| device.has_halted_an_sm() || !outcome.switches.is_empty());
        switches.iter().for_each(|it| it.show(&mut save, &rows.notes, simulator));
        rows.streams.iter().for_each(|it| it.show(&mut save, &rows.notes, !has_warps));
        rows.warps.show(&mut save, &rows.notes, &colours, false);
        let is_bare = save.is_bare();
        save.all_scopes(is_bare);
        notes.splice(..0, options.files.write_save_file(&save, has_warps));
        Some(notes)
    }
}

impl WaveOptions {
    /// What the waveform lacks that the user may expect of it.
    fn notes(&self, marker: Option<u64>, simulator: &Simulator, outcome: &Outcome) -> Vec<String> {
        let window = match (self.window, marker) {
            (Window::Around(_), None) => {
                Some("the trigger never came, so the waveform has the run's last cycles")
            }
            (Window::Between(from, _), _) if from >= outcome.cycles.max(1) => {
                Some("the run ended before --from, so the waveform has only its final state")
            }
            _ => None,
        };
        let sm = outcome.ending.sm().filter(|sm| !simulator.traces(&format!("sm{sm}")));
        window
            .map(String::from)
            .into_iter()
            .chain(sm.map(|sm| format!("SM {sm} is not in it: add --trace sm{sm}")))
            .collect()
    }
}

/// A hint, if the save or the restore that goes with switch `number` comes only after cycle `end`.
fn later_transfer(outcome: &Outcome, number: usize, end: u64) -> Option<String> {
    let own = outcome.switches.get(number - 1)?;
    let mut switches = outcome.switches.iter().zip(1..).skip(number - 1);
    let (hint, later) = match own.saved_bytes {
        0 if own.restored_bytes > 0 => return None,
        0 => ("this switch saves nothing", switches.find(|it| it.0.saved_bytes > 0)?),
        _ => (
            "what it saves is restored later",
            switches.find(|it| it.0.to == own.from && it.0.restored_bytes > 0)?,
        ),
    };
    (later.0.request >= end).then(|| format!("{hint}: see --trigger switch={}", later.1))
}
