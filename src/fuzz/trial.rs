//! One case for the whole chip: a chip, a workload, and what running it must do.

use std::fmt::Write as _;
use std::io::Write as _;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use warpwright_chip::Chip;
use warpwright_hdl::sim::Engine;
use warpwright_io::InputError;
use warpwright_io::output::Output;
use warpwright_io::vfs::Vfs;
use warpwright_rtl::policy::{AnyPolicy, Point};

use super::generate::{Launch, Reader};
use super::kernel::listing;
use super::machine::{self, Shape};
use super::ptx;
use super::reference_interpreter::{self, Memory};
use crate::plan::Plan;
use crate::run::{self, Outcome, PropertyCoverage, WatchedProperty, WaveOptions};
use crate::workload::Workload;
use warpwright_verify::Covers;
use warpwright_verify::case::Case;

pub const WORKLOAD_FILE: &str = "workload.toml";
const PTX_FILE: &str = "kernels.ptx";
const CHIP_FILE: &str = "chip.toml";

pub struct Trial {
    pub chip: Chip,
    /// A policy for each point.
    pub policies: [AnyPolicy; 7],
    pub preempt_every: Option<u64>,
    launches: Vec<Launch>,
    /// Timed launches that come last and fill the chip, to show that no resource has leaked.
    fills: [Shape; 2],
    expected: Memory,
    /// The part of the case that this trial was made from.
    pub case: Case,
    pub covers: Covers,
}

#[derive(Debug)]
pub struct Passed {
    pub cycles: u64,
    pub coverage: PropertyCoverage,
    pub watched: Vec<WatchedProperty>,
}

impl Passed {
    fn of(Outcome { cycles, coverage, watched, .. }: Outcome) -> Self {
        Self { cycles, coverage: coverage.expect("the run was checked"), watched }
    }
}

impl Trial {
    /// A trial on `chip`, or else on a chip that the case picks.
    pub fn new(case: &Case, chip: Option<&Chip>, policies: &[AnyPolicy]) -> Self {
        let mut covers = Covers::new();
        let mut reader = Reader::new(&case.steps, &mut covers);
        let (policies, preempt_every, chip) = reader.step(|choices| {
            let at = |point| {
                policies.iter().copied().filter(|it| it.point() == point).collect::<Vec<_>>()
            };
            let policies = Point::ALL.map(|point| choices.one_of(&at(point)));
            let period = choices.between(20, 2000) as u64;
            // Every SM takes part in a switch, which is slow on a real chip with every property checked.
            let period =
                (chip.is_none_or(|chip| chip.sms <= 8) && choices.one_in(2)).then_some(period);
            (policies, period, chip.cloned().unwrap_or_else(|| machine::any_chip(choices)))
        });
        let launches = reader.launches(&chip);
        let case = Case { seed: case.seed, steps: reader.read };
        let (fills, expected) =
            (machine::fills(&chip), reference_interpreter::run(&launches, &mut covers));
        Self { chip, policies, preempt_every, launches, fills, expected, case, covers }
    }

    fn buffers(&self) -> [(&str, &[u32]); 4] {
        let Memory { cells: [even, odd], total, started, .. } = &self.expected;
        [("started", started), ("even", even), ("odd", odd), ("total", std::slice::from_ref(total))]
    }

    /// Far longer than it takes to place and start every block of a fill.
    fn fill_cycles(&self) -> u64 {
        let Chip { sms, blocks_per_sm, warps_per_sm, link_latency, .. } = self.chip;
        4 * u64::from(sms * (blocks_per_sm + 1) + warps_per_sm + link_latency)
    }

    /// A run that takes longer counts as hung. The limit allows for threads that run one at a time.
    pub fn max_cycles(&self) -> u64 {
        let Chip { dram_latency, shared_latency, launch_overhead, clock_mhz, .. } = self.chip;
        let slowest = u64::from(dram_latency.max(shared_latency).max(64)) + self.sector_cycles();
        let each_launch = 8 * self.fill_cycles() + launch_overhead.cycles(clock_mhz);
        let launches = (self.launches.len() + self.fills.len()) as u64;
        let running = launches * each_launch + 4 * slowest * (self.expected.work + 100);
        let Chip { sms, registers_per_sm, shared_per_sm, warps_per_sm, stack_depth, .. } =
            self.chip;
        let sectors = u64::from(sms)
            * u64::from((4 * registers_per_sm + shared_per_sm) / 32 + warps_per_sm * stack_depth);
        running
            + self
                .preempt_every
                .map_or(0, |period| running / period * (each_launch + sectors * slowest))
    }

