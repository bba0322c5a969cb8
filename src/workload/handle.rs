//! Handles to a workload's buffers, streams, events and graphs.

use std::sync::atomic::{AtomicU64, Ordering};

use warpwright_io::{InputError, Place};

use super::Workload;

/// Identifies a workload or a graph, so that it can refuse another's handles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handle {
    owner: Owner,
    pub index: usize,
}

impl Owner {
    pub fn new() -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        Self(MADE.fetch_add(1, Ordering::Relaxed))
    }

    pub fn handle(self, index: usize) -> Handle {
        Handle { owner: self, index }
    }

    /// The handle's index, if this owner made it. `kind` names the handle's type in the error.
    pub fn index(self, handle: Handle, kind: &str, place: &Place) -> Result<usize, InputError> {
        let refusal = || place.error(format!("this {kind} was made for something else"));
        (handle.owner == self).then_some(handle.index).ok_or_else(refusal)
    }
}

/// Memory on the device or on the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffer {
    pub(super) handle: Handle,
    pub(super) generation: u64,
    pub(super) on_host: bool,
}

/// A queue of work that runs in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stream(pub(super) Option<Handle>);

impl Stream {
    /// The legacy default stream. Work in it waits for all earlier work in blocking streams, and
    /// later work in blocking streams waits for it.
    pub const DEFAULT: Self = Self(None);
}

/// A point in a stream, once it is recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event(pub(super) Handle);

/// A graph that is ready to launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GraphExec(pub(super) Handle);

impl Workload {
    pub(crate) fn stream_at(&self, index: usize) -> Stream {
        Stream(Some(self.owner.handle(index)))
    }

    pub(crate) fn event_at(&self, index: usize) -> Event {
        Event(self.owner.handle(index))
    }

    pub(crate) fn graph_at(&self, index: usize) -> GraphExec {
        GraphExec(self.owner.handle(index))
    }

    pub(crate) fn buffer_index(&self, buffer: Buffer, place: &Place) -> Result<usize, InputError> {
        let index = self.owner.index(buffer.handle, "buffer", place)?;
        match self.buffers[index].generation == buffer.generation {
            true => Ok(index),
            false => Err(place.error("this buffer has been freed")),
        }
    }

    /// The index of `stream`, which must belong to the process of the calling `context`.
    pub(super) fn stream_index(
        &self,
        stream: Stream,
        context: usize,
        place: &Place,
    ) -> Result<usize, InputError> {
        let Some(handle) = stream.0 else { return Ok(self.contexts[context].default_stream) };
        let index = self.owner.index(handle, "stream", place)?;
        match self.streams[index].context {
            owner if self.primary(owner) == self.primary(context) => Ok(index),
            owner => Err(self.foreign("this stream", owner, place)),
        }
    }

    pub(crate) fn event_index(&self, event: Event, place: &Place) -> Result<usize, InputError> {
        self.owner.index(event.0, "event", place)
    }
}
