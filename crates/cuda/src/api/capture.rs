//! Stream capture: what goes into a stream becomes a node of a graph.

use super::graph::Graph;
use super::stream::{Operation, Stream};
use super::{Call, require};
use crate::error::{Error, Result};

/// `cudaStreamCaptureStatus`
const ACTIVE: u32 = 1;
const INVALIDATED: u32 = 2;
/// `cudaStreamCaptureMode`
const GLOBAL: u32 = 0;
const RELAXED: u32 = 2;

/// A point in a capture.
#[derive(Clone)]
pub struct Capture {
    pub graph: u64,
    /// The nodes that the next one waits for.
    after: Vec<u64>,
    /// The stream in which the capture began.
    origin: u64,
    /// The thread that began the capture, and the mode that it gave.
    thread: usize,
    mode: u32,
}

pub fn call(call: &mut Call, name: &str) -> Option<Result> {
    let [a, b, c, d, e, f, g, ..] = call.thread.words;
    Some(match name {
        "StreamBeginCapture" => call.begin_capture(
            a,
            if call.is_runtime() || call.thread.version >= 2 { b as u32 } else { GLOBAL },
        ),
        "StreamUpdateCaptureDependencies" if call.has_version(2) => {
            call.change_last_nodes(a, [b, d], e as u32 != 0)
        }
        "StreamUpdateCaptureDependencies" => call.change_last_nodes(a, [b, c], d as u32 != 0),
        "StreamEndCapture" => call.end_capture(a, b),
        "StreamIsCapturing" => call.describe_capture(a, [b, 0, 0, 0, 0]),
        "StreamGetCaptureInfo" if call.has_version(3) => call
            .process
            .memory
            .put_if_wanted(f, 0_u64)
            .and_then(|()| call.describe_capture(a, [b, c, d, e, g])),
        "StreamGetCaptureInfo" if call.has_version(2) => call.describe_capture(a, [b, c, d, e, f]),
        "StreamGetCaptureInfo" => call.describe_capture(a, [b, c, 0, 0, 0]),
        "ThreadExchangeStreamCaptureMode" => call.process.memory.get(a).and_then(|mode: u32| {
            require(mode <= RELAXED, Error::InvalidValue)?;
            call.process.memory.put(a, std::mem::replace(&mut call.thread.capture_mode, mode))
        }),
        _ => return None,
    })
}