    /// How long the narrower of L2 and DRAM takes to move a sector.
    fn sector_cycles(&self) -> u64 {
        let Chip { l2_bytes_per_cycle, dram_gb_per_s, clock_mhz, .. } = self.chip;
        (32 / l2_bytes_per_cycle).max(32 * clock_mhz / (1000 * dram_gb_per_s)).into()
    }

    /// The workload file. It names `expect` files only if it `is_saved`.
    fn workload(&self, is_saved: bool) -> String {
        let mut text = format!("chip = \"{CHIP_FILE}\"\nptx = [\"{PTX_FILE}\"]\n\n");
        for (name, words) in self.buffers() {
            let expect = if is_saved { format!(", expect = \"{name}.npy\"") } else { "".into() };
            _ = writeln!(
                text,
                "buffers.{name} = {{ type = \"u32\", len = {}{expect} }}",
                words.len()
            );
        }
        let mut launch = |name: String, Shape { grid, block, registers, shared }, last: String| {
            _ = writeln!(
                text,
                "\n[[commands]]\nlaunch = \"{name}\"\ngrid = {grid}\nblock = {block}\n\
                 registers = {registers}\nshared = {shared}\n{last}"
            );
        };
        for (number, Launch { shape, .. }) in self.launches.iter().enumerate() {
            let [own, previous] =
                [number, number + 1].map(|launch_index| ["even", "odd"][launch_index % 2]);
            let args = format!("args = {:?}", [own, previous, "total", "started"]);
            launch(format!("k{number}"), *shape, args);
        }
        let nanoseconds = (1000 * self.fill_cycles()).div_ceil(self.chip.clock_mhz.into());
        for (number, &shape) in self.fills.iter().enumerate() {
            launch(format!("fill{number}"), shape, format!("duration = \"{nanoseconds}ns\""));
        }
        text
    }

    fn parse(&self) -> Result<Workload, InputError> {
        let (text, ptx) = (self.workload(false), ptx::module(&self.launches));
        let files = [(WORKLOAD_FILE, text.as_bytes()), (PTX_FILE, ptx.as_bytes())];
        let mut workload = Workload::read_from(Vfs::Memory(&files), Path::new(WORKLOAD_FILE))?;
        for (buffer, (_, words)) in workload.buffers.iter_mut().zip(self.buffers()) {
            buffer.expected = Some(words.iter().flat_map(|word| word.to_le_bytes()).collect());
        }
        Ok(workload)
    }

    /// Returns the outcome of a run in which all is well, or else what went wrong.
    pub fn run(&self, engine: Engine, waves: Option<WaveOptions>) -> Result<Passed, String> {
        let max_cycles = Some(self.max_cycles());
        let options = run::Options {
            engine,
            check: true,
            max_cycles,
            preempt_every: self.preempt_every,
            spans: usize::MAX,
            waves,
            ..Default::default()
        };
        let run = || -> Result<_, InputError> {
            let (mut plan, memory) = Plan::new(self.parse()?, self.chip.clone())?;
            self.policies.iter().for_each(|it| it.install(&mut plan.config));
            let outcome = run::run(&mut plan, memory, &options, |_, _| {})?;
            Ok(self.check_outcome(&plan, &outcome).map_or(Ok(Passed::of(outcome)), Err))
        };
        match catch_unwind(AssertUnwindSafe(run)) {
            Ok(result) => result.unwrap_or_else(|refusal| Err(refusal.to_string())),
            Err(_) => Err("the run panics".into()),
        }
    }

