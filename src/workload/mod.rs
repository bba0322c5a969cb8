//! A workload: a chip, PTX, buffers, streams, and the calls that the host's threads make.

mod arg;
mod buffer;
mod context;
mod element;
mod file;
mod graph;
mod handle;
mod launch;
mod npy;
mod thread;
mod transfer;
mod work;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use arg::{Arg, ParameterKind};
pub use buffer::{Mismatch, Storage, Variable};
pub use context::{Context, MAX_GPUS};
pub use element::Element;
pub use graph::{Graph, Node, NodeGpu, Shape as GraphShape};
pub use handle::{Buffer, Event, GraphExec, Stream};
pub use launch::Launch;
pub use thread::{Action, Call, Operation, Program, Thread};
pub use transfer::{End, Transfer};
pub use work::{Job, Task, Work};

use self::handle::Owner;
use warpwright_chip::{Chip, Setting};
use warpwright_driver::{Process, StreamSpec};
use warpwright_io::{InputError, Place, Source};

const MAX_PTX_FILES: usize = 1024;
pub const MAX_BUFFERS: usize = 65_536;
const MAX_STREAMS: usize = 4096;
pub const MAX_COMMANDS: u32 = 1_000_000;

/// What the legacy default stream is called in reports.
const DEFAULT_STREAM: &str = "default";
const MAIN_CONTEXT: &str = "main";

/// A host program for a GPU, built with CUDA-style calls and then [run](Self::run).
///
/// Calls are only recorded at first. The run makes each call at the simulated time when its host
/// thread reaches it. A program that must look at results as it goes [starts](Self::start) the
/// workload instead. [`Self::read`] turns a workload file into the same calls.
#[derive(Debug)]
pub struct Workload {
    owner: Owner,
    /// The folder that a chip file's path is relative to.
    pub(crate) folder: PathBuf,
    pub(crate) chip: Option<(String, Place)>,
    pub(crate) set: Vec<Setting>,
    pub(crate) ptx: Vec<Source>,
    pub(crate) buffers: Vec<Storage>,
    /// The indices of the buffers that have been freed, which new buffers take.
    freed_buffers: Vec<usize>,
    /// The total size of the buffers that have not been freed.
    buffer_bytes: u64,
    /// A load from just outside a buffer is reported, and is not a fault.
    pub(crate) allows_stray_loads: bool,
    /// A fault resets its context even if that is the only one, and does not stop the run at once.
    pub(crate) resets_after_fault: bool,
    /// The calls are those of programs that run under `exec`.
    pub(crate) is_live: bool,
    pub(crate) gpus: usize,
    /// Context 0 is `main`.
    pub(crate) contexts: Vec<Process>,
    /// The context that new buffers, streams, events and threads belong to.
    current: usize,
    pub(crate) streams: Vec<StreamSpec>,
    /// Each event's name and context.
    pub(crate) events: Vec<(String, usize)>,
    /// The host's locks, which all contexts share.
    pub(crate) locks: BTreeMap<String, usize>,
    /// What the host writes with no copy engine.
    pub(crate) writes: Vec<Transfer>,
    /// Each launch, copy and engine job, stored once however often it is submitted.
    pub(crate) tasks: Vec<Task>,
    pub(crate) graphs: Vec<GraphShape>,
    pub(crate) threads: Vec<Program>,
    pub(crate) ops: Vec<Operation>,
    /// The commands counted so far against [`MAX_COMMANDS`].
    pub(crate) commands: u64,
    /// The nodes counted so far against the limit for graphs.
    pub(crate) graph_nodes: usize,
}

impl Default for Workload {
    fn default() -> Self {
        Self::new()
    }
}

impl Workload {
    /// Creates an empty workload for an H100.
    pub fn new() -> Self {
        let mut workload = Self {
            owner: Owner::new(),
            folder: PathBuf::new(),
            chip: None,
            set: Vec::new(),
            ptx: Vec::new(),
            buffers: Vec::new(),
            freed_buffers: Vec::new(),
            buffer_bytes: 0,
            allows_stray_loads: false,
            resets_after_fault: false,
            is_live: false,
            gpus: 1,
            contexts: Vec::new(),
            current: 0,
            streams: Vec::new(),
            events: Vec::new(),
            locks: BTreeMap::new(),
            writes: Vec::new(),
            tasks: Vec::new(),
            graphs: Vec::new(),
            threads: Vec::new(),
            ops: Vec::new(),
            commands: 0,
            graph_nodes: 0,
        };
        workload.add_context(Process::new(MAIN_CONTEXT));
        workload
    }

    /// Chooses a built-in chip by its name, or a chip file by its path.
    #[track_caller]
    pub fn set_chip(&mut self, name_or_path: &str) {
        self.chip = Some((name_or_path.into(), Place::caller()));
    }

    /// Overrides a chip key, as `--set` does: `"queues=32"`.
    #[track_caller]
    pub fn set(&mut self, key_and_value: &str) -> Result<(), InputError> {
        let place = Place::caller();
        self.set.push(key_and_value.parse().map_err(|cause: String| place.error(cause))?);
        Ok(())
    }

    /// Loads the PTX in `text`, so that its kernels can be launched. Messages call the source
    /// `file_name`.
    #[track_caller]
    pub fn load_ptx(&mut self, file_name: &str, text: &str) -> Result<(), InputError> {
        self.add_ptx(Source::new(file_name, text), &Place::caller())
    }

    /// Allocates device memory that holds `data` when the run starts.
    #[track_caller]
    pub fn malloc<T: Element>(&mut self, name: &str, data: &[T]) -> Result<Buffer, InputError> {
        self.add_buffer(Storage::holding(name, data, false, self.current), &Place::caller())
    }

