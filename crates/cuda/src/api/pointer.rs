//! What a pointer points to, and advice about it, which changes nothing here.

use super::allocation::{Block, Kind};
use super::{Call, context, require};
use crate::error::{Error, Result};

/// `cudaInvalidDeviceId`
const NO_DEVICE: i32 = -2;
/// `cudaMemRangeAttributeReadMostly`
const READ_MOSTLY: u32 = 1;

pub fn call(call: &mut Call, name: &str) -> Option<Result> {
    let [a, b, c, d, ..] = call.thread.words;
    let (memory, found) =
        (&call.process.memory, |address| call.find(address).ok_or(Error::InvalidValue));
    let on_host = |address| {
        found(address)
            .and_then(|it| require(!it.1.kind.is_on_device(), Error::InvalidValue).and(Ok(it.1)))
    };
    Some(match name {
        "PointerGetAttributes" if call.is_runtime() => call.describe_pointer(a, b),
        "PointerGetAttributes" => call.put_pointer_attributes(a as u32, [b, c], d),
        "PointerGetAttribute" => found(c).and_then(|_| call.put_pointer_attribute(a, b as u32, c)),
        "PointerSetAttribute" => found(c).map(drop),
        "MemGetAddressRange" => {
            (call.find(c).ok_or(Error::SymbolNotFound)).and_then(|(start, block)| {
                memory.put_if_wanted(a, start).and(memory.put_if_wanted(b, block.bytes))
            })
        }
        "HostGetDevicePointer" | "MemHostGetDevicePointer" => on_host(b).and_then(|_| {
            let address = call.device_pointer(b);
            call.process.memory.put(a, address)
        }),
        "HostGetFlags" | "MemHostGetFlags" => {
            on_host(b).and_then(|block| memory.put(a, block.flags))
        }
        "MemPrefetchAsync" | "MemAdvise" => on_host(a).map(drop),
        // No advice is kept and nothing is prefetched: a flag is 0, and a device is none.
        "MemRangeGetAttribute" => on_host(d).and_then(|_| {
            let value = if c as u32 == READ_MOSTLY { 0 } else { NO_DEVICE };
            (0..b / 4).try_for_each(|index| memory.put(a.wrapping_add(4 * index), value))
        }),
        "StreamAttachMemAsync" => on_host(b).map(drop),
        _ => return None,
    })
}

impl Call<'_> {
    /// The block that holds `address`, with its start.
    pub(super) fn find(&self, address: u64) -> Option<(u64, Block)> {
        let (&start, &block) = self.process.blocks.range(..=address).next_back()?;
        (address - start < block.bytes).then_some((start, block))
    }

    /// The address at which a kernel reaches what the program has at `address`.
    pub(super) fn device_pointer(&mut self, address: u64) -> u64 {
        match self.find(address) {
            Some((start, Block { kind: Kind::Registered, buffer, .. })) => {
                self.expose(buffer, None);
                buffer + (address - start)
            }
            _ => address,
        }
    }

    /// Fills a `cudaPointerAttributes`.
    fn describe_pointer(&mut self, result: u64, address: u64) -> Result {
        let (kind, device, pointers) = match self.find(address) {
            None => (0, NO_DEVICE, [0, address]),
            Some((_, Block { kind, gpu, .. })) if kind.is_on_device() => {
                (2, gpu as i32, [address, 0])
            }
            Some((_, Block { kind, gpu, .. })) => (
                if kind.is_managed() { 3 } else { 1 },
                gpu as i32,
                [self.device_pointer(address), address],
            ),
        };
        self.process
            .memory
            .put(result, [kind, device])
            .and_then(|()| self.process.memory.put(result + 8, pointers))
    }

    fn put_pointer_attributes(
        &mut self,
        count: u32,
        [ids, results]: [u64; 2],
        address: u64,
    ) -> Result {
        let memory = &self.process.memory;
        let (ids, results) =
            (memory.array::<u32>(ids, count.into())?, memory.array::<u64>(results, count.into())?);
        ids.into_iter()
            .zip(results)
            .try_for_each(|(id, result)| self.put_pointer_attribute(result, id, address))
    }

    /// `id` is a `CUpointer_attribute`. Every attribute of an unknown pointer is zero.
    fn put_pointer_attribute(&mut self, result: u64, id: u32, address: u64) -> Result {
        let value = match (id, self.find(address)) {
            (1..=4 | 6..=9 | 11..=13, None) => 0,
            (1, Some((_, block))) => context::primary(block.gpu),
            (2, Some((_, block))) => {
                1 + u64::from(block.kind.is_on_device() || block.kind.is_managed())
            }
            (3, _) => self.device_pointer(address),
            (4, Some((_, block))) => {
                if block.kind.is_on_device() {
                    0
                } else {
                    address
                }
            }
            (7 | 11, Some((start, _))) => start,
            (8, Some((_, block))) => block.kind.is_managed().into(),
            (9, Some((_, block))) => block.gpu as u64,
            (12, Some((_, block))) => block.bytes,
            (6 | 13, _) => 1,
            _ => return self.unsupported(&format!("attribute {id} of a pointer")),
        };
        let bytes = if matches!(id, 2 | 6 | 8 | 9 | 13) { 4 } else { 8 };
        self.process.memory.write(result, &value.to_le_bytes()[..bytes])
    }
}
