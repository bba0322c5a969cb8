//! A workload: a chip, PTX, buffers, streams, and the calls that the host's threads make.

mod arg;
mod buffer;
mod element;
mod file;
mod graph;
mod handle;
mod launch;
mod npy;
mod thread;
mod transfer;
mod work;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub use arg::{Arg, ParameterKind};
pub use buffer::{Mismatch, Storage};
pub use element::Element;
pub use graph::{Graph, Node, Shape as GraphShape};
pub use handle::{Buffer, Event, GraphExec, Stream};
pub use launch::Launch;
pub use thread::{Action, Call, Operation, Program, Thread};
pub use transfer::{Direction, End, Transfer};
pub use work::{Job, Task, Work};

use self::handle::Owner;
use crate::chip::{Chip, Setting};
use crate::source::{InputError, Place, Source};
use crate::time::Time;

const MAX_PTX_FILES: usize = 64;
const MAX_STREAMS: usize = 4096;
const MAX_COMMANDS: u32 = 1_000_000;

/// What the legacy default stream is called in reports.
const DEFAULT_STREAM: &str = "default";
const MAIN_CONTEXT: &str = "main";

/// A host program for a GPU, built with CUDA's kinds of call and then [run](Self::run).
///
/// The calls are recorded, and made when it runs, each at the simulated time that its thread gets
/// to it. A workload file is [read](Self::read) into the same calls.
#[derive(Debug)]
pub struct Workload {
    owner: Owner,
    /// What a chip file's path is relative to.
    pub(crate) folder: PathBuf,
    pub(crate) chip: Option<(String, Place)>,
    pub(crate) set: Vec<Setting>,
    pub(crate) ptx: Vec<Source>,
    pub(crate) buffers: Vec<Storage>,
    /// The first is `main`.
    pub(crate) contexts: Vec<Context>,
    pub(crate) streams: Vec<StreamSpec>,
    pub(crate) events: Vec<String>,
    /// Each as it was written, once however often it repeats.
    pub(crate) tasks: Vec<Task>,
    pub(crate) graphs: Vec<GraphShape>,
    pub(crate) threads: Vec<Program>,
    pub(crate) ops: Vec<Operation>,
    /// Towards [`MAX_COMMANDS`].
    commands: u64,
}

#[derive(Debug)]
pub struct Context {
    pub name: String,
    /// In place of the chip's.
    pub launch_overhead: Option<Time>,
    pub default_stream: usize,
}

#[derive(Debug)]
pub struct StreamSpec {
    pub name: String,
    pub context: usize,
    pub priority: i32,
    pub non_blocking: bool,
}

impl Default for Workload {
    fn default() -> Self {
        Self::new()
    }
}

impl Workload {
    /// One with no calls yet, for an H100.
    pub fn new() -> Self {
        let mut workload = Self {
            owner: Owner::new(),
            folder: PathBuf::new(),
            chip: None,
            set: Vec::new(),
            ptx: Vec::new(),
            buffers: Vec::new(),
            contexts: Vec::new(),
            streams: Vec::new(),
            events: Vec::new(),
            tasks: Vec::new(),
            graphs: Vec::new(),
            threads: Vec::new(),
            ops: Vec::new(),
            commands: 0,
        };
        workload.add_context(MAIN_CONTEXT);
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

    /// Gives this program a launch overhead of its own, as under API remoting.
    #[track_caller]
    pub fn set_launch_overhead(&mut self, overhead: Duration) -> Result<(), InputError> {
        self.contexts[0].launch_overhead = Some(Time::from(overhead).checked(&Place::caller())?);
        Ok(())
    }

    /// Makes the kernels in `text` ready to launch. Messages call it `file_name`.
    #[track_caller]
    pub fn load_ptx(&mut self, file_name: &str, text: &str) -> Result<(), InputError> {
        self.add_ptx(Source::new(file_name, text), &Place::caller())
    }

    /// Device memory that holds `data` when the run starts.
    #[track_caller]
    pub fn malloc<T: Element>(&mut self, name: &str, data: &[T]) -> Result<Buffer, InputError> {
        self.add_buffer(Storage::holding(name, data, false), &Place::caller())
    }

    /// Host memory that holds `data` when the run starts. Only copies can reach it.
    #[track_caller]
    pub fn malloc_host<T: Element>(
        &mut self,
        name: &str,
        data: &[T],
    ) -> Result<Buffer, InputError> {
        self.add_buffer(Storage::holding(name, data, true), &Place::caller())
    }

    /// A stream of the default priority, ordered against [`Stream::DEFAULT`].
    #[track_caller]
    pub fn stream(&mut self, name: &str) -> Result<Stream, InputError> {
        self.stream_with_priority(name, 0)
    }

    /// As [`Self::stream`]. A smaller `priority` is more urgent; it is clamped to the chip's range.
    #[track_caller]
    pub fn stream_with_priority(
        &mut self,
        name: &str,
        priority: i32,
    ) -> Result<Stream, InputError> {
        let spec = StreamSpec { name: name.into(), context: 0, priority, non_blocking: false };
        self.add_stream(spec, &Place::caller())
    }

    /// As [`Self::stream_with_priority`], but not ordered against [`Stream::DEFAULT`].
    #[track_caller]
    pub fn non_blocking_stream(&mut self, name: &str, priority: i32) -> Result<Stream, InputError> {
        let spec = StreamSpec { name: name.into(), context: 0, priority, non_blocking: true };
        self.add_stream(spec, &Place::caller())
    }

    /// An event that has not been recorded.
    pub fn event(&mut self, name: &str) -> Event {
        self.events.push(name.into());
        Event(self.owner.handle(self.events.len() - 1))
    }

    /// A host thread, by any number. Threads run side by side from the start of the run.
    pub fn thread(&mut self, number: u8) -> Thread<'_> {
        Thread::of(self, 0, number)
    }

    /// The chip that it asks for. `chip` and `settings` win over its own.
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

    fn add_buffer(&mut self, mut storage: Storage, place: &Place) -> Result<Buffer, InputError> {
        storage.bytes_before = self.buffers.last().map_or(0, Storage::bytes_so_far);
        storage.check_declaration(place)?;
        let on_host = self.buffers.push_mut(storage).on_host;
        Ok(Buffer { handle: self.owner.handle(self.buffers.len() - 1), on_host })
    }

    fn add_context(&mut self, name: &str) -> usize {
        let (context, default_stream) = (self.contexts.len(), self.streams.len());
        self.contexts.push(Context { name: name.into(), launch_overhead: None, default_stream });
        let name = DEFAULT_STREAM.into();
        self.streams.push(StreamSpec { name, context, priority: 0, non_blocking: false });
        context
    }

    fn add_stream(&mut self, spec: StreamSpec, place: &Place) -> Result<Stream, InputError> {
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
