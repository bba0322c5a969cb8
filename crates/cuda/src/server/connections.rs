//! The processes and threads of the programs, as they connect, send calls and end.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{SocketFlags, accept_with, sockopt};
use rustix::process::{Pid, Signal, kill_process};

use super::{Process, Server, State, Thread};
use crate::api;
use crate::link::{Command, Link, Memory, Message};

/// What the thread that runs a process's host functions calls, once.
const SERVE_CALLBACKS: &str = "serve callbacks";

/// A flush blocks for as long as nothing reads the program's output.
const FLUSH_PATIENCE: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

#[derive(Clone, Copy)]
enum Source {
    Thread(usize),
    Process(usize),
    Unnamed(usize),
    Listener(usize),
}

impl Server<'_> {
    /// Takes the messages that come within `timeout`. Returns whether there were any.
    pub(super) fn receive(&mut self, timeout: Duration) -> bool {
        let threads = self
            .threads
            .iter()
            .enumerate()
            .filter_map(|(i, it)| Some((Source::Thread(i), it.link.as_ref()?.as_fd())));
        let processes = self
            .processes
            .iter()
            .enumerate()
            .filter_map(|(i, it)| Some((Source::Process(i), it.link.as_ref()?.as_fd())));
        let unnamed =
            self.unnamed.iter().enumerate().map(|(i, it)| (Source::Unnamed(i), it.1.as_fd()));
        let listeners = self
            .programs
            .iter()
            .enumerate()
            .map(|(i, it)| (Source::Listener(i), it.listener.as_fd()));
        let all = threads.chain(processes).chain(unnamed).chain(listeners);
        let (sources, mut fds): (Vec<_>, Vec<_>) =
            all.map(|(source, fd)| (source, PollFd::from_borrowed_fd(fd, PollFlags::IN))).unzip();
        _ = poll(&mut fds, Timespec::try_from(timeout).ok().as_ref());
        let ready: Vec<_> = sources
            .into_iter()
            .zip(fds)
            .filter(|(_, fd)| !fd.revents().is_empty())
            .map(|it| it.0)
            .collect();

        let mut named = 0;
        for &source in &ready {
            match source {
                Source::Thread(thread) => self.receive_from_thread(thread),
                Source::Process(process) => self.end_process(process),
                Source::Unnamed(index) => {
                    let (program, link) = self.unnamed.remove(index - named);
                    named += 1;
                    self.introduce(program, link);
                }
                Source::Listener(program) => {
                    let accepted =
                        accept_with(&self.programs[program].listener, SocketFlags::CLOEXEC);
                    self.unnamed.extend(accepted.ok().map(|it| (program, Link(it))));
                }
            }
        }
        self.forget_ended_threads();
        if ready.is_empty() && !timeout.is_zero()
            || self.last_look.elapsed() >= super::LOOK_INTERVAL
        {
            self.reap();
        }
        !ready.is_empty()
    }

    fn introduce(&mut self, program: usize, link: Link) {
        let Ok(pid) = sockopt::socket_peercred(&link).map(|it| it.pid.as_raw_pid()) else { return };
        match link.receive() {
            _ if self.programs[program].has_ended => {}
            Some(Message::NewProcess { parent, memory }) => {
                self.add_process(program, [pid, parent], link, memory)
            }
            Some(Message::NewThread { tid }) => {
                if let Some(process) =
                    self.processes.iter().rposition(|it| it.pid == pid && it.link.is_some())
                {
                    self.threads.push(Thread::new(process, tid, Some(link)));
                }
            }
            _ => {}
        }
    }

    fn add_process(&mut self, program: usize, [pid, parent]: [i32; 2], link: Link, memory: Memory) {
        let mut api = api::Process::new(&self.programs[program].program, pid, memory);
        if let Some(parent) = self.processes.iter().rfind(|it| it.pid == parent) {
            api.inherit(&parent.api);
        }
        for ended in
            self.processes.iter_mut().filter(|it| it.program == program && it.link.is_none())
        {
            api.succeed(&mut ended.api);
        }
        let (callbacks, excused, thread_count) = Default::default();
        self.processes.push(Process {
            program,
            pid,
            link: Some(link),
            api,
            callbacks,
            excused,
            thread_count,
        });
        self.guard_processes();
    }

    fn receive_from_thread(&mut self, index: usize) {
        let thread = &mut self.threads[index];
        self.processes[thread.process].thread_count.set(None);
        match thread.link.as_ref().and_then(Link::receive) {
            Some(Message::Call(request)) if request.name == SERVE_CALLBACKS => {
                self.callback_thread_is_free(index)
            }
            Some(Message::Call(request)) => {
                self.processes[thread.process].excused.retain(|&it| it != thread.tid);
                (thread.state, thread.is_new) = (State::Called(request), true);
            }
            Some(Message::Result(_)) => self.callback_thread_is_free(index),
            _ => thread.disconnect(),
        }
    }

    fn end_process(&mut self, process: usize) {
        self.processes[process].link = None;
        self.processes[process].api.has_ended = true;
        for thread in
            self.threads.iter_mut().filter(|it| it.process == process && it.link.is_some())
        {
            thread.disconnect();
        }
        self.skip_callbacks(process);
        self.guard_processes();
    }

    /// A thread's number serves again once the machine has made its last call.
    fn forget_ended_threads(&mut self) {
        let has_ended = |it: &mut Thread| {
            it.tid != 0 && it.link.is_none() && matches!(it.state, State::Outside)
        };
        for thread in self.threads.extract_if(.., has_ended) {
            self.spare_numbers
                .entry(self.processes[thread.process].program)
                .or_default()
                .extend(thread.number);
            self.processes[thread.process].api.retire_thread(thread.api);
        }
    }

    /// Notes the programs that have exited.
    pub(super) fn reap(&mut self) {
        self.last_look = Instant::now();
        for program in 0..self.programs.len() {
            let running = &mut self.programs[program];
            if let (false, Ok(Some(status))) = (running.has_ended, running.child.try_wait()) {
                running.status = Some(status);
                self.kill(program);
            }
        }
    }

    /// Has each process that is in a call write out what it has printed.
    fn flush_output(&self, program: usize) {
        let is_in_call = |it: &&Thread| !matches!(it.state, State::Outside);
        for process in (0..self.processes.len()).filter(|&it| self.processes[it].program == program)
        {
            let mut own = self.threads.iter().filter(|it| it.process == process).filter(is_in_call);
            if let Some(link) = own.find_map(|it| it.link.as_ref()) {
                link.send(Command::Flush, &[], None);
                _ = poll(&mut [PollFd::new(link, PollFlags::IN)], Some(&FLUSH_PATIENCE));
            }
        }
    }

    /// Ends a program, with every process of it that has connected.
    pub(super) fn kill(&mut self, program: usize) {
        self.flush_output(program);
        let running = &mut self.programs[program];
        running.has_ended = true;
        _ = running.child.kill().and_then(|()| running.child.wait());
        let child = running.child.id() as i32;
        for process in 0..self.processes.len() {
            let Process { pid, ref link, program: its_program, .. } = self.processes[process];
            let Some(link) = link.as_ref().filter(|_| its_program == program) else { continue };
            // The id of a process that has closed its link may be another's by now.
            let is_there =
                poll(&mut [PollFd::new(link, PollFlags::IN)], Some(&Timespec::default())) == Ok(0);
            if let Some(pid) = Pid::from_raw(pid).filter(|_| is_there && pid != child) {
                _ = kill_process(pid, Signal::KILL);
            }
            self.end_process(process);
        }
        self.guard_processes();
    }

    pub(super) fn guard_processes(&mut self) {
        let children =
            self.programs.iter().filter(|it| !it.has_ended).map(|it| it.child.id() as i32);
        self.launcher.guard(
            children.chain(self.processes.iter().filter(|it| it.link.is_some()).map(|it| it.pid)),
        );
    }
}

impl Thread {
    /// A thread that stands for a stream has no `link`, and a `tid` of zero.
    pub(super) fn new(process: usize, tid: i32, link: Option<Link>) -> Self {
        let (steps, api) = Default::default();
        Self { process, tid, link, number: None, state: State::Outside, is_new: false, steps, api }
    }

    fn disconnect(&mut self) {
        (self.link, self.is_new) = (None, false);
        self.steps.clear();
        if !matches!(self.state, State::Waiting) {
            self.state = State::Outside;
        }
    }
}
