//! Contexts: processes that share the GPU in time, through MPS, or in MIG instances.

use warpwright_driver::{Process, StreamSpec};
use warpwright_io::{InputError, Place};

use super::handle::Handle;
use super::{DEFAULT_STREAM, MAIN_CONTEXT, Workload};

const MAX_CONTEXTS: usize = 64;
pub const MAX_GPUS: usize = 16;

/// One process on the GPU, with its own address space, streams and host threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Context(pub(super) Option<Handle>);

impl Context {
    /// The context that every workload starts with.
    pub const MAIN: Self = Self(None);
}

impl Workload {
    /// Creates a context and makes it current. The name `main` configures [`Context::MAIN`].
    pub fn create_context(&mut self, process: Process) -> Result<Context, InputError> {
        process.check()?;
        if self.gpus > 1 {
            return Err(process
                .place
                .error("contexts must be created before `set_gpus` is called"));
        } else if process.name == MAIN_CONTEXT {
            (self.contexts[0], self.current) = (process, 0);
            return Ok(Context::MAIN);
        } else if self.contexts.iter().any(|other| other.name == process.name) {
            return Err(process
                .place
                .error(format!("there is a context `{}` already", process.name)));
        } else if self.contexts.len() == MAX_CONTEXTS {
            return Err(process
                .place
                .error(format!("a workload has at most {MAX_CONTEXTS} contexts")));
        }
        self.add_context(process);
        Ok(Context(Some(self.owner.handle(self.current))))
    }

    /// Makes `context` current. Buffers, streams, events and threads belong to the context that is
    /// current when they are created.
    #[track_caller]
    pub fn set_context(&mut self, context: Context) -> Result<(), InputError> {
        let place = Place::caller();
        self.current = context.0.map_or(Ok(0), |it| self.owner.index(it, "context", &place))?;
        Ok(())
    }

    /// Gives the host `count` GPUs, each a copy of the chip. Every context that has been created
    /// gets a context on each of them, and its kernels and copies can reach its buffers on any.
    #[track_caller]
    pub fn set_gpus(&mut self, count: usize) -> Result<(), InputError> {
        self.add_gpus(count, &Place::caller())
    }

    /// Makes the current context's counterpart on GPU number `gpu` current, as `cudaSetDevice` does.
    #[track_caller]
    pub fn set_gpu(&mut self, gpu: usize) -> Result<(), InputError> {
        self.current = self.context_on(self.current, gpu, &Place::caller())?;
        Ok(())
    }

    pub(crate) fn add_gpus(&mut self, count: usize, place: &Place) -> Result<(), InputError> {
        let (processes, current) = (self.contexts.len(), self.current);
        if self.gpus > 1 {
            return Err(place.error("the number of GPUs has been set already"));
        } else if !(1..=MAX_GPUS).contains(&count) {
            return Err(place.error(format!("a host has 1 to {MAX_GPUS} GPUs")));
        } else if processes * count > MAX_CONTEXTS {
            let limit = format!("a workload has at most {MAX_CONTEXTS} contexts");
            return Err(
                place.error(format!("{limit}, and each of its {processes} needs one on each GPU"))
            );
        }
        for gpu in 1..count {
            for primary in 0..processes {
                let process = self.contexts[primary].clone();
                let name = format!("{}@gpu{gpu}", process.name);
                self.add_context(Process { name, gpu, primary: Some(primary), ..process });
            }
        }
        (self.gpus, self.current) = (count, current);
        Ok(())
    }

    pub(crate) fn current_context(&self) -> usize {
        self.current
    }

    /// The context that the process of `context` has on the first GPU.
    pub(crate) fn primary(&self, context: usize) -> usize {
        self.contexts[context].primary.unwrap_or(context)
    }

    /// The context that the process of `context` has on GPU number `gpu`.
    pub(crate) fn context_on(
        &self,
        context: usize,
        gpu: usize,
        place: &Place,
    ) -> Result<usize, InputError> {
        if gpu >= self.gpus {
            let error =
                place.error(format!("there is no GPU {gpu}: the last is {}", self.gpus - 1));
            return Err(error.help("`gpus` gives the number of GPUs"));
        }
        Ok(self.primary(context) + gpu * (self.contexts.len() / self.gpus))
    }

    pub(super) fn add_context(&mut self, process: Process) {
        let (context, default_stream) = (self.contexts.len(), self.streams.len());
        self.contexts.push(Process { default_stream, ..process });
        self.streams.push(StreamSpec::new(DEFAULT_STREAM, context, 0, false));
        self.current = context;
    }

    pub(crate) fn context_of(&self, op: usize) -> usize {
        self.ops[op].context
    }

    /// The error for a call that uses `thing`, which belongs to another context, `owner`.
    pub(crate) fn foreign(&self, thing: &str, owner: usize, place: &Place) -> InputError {
        place.error(format!("{thing} belongs to context `{}`", self.contexts[owner].name))
    }
}
