//! One copy.

use std::time::Duration;

use super::work::Label;
use super::{Buffer, Workload};
use crate::source::InputError;
use crate::time::Time;

/// At the slowest link's rate, this takes less than a day.
pub const MAX_BYTES: u64 = 1 << 46;

/// Which way a copy goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Direction {
    /// Over the link to the GPU.
    HostToDevice,
    /// Over the link from the GPU.
    DeviceToHost,
    /// Within the GPU's memory.
    DeviceToDevice,
}

impl Direction {
    pub(crate) const ALL: [Self; 3] =
        [Self::HostToDevice, Self::DeviceToHost, Self::DeviceToDevice];

    pub(crate) fn name(self) -> &'static str {
        ["h2d", "d2h", "d2d"][self as usize]
    }

    /// Whether its source and its destination are on the host.
    fn sides(self) -> [bool; 2] {
        [self == Self::HostToDevice, self == Self::DeviceToHost]
    }
}

/// Where a copy reads or writes.
#[derive(Clone, Copy, Debug)]
pub struct End {
    pub buffer: Buffer,
    pub offset: u64,
    /// It is not that device buffer, but its first contents, which the host has kept.
    pub is_original: bool,
}

impl End {
    pub fn of(buffer: Buffer) -> Self {
        Self { buffer, offset: 0, is_original: false }
    }

    pub fn index(self) -> usize {
        self.buffer.handle.index
    }
}

/// A copy, which an engine makes while kernels run.
#[derive(Clone, Debug)]
pub struct Transfer {
    pub(crate) label: Label,
    pub(crate) direction: Direction,
    /// Data moves only if it has both.
    pub(crate) from: Option<End>,
    pub(crate) to: Option<End>,
    /// By default, as many as both ends have.
    pub(super) bytes: Option<u64>,
    /// In place of the time that its bytes take.
    pub(crate) duration: Option<Time>,
    pub(crate) pinned: bool,
}

impl Transfer {
    /// From one buffer into another, as far as both reach.
    #[track_caller]
    pub fn new(to: Buffer, from: Buffer) -> Self {
        let direction = match (from.on_host, to.on_host) {
            (true, _) => Direction::HostToDevice,
            (_, true) => Direction::DeviceToHost,
            _ => Direction::DeviceToDevice,
        };
        Self { from: Some(End::of(from)), to: Some(End::of(to)), ..Self::without_data(direction) }
    }

    /// One that only takes time. It needs [`Self::bytes`] or [`Self::timed`].
    #[track_caller]
    pub fn without_data(direction: Direction) -> Self {
        let label = Label::new(direction.name());
        Self { label, direction, from: None, to: None, bytes: None, duration: None, pinned: true }
    }

    /// How much it copies.
    pub fn bytes(self, bytes: u64) -> Self {
        Self { bytes: Some(bytes), ..self }
    }

    /// How many bytes into the destination and into the source it starts.
    pub fn offsets(self, to: u64, from: u64) -> Self {
        let at = |end: Option<End>, offset| end.map(|end| End { offset, ..end });
        Self { to: at(self.to, to), from: at(self.from, from), ..self }
    }

    /// It takes this long, whatever its size.
    pub fn timed(self, duration: Duration) -> Self {
        Self { duration: Some(duration.into()), ..self }
    }

    /// The host's memory is not pinned, so the copy is slower and its thread waits for it.
    pub fn pageable(self) -> Self {
        Self { pinned: false, ..self }
    }

    /// Zero for one that has only a duration.
    pub(crate) fn size(&self, workload: &Workload) -> u64 {
        let left =
            |end: End| workload.buffers[end.index()].layout.bytes().saturating_sub(end.offset);
        self.bytes.or([self.from, self.to].into_iter().flatten().map(left).min()).unwrap_or(0)
    }

    pub(super) fn check(&self, workload: &Workload) -> Result<(), InputError> {
        let (place, ends) = (&self.label.place, [self.from, self.to]);
        let refuse = |message: String| Err(place.error(message));
        ends.iter()
            .flatten()
            .try_for_each(|end| workload.buffer_index(end.buffer, place).map(drop))?;
        let (bytes, direction) = (self.size(workload), self.direction.name());
        for (end, on_host) in ends.into_iter().zip(self.direction.sides()) {
            let Some(end @ End { buffer, offset, is_original }) = end else { continue };
            let storage = &workload.buffers[end.index()];
            let (name, size) = (&storage.name, storage.layout.bytes());
            if (buffer.on_host || is_original) != on_host {
                let side = if on_host { "device" } else { "host" };
                return refuse(format!(
                    "`{name}` is on the {side}, the wrong side for this {direction} copy"
                ));
            } else if offset >= size.max(1) {
                return refuse(format!(
                    "this copy starts at byte {offset} of `{name}`, which has {size}"
                ));
            } else if offset.saturating_add(bytes) > size {
                return refuse(format!(
                    "this copy of {bytes} bytes from byte {offset} on does not fit in `{name}`, which has {size}"
                ));
            }
        }
        match ends {
            [None, None] if self.bytes.is_none() && self.duration.is_none() => {
                refuse("a copy needs a buffer, `bytes` or a `duration`".into())
            }
            [Some(from), Some(to)]
                if from.buffer == to.buffer
                    && !from.is_original
                    && from.offset.abs_diff(to.offset) < bytes =>
            {
                refuse("this copy's source and destination overlap".into())
            }
            _ if bytes > MAX_BYTES => refuse(format!("a copy has at most {MAX_BYTES} bytes")),
            _ if !self.pinned && self.direction == Direction::DeviceToDevice => {
                refuse("a d2d copy has no host memory to be pageable".into())
            }
            _ => Ok(()),
        }
    }
}
