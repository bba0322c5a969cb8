//! Runs the programs and the machine in turns, until the programs have ended.
//!
//! Each round waits until every program has stopped ([`settle`]), and then serves one call or lets
//! simulated time pass. So the order of calls does not depend on how the host schedules threads.

mod callbacks;
mod connections;
mod settle;

use std::cell::Cell;
use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use warpwright_io::InputError;

use crate::api::{self, Call, Step, System, ThreadState};
use crate::launcher::Launcher;
use crate::link::{Command, Link, Request};
use crate::{Machine, Program, Wake};

/// While the machine runs, the programs are looked at this often in case one has died.
const LOOK_INTERVAL: Duration = Duration::from_millis(50);

/// Why the programs are no longer served.
pub enum Ending {
    /// Every program has ended or hangs, and the machine may finish their work.
    ProgramsEnded,
    /// The machine's work is not wanted any more, for this reason.
    Abandoned(String),
    MachineEnded,
    Interrupted,
}

pub struct Finished {
    pub ending: Ending,
    /// By program. `None` if it was killed here.
    pub statuses: Vec<Option<ExitStatus>>,
    /// Device code that the programs needed, and that could not be run.
    pub errors: Vec<InputError>,
    /// Calls that are not supported, launches that were refused, and programs that were killed.
    pub warnings: Vec<String>,
}

struct Running {
    program: Program,
    child: Child,
    listener: OwnedFd,
    has_ended: bool,
    status: Option<ExitStatus>,
    /// The other programs do not wait for this one, which has long been blocked outside CUDA.
    is_excused: bool,
}

impl Running {
    /// How the program has ended, unless that was with success.
    fn failure(&self) -> Option<String> {
        let (name, status) = (&self.program.name, self.status.filter(|it| !it.success())?);
        Some(match status.signal() {
            Some(signal) => format!("`{name}` was killed by signal {signal}"),
            None => format!("`{name}` exited with status {}", status.code()?),
        })
    }
}

struct Process {
    program: usize,
    pid: i32,
    /// `None` once the process has ended.
    link: Option<Link>,
    api: api::Process,
    callbacks: callbacks::Callbacks,
    /// The threads that have been too long in their own code to be waited for.
    excused: Vec<i32>,
    /// The number of its threads, if all were in calls when counted and none has sent a message since.
    thread_count: Cell<Option<u64>>,
}

enum State {
    /// In the program's own code.
    Outside,
    Called(Box<Request>),
    /// The next step of the thread's call can be taken.
    Ready,
    /// The machine is making the thread's call.
    Waiting,
    /// The thread that runs a process's host functions has none to run.
    AwaitsCallback,
    /// A stream's own thread waits for the program to run a host function.
    InCallback,
}

/// A thread of a program, or one that stands for a stream's host functions and has no link.
struct Thread {
    process: usize,
    tid: i32,
    link: Option<Link>,
    /// The thread's number in the machine, from its first call on.
    number: Option<usize>,
    state: State,
    /// The call is new, and has not been put in order with the other threads' calls.
    is_new: bool,
    steps: VecDeque<Step>,
    api: ThreadState,
}

struct Server<'a> {
    machine: &'a mut dyn Machine,
    system: System,
    launcher: Launcher,
    programs: Vec<Running>,
    processes: Vec<Process>,
    threads: Vec<Thread>,
    /// Connections that have yet to say what they are, each with its program.
    unnamed: Vec<(usize, Link)>,
    /// By program: the numbers in the machine of its threads that have ended.
    spare_numbers: FxHashMap<usize, Vec<usize>>,
    /// The thread that last ran program code: its number in the machine, and its program.
    last_active: Option<(usize, usize)>,
    interrupt: &'a AtomicBool,
    last_look: Instant,
    has_spare_core: bool,
}

