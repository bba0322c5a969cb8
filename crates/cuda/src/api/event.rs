//! Events, which order streams and measure simulated time.

use warpwright_driver::Until;

use super::capture::Capture;
use super::stream::{Operation, Stream};
use super::{Call, require};
use crate::MachineCall;
use crate::error::{Error, Result};

const DISABLE_TIMING: u32 = 2;
const ALL_FLAGS: u32 = 7;
/// While a stream is capturing, this flag makes a record or a wait a node of the graph.
const EXTERNAL: u32 = 1;

#[derive(Clone)]
pub struct Event {
    pub gpu: usize,
    flags: u32,
    /// The event's number in the machine, from its first record on.
    id: Option<usize>,
    /// Where the event stands in a capture, if it was last recorded in one.
    pub capture: Option<Capture>,
}

pub fn call(call: &mut Call, name: &str) -> Option<Result> {
    let [a, b, c, ..] = call.thread.words;
    Some(match name {
        "EventCreate" if call.is_runtime() => call.create_event(a, 0),
        "EventCreate" | "EventCreateWithFlags" => call.create_event(a, b as u32),
        "EventDestroy" => call.event(a).map(|event| {
            call.process.events.remove(&a);
            call.process.spare_events.extend(event.id);
        }),
        "EventRecord" | "EventRecordWithFlags" => call.event(a).and_then(|event| {
            let stream = call.stream(b)?;
            require(stream.gpu == event.gpu, Error::InvalidResourceHandle)?;
            match stream.capture.filter(|_| name == "EventRecord" || c as u32 & EXTERNAL == 0) {
                Some(capture) => {
                    call.process.events.insert(a, Event { capture: Some(capture), ..event });
                    Ok(())
                }
                None => call.enqueue(b, Operation::Record(a)),
            }
        }),
        "StreamWaitEvent" => {
            call.event(b).and_then(|event| match (call.stream(a)?, call.open_capture(&event)) {
                (stream, Some(capture)) => call.join_capture(stream, capture),
                (Stream { capture: Some(_), .. }, None) if c as u32 & EXTERNAL == 0 => {
                    require(event.id.is_none(), Error::StreamCaptureIsolation)
                }
                _ => call.enqueue(a, Operation::Wait(b)),
            })
        }
        "EventSynchronize" => call.latest_record(a).and_then(|id| {
            id.map_or(Ok(()), |id| call.block(MachineCall::Synchronize(Until::Event(id))))
        }),
        "EventQuery" => call
            .latest_record(a)
            .and_then(|id| id.map_or(Ok(()), |id| call.query(Until::Event(id)))),
        "EventElapsedTime" => call.elapsed(a, [b, c]),
        _ => return None,
    })
}

impl Call<'_> {
    fn event(&self, handle: u64) -> Result<Event> {
        self.process.events.get(&handle).cloned().ok_or(Error::InvalidResourceHandle)
    }

    /// The capture that an event was last recorded in, unless that has ended.
    fn open_capture(&self, event: &Event) -> Option<Capture> {
        event.capture.clone().filter(|it| self.is_capturing(it.graph))
    }

    fn latest_record(&self, handle: u64) -> Result<Option<usize>> {
        let event = self.event(handle)?;
        require(self.open_capture(&event).is_none(), Error::CapturedEvent).map(|()| event.id)
    }

    fn create_event(&mut self, result: u64, flags: u32) -> Result {
        let handle = self.process.new_handle();
        require(flags <= ALL_FLAGS, Error::InvalidValue)
            .and(self.process.memory.put(result, handle))?;
        self.process
            .events
            .insert(handle, Event { gpu: self.thread.gpu, flags, id: None, capture: None });
        Ok(())
    }

    pub(super) fn record(&mut self, stream: &Stream, handle: u64) -> Result {
        let Event { gpu, flags, id, .. } = self.event(handle)?;
        let id = id.or_else(|| self.process.spare_events.pop());
        let event = id.unwrap_or_else(|| self.machine.add_event(self.process.contexts[gpu], None));
        self.process.events.insert(handle, Event { gpu, flags, id: Some(event), capture: None });
        self.submit(MachineCall::Record { stream: stream.id, event })
    }

    pub(super) fn wait_for_event(&mut self, stream: &Stream, handle: u64) -> Result {
        self.event(handle)?.id.map_or(Ok(()), |event| {
            self.submit(MachineCall::WaitEvent { stream: stream.id, event })
        })
    }

    /// Puts the milliseconds between two events at `result`.
    fn elapsed(&mut self, result: u64, handles: [u64; 2]) -> Result {
        let [start, end] = handles.map(|it| self.event(it));
        let (start, end) = (start?, end?);
        let are_timed = (start.flags | end.flags) & DISABLE_TIMING == 0 && start.gpu == end.gpu;
        let ids = start.id.zip(end.id).filter(|_| are_timed).ok_or(Error::InvalidResourceHandle)?;
        let mut cycles = [0.0; 2];
        for (cycle, id) in cycles.iter_mut().zip([ids.0, ids.1]) {
            self.query(Until::Event(id))?;
            *cycle = self.machine.completed_at(id).ok_or(Error::NotReady)? as f64;
        }
        self.process.memory.put(
            result,
            ((cycles[1] - cycles[0]) / (1000.0 * f64::from(self.chip().clock_mhz))) as f32,
        )
    }
}
