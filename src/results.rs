//! Running a workload from Rust, and reading its results.

use std::fmt;
use std::time::Duration;

use warpwright_hdl::verilog::traffic::Traffic;
use warpwright_io::{InputError, Place, terminal};

use crate::plan::Plan;
use crate::report::{Report, Summary, to_duration};
use crate::run::{self, Outcome, PropertyCoverage};
use crate::workload::{Action, Buffer, Element, Event, Workload};

/// The results of a run. `Display` gives the summary that `warpwright run` prints.
pub struct Results {
    pub(crate) plan: Plan,
    pub(crate) outcome: Outcome,
}

impl Workload {
    /// Builds the chip and runs every host thread's calls on it. An error means that the run could
    /// not start. A run that starts and then fails returns [`Results`] with a [`Results::failure`].
    pub fn run(self) -> Result<Results, InputError> {
        self.run_with(false)
    }

    /// As [`Self::run`], and checks the hardware's properties as `warpwright run --check` does.
    pub fn run_checked(self) -> Result<Results, InputError> {
        self.run_with(true)
    }

    fn run_with(self, check: bool) -> Result<Results, InputError> {
        let options = &run::Options {
            check,
            threads: run::cores(),
            notify: Some(terminal::note),
            ..Default::default()
        };
        let chip = self.load_chip(None, &[])?;
        let (mut plan, memory) = Plan::new(self, chip)?;
        let outcome = run::run(&mut plan, memory, options, |_, _| {})?;
        Ok(Results { plan, outcome })
    }

    /// Used by the benchmark; not part of the API.
    #[doc(hidden)]
    pub fn port_traffic(self, cycles: u64) -> Result<Traffic, InputError> {
        let chip = self.load_chip(None, &[])?;
        let (mut plan, memory) = Plan::new(self, chip)?;
        run::traffic(&mut plan, memory, cycles)
    }
}

impl Results {
    /// A description of the failure, or `None` if the run finished.
    pub fn failure(&self) -> Option<String> {
        self.outcome.diagnosis(&self.plan)
    }

    /// After [`Workload::run_checked`]: which properties applied, and which never did.
    pub fn property_coverage(&self) -> Option<&PropertyCoverage> {
        self.outcome.coverage.as_ref()
    }

    /// The text that the kernels printed, with U+FFFD for bytes that are not UTF-8.
    pub fn printed(&self) -> &str {
        &self.outcome.printed
    }

    /// The output that the kernels printed, byte for byte.
    pub fn printed_bytes(&self) -> &[u8] {
        &self.outcome.printed_bytes
    }

    /// The simulated time that the run took, on the GPU and the host.
    pub fn time(&self) -> Duration {
        to_duration(self.outcome.cycles, &self.plan)
    }

    /// The time from the last record of `start` to the last record of `end`. `None` unless both
    /// events completed, in that order.
    pub fn elapsed(&self, start: Event, end: Event) -> Option<Duration> {
        let (workload, records) = (&self.plan.workload, self.outcome.records(&self.plan));
        let cycle = |event| {
            let action = Action::Record(workload.event_index(event, &Place::caller()).ok()?);
            records.iter().rfind(|&&(op, _)| workload.ops[op].action == action).map(|it| it.1)
        };
        Some(to_duration(cycle(end)?.checked_sub(cycle(start)?)?, &self.plan))
    }

    /// A buffer's contents when the run ended. `T` must be the buffer's element type.
    #[track_caller]
    pub fn read<T: Element>(&self, buffer: Buffer) -> Result<Vec<T>, InputError> {
        let place = Place::caller();
        let index = self.plan.workload.buffer_index(buffer, &place)?;
        self.plan.workload.buffers[index].check_type::<T>(&place)?;
        Ok(bytemuck::pod_collect_to_vec(self.outcome.memory.bytes(self.plan.addresses[index])))
    }

    /// The report as a JSON value. In a [property test](crate::testing) it has each block's span too.
    pub fn report(&self) -> serde_json::Value {
        let has_spans = self.outcome.ops.iter().any(|it| !it.spans.is_empty());
        let report = Report::new(&self.plan, &self.outcome, has_spans);
        serde_json::to_value(report).expect("a report has only text for keys")
    }

    /// The report that `warpwright run --json` prints.
    pub fn to_json(&self) -> String {
        let report = Report::new(&self.plan, &self.outcome, false);
        serde_json::to_string_pretty(&report).expect("a report has only text for keys")
    }
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        Summary { plan: &self.plan, outcome: &self.outcome, with_spans: false }.fmt(f)
    }
}