    fn check_outcome(&self, plan: &Plan, outcome: &Outcome) -> Option<String> {
        // These policies leave room unused on purpose.
        let fills_the_chip = plan.config.throttle.name() == "none"
            && ["most_room", "round_robin"].contains(&plan.config.placement.name());
        let misplaced = |(op, record): (usize, &run::OpRecord)| {
            let (launch, spans) = (plan.kernel(op)?, &record.spans);
            let [firsts, lasts] = [true, false].map(|first| {
                spans.iter().filter(move |it| if first { it.is_first } else { it.is_last })
            });
            let first_end = lasts.clone().map(|span| span.end).min()?;
            let together = firsts.clone().filter(|span| span.start < first_end).count() as u32;
            if ![firsts, lasts]
                .into_iter()
                .all(|it| it.map(|span| span.block).eq(0..launch.blocks()))
            {
                Some(format!("the blocks of `{}` did not each run once", plan.name(op)))
            } else if fills_the_chip && launch.duration.is_some() && together < launch.blocks() {
                let (name, blocks) = (plan.name(op), launch.blocks());
                Some(format!(
                    "an idle chip holds the {blocks} blocks of `{name}`, but took {together}"
                ))
            } else {
                None
            }
        };
        (outcome.diagnosis(plan))
            .or_else(|| outcome.warnings.first().cloned())
            .or_else(|| outcome.ops.iter().enumerate().find_map(misplaced))
    }

    /// Writes what `warpwright run` needs to repeat the trial.
    pub fn save(&self, folder: &Path) -> Result<(), InputError> {
        let texts = [
            (WORKLOAD_FILE, self.workload(true)),
            (PTX_FILE, ptx::module(&self.launches)),
            (CHIP_FILE, self.chip.to_toml()),
        ];
        for (name, text) in texts {
            Output::write(&folder.join(name), |file| file.write_all(text.as_bytes()))?;
        }
        self.parse()?.buffers.iter().try_for_each(|buffer| {
            let path = folder.join(&buffer.name).with_extension("npy");
            let expected = buffer.expected.as_deref().unwrap_or_default();
            Output::write(&path, |file| buffer.write_npy(expected, file))
        })
    }

    /// The chip's main sizes and each kernel, as readable text.
    pub fn story(&self) -> String {
        let Chip { sms, partitions, warps_per_sm, blocks_per_sm, .. } = self.chip;
        let mut text = format!(
            "  sms = {sms}, partitions = {partitions}, warps_per_sm = {warps_per_sm}, \
             blocks_per_sm = {blocks_per_sm}"
        );
        for (number, Launch { shape, body }) in self.launches.iter().enumerate() {
            _ = write!(text, "\n  k{number}<<<{}, {}>>>", shape.grid, shape.block);
            listing(body).iter().for_each(|line| _ = write!(text, "\n      {line}"));
        }
        for (number, Shape { grid, block, .. }) in self.fills.iter().enumerate() {
            _ = write!(text, "\n  fill{number}<<<{grid}, {block}>>>, timed");
        }
        text
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    /// One thread that only saves its variables, on the smallest chip.
    fn defaults() -> [AnyPolicy; 7] {
        Point::ALL.map(|it| it.of(&Default::default()))
    }

    fn least() -> Trial {
        Trial::new(&Case { seed: 0, steps: Vec::new() }, None, &defaults())
    }

    #[test]
    fn a_word_that_differs_from_the_interpreters_fails() {
        let mut trial = least();
        assert!(trial.run(Engine::Reference, None).is_ok());
        trial.expected.started[0] += 1;
        let message = "buffer `started` is wrong in 1 of 1 elements: started[0] is 1, expected 2";
        assert_eq!(trial.run(Engine::Reference, None).unwrap_err(), message);
    }

    #[test]
    fn a_fill_fails_if_any_resource_is_a_little_short() {
        let shortages: [fn(&mut Chip); 5] = [
            |chip| chip.blocks_per_sm -= 1,
            |chip| chip.warps_per_sm -= chip.partitions,
            |chip| chip.threads_per_sm -= 1,
            |chip| chip.registers_per_sm -= chip.partitions,
            |chip| chip.shared_per_sm -= 1,
        ];
        // With smaller blocks than SMs, so that each still fits and only the count suffers.
        let settings = ["threads_per_block=64".parse().unwrap()];
        let chip = Chip::load("tiny", Path::new(""), &settings).unwrap();
        for shortage in shortages {
            let mut trial = Trial::new(&least().case, Some(&chip), &defaults());
            shortage(&mut trial.chip);
            assert!(
                trial
                    .run(Engine::Reference, None)
                    .unwrap_err()
                    .starts_with("an idle chip holds the 8 blocks")
            );
        }
    }
}