/// Runs `programs` to their ends. Once `interrupt` is set, they are killed.
pub fn run(
    programs: Vec<Program>,
    machine: &mut dyn Machine,
    interrupt: &AtomicBool,
) -> Result<Finished, InputError> {
    let launcher = Launcher::new()
        .map_err(|cause| InputError::new(format!("cannot prepare to run a program: {cause}")))?;
    let mut server = Server {
        machine,
        system: System::default(),
        launcher,
        programs: Vec::new(),
        processes: Vec::new(),
        threads: Vec::new(),
        unnamed: Vec::new(),
        spare_numbers: FxHashMap::default(),
        last_active: None,
        interrupt,
        last_look: Instant::now(),
        has_spare_core: std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1),
    };
    for (index, program) in programs.into_iter().enumerate() {
        let (child, listener) = server.launcher.spawn(index, &program).map_err(|cause| {
            let word = std::path::Path::new(&program.words[0]);
            let error = InputError::new(format!("cannot run {}: {cause}", word.display()));
            match cause.kind() == std::io::ErrorKind::NotFound
                && word.is_file()
                && word.parent() == Some("".as_ref())
            {
                true => {
                    error.help(format!("for the file in this folder, write ./{}", word.display()))
                }
                false => error,
            }
        })?;
        server.programs.push(Running {
            program,
            child,
            listener,
            has_ended: false,
            status: None,
            is_excused: false,
        });
        server.guard_processes();
    }
    let ending = server.serve();
    let statuses = server.programs.iter().map(|it| it.status).collect();
    let System { errors, mut warnings, .. } = std::mem::take(&mut server.system);
    let killed =
        server.programs.iter().filter(|it| it.status.is_some_and(|it| it.signal().is_some()));
    let is_news = |text: &String| !matches!(&ending, Ending::Abandoned(cause) if cause == text);
    warnings.extend(killed.filter_map(Running::failure).filter(is_news));
    Ok(Finished { ending, statuses, errors, warnings })
}

impl Drop for Server<'_> {
    fn drop(&mut self) {
        for program in 0..self.programs.len() {
            self.kill(program);
        }
    }
}

