//! How contexts shared the GPU: their time on the SMs, context switches, and missed deadlines.

use std::fmt;

use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;
use warpwright_device::Switch;
use warpwright_rtl::front_end::runlist::Cause;

use super::schedule::{MOST_ROWS, more};
use super::{duration, grouped, microseconds, ratio, text_table};
use crate::plan::Plan;
use crate::run::Outcome;

#[derive(Serialize)]
pub struct ContextReport<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    gpu: Option<usize>,
    status: &'static str,
    /// The number of SMs that the context may use.
    sms: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    mig: Option<MigReport<'a>>,
    /// The time for which the context held its SMs.
    held_us: f64,
}

#[derive(Serialize)]
struct MigReport<'a> {
    profile: &'a str,
    first_slice: u32,
    first_sm: usize,
}

#[derive(Serialize)]
pub struct SwitchReport<'a> {
    from: &'a str,
    to: &'a str,
    cause: &'static str,
    request_us: f64,
    stopped_us: f64,
    done_us: f64,
    saved_bytes: u64,
    restored_bytes: u64,
}

/// The ops of one name and context that have a deadline.
#[derive(Serialize)]
pub struct DeadlineReport<'a> {
    name: &'a str,
    context: &'a str,
    count: usize,
    missed: usize,
    /// Response times run from submission to end, and cover only the ops that finished.
    least_response_us: Option<f64>,
    mean_response_us: Option<f64>,
    most_response_us: Option<f64>,
    jitter_us: Option<f64>,
}

pub fn cause_name(cause: Cause) -> &'static str {
    ["no_work", "priority", "time_slice", "preempt_every", "reset"][cause as usize]
}

pub struct Sharing<'a> {
    pub plan: &'a Plan,
    pub outcome: &'a Outcome,
}

impl<'a> Sharing<'a> {
    fn held(&self, tsg: usize) -> u64 {
        let time_slices = self.outcome.time_slices.iter().filter(|turn| turn.tsg == tsg);
        time_slices.map(|turn| turn.cycles.end - turn.cycles.start).sum()
    }

    /// Each context that has commands, with its time-slice group (TSG).
    fn context_tsgs(&self) -> impl Iterator<Item = (usize, usize)> {
        let tsgs = self.plan.sharing.tsg_of.iter().enumerate();
        tsgs.filter_map(|(context, tsg)| Some((context, (*tsg)?)))
    }

    pub fn contexts(&self) -> Vec<ContextReport<'a>> {
        let &Self { plan, outcome } = self;
        let statuses = outcome.statuses(plan);
        let report = |(context, tsg): (usize, usize)| {
            let (process, instance) = (
                &plan.workload.contexts[context],
                &plan.sharing.instances[plan.sharing.tsgs[tsg].instance],
            );
            let mig = instance.mig.as_ref().map(|(profile, first_slice)| MigReport {
                profile,
                first_slice: *first_slice,
                first_sm: instance.sms.start,
            });
            ContextReport {
                name: &process.name,
                gpu: (plan.workload.gpus > 1).then_some(process.gpu),
                status: statuses[context],
                sms: plan.sharing.streams[process.default_stream].mask.count(instance.sms.len()),
                mig,
                held_us: microseconds(self.held(tsg), plan),
            }
        };
        self.context_tsgs().map(report).collect()
    }

    pub fn switches(&self) -> Vec<SwitchReport<'a>> {
        let &Self { plan, outcome } = self;
        let report = |&Switch {
                          from,
                          to,
                          cause,
                          request,
                          stopped,
                          done,
                          saved_bytes,
                          restored_bytes,
                      }: &Switch| {
            let [from, to] = [from, to].map(|tsg| &*plan.sharing.tsgs[tsg].name);
            let [request_us, stopped_us, done_us] =
                [request, stopped, done].map(|it| microseconds(it, plan));
            let cause = cause_name(cause);
            SwitchReport {
                from,
                to,
                cause,
                request_us,
                stopped_us,
                done_us,
                saved_bytes,
                restored_bytes,
            }
        };
        outcome.switches.iter().map(report).collect()
    }

    fn periodic(&self) -> Vec<Vec<usize>> {
        let plan = self.plan;
        let has_one = |&op: &usize| self.outcome.deadline(plan, op).is_some();
        grouped((0..plan.op_count()).filter(has_one), |op| {
            (plan.name(op), plan.workload.context_of(op))
        })
    }

    /// The minimum, mean and maximum response time, and the jitter: maximum minus minimum.
    fn responses(&self, ops: &[usize]) -> [Option<u64>; 4] {
        let responses = || ops.iter().filter_map(|&op| self.outcome.response(self.plan, op));
        let (least, most) = (responses().min(), responses().max());
        let mean =
            responses().map(u128::from).sum::<u128>().checked_div(responses().count() as u128);
        [least, mean.map(|it| it as u64), most, most.zip(least).map(|(most, least)| most - least)]
    }

    fn missed(&self, ops: &[usize]) -> usize {
        ops.iter().filter(|&&op| self.outcome.missed_deadline(self.plan, op)).count()
    }

    pub fn deadlines(&self) -> Vec<DeadlineReport<'a>> {
        let plan = self.plan;
        let report = |ops: &Vec<usize>| {
            let [least_response_us, mean_response_us, most_response_us, jitter_us] =
                self.responses(ops).map(|cycles| cycles.map(|it| microseconds(it, plan)));
            DeadlineReport {
                name: plan.name(ops[0]),
                context: &plan.workload.contexts[plan.workload.context_of(ops[0])].name,
                count: ops.len(),
                missed: self.missed(ops),
                least_response_us,
                mean_response_us,
                most_response_us,
                jitter_us,
            }
        };
        self.periodic().iter().map(report).collect()
    }

    fn switch_row(&self, places: &[usize]) -> [String; 7] {
        let (plan, switches) = (self.plan, &self.outcome.switches);
        let mean = |part: fn(&Switch) -> u64| {
            (places.iter().map(|&it| u128::from(part(&switches[it]))).sum::<u128>()
                / places.len() as u128) as u64
        };
        let Switch { from, to, cause, .. } = switches[places[0]];
        let [from, to] = [from, to].map(|tsg| plan.sharing.tsgs[tsg].name.escape_debug());
        [
            format!("{from} -> {to}"),
            cause_name(cause).replace('_', " "),
            HumanCount(places.len() as u64).to_string(),
            duration(mean(|it| it.stopped - it.request), plan),
            duration(mean(|it| it.done - it.stopped), plan),
            HumanBytes(mean(|it| it.saved_bytes)).to_string(),
            HumanBytes(mean(|it| it.restored_bytes)).to_string(),
        ]
    }
}