    /// Allocates host memory that holds `data` when the run starts. Only copies can access it.
    #[track_caller]
    pub fn malloc_host<T: Element>(
        &mut self,
        name: &str,
        data: &[T],
    ) -> Result<Buffer, InputError> {
        self.add_buffer(Storage::holding(name, data, true, self.current), &Place::caller())
    }

    /// Creates a stream of the default priority, which synchronises with [`Stream::DEFAULT`].
    #[track_caller]
    pub fn stream(&mut self, name: &str) -> Result<Stream, InputError> {
        self.stream_with_priority(name, 0)
    }

    /// As [`Self::stream`], with a priority. A smaller number is a higher priority, and is clamped
    /// to the chip's range.
    #[track_caller]
    pub fn stream_with_priority(
        &mut self,
        name: &str,
        priority: i32,
    ) -> Result<Stream, InputError> {
        self.add_stream(StreamSpec::new(name, self.current, priority, false), &Place::caller())
    }

    /// As [`Self::stream_with_priority`], but the stream does not synchronise with
    /// [`Stream::DEFAULT`].
    #[track_caller]
    pub fn non_blocking_stream(&mut self, name: &str, priority: i32) -> Result<Stream, InputError> {
        self.add_stream(StreamSpec::new(name, self.current, priority, true), &Place::caller())
    }

    /// Restricts a stream's kernels to `sms`, which are numbered within the SMs of its context.
    #[track_caller]
    pub fn set_sm_mask(
        &mut self,
        stream: Stream,
        sms: impl IntoIterator<Item = u32>,
    ) -> Result<(), InputError> {
        let place = Place::caller();
        let stream = self.stream_index(stream, self.current, &place)?;
        self.streams[stream].sms = Some((sms.into_iter().collect(), place));
        Ok(())
    }

    /// Creates an event that has not been recorded yet.
    pub fn event(&mut self, name: &str) -> Event {
        self.events.push((name.into(), self.current));
        Event(self.owner.handle(self.events.len() - 1))
    }

    /// Returns the current process's host thread `number`, creating it on first use. All threads
    /// run concurrently from the start of the run.
    pub fn thread(&mut self, number: u8) -> Thread<'_> {
        let context = self.current;
        Thread::of(self, context, number.into())
    }

    /// Loads the workload's chip. `chip` and `settings` override the workload's own.
    pub(crate) fn load_chip(
        &self,
        chip: Option<&str>,
        settings: &[Setting],
    ) -> Result<Chip, InputError> {
        let settings = self.set.iter().chain(settings);
        match (chip, &self.chip) {
            (None, Some((name, place))) => {
                Chip::load(name, &self.folder, settings).map_err(|error| error.at(place))
            }
            (name, _) => Chip::load(name.unwrap_or(Chip::DEFAULT), Path::new(""), settings),
        }
    }

    fn add_ptx(&mut self, source: Source, place: &Place) -> Result<(), InputError> {
        if self.ptx.len() == MAX_PTX_FILES {
            return Err(place.error(format!("a workload has at most {MAX_PTX_FILES} PTX files")));
        }
        self.ptx.push(source);
        Ok(())
    }

    pub(crate) fn add_buffer(
        &mut self,
        storage: Storage,
        place: &Place,
    ) -> Result<Buffer, InputError> {
        if self.buffers.len() - self.freed_buffers.len() == MAX_BUFFERS {
            return Err(place.error(format!("a workload has at most {MAX_BUFFERS} buffers")));
        }
        storage.check_declaration(if storage.is_dynamic { 0 } else { self.buffer_bytes }, place)?;
        self.buffer_bytes += if storage.is_dynamic { 0 } else { storage.layout.bytes() };
        Ok(self.push_buffer(storage))
    }

    /// As [`Self::add_buffer`], without the limits of a workload that is held whole.
    pub(crate) fn push_buffer(&mut self, mut storage: Storage) -> Buffer {
        let index = self.freed_buffers.pop().unwrap_or(self.buffers.len());
        storage.generation = self.buffers.get(index).map_or(0, |freed| freed.generation);
        let Storage { on_host, generation, .. } = storage;
        match self.buffers.get_mut(index) {
            Some(freed) => *freed = storage,
            None => self.buffers.push(storage),
        }
        Buffer { handle: self.owner.handle(index), generation, on_host }
    }

    pub(crate) fn free_buffer(&mut self, index: usize) {
        self.buffer_bytes -= self.buffers[index].layout.bytes();
        self.buffers[index].generation += 1;
        self.freed_buffers.push(index);
    }

    pub(crate) fn add_stream(
        &mut self,
        spec: StreamSpec,
        place: &Place,
    ) -> Result<Stream, InputError> {
        if [DEFAULT_STREAM, "device", ""].contains(&&*spec.name) {
            let error = place.error(format!("a stream cannot be called `{}`", spec.name));
            return Err(error.help("`default` is the legacy default stream, and `device` is all"));
        } else if self.streams.len() - self.contexts.len() == MAX_STREAMS {
            return Err(place.error(format!("a workload has at most {MAX_STREAMS} streams")));
        }
        self.streams.push(spec);
        Ok(Stream(Some(self.owner.handle(self.streams.len() - 1))))
    }

    /// Checks a task, and returns its index.
    fn add_task(&mut self, task: Task) -> Result<usize, InputError> {
        task.check(self)?;
        self.tasks.push(task);
        Ok(self.tasks.len() - 1)
    }
}

fn too_many_commands(place: &Place) -> InputError {
    place.error(format!("this takes the workload over its limit of {MAX_COMMANDS} commands"))
}
