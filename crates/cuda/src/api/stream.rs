//! Streams, the operations that go into them, and waits for them.

use warpwright_driver::Until;

use super::capture::Capture;
use super::copy::Transfer;
use super::graph::Graph;
use super::launch::Launch;
use super::{Call, Progress, Step, context, require};
use crate::error::{Error, Result};
use crate::link::Command;
use crate::{MachineCall, Work};

/// `cudaStreamLegacy`, which a null stream usually stands for, and `cudaStreamPerThread`.
const LEGACY: u64 = 1;
const PER_THREAD: u64 = 2;
/// The key of GPU 0's legacy default stream in a process's table.
const LEGACY_KEY: u64 = 16;
const NON_BLOCKING: u32 = 1;

#[derive(Clone)]
pub struct Stream {
    /// The stream's key in its process's table.
    pub handle: u64,
    /// Its number in the machine.
    pub id: usize,
    pub gpu: usize,
    pub flags: u32,
    pub priority: i32,
    pub capture: Option<Capture>,
}

impl Stream {
    pub fn is_legacy(&self) -> bool {
        self.handle == LEGACY_KEY + self.gpu as u64
    }

    pub fn is_blocking(&self) -> bool {
        self.flags & NON_BLOCKING == 0
    }
}

/// A function of the program, and its arguments.
#[derive(Clone, Copy)]
pub struct HostFunction(pub [u64; 4]);

/// What a stream or a graph's node does.
#[derive(Clone)]
pub enum Operation {
    Launch(Launch),
    Transfer {
        transfer: Transfer,
        is_async: bool,
    },
    Host(HostFunction),
    /// These two have an event's handle.
    Record(u64),
    Wait(u64),
    Graph(Graph),
    Nothing,
}

/// A host function in a stream, which runs once `event` has completed, and releases `semaphore`.
pub struct Callback {
    pub stream: usize,
    event: usize,
    semaphore: usize,
    function: HostFunction,
}

/// What a stream's own thread does for a host function.
pub fn steps_of(Callback { event, semaphore, function, .. }: Callback) -> [Step; 3] {
    [
        Box::new(move |call| call.wait(Until::Event(event))),
        Box::new(move |call| {
            call.update_host_from_mirrors();
            call.progress = Some(Progress::Invokes(function));
            Ok(())
        }),
        Box::new(move |call| {
            call.update_exposed_mirrors();
            call.submit(MachineCall::Release(semaphore))
        }),
    ]
}

/// Lets a little time pass for a process whose thread spins on memory.
pub fn steps_of_a_spin() -> [Step; 1] {
    [Box::new(|call| {
        call.update_mapped_mirrors();
        call.thread.has_synchronised = true;
        call.submit(MachineCall::FailedQuery(Until::Context(call.context())))
    })]
}

pub fn call(call: &mut Call, name: &str) -> Option<Result> {
    let [a, b, c, ..] = call.thread.words;
    let mut put = |value: fn(&Stream) -> u64, bytes: usize| {
        call.stream(a)
            .and_then(|stream| call.process.memory.write(b, &value(&stream).to_le_bytes()[..bytes]))
    };
    Some(match name {
        "StreamGetFlags" => put(|it| it.flags.into(), 4),
        "StreamGetPriority" => put(|it| it.priority as u64, 4),
        "StreamGetDevice" => put(|it| it.gpu as u64, 4),
        "StreamGetId" => put(|it| it.handle, 8),
        "StreamGetCtx" => put(|it| context::primary(it.gpu), 8),
        "StreamCreate" if call.is_runtime() => call.create_stream(a, 0, 0),
        "StreamCreate" | "StreamCreateWithFlags" => call.create_stream(a, b as u32, 0),
        "StreamCreateWithPriority" => call.create_stream(a, b as u32, c as i32),
        "StreamDestroy" => match call.process.streams.remove(&a) {
            Some(stream) => {
                call.process.spare_streams.push(stream);
                Ok(())
            }
            None => Err(Error::InvalidResourceHandle),
        },
        "StreamSynchronize" => call
            .uncaptured(a)
            .and_then(|it| call.block(MachineCall::Synchronize(Until::Stream(it.id)))),
        "StreamQuery" => call.uncaptured(a).and_then(|it| call.query(Until::Stream(it.id))),
        "DeviceSynchronize" | "ThreadSynchronize" | "CtxSynchronize" => {
            let gpu = if !call.is_runtime() && call.thread.version >= 2 {
                call.gpu_of(a)
            } else {
                Ok(call.thread.gpu)
            };
            gpu.and_then(|gpu| {
                call.block(MachineCall::Synchronize(Until::Context(call.process.contexts[gpu])))
            })
        }
        "LaunchHostFunc" | "StreamAddCallback" if b == 0 => Err(Error::InvalidValue),
        "LaunchHostFunc" => call.enqueue(a, Operation::Host(HostFunction([b, c, 0, 0]))),
        "StreamAddCallback" => call
            .uncaptured(a)
            .and_then(|_| call.enqueue(a, Operation::Host(HostFunction([b, a, 0, c])))),
        // Hints about L2 and about how the host waits.
        "StreamSetAttribute" | "StreamCopyAttributes" => call.stream(a).map(drop),
        _ => return None,
    })
}