impl fmt::Display for Sharing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let &Self { plan, outcome } = self;
        let contexts = self.contexts();
        if contexts.len() > 1 || contexts.iter().any(|context| context.mig.is_some()) {
            let row = |(report, (context, tsg)): (&ContextReport, (usize, usize))| {
                let mig = report
                    .mig
                    .as_ref()
                    .map(|it| format!("MIG {} from SM {}", it.profile.escape_debug(), it.first_sm));
                let mps = plan.workload.contexts[context]
                    .mps
                    .map(|percentage| format!("MPS {percentage}%"));
                let how = mig.into_iter().chain(mps).collect::<Vec<_>>().join(", ");
                let held = format!("{:.1}%", 100.0 * ratio(self.held(tsg), outcome.cycles));
                [
                    report.name.escape_debug().to_string(),
                    report.status.replace('_', " "),
                    report.sms.to_string(),
                    held,
                    how,
                ]
            };
            let rows = contexts.iter().zip(self.context_tsgs()).map(row);
            writeln!(f, "\n{}", text_table(["context", "status", "SMs", "held for", ""], rows))?;
        }

        let kind = |place: usize| {
            let Switch { from, to, cause, .. } = outcome.switches[place];
            (from, to, cause as usize)
        };
        let kinds = grouped(0..outcome.switches.len(), kind);
        if !kinds.is_empty() {
            let header = ["switch", "cause", "count", "to stop", "to switch", "saved", "restored"];
            writeln!(
                f,
                "\n{}",
                text_table(header, kinds.iter().take(MOST_ROWS).map(|it| self.switch_row(it)))
            )?;
            more(f, kinds.len())?;
        }

        let periodic = self.periodic();
        let same_name = grouped(periodic.iter().map(|ops| ops[0]), |op| plan.name(op));
        let row = |ops: &Vec<usize>| {
            let mut name = plan.name(ops[0]).to_owned();
            if same_name.iter().any(|it| it.len() > 1 && it.contains(&ops[0])) {
                name += &format!(
                    " ({})",
                    plan.workload.contexts[plan.workload.context_of(ops[0])].name
                );
            }
            let [least, mean, most, jitter] =
                self.responses(ops).map(|it| it.map_or("-".into(), |it| duration(it, plan)));
            [
                name.escape_debug().to_string(),
                format!("{} of {}", self.missed(ops), ops.len()),
                least,
                mean,
                most,
                jitter,
            ]
        };
        if !periodic.is_empty() {
            let header = ["deadline", "missed", "least response", "mean", "most", "jitter"];
            writeln!(f, "\n{}", text_table(header, periodic.iter().take(MOST_ROWS).map(row)))?;
        }
        more(f, periodic.len())
    }
}
