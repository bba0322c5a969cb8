//! Mutation: inject one fault at a time in a module's own logic, and see whether a property fails.

mod fault;
mod miter;
mod resampling;
mod trial;

use std::panic::Location;
use std::sync::Mutex;
use std::time::Duration;

use rayon::prelude::*;
use warpwright_hdl::Design;
use warpwright_hdl::system::Site;

use self::fault::Fault;
use self::trial::Trials;

/// Which mutants to try, and how hard.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MutationOptions {
    /// The most mutants to try, sampled from all possible ones.
    pub mutants: usize,
    /// The seed for that sample of mutants.
    pub seed: u64,
    /// The cycles after reset within which every run with small values is tried.
    pub depth: usize,
    /// The time limit for each mutant.
    pub time_limit: Duration,
    /// A pass mark: the share to kill of the mutants that are not proved equivalent. Once it is
    /// reached, the hard mutants get no more time, so some may survive that could be killed.
    pub pass_mark: Option<f64>,
    /// Only the assertions that a user has bound to the design can kill a mutant.
    #[doc(hidden)]
    pub only_bound: bool,
}

/// With a pass mark, each round retries the mutants that are left. These divide the time limit.
const ROUNDS: [u32; 5] = [256, 64, 16, 4, 1];

impl Default for MutationOptions {
    fn default() -> Self {
        let time_limit = Duration::from_secs(20);
        Self {
            mutants: usize::MAX,
            seed: 0,
            depth: 10,
            time_limit,
            pass_mark: None,
            only_bound: false,
        }
    }
}

/// What became of a mutant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fate {
    /// A property fails, and the mutant is not proved equivalent.
    Killed,
    /// The mutant changes an output, and no run was found in which a property fails.
    Survived,
    /// The mutant is proved never to change an output.
    Equivalent,
    /// The mutant changes no output within the depth while inputs of more than 16 bits are from -8
    /// to 7, nor in any other run that was tried. That is no proof, so it may be a survivor.
    EquivalentSoFar,
    /// No property failed, and time ran out before it was known whether an output changes.
    Undecided,
}

/// One injected fault and its outcome.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Mutant {
    /// Where Rust built the logic.
    pub source: &'static Location<'static>,
    /// The logic's `file:line`: in the user's own file if it was imported, otherwise `source`.
    pub place: String,
    /// A description of the fault.
    pub fault: String,
    /// Whether the properties caught the fault.
    pub fate: Fate,
}

/// A property that fails although no fault is injected.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Broken {
    /// The property's path below the top module.
    pub name: String,
    /// The property's `file:line`.
    pub place: String,
}

/// As [`mutate`], but returns the failing properties instead if any is seen to fail without a
/// fault. Such a design has no meaningful score.
pub fn try_mutate(
    design: &Design,
    options: &MutationOptions,
    progress: impl Fn(usize) + Sync,
) -> Result<Vec<Mutant>, Vec<Broken>> {
    let trials = Trials::new(design, options);
    let broken =
        trials.broken().map(|it| Broken { name: it.name.clone(), place: it.place.clone() });
    let broken: Vec<_> = broken.collect();
    if broken.is_empty() { Ok(judge_all(&trials, options, progress)) } else { Err(broken) }
}

/// Tries mutants of the top module's logic and of its connections to instances, on all cores.
/// `progress` is called once for each mutant, with the total number of mutants.
pub fn mutate(
    design: &Design,
    options: &MutationOptions,
    progress: impl Fn(usize) + Sync,
) -> Vec<Mutant> {
    judge_all(&Trials::new(design, options), options, progress)
}

fn judge_all(
    trials: &Trials,
    options: &MutationOptions,
    progress: impl Fn(usize) + Sync,
) -> Vec<Mutant> {
    let system = &trials.original.system;
    let sites =
        system.sites.iter().filter(|site| trials.behaviour.terms.binary_search(&site.term).is_ok());
    let faults = sites.flat_map(|site| Fault::all_at(system, site));
    let mut faults: Vec<_> = faults.collect();
    fastrand::Rng::with_seed(options.seed).shuffle(&mut faults);
    faults.truncate(options.mutants);
    faults.sort_by_key(|fault| fault.site.line);

    let rounds = if options.pass_mark.is_some() { &ROUNDS[..] } else { &[1] };
    let judge = |fault: &Fault| {
        let fate = trials.judge(fault, options.time_limit / rounds[0]);
        progress(faults.len());
        fate
    };
    let fates = Mutex::new(faults.par_iter().with_max_len(1).map(judge).collect::<Vec<_>>());
    let lock = || fates.lock().expect("no trial panics");
    let needs_more_time = |place: usize| {
        let fates = lock();
        let count = |fate| fates.iter().filter(|&&it| it == fate).count();
        let share = share_killed(count(Fate::Killed), fates.len() - count(Fate::Equivalent));
        !matches!(fates[place], Fate::Killed | Fate::Equivalent)
            && options.pass_mark.is_some_and(|mark| share < mark)
    };
    for divisor in &rounds[1..] {
        faults.par_iter().with_max_len(1).enumerate().for_each(|(place, fault)| {
            if needs_more_time(place) {
                let fate = trials.judge(fault, options.time_limit / *divisor);
                lock()[place] = fate;
            }
        });
    }

    let mutant = |(fault, &fate): (&Fault, &Fate)| {
        let Site { line, origin, .. } = &fault.site;
        let place = origin.as_deref().map_or_else(|| line.to_string(), String::from);
        Mutant { source: line, place, fault: fault.describe(system), fate }
    };
    faults.iter().zip(lock().iter()).map(mutant).collect()
}

/// The killed mutants, as a share of all that are not proved equivalent. With none, it is 1.
pub fn share_killed(killed: usize, not_equivalent: usize) -> f64 {
    if not_equivalent == 0 { 1.0 } else { killed as f64 / not_equivalent as f64 }
}
