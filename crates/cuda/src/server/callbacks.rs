//! Host functions. Each stream that has any gets a thread in the machine, which waits for the stream,
//! has the program run the function, and releases the stream.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::{Server, State, Thread};
use crate::api;
use crate::link::Command;

/// One process's host functions. They run one at a time, on one thread of the program.
#[derive(Default)]
pub struct Callbacks {
    /// By stream: the number of its thread in the machine.
    threads: FxHashMap<Option<usize>, usize>,
    /// The functions whose turn has come, each with the number of the thread that waits for it.
    due: VecDeque<(usize, [u64; 4])>,
    /// The thread whose function is running.
    running: Option<usize>,
    /// The program's thread that runs the functions.
    tid: Option<i32>,
}

impl Server<'_> {
    fn thread_with(&mut self, number: usize) -> &mut Thread {
        self.threads
            .iter_mut()
            .find(|it| it.number == Some(number))
            .expect("a stream's thread never ends")
    }

    /// The thread that stands for `stream` in a process, or for the process itself.
    pub(super) fn stand_in(&mut self, process: usize, stream: Option<usize>) -> &mut Thread {
        if !self.processes[process].callbacks.threads.contains_key(&stream) {
            self.threads.push(Thread::new(process, 0, None));
            let number = self.number_of(self.threads.len() - 1);
            self.processes[process].callbacks.threads.insert(stream, number);
        }
        self.thread_with(self.processes[process].callbacks.threads[&stream])
    }

    /// Hands the host functions that a thread has just launched to their streams' threads.
    pub(super) fn start_callbacks(&mut self, launcher: usize) {
        let (process, earlier) = (self.threads[launcher].process, self.number_of(launcher));
        for callback in std::mem::take(&mut self.processes[process].api.host_turns) {
            let thread = self.stand_in(process, Some(callback.stream));
            thread.steps.extend(api::steps_of(callback));
            if matches!(thread.state, State::Outside) {
                thread.state = State::Ready;
            }
            let number = thread.number.expect("a stream's thread has a number");
            self.machine.note_order(earlier, number);
        }
    }

    pub(super) fn queue_invocation(&mut self, index: usize, function: [u64; 4]) {
        let (number, process) = (self.number_of(index), self.threads[index].process);
        self.threads[index].state = State::InCallback;
        self.processes[process].callbacks.due.push_back((number, function));
        if self.processes[process].link.is_none() {
            self.skip_callbacks(process);
        }
    }

    /// The program's thread for host functions has started, or has returned from one.
    pub(super) fn callback_thread_is_free(&mut self, index: usize) {
        let Thread { process, tid, ref mut state, .. } = self.threads[index];
        *state = State::AwaitsCallback;
        self.processes[process].callbacks.tid = Some(tid);
        self.processes[process].excused.retain(|&it| it != tid);
        if let Some(number) = self.processes[process].callbacks.running.take() {
            let thread = self.thread_with(number);
            (thread.state, thread.is_new) = (State::Ready, true);
        }
    }

    /// Starts one host function whose turn has come. Returns whether there was one.
    pub(super) fn invoke_callbacks(&mut self) -> bool {
        (0..self.processes.len()).any(|process| self.invoke_next(process))
    }

    fn invoke_next(&mut self, process: usize) -> bool {
        let Callbacks { due, running, tid, .. } = &mut self.processes[process].callbacks;
        let is_free =
            |it: &&mut Thread| Some(it.tid) == *tid && matches!(it.state, State::AwaitsCallback);
        if let Some(Thread { link: Some(link), state, .. }) = self.threads.iter_mut().find(is_free)
            && let Some((number, words)) = due.pop_front()
        {
            link.send(Command::Invoke, &words, None);
            (*running, *state) = (Some(number), State::Outside);
            self.last_active = Some((number, self.processes[process].program));
            return true;
        }
        false
    }

    /// Lets the streams of a process that has ended go on without their host functions.
    pub(super) fn skip_callbacks(&mut self, process: usize) {
        let Callbacks { due, running, .. } = &mut self.processes[process].callbacks;
        for number in Vec::from_iter(running.take().into_iter().chain(due.drain(..).map(|it| it.0)))
        {
            self.thread_with(number).state = State::Ready;
        }
    }
}
