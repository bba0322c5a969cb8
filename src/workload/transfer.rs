//! One copy.

use std::sync::Arc;
use std::time::Duration;

use warpwright_chip::Direction;
use warpwright_device::Pitched;
use warpwright_io::InputError;
use warpwright_io::time::Time;

use super::work::Label;
use super::{Buffer, Workload};

/// The largest copy. At the slowest link's rate it takes less than a day.
pub const MAX_BYTES: u64 = 1 << 46;

/// Where a copy reads or writes.
#[derive(Clone, Copy, Debug)]
pub struct End {
    pub buffer: Buffer,
    pub offset: u64,
    /// The bytes from one row to the next, and from one layer to the next. Zero packs them.
    pub pitches: [u64; 2],
    /// This end is the host's copy of the device buffer's initial contents, not the buffer itself.
    pub is_initial_contents: bool,
}

impl End {
    pub fn of(buffer: Buffer) -> Self {
        Self { buffer, offset: 0, pitches: [0; 2], is_initial_contents: false }
    }

    /// The end's rows, in a buffer at `address`.
    pub fn pitched(self, address: u64, [width, rows, _]: [u64; 3]) -> Pitched {
        let row = if self.pitches[0] == 0 { width } else { self.pitches[0] };
        let layer = if self.pitches[1] == 0 { row.saturating_mul(rows) } else { self.pitches[1] };
        Pitched { address: address + self.offset, pitches: [row, layer] }
    }

    pub fn index(self) -> usize {
        self.buffer.handle.index
    }
}

/// A memory copy, which a copy engine performs concurrently with kernels.
#[derive(Clone, Debug)]
pub struct Transfer {
    pub(crate) label: Label,
    pub(crate) direction: Direction,
    /// The source. Data moves only if both `from` and `to` are set.
    pub(crate) from: Option<End>,
    pub(crate) to: Option<End>,
    /// In place of `from`: the bytes whose repeats fill each row.
    pub(crate) fill: Option<Arc<[u8]>>,
    /// The bytes of a row. `None` copies as many as both ends have.
    pub(super) bytes: Option<u64>,
    /// The rows of a layer, and the layers.
    pub(crate) counts: [u64; 2],
    /// Overrides the time computed from the size.
    pub(crate) duration: Option<Time>,
    pub(crate) pinned: bool,
}

impl Transfer {
    /// A copy of `from` into `to`. By default it stops at the end of the shorter buffer.
    #[track_caller]
    pub fn new(to: Buffer, from: Buffer) -> Self {
        let direction = match (from.on_host, to.on_host) {
            (true, _) => Direction::HostToDevice,
            (_, true) => Direction::DeviceToHost,
            _ => Direction::DeviceToDevice,
        };
        Self { from: Some(End::of(from)), to: Some(End::of(to)), ..Self::without_data(direction) }
    }

    /// A copy that takes time but moves no data. It needs [`Self::bytes`] or [`Self::timed`].
    #[track_caller]
    pub fn without_data(direction: Direction) -> Self {
        let label = Label::new(direction.name());
        Self {
            label,
            direction,
            from: None,
            to: None,
            fill: None,
            bytes: None,
            counts: [1; 2],
            duration: None,
            pinned: true,
        }
    }

    /// Sets the number of bytes to copy.
    pub fn bytes(self, bytes: u64) -> Self {
        Self { bytes: Some(bytes), ..self }
    }

    /// Sets the byte offsets at which the copy starts in the destination and in the source.
    pub fn offsets(self, to: u64, from: u64) -> Self {
        let at = |end: Option<End>, offset| end.map(|end| End { offset, ..end });
        Self { to: at(self.to, to), from: at(self.from, from), ..self }
    }

    /// Makes the copy take `duration`, whatever its size.
    pub fn timed(self, duration: Duration) -> Self {
        Self { duration: Some(duration.into()), ..self }
    }

    /// Treats the host memory as not pinned, so the copy is slower and blocks its host thread.
    pub fn pageable(self) -> Self {
        Self { pinned: false, ..self }
    }

    /// The bytes of a row, the rows of a layer, and the layers.
    pub(crate) fn extent(&self, workload: &Workload) -> [u64; 3] {
        [self.width(workload), self.counts[0], self.counts[1]]
    }

    /// The size in bytes. Zero for a copy that has only a duration.
    pub(crate) fn size(&self, workload: &Workload) -> u64 {
        self.extent(workload).into_iter().fold(1, u64::saturating_mul)
    }

    fn width(&self, workload: &Workload) -> u64 {
        let left =
            |end: End| workload.buffers[end.index()].layout.bytes().saturating_sub(end.offset);
        self.bytes.or([self.from, self.to].into_iter().flatten().map(left).min()).unwrap_or(0)
    }

    /// `has_sides` unless the host does the copy itself, between any two buffers.
    pub(super) fn check(&self, workload: &Workload, has_sides: bool) -> Result<(), InputError> {
        let (place, ends) = (&self.label.place, [self.from, self.to]);
        let refuse = |message: String| Err(place.error(message));
        ends.iter()
            .flatten()
            .try_for_each(|end| workload.buffer_index(end.buffer, place).map(drop))?;
        let (bytes, direction) = (self.size(workload), self.direction.name());
        for (end, on_host) in ends.into_iter().zip(self.direction.sides()) {
            let Some(end @ End { buffer, offset, is_initial_contents, .. }) = end else { continue };
            let storage = &workload.buffers[end.index()];
            let (name, size) = (&storage.name, storage.layout.bytes());
            let (extent, rows) = (self.extent(workload), end.pitched(0, self.extent(workload)));
            let bytes = rows.span(extent);
            if rows.pitches[0] < extent[0]
                || rows.pitches[1] < rows.pitches[0].saturating_mul(extent[1])
            {
                return refuse(format!("the rows of this copy overlap in `{name}`"));
            } else if (buffer.on_host || is_initial_contents) != on_host && has_sides {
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
                    && !from.is_initial_contents
                    && self.counts == [1; 2]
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
