//! The first cycle in which two runs of a workload decide differently, and a waveform of both.

use warpwright_hdl::Design;
use warpwright_hdl::sim::{self, NEVER, Simulator};
use warpwright_hdl::wave::{Capture, Divergence, Lockstep, SaveFile, Window};
use warpwright_io::InputError;
use warpwright_isa::address_space::GlobalMemory;

use super::waves::{Recording, Rows, WaveFiles, require_scopes, view_around};
use super::{Ending, Options, Run};
use crate::plan::Plan;

/// The signals through which a policy's decisions leave its part of the chip, each after its unit. Two
/// policies' own state differs from the first cycle.
const DECISIONS: [(&str, &str); 14] = [
    ("arbiter", "grant"),
    ("block_dispatcher", "block_valid"),
    ("block_dispatcher", "block_kernel"),
    ("block_dispatcher", "sm"),
    ("hw_context", "taken_valid"),
    ("hw_context", "taken_queue"),
    ("hw_context", "dispatched_valid"),
    ("hw_context", "dispatched_stream"),
    ("hw_context", "head_stream"),
    ("hw_context", "job_ready"),
    ("runlist", "phase"),
    ("runlist", "current"),
    ("preemption", "mode"),
    ("lsu_arbiter", "first"),
];

/// A plan, and the initial contents of its memory.
pub type Planned = (Plan, GlobalMemory);

fn start(
    (plan, memory): Planned,
    options: &Options,
    scopes: &[String],
    edit: fn(Design) -> Design,
) -> Result<(Plan, Run), InputError> {
    let (design, ports) = plan.layout().build()?;
    let mut simulation: sim::Options = options.simulation();
    simulation.trace = scopes.into();
    let run = Run::new(&plan, memory, options, Simulator::new(&edit(design), &simulation), &ports)?;
    Ok((plan, run))
}

/// How far two runs have gone alike.
pub struct Search {
    pub divergence: Option<Divergence>,
    /// The cycle of the divergence, or else the one in which the later run ended.
    pub cycle: u64,
    /// By run: the status with which it has failed by then, if it has.
    pub failures: [Option<&'static str>; 2],
}

/// Runs both until they part or end.
pub fn first_difference(plans: [Planned; 2], options: &Options) -> Result<Search, InputError> {
    let [first, second] = plans.map(|it| {
        start(it, options, &["chip".into()], |design| design.with_only_signals(&DECISIONS))
    });
    let ((first, second), mut lockstep) = ((first?, second?), Lockstep::default());
    let (mut plans, mut runs) = ([first.0, second.0], [first.1, second.1]);
    let reached = |run: &Run| if run.end.is_some() { NEVER } else { run.now() };
    let mut divergence = None;
    while divergence.is_none()
        && let Some(behind) =
            runs.iter_mut().filter(|it| it.end.is_none()).min_by_key(|it| it.now())
    {
        behind.window();
        let now = reached(&runs[0]).min(reached(&runs[1]));
        divergence =
            lockstep.compare(runs.each_mut().map(|it| it.driver.device.simulator_mut()), now);
    }
    let cycle = divergence.as_ref().map_or(runs[0].now().max(runs[1].now()), |it| it.cycle);
    let failures = [0, 1].map(|at| {
        runs[at].end.as_ref().filter(|it| it.1 <= cycle + 1)?;
        let ending = runs[at].finish(&mut plans[at], false, None).ending;
        (!matches!(ending, Ending::Finished | Ending::Limit)).then(|| ending.status())
    });
    Ok(Search { divergence, cycle, failures })
}

/// What the waveform of two runs has.
pub struct Comparison<'a> {
    pub files: &'a WaveFiles,
    /// By run: its top scope, which is a plain name, and the title of its rows.
    pub tops: [&'a str; 2],
    pub titles: [String; 2],
    /// Those that the user has asked for.
    pub scopes: &'a [String],
    pub around: u64,
}

impl Comparison<'_> {
    /// Runs both again, for the cycles around `divergence`. Returns what to tell the user.
    pub fn write(
        &self,
        plans: [Planned; 2],
        options: &Options,
        divergence: &Divergence,
    ) -> Result<Option<String>, InputError> {
        let (cycle, signal) = (divergence.cycle, &divergence.signals[0].0);
        // The instances around the signal, as far down as a partition.
        let depth = if signal.scope.contains(".partition") { 3 } else { 2 };
        let unit = Vec::from_iter(signal.scope.split('.').take(depth)).join(".");
        let (scopes, end) =
            ([std::slice::from_ref(&unit), self.scopes].concat(), cycle + 1 + self.around);
        let (window, mut traced) =
            (Window::Between(cycle.saturating_sub(self.around), end), Vec::new());
        for (planned, top) in plans.into_iter().zip(self.tops) {
            let ((plan, mut run), capture) =
                (start(planned, options, &scopes, |it| it)?, Capture::default());
            require_scopes(self.scopes, run.driver.device.simulator(), &plan)?;
            let mut recording = Recording::new(Box::new(capture.clone()), window, &plan, &mut run)
                .expect("it is in memory");
            while run.end.is_none() && !recording.waveform.is_complete() {
                run.window();
                recording.record(&plan, &mut run).expect("it is in memory");
            }
            let (written, rows) = recording.finish(run.now()).expect("it is in memory");
            traced.push(((top, capture), run, written.cycles, rows));
        }
        let (output, sink) = self.files.create()?;
        output
            .finish(Capture::merge(&Vec::from_iter(traced.iter().map(|it| it.0.clone())), sink))?;

        let ([dump, colours], (_, run, held, rows)) = (self.files.names(), &traced[0]);
        let (device, has_warps) = (&run.driver.device, rows.warps.has_warps(&rows.notes));
        let mut save = SaveFile::under(
            self.tops[0],
            device.simulator(),
            &dump,
            device.chip().clock_mhz,
            &rows.notes.all,
        );
        save.view(view_around(cycle, held), Some(cycle));
        for (((top, _), run, _, Rows { notes, warps, streams, switches }), title) in
            traced.iter().zip(&self.titles)
        {
            let simulator = run.driver.device.simulator();
            save.take_signals_from(top, simulator, &notes.all);
            save.group(title, true, |save| {
                let differing =
                    divergence.signals.iter().map(|it| &it.0).filter(|it| it.name != "grant");
                differing.for_each(|it| save.signal(&it.scope, &it.name));
                switches.iter().for_each(|it| it.show(save, notes, simulator));
                streams.iter().for_each(|it| it.show(save, notes, false));
                warps.show(save, notes, &colours, true);
                save.all_scopes(false);
            });
        }
        Ok(self.files.write_save_file(&save, has_warps))
    }
}