impl Call<'_> {
    pub(super) fn is_capturing(&self, graph: u64) -> bool {
        self.process
            .streams
            .values()
            .any(|it| it.capture.as_ref().is_some_and(|it| it.graph == graph))
    }

    fn set_capture(&mut self, stream: Stream, capture: Capture) {
        self.process.streams.insert(stream.handle, Stream { capture: Some(capture), ..stream });
    }

    /// Spoils a capture, and returns `error`.
    fn invalidate(&mut self, graph: u64, error: Error) -> Error {
        if let Some(graph) = self.process.graphs.get_mut(&graph) {
            graph.is_invalidated = true;
        }
        error
    }

    /// The stream that an argument names, for a call that cannot be captured.
    pub(super) fn uncaptured(&mut self, word: u64) -> Result<Stream> {
        let stream = self.stream(word)?;
        match &stream.capture {
            Some(capture) => Err(self.invalidate(capture.graph, Error::StreamCaptureUnsupported)),
            None => self.check_against_captures(&stream).map(|()| stream),
        }
    }

    /// The legacy default stream waits for the blocking streams, so none of them may be capturing.
    pub(super) fn check_against_captures(&mut self, stream: &Stream) -> Result {
        let mut blocking =
            self.process.streams.values().filter(|it| it.is_blocking() && it.gpu == stream.gpu);
        match stream.is_legacy().then(|| blocking.find_map(|it| it.capture.as_ref())).flatten() {
            Some(&Capture { graph, .. }) => {
                Err(self.invalidate(graph, Error::StreamCaptureImplicit))
            }
            None => Ok(()),
        }
    }

    /// Refuses a call that a graph could not repeat, if one of the `chosen` streams is capturing.
    pub(super) fn refuse_during_capture(&mut self, chosen: impl Fn(&Stream) -> bool) -> Result {
        match self
            .process
            .streams
            .values()
            .filter(|it| chosen(it))
            .find_map(|it| it.capture.as_ref())
        {
            Some(&Capture { graph, .. }) => {
                Err(self.invalidate(graph, Error::StreamCaptureUnsupported))
            }
            None => Ok(()),
        }
    }

    /// As [`Self::refuse_during_capture`], for a call that the modes of capture may allow.
    pub(super) fn refuse_unless_relaxed(&mut self) -> Result {
        let (own, own_mode) = (self.number, self.thread.capture_mode);
        let forbids = |&Capture { thread, mode, .. }: &Capture| {
            mode.max(own_mode) < if thread == own { RELAXED } else { GLOBAL + 1 }
        };
        self.refuse_during_capture(|stream| stream.capture.as_ref().is_some_and(forbids))
    }

    /// Adds the `count` nodes in `list` to those that the stream's next node waits for, or `replaces` those.
    fn change_last_nodes(&mut self, word: u64, [list, count]: [u64; 2], replaces: bool) -> Result {
        let (stream, nodes) = (self.stream(word)?, self.process.memory.array::<u64>(list, count)?);
        let mut capture = stream.capture.clone().ok_or(Error::IllegalState)?;
        capture.after.retain(|node| !replaces && !nodes.contains(node));
        capture.after.extend(nodes);
        self.set_capture(stream, capture);
        Ok(())
    }

    fn begin_capture(&mut self, word: u64, mode: u32) -> Result {
        require(mode <= RELAXED, Error::InvalidValue)?;
        let stream = self.stream(word)?;
        require(!stream.is_legacy(), Error::StreamCaptureUnsupported)
            .and(require(stream.capture.is_none(), Error::IllegalState))?;
        let (graph, origin) = (self.add_graph(Graph::default()), stream.handle);
        self.set_capture(
            stream,
            Capture { graph, after: Vec::new(), origin, thread: self.number, mode },
        );
        Ok(())
    }

    pub(super) fn capture(&mut self, stream: Stream, operation: Operation) -> Result {
        let capture = stream.capture.clone().expect("the stream is capturing");
        require(!self.graph(capture.graph)?.is_invalidated, Error::StreamCaptureInvalidated)?;
        if let Operation::Transfer { is_async: false, .. } = operation {
            return Err(self.invalidate(capture.graph, Error::StreamCaptureUnsupported));
        }
        let node = self.add_node(capture.graph, capture.after, operation, stream.gpu)?;
        self.set_capture(stream, Capture { after: vec![node], ..capture });
        Ok(())
    }

    /// Makes `stream` wait for an event that was recorded at this point of a capture.
    pub(super) fn join_capture(&mut self, stream: Stream, mut point: Capture) -> Result {
        match &stream.capture {
            _ if stream.is_legacy() => {
                return Err(self.invalidate(point.graph, Error::StreamCaptureImplicit));
            }
            Some(own) if own.graph != point.graph => {
                return Err(self.invalidate(own.graph, Error::StreamCaptureMerge));
            }
            own => point.after.extend(own.iter().flat_map(|it| &it.after)),
        }
        point.after.sort_unstable();
        point.after.dedup();
        self.set_capture(stream, point);
        Ok(())
    }

    fn end_capture(&mut self, word: u64, result: u64) -> Result {
        let stream = self.stream(word)?;
        let Capture { graph: handle, after, origin, .. } =
            stream.capture.ok_or(Error::IllegalState)?;
        require(origin == stream.handle, Error::StreamCaptureUnmatched)?;
        for stream in self.process.streams.values_mut() {
            stream.capture.take_if(|it| it.graph == handle);
        }
        let graph = self.graph(handle)?;
        let outcome = require(!graph.is_invalidated, Error::StreamCaptureInvalidated).and(require(
            graph.last_nodes().all(|node| after.contains(&node)),
            Error::StreamCaptureUnjoined,
        ));
        if outcome.is_err() {
            self.destroy_graph(handle)?;
        }
        self.process.memory.put(result, if outcome.is_ok() { handle } else { 0 }).and(outcome)
    }

    /// Puts a capture's status, and those of its id, graph, last nodes and their count that are wanted.
    fn describe_capture(
        &mut self,
        word: u64,
        [status, id, graph, nodes, count]: [u64; 5],
    ) -> Result {
        let Some(Capture { graph: handle, after, .. }) = self.stream(word)?.capture else {
            return self.process.memory.put(status, 0_u32);
        };
        let is_invalidated = self.graph(handle)?.is_invalidated;
        let list = if nodes == 0 { 0 } else { self.give(bytemuck::cast_slice(&after))? };
        let memory = &self.process.memory;
        memory.put(status, if is_invalidated { INVALIDATED } else { ACTIVE })?;
        let results = [(id, handle), (graph, handle), (nodes, list), (count, after.len() as u64)];
        results.into_iter().try_for_each(|(address, value)| memory.put_if_wanted(address, value))
    }
}
