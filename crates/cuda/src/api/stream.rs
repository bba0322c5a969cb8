//! Streams, the operations that go into them, and waits for them.

use warpwright_driver::Until;

use super::capture::Capture;
use super::copy::Transfer;
use super::graph::Graph;
use super::host_turn::{HostFunction, HostWork};
use super::launch::Launch;
use super::{Call, context, require};
use crate::error::{Error, Result};
use crate::{MachineCall, Work};

/// `cudaStreamLegacy`, which a null stream usually stands for, and `cudaStreamPerThread`.
const LEGACY: u64 = 1;
const PER_THREAD: u64 = 2;
/// The key of GPU 0's legacy default stream in a process's table.
const LEGACY_KEY: u64 = 16;
const NON_BLOCKING: u32 = 1;
const PRIORITY_ATTRIBUTE: u32 = 8;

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
    /// These two mark where a graph's memory is valid. The first has its address.
    Allocate(u64),
    Free,
    Nothing,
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
        "StreamDestroy" => call.process.retire_stream(a),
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
                call.refuse_during_capture(|it| it.gpu == gpu)?;
                call.block(MachineCall::Synchronize(Until::Context(call.process.contexts[gpu])))
            })
        }
        "LaunchHostFunc" | "StreamAddCallback" if b == 0 => Err(Error::InvalidValue),
        "LaunchHostFunc" => call.enqueue(
            a,
            Operation::Host(HostFunction { address: b, data: c, callback_stream: None }),
        ),
        "StreamAddCallback" => call.uncaptured(a).and_then(|_| {
            call.enqueue(
                a,
                Operation::Host(HostFunction { address: b, data: c, callback_stream: Some(a) }),
            )
        }),
        // Hints about L2 and about how the host waits.
        "StreamGetAttribute" => call.stream(a).and_then(|stream| match b as u32 {
            PRIORITY_ATTRIBUTE => call.process.memory.put(c, stream.priority),
            _ => call.process.memory.put(c, [0_u64; 4]),
        }),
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
                let stream = own.map_or_else(|| self.new_stream(gpu, 0, 0), Ok)?;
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

    /// A stream for a graph's nodes on another GPU than its launch's. It serves again once it is idle.
    pub(super) fn borrow_stream(&mut self, gpu: usize) -> Result<Stream> {
        let stream = self.new_stream(gpu, NON_BLOCKING, 0)?;
        self.process.retire_stream(stream.handle).map(|()| stream)
    }

    fn new_stream(&mut self, gpu: usize, flags: u32, priority: i32) -> Result<Stream> {
        let priority = priority.clamp(1 - self.chip().priorities as i32, 0);
        let serves = |it: &Stream| {
            (it.gpu, it.flags, it.priority) == (gpu, flags, priority)
                && self.machine.is_complete(Until::Stream(it.id))
        };
        let id = match self.process.spare_streams.iter().position(serves) {
            Some(spare) => self.process.spare_streams.remove(spare).id,
            None => self
                .machine
                .add_stream(self.process.contexts[gpu], priority, flags & NON_BLOCKING != 0)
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
        let handle = self.new_stream(self.thread.gpu, flags, priority)?.handle;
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
                self.transfer(stream, transfer, is_async)
            }
            Operation::Host(function) => self.add_host_turn(stream, HostWork::Function(function)),
            Operation::Record(event) => self.record(stream, event),
            Operation::Wait(event) => self.wait_for_event(stream, event),
            Operation::Graph(_) | Operation::Nothing | Operation::Allocate(_) | Operation::Free => {
                Ok(())
            }
        }
    }
}
