//! A run's traced signals and notes on their way to a waveform format.

use std::io;

use warpwright_device::Traced;
use warpwright_hdl::wave::{Sink, Waveform, Window, Written};

use super::notes::Notes;
use super::stream_notes::StreamNotes;
use super::switch_notes::SwitchNotes;
use super::warp_notes::WarpNotes;
use crate::plan::Plan;
use crate::run::Run;

/// The rows that a waveform has besides its signals.
pub struct Rows {
    pub notes: Notes,
    pub warps: WarpNotes,
    pub streams: Option<StreamNotes>,
    pub switches: Option<SwitchNotes>,
}

pub struct Recording {
    pub waveform: Waveform<'static>,
    rows: Rows,
}

impl Recording {
    /// Starts the monitors that the traced scopes call for.
    pub fn new(
        sink: Box<dyn Sink>,
        window: Window,
        plan: &Plan,
        run: &mut Run,
    ) -> io::Result<Self> {
        let (simulator, mut notes) = (run.driver.device.simulator(), Notes::default());
        let warps = WarpNotes::new(simulator, plan.config.warps, &mut notes);
        let streams = simulator.traces("hw_queue").then(|| StreamNotes::new(&mut notes));
        let shows_switches = simulator.traces("runlist") || simulator.traces("preemption");
        let switches =
            shows_switches.then(|| SwitchNotes::new(plan.sharing.instances.len(), &mut notes));
        let waveform = Waveform::new(sink, simulator, plan.chip.clock_mhz, &notes.all, window)?;
        run.driver.device.trace(warps.partitions());
        run.driver.monitor_streams(streams.is_some());
        Ok(Self { waveform, rows: Rows { notes, warps, streams, switches } })
    }

    /// Writes the cycles up to the end of the run's last window.
    pub fn record(&mut self, plan: &Plan, run: &mut Run) -> io::Result<()> {
        let (Self { waveform, rows }, now) = (self, run.now());
        let Traced { warps, transfers } = run.driver.device.take_traced();
        rows.warps.record(plan.program(), warps, waveform);
        if let Some(streams) = &mut rows.streams {
            streams.record(plan, run.driver.take_stream_changes(), waveform);
        }
        rows.switches.iter().for_each(|it| it.record(plan, &transfers, waveform));
        waveform.record(run.driver.device.simulator_mut(), now)?;
        if waveform.is_complete() {
            Self::abandon(run);
        }
        Ok(())
    }

    /// Drops what has been traced, and stops the monitors.
    pub fn abandon(run: &mut Run) {
        Waveform::skip(run.driver.device.simulator_mut());
        run.driver.device.stop_tracing();
        run.driver.monitor_streams(false);
    }

    /// The run's last cycle was `end - 1`.
    pub fn finish(mut self, end: u64) -> io::Result<(Written, Rows)> {
        let written = self.waveform.finish(end)?;
        self.rows.notes.is_used.clone_from(&written.used_notes);
        Ok((written, self.rows))
    }
}
