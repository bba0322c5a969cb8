//! Runs CUDA programs: each of their calls extends a plan, and the run goes on from there.

mod commands;
mod machine;
mod recorder;
mod share;
mod shared_writes;

use std::ffi::OsString;
use std::path::Path;

pub use recorder::Recorder;
pub use share::Share;
use warpwright_cuda::{self as cuda, Finished, Program};
use warpwright_driver::Process;
use warpwright_io::{InputError, Place};
use warpwright_isa::address_space::GlobalMemory;

use self::machine::Host;
use crate::plan::Plan;
use crate::run::{self, Ending, Outcome};
use crate::workload::Workload;

/// Separates two programs on the command line.
const SEPARATOR: &str = ":::";
/// The longest name that a program has in reports and in the names of files.
const MAX_NAME_BYTES: usize = 100;

/// A workload with no calls yet, and the programs that will make them.
pub fn prepare(
    words: &[OsString],
    share: &Share,
    gpus: usize,
) -> Result<(Workload, Vec<Program>), InputError> {
    let mut programs = Vec::<Program>::new();
    for words in words.split(|word| word == SEPARATOR) {
        let first = words.first().ok_or_else(|| {
            InputError::new(format!("`{SEPARATOR}` needs a program on each side"))
        })?;
        let file = Path::new(first).file_name().unwrap_or("program".as_ref()).to_string_lossy();
        let file = &file[..file.floor_char_boundary(MAX_NAME_BYTES)];
        let mut names =
            std::iter::once(file.to_owned()).chain((2..).map(|number| format!("{file}-{number}")));
        let name = names
            .find(|name| programs.iter().all(|it| it.name != *name))
            .expect("the names have no end");
        programs.push(Program {
            name,
            words: words.into(),
            contexts: Vec::new(),
            keeps_stdout_free: false,
        });
    }

    let (mut workload, count) = (Workload::new(), programs.len());
    (workload.is_live, workload.allows_stray_loads, workload.resets_after_fault) =
        (true, true, true);
    for (index, program) in programs.iter_mut().enumerate() {
        let process = Process::new(if count == 1 { "main" } else { &program.name });
        workload.create_context(share.apply(process, index, count)?)?;
        program.contexts.push(workload.current_context());
    }
    workload.set_gpus(gpus)?;
    for program in &mut programs {
        let on_gpu = |gpu| workload.context_on(program.contexts[0], gpu, &Place::caller());
        program.contexts = (0..gpus).map(on_gpu).collect::<Result<_, _>>()?;
    }
    Ok((workload, programs))
}

pub struct Executed {
    pub plan: Plan,
    pub outcome: Outcome,
    pub programs: Finished,
    pub recorder: Option<Recorder>,
}

/// Runs the programs to their ends, and then the work that they have left on the GPUs.
pub fn run(
    (plan, memory): (Plan, GlobalMemory),
    programs: Vec<Program>,
    options: &run::Options,
    recorder: Option<Recorder>,
) -> Result<Executed, InputError> {
    let mut host = Host::new(plan, memory, options, recorder)?;
    let finished = cuda::run(programs, &mut host, &options.interrupt)?;
    let cut_short = match &finished.ending {
        cuda::Ending::Abandoned(cause) => Some(Ending::Abandoned(cause.clone())),
        cuda::Ending::Interrupted => Some(Ending::Interrupted),
        cuda::Ending::ProgramsEnded | cuda::Ending::MachineEnded => None,
    };
    let (plan, mut outcome, recorder) = host.finish(cut_short, options.check);
    outcome.warnings.extend(finished.warnings.iter().cloned());
    Ok(Executed { plan, outcome, programs: finished, recorder })
}