impl Call<'_> {
    /// The stream that an argument names.
    pub(super) fn stream(&mut self, word: u64) -> Result<Stream> {
        let gpu = self.thread.gpu;
        match word {
            0 | PER_THREAD if word == PER_THREAD || self.thread.is_per_thread => {
                let own = self
                    .thread
                    .default_streams
                    .get(&gpu)
                    .and_then(|it| self.process.streams.get(it))
                    .cloned();
                let stream = own.map_or_else(|| self.new_stream(0, 0), Ok)?;
                self.thread.default_streams.insert(gpu, stream.handle);
                Ok(stream)
            }
            0 | LEGACY => {
                let (handle, id) =
                    (LEGACY_KEY + gpu as u64, self.machine.default_stream(self.context()));
                Ok(Stream { handle, id, gpu, flags: 0, priority: 0, capture: None })
            }
            _ => self.process.streams.get(&word).cloned().ok_or(Error::InvalidResourceHandle),
        }
    }

    fn new_stream(&mut self, flags: u32, priority: i32) -> Result<Stream> {
        let (gpu, priority) =
            (self.thread.gpu, priority.clamp(1 - self.chip().priorities as i32, 0));
        let serves = |it: &Stream| {
            (it.gpu, it.flags, it.priority) == (gpu, flags, priority)
                && self.machine.is_complete(Until::Stream(it.id))
        };
        let id = match self.process.spare_streams.iter().position(serves) {
            Some(spare) => self.process.spare_streams.remove(spare).id,
            None => self
                .machine
                .add_stream(self.context(), priority, flags & NON_BLOCKING != 0)
                .map_err(|it| self.give_up(it))?,
        };
        let stream =
            Stream { handle: self.process.new_handle(), id, gpu, flags, priority, capture: None };
        self.process.streams.insert(stream.handle, stream.clone());
        Ok(stream)
    }

    fn create_stream(&mut self, result: u64, flags: u32, priority: i32) -> Result {
        require(flags <= NON_BLOCKING, Error::InvalidValue)
            .and(self.process.memory.put(result, 0_u64))?;
        let handle = self.new_stream(flags, priority)?.handle;
        self.process.memory.put(result, handle)
    }

    /// Puts an operation in the stream that an argument names, or in the graph that it is capturing.
    pub(super) fn enqueue(&mut self, word: u64, operation: Operation) -> Result {
        let stream = self.stream(word)?;
        match stream.capture {
            Some(_) => self.capture(stream, operation),
            None => self
                .check_against_captures(&stream)
                .and_then(|()| self.perform(&stream, &operation)),
        }
    }

    pub(super) fn perform(&mut self, stream: &Stream, operation: &Operation) -> Result {
        match *operation {
            Operation::Launch(Launch { ref kernel, .. }) => {
                self.before_kernel(kernel);
                self.submit(MachineCall::Submit {
                    stream: stream.id,
                    work: Work::Kernel(kernel.clone()),
                })
            }
            Operation::Transfer { ref transfer, is_async } => {
                self.transfer(stream.id, transfer, is_async)
            }
            Operation::Host(function) => self.launch_host_function(stream, function),
            Operation::Record(event) => self.record(stream, event),
            Operation::Wait(event) => self.wait_for_event(stream, event),
            Operation::Graph(_) | Operation::Nothing => Ok(()),
        }
    }

    fn launch_host_function(&mut self, stream: &Stream, function: HostFunction) -> Result {
        if !std::mem::replace(&mut self.process.has_callback_thread, true) {
            require(self.ask(Command::StartCallbackThread, &[])? == 0, Error::OperatingSystem)?;
        }
        let event =
            self.machine.add_event(self.process.contexts[stream.gpu], Some("host function"));
        let (stream, semaphore) = (stream.id, self.machine.add_semaphore());
        self.submit(MachineCall::Record { stream, event })?;
        self.submit(MachineCall::Hold { stream, semaphore })?;
        self.then(move |call| {
            call.process.callbacks.push(Callback { stream, event, semaphore, function });
            Ok(())
        })
    }
}
