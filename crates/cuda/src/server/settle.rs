//! Waits until no program can make another call in the present cycle.
//!
//! That is so when each program has a call in progress, and each of its other threads is blocked. A
//! thread may instead spin on something that only later simulated time brings. No test can tell that
//! from a long computation, so after [`PATIENCE`] the run goes on without the thread.

use std::time::{Duration, Instant};

use warpwright_io::terminal;

use super::{LOOK_INTERVAL, Process, Server, State};
use crate::{api, tasks};

const PATIENCE: Duration = Duration::from_secs(3);
/// Waking a core costs more than most calls, so a call is awaited this long without sleeping.
const SPIN: Duration = Duration::from_micros(50);
/// The first wait for a message. Each later one is twice as long.
const FIRST_WAIT: Duration = Duration::from_micros(50);
/// A thread that spins on mapped memory gets this long to notice each step of simulated time.
const SPINNER_WAIT: Duration = Duration::from_micros(200);

impl Server<'_> {
    pub(super) fn settle(&mut self) {
        let (start, mut wait) = (Instant::now(), FIRST_WAIT);
        loop {
            let silent = (0..self.programs.len()).find(|&it| self.is_awaited(it));
            let busy = if silent.is_none() { self.busy_threads() } else { Vec::new() };
            if self.is_interrupted() || self.system.cannot_go_on {
                return;
            } else if silent.is_none() && busy.is_empty() {
                // A thread that was seen to block may have blocked in a call.
                if self.has_only_known_threads() || !self.receive(Duration::ZERO) {
                    return;
                }
            } else if let Some(process) = silent.and_then(|it| self.spinner(it, start.elapsed())) {
                if !self.receive(SPINNER_WAIT) {
                    return self.poll_for(process);
                }
            } else if self.has_spare_core && start.elapsed() < SPIN {
                self.receive(Duration::ZERO);
            } else if !self.receive(wait) {
                wait = (2 * wait).min(LOOK_INTERVAL / 4);
                if start.elapsed() >= PATIENCE {
                    self.excuse(silent, &busy);
                }
            }
        }
    }

    /// Whether the program is in its own code, with no call in progress.
    fn is_awaited(&self, program: usize) -> bool {
        let is_in_call = |thread: usize| {
            self.program_of(thread) == program
                && !matches!(self.threads[thread].state, State::Outside | State::AwaitsCallback)
        };
        let running = &self.programs[program];
        let others_have_calls = || {
            self.threads
                .iter()
                .any(|it| !matches!(it.state, State::Outside | State::AwaitsCallback))
        };
        let is_passed_over = running.has_ended || running.is_excused && others_have_calls();
        !is_passed_over && !(0..self.threads.len()).any(is_in_call)
    }

    fn is_in_cuda(&self, process: usize, tid: i32) -> bool {
        self.threads
            .iter()
            .any(|it| (it.process, it.tid) == (process, tid) && !matches!(it.state, State::Outside))
    }

    /// Whether every thread of every process is in a call.
    fn has_only_known_threads(&self) -> bool {
        self.live_processes().all(|process| self.has_no_thread_outside(process))
    }

    fn has_no_thread_outside(&self, process: usize) -> bool {
        let own = self.threads.iter().filter(|it| it.process == process && it.link.is_some());
        let in_calls = own.filter(|it| !matches!(it.state, State::Outside)).count() as u64;
        let Process { pid, ref thread_count, .. } = self.processes[process];
        let are_all = in_calls == thread_count.get().unwrap_or_else(|| tasks::count(pid));
        if are_all {
            thread_count.set(Some(in_calls));
        }
        are_all
    }

    fn live_processes(&self) -> impl Iterator<Item = usize> {
        (0..self.processes.len()).filter(|&it| self.processes[it].link.is_some())
    }

    /// Each thread that is running outside CUDA and is not excused, with its process.
    fn busy_threads(&self) -> Vec<(usize, i32)> {
        let mut busy = Vec::new();
        for process in self.live_processes().filter(|&it| !self.has_no_thread_outside(it)) {
            let is_excused = |tid| {
                self.is_in_cuda(process, tid) || self.processes[process].excused.contains(&tid)
            };
            let first = tasks::snapshot(self.processes[process].pid, is_excused);
            let second = match first.iter().all(|it| it.1.is_some()) {
                true => tasks::snapshot(self.processes[process].pid, is_excused),
                false => first.clone(),
            };
            let has_run = |it: &&(i32, Option<u64>)| {
                it.1.is_none() || !first.contains(it) || !second.contains(it)
            };
            busy.extend(first.iter().chain(&second).filter(has_run).map(|it| (process, it.0)));
        }
        busy
    }

    /// Stops waiting for the `busy` threads, or for a `silent` program whose threads are all blocked.
    fn excuse(&mut self, silent: Option<usize>, busy: &[(usize, i32)]) {
        for &(process, tid) in busy {
            self.processes[process].excused.push(tid);
            self.note_real_time(
                self.processes[process].program,
                "has a thread that is busy outside CUDA",
            );
        }
        let Some(program) = silent.filter(|&it| !self.programs[it].is_excused) else { return };
        let own: Vec<_> =
            self.live_processes().filter(|&it| self.processes[it].program == program).collect();
        let is_blocked = |&it: &usize| {
            tasks::snapshot(self.processes[it].pid, |_| false).iter().all(|it| it.1.is_some())
        };
        let others_wait =
            self.threads.iter().any(|it| matches!(it.state, State::Waiting | State::Called(_)));
        if others_wait && !own.is_empty() && own.iter().all(is_blocked) {
            self.programs[program].is_excused = true;
            self.note_real_time(program, "is blocked outside CUDA");
        }
    }

    /// The program's process that may be spinning on memory which a kernel has yet to write.
    fn spinner(&mut self, program: usize, silence: Duration) -> Option<usize> {
        let may_spin = |&it: &usize| {
            self.processes[it].program == program
                && self.processes[it].api.may_await_kernel(&*self.machine)
        };
        let process = self.live_processes().find(may_spin)?;
        let pid = self.processes[process].pid;
        if silence >= PATIENCE && !self.processes[process].excused.contains(&pid) {
            self.processes[process].excused.push(pid);
            self.note_real_time(program, "may be waiting for a kernel to write mapped memory");
        }
        self.processes[process].excused.contains(&pid).then_some(process)
    }

    /// Lets a little time pass for a process that spins.
    fn poll_for(&mut self, process: usize) {
        let thread = self.stand_in(process, None);
        thread.steps.extend(api::steps_of_a_spin());
        (thread.state, thread.is_new) = (State::Ready, true);
    }

    fn note_real_time(&mut self, program: usize, what: &str) {
        if !std::mem::replace(&mut self.system.depends_on_real_time, true) {
            let (name, seconds) = (&self.programs[program].program.name, PATIENCE.as_secs());
            terminal::note(format!(
                "after {seconds} s, `{name}` {what}, so simulated time goes on without it, and may differ from run to run"
            ));
        }
    }
}