impl Server<'_> {
    fn serve(&mut self) -> Ending {
        loop {
            self.settle();
            if let Some(ending) = self.ending() {
                return ending;
            }
            self.order_new_calls();
            match self.next_thread() {
                Some(thread) => self.resume(thread),
                None if self.invoke_callbacks() || self.advance() => {}
                None => {
                    return if self.is_interrupted() {
                        Ending::Interrupted
                    } else {
                        Ending::MachineEnded
                    };
                }
            }
        }
    }

    fn is_interrupted(&self) -> bool {
        self.interrupt.load(Ordering::Relaxed)
    }

    fn ending(&mut self) -> Option<Ending> {
        if self.is_interrupted() {
            return Some(Ending::Interrupted);
        } else if self.system.cannot_go_on {
            return Some(Ending::Abandoned("a program cannot be run".into()));
        } else if !self.programs.iter().all(|it| it.has_ended) {
            return None;
        }
        let has_work = |it: &&Running| api::has_work(&*self.machine, &it.program.contexts);
        let cause = self.programs.iter().filter(has_work).find_map(Running::failure);
        // What is left of the host functions only releases their streams.
        let has_callbacks =
            self.threads.iter().any(|it| it.link.is_none() && !matches!(it.state, State::Outside));
        cause.map(Ending::Abandoned).or((!has_callbacks).then_some(Ending::ProgramsEnded))
    }

    /// Numbers the threads that have made a new call, and says which thread woke each.
    fn order_new_calls(&mut self) {
        let mut new: Vec<_> =
            (0..self.threads.len()).filter(|&it| self.threads[it].is_new).collect();
        new.sort_by_key(|&it| {
            (self.program_of(it), self.threads[it].process, self.threads[it].tid)
        });
        if let Some((earlier, _)) = self.last_active.filter(|_| !new.is_empty()) {
            self.machine.note_host_code(earlier);
        }
        for index in new {
            let (number, program) = (self.number_of(index), self.program_of(index));
            self.threads[index].is_new = false;
            let was_excused = std::mem::take(&mut self.programs[program].is_excused);
            // A thread that waits in the machine has woken nothing: the new call has come in real time.
            let waits = |number| {
                self.threads
                    .iter()
                    .any(|it| it.number == Some(number) && matches!(it.state, State::Waiting))
            };
            let is_cause = |&(earlier, its_program): &_| {
                earlier != number && (its_program == program || was_excused) && !waits(earlier)
            };
            if let Some((earlier, _)) = self.last_active.filter(is_cause) {
                self.machine.note_order(earlier, number);
            }
        }
    }

    fn program_of(&self, thread: usize) -> usize {
        self.processes[self.threads[thread].process].program
    }

    fn number_of(&mut self, thread: usize) -> usize {
        let program = self.program_of(thread);
        *self.threads[thread].number.get_or_insert_with(|| {
            let spare = self.spare_numbers.entry(program).or_default();
            spare.sort_unstable_by_key(|&it| std::cmp::Reverse(it));
            spare.pop().unwrap_or_else(|| {
                self.machine.add_thread(self.programs[program].program.contexts[0])
            })
        })
    }

    /// The thread that has just run goes on first, as it does when a recording is replayed.
    fn next_thread(&self) -> Option<usize> {
        let able = self
            .threads
            .iter()
            .enumerate()
            .filter(|(_, it)| matches!(it.state, State::Called(_) | State::Ready));
        let last = self.last_active.map(|it| it.0);
        able.min_by_key(|(_, it)| (it.number != last, it.number)).map(|(index, _)| index)
    }

    /// Takes the steps of a thread's call until it returns, or must wait.
    fn resume(&mut self, index: usize) {
        let (number, program) = (self.number_of(index), self.program_of(index));
        let Thread { process, link, state, steps, api: thread, .. } = &mut self.threads[index];
        if let State::Called(request) = std::mem::replace(state, State::Waiting) {
            steps.extend(thread.begin(*request));
        }
        let process = &mut self.processes[*process].api;
        let mut call = Call::new(
            &mut *self.machine,
            &mut self.system,
            process,
            (thread, number),
            link.as_ref(),
        );
        let progress = call.take_steps(steps);
        self.last_active = Some((number, program));
        match progress {
            api::Progress::Waits => {}
            // The program is about to be killed, and must not go on to a wrong result first.
            api::Progress::Returns(_) if self.system.cannot_go_on => {}
            api::Progress::Invokes(function) => self.queue_invocation(index, function),
            api::Progress::Returns(value) => {
                *state = State::Outside;
                link.iter().for_each(|link| link.send(Command::Return, &[value], None));
            }
        }
        self.start_callbacks(index);
    }

    /// Lets simulated time pass until a thread can go on. Returns false if the run has ended.
    fn advance(&mut self) -> bool {
        if let Some((thread, _)) = self.last_active {
            self.machine.note_host_code(thread);
        }
        let may_idle = self.threads.iter().any(|it| matches!(it.state, State::InCallback));
        let wake = loop {
            match self.machine.advance(may_idle) {
                Wake::Nothing
                    if self.hung_program().is_none()
                        && self.last_look.elapsed() < LOOK_INTERVAL => {}
                wake => break wake,
            }
        };
        self.machine.pause();
        match wake {
            Wake::Thread(number) => {
                if let Some(thread) = self.threads.iter().position(|it| it.number == Some(number)) {
                    self.resume(thread);
                }
            }
            Wake::Nothing => match self.hung_program() {
                Some(program) => self.kill(program),
                None => _ = self.receive(Duration::ZERO),
            },
            Wake::Idle => _ = self.receive(LOOK_INTERVAL),
            Wake::Ended => return false,
        }
        true
    }

    fn hung_program(&self) -> Option<usize> {
        let is_hung = |&context: &usize| self.machine.is_hung(context);
        self.programs.iter().position(|it| !it.has_ended && it.program.contexts.iter().any(is_hung))
    }
}
