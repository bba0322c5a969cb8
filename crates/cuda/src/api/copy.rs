//! Copies and sets of memory, in one to three dimensions.

use bytemuck::{Pod, Zeroable};
use warpwright_chip::Direction;
use warpwright_device::{Origin, Pitched};
use warpwright_driver::Until;
use warpwright_isa::address_space::REGION_BITS;

use super::allocation::Kind;
use super::host_memory::HOST_REGIONS;
use super::stream::Operation;
use super::{Call, require};
use crate::error::{Error, Result};
use crate::{Copy, MachineCall, Work};

/// No pointer of a program has a bit from here up.
pub const HOST_ADDRESS_BITS: u32 = 47;
/// CUDA stages an asynchronous copy of up to this much pageable memory, and does not wait for it.
const STAGED_BYTES: u64 = 64 << 10;

/// `cudaMemcpyKind`
const HOST_TO_DEVICE: u64 = 1;
const DEVICE_TO_HOST: u64 = 2;
const DEVICE_TO_DEVICE: u64 = 3;
const DEFAULT: u64 = 4;

/// A copy or a set, between addresses as the program has them.
#[derive(Clone)]
pub struct Transfer {
    to: Pitched,
    from: Origin,
    extent: [u64; 3],
    kind: u64,
}

/// One end of `cudaMemcpy3DParms`: an array, a position, and a `cudaPitchedPtr`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct End3d {
    array: u64,
    position: [u64; 3],
    pointer: u64,
    pitch: u64,
    size: [u64; 2],
}

/// Where one end of a transfer is.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Device,
    Managed,
    Pinned,
    Pageable,
}

impl Transfer {
    pub fn linear(to: u64, from: u64, bytes: u64, kind: u64) -> Self {
        Self::in_rows([to, bytes], [from, bytes], [bytes, 1], kind)
    }

    fn in_rows(
        [to, to_pitch]: [u64; 2],
        [from, from_pitch]: [u64; 2],
        [width, rows]: [u64; 2],
        kind: u64,
    ) -> Self {
        let from = Origin::Memory(Pitched { address: from, pitches: [from_pitch, 0] });
        Self {
            to: Pitched { address: to, pitches: [to_pitch, 0] },
            from,
            extent: [width, rows, 1],
            kind: kind as u32 as u64,
        }
    }

    /// Sets `width` elements of `size` bytes in each of `rows`.
    pub fn set(
        [to, pitch]: [u64; 2],
        (value, size): (u64, usize),
        [width, rows]: [u64; 2],
    ) -> Self {
        let (from, width) = (
            Origin::Pattern(value.to_le_bytes()[..size].into()),
            width.saturating_mul(size as u64),
        );
        let to = Pitched { address: to, pitches: [if rows == 1 { width } else { pitch }, 0] };
        Self { to, from, extent: [width, rows, 1], kind: DEFAULT }
    }

    pub fn is_set(&self) -> bool {
        matches!(self.from, Origin::Pattern(_))
    }
}

pub fn call(call: &mut Call, name: &str) -> Option<Result> {
    let words @ [a, b, c, d, e, f, g, _, ..] = call.thread.words;
    let (base, is_async) = name.strip_suffix("Async").map_or((name, false), |base| (base, true));
    let size = |bits: &str| bits.parse::<usize>().ok().map(|bits| bits / 8);
    // The transfer, and how many arguments come before the stream.
    let (transfer, arguments) = match base {
        "Memcpy" if call.is_runtime() => (Ok(Transfer::linear(a, b, c, d)), 4),
        "Memcpy" | "MemcpyHtoD" | "MemcpyDtoH" | "MemcpyDtoD" => {
            (Ok(Transfer::linear(a, b, c, DEFAULT)), 3)
        }
        "MemcpyPeer" if call.is_runtime() => {
            (call.gpu(b).and(call.gpu(d)).map(|_| Transfer::linear(a, c, e, DEVICE_TO_DEVICE)), 5)
        }
        "MemcpyPeer" => (Ok(Transfer::linear(a, c, e, DEVICE_TO_DEVICE)), 5),
        "Memcpy2D" if call.is_runtime() => (Ok(Transfer::in_rows([a, b], [c, d], [e, f], g)), 7),
        "Memcpy2D" | "Memcpy2DUnaligned" => (call.driver_transfer_2d(a), 1),
        "Memcpy3D" if call.is_runtime() => (call.transfer_3d(a), 1),
        "MemcpyToSymbol" => (call.transfer_to_symbol([a, b, c, d, e]), 5),
        "MemcpyFromSymbol" => (call.transfer_from_symbol([a, b, c, d, e]), 5),
        "Memset" => (Ok(Transfer::set([a, c], (b, 1), [c, 1])), 3),
        "Memset2D" => (Ok(Transfer::set([a, b], (c, 1), [d, e])), 5),
        // `shim/runtime.c` has taken the structs apart.
        "Memset3D" => {
            let to = Pitched { address: a, pitches: [b, b.saturating_mul(c)] };
            (Ok(Transfer { to, extent: [e, f, g], ..Transfer::set([a, b], (d, 1), [e, f]) }), 7)
        }
        _ => match base.strip_prefix("MemsetD2D").and_then(size) {
            Some(size) => (Ok(Transfer::set([a, b], (c, size), [d, e])), 5),
            None => (
                Ok(Transfer::set(
                    [a, 0],
                    (b, base.strip_prefix("MemsetD").and_then(size)?),
                    [c, 1],
                )),
                3,
            ),
        },
    };
    let stream = if is_async { words[arguments] } else { 0 };
    Some(
        transfer
            .and_then(|transfer| call.enqueue(stream, Operation::Transfer { transfer, is_async })),
    )
}

impl Call<'_> {
    /// The arguments are those of `cudaMemcpyToSymbol`.
    pub(super) fn transfer_to_symbol(
        &mut self,
        [symbol, from, bytes, offset, kind]: [u64; 5],
    ) -> Result<Transfer> {
        require(
            matches!(kind as u32 as u64, HOST_TO_DEVICE | DEVICE_TO_DEVICE | DEFAULT),
            Error::InvalidMemcpyDirection,
        )?;
        Ok(Transfer::linear(self.symbol_part(symbol, offset, bytes)?, from, bytes, kind))
    }

    pub(super) fn transfer_from_symbol(
        &mut self,
        [to, symbol, bytes, offset, kind]: [u64; 5],
    ) -> Result<Transfer> {
        require(
            matches!(kind as u32 as u64, DEVICE_TO_HOST | DEVICE_TO_DEVICE | DEFAULT),
            Error::InvalidMemcpyDirection,
        )?;
        Ok(Transfer::linear(to, self.symbol_part(symbol, offset, bytes)?, bytes, kind))
    }

    fn symbol_part(&mut self, symbol: u64, offset: u64, bytes: u64) -> Result<u64> {
        let (address, size) = self.symbol(symbol)?;
        require(offset.saturating_add(bytes) <= size, Error::InvalidValue)
            .map(|()| address + offset)
    }

    /// Reads a `cudaMemcpy3DParms`.
    pub(super) fn transfer_3d(&mut self, parameters: u64) -> Result<Transfer> {
        let memory = &self.process.memory;
        let (ends, [width, rows, layers, kind]) =
            (memory.get::<[End3d; 2]>(parameters)?, memory.get::<[u64; 4]>(parameters + 128)?);
        if ends.iter().any(|end| end.array != 0) {
            return self.unsupported("a copy to or from an array");
        }
        let [from, to] = ends.map(|End3d { position: [x, y, z], pointer, pitch, size, .. }| {
            let pitches = [pitch, pitch.saturating_mul(size[1])];
            let offsets = [x, y.saturating_mul(pitches[0]), z.saturating_mul(pitches[1])];
            Pitched { address: offsets.into_iter().fold(pointer, u64::saturating_add), pitches }
        });
        Ok(Transfer {
            to,
            from: Origin::Memory(from),
            extent: [width, rows, layers],
            kind: kind as u32 as u64,
        })
    }

    /// Reads a `CUDA_MEMCPY2D`.
    fn driver_transfer_2d(&mut self, parameters: u64) -> Result<Transfer> {
        let (ends, size) = (
            self.process.memory.get::<[[u64; 7]; 2]>(parameters)?,
            self.process.memory.get(parameters + 112)?,
        );
        if ends.iter().any(|end| end[2] as u32 == 3) {
            return self.unsupported("a copy to or from an array");
        }
        let [from, to] = ends.map(|[x, y, memory_type, host, device, _, pitch]| {
            let start = if memory_type as u32 == 1 { host } else { device };
            [start.saturating_add(x).saturating_add(y.saturating_mul(pitch)), pitch]
        });
        Ok(Transfer::in_rows(to, from, size, DEFAULT))
    }

    /// Where `rows` are, and the address at which the GPU or else the host reaches them.
    fn locate(
        &mut self,
        mut rows: Pitched,
        extent @ [width, count, layers]: [u64; 3],
    ) -> Result<(Side, Pitched)> {
        require(count == 1 || rows.pitches[0] >= width, Error::InvalidPitchValue)?;
        rows.pitches[0] = rows.pitches[0].max(width);
        require(
            layers == 1 || rows.pitches[1] >= rows.pitches[0].saturating_mul(count),
            Error::InvalidPitchValue,
        )?;
        let (address, span) = (rows.address, rows.span(extent));
        let whole =
            self.find(address).filter(|(start, block)| span <= block.bytes - (address - start));
        let Some((start, block)) = whole else {
            let is_the_gpus = address >> HOST_ADDRESS_BITS != 0
                || HOST_REGIONS.contains(&(address >> REGION_BITS));
            require(!is_the_gpus, Error::InvalidValue)?;
            let [first, last] = [address, address.saturating_add(span - 1)]
                .map(|it| self.process.memory.get::<u8>(it));
            return first.and(last).map(|_| (Side::Pageable, rows));
        };
        let side = match block.kind {
            Kind::Device | Kind::Variable => Side::Device,
            Kind::Managed | Kind::ManagedVariable => Side::Managed,
            Kind::Pinned => Side::Pinned,
            Kind::Registered | Kind::Mirror => {
                let offset = address - start;
                self.expose(block.buffer, Some(offset as usize..(offset + span) as usize));
                rows.address = block.buffer + offset;
                Side::Pinned
            }
        };
        Ok((side, rows))
    }

    /// The transfer as the machine takes it, and the sides of its source and destination. A set's
    /// source is on the device. `None` if there is nothing to move.
    fn resolve(&mut self, transfer: &Transfer) -> Result<Option<(Transfer, [Side; 2])>> {
        let &Transfer { to, ref from, extent, kind } = transfer;
        require(kind <= DEFAULT, Error::InvalidMemcpyDirection)?;
        if extent.contains(&0) {
            return Ok(None);
        }
        let (to_side, to) = self.locate(to, extent)?;
        let (from_side, from) = match from {
            Origin::Memory(rows) => {
                self.locate(*rows, extent).map(|(side, rows)| (side, Origin::Memory(rows)))?
            }
            pattern => (Side::Device, pattern.clone()),
        };
        let needs_the_gpu = [
            matches!(kind, DEVICE_TO_HOST | DEVICE_TO_DEVICE),
            matches!(kind, HOST_TO_DEVICE | DEVICE_TO_DEVICE) || transfer.is_set(),
        ];
        let is_misplaced = [from_side, to_side]
            .into_iter()
            .zip(needs_the_gpu)
            .any(|it| it == (Side::Pageable, true));
        require(!is_misplaced, Error::InvalidValue)?;
        if let (Origin::Memory(from), [width, 1, 1], false) =
            (&from, extent, to_side == Side::Pageable)
        {
            if from.address == to.address {
                return Ok(None);
            }
            require(from.address.abs_diff(to.address) >= width, Error::InvalidValue)?;
        }
        Ok(Some((Transfer { to, from, extent, kind }, [from_side, to_side])))
    }

    /// The copy that an engine does alone, unless the host must take part in the transfer.
    pub(super) fn engine_copy(&mut self, transfer: &Transfer) -> Result<Option<Copy>> {
        Ok(self.resolve(transfer)?.and_then(|(transfer, sides)| engine_copy(transfer, sides)))
    }

    pub(super) fn transfer(
        &mut self,
        stream: usize,
        transfer: &Transfer,
        is_async: bool,
    ) -> Result {
        let Some((transfer, sides)) = self.resolve(transfer)? else { return Ok(()) };
        let submission = |copy| MachineCall::Submit { stream, work: Work::Copy(copy) };
        if let Some(copy) = engine_copy(transfer.clone(), sides) {
            self.submit(submission(copy))?;
            let is_seen_by_the_host = sides != [Side::Device; 2];
            return if is_seen_by_the_host && !is_async {
                self.wait(Until::Stream(stream))
            } else {
                Ok(())
            };
        }
        let Transfer { to, from: Origin::Memory(from), extent, .. } = transfer else {
            unreachable!("an engine does every set")
        };
        let pageable =
            |direction: Direction| Copy { name: direction.name(), direction, extent, ends: None };
        match (sides, extent) {
            ([_, Side::Device | Side::Managed], [bytes @ ..=STAGED_BYTES, 1, 1]) if is_async => {
                let data =
                    Origin::Pattern(self.process.memory.read(from.address, bytes as usize)?.into());
                return self.submit(submission(Copy {
                    ends: Some((to, data)),
                    ..pageable(Direction::HostToDevice)
                }));
            }
            ([_, Side::Device | Side::Managed], _) => {
                self.block(submission(pageable(Direction::HostToDevice)))?
            }
            ([Side::Device | Side::Managed, _], _) => {
                self.block(submission(pageable(Direction::DeviceToHost)))?
            }
            _ => self.wait(Until::Stream(stream))?,
        }
        self.then(move |call| {
            call.move_rows([from, to], extent, sides.map(|it| it == Side::Pageable))
        })
    }

    /// Moves the data of a copy that the host takes part in.
    fn move_rows(
        &mut self,
        [from, to]: [Pitched; 2],
        extent: [u64; 3],
        is_pageable: [bool; 2],
    ) -> Result {
        let ([width, rows, layers], memory) = (extent, &self.process.memory);
        for row in 0..rows * layers {
            let (from, to, width, gpu) =
                (from.row(row, rows), to.row(row, rows), width as usize, self.machine.memory());
            match is_pageable {
                [true, true] => memory.write(to, &memory.read(from, width)?)?,
                [true, false] => {
                    memory.read_into(from, gpu.get_mut(to, width).ok_or(Error::InvalidValue)?)?
                }
                [false, true] => {
                    memory.write(to, gpu.get(from, width).ok_or(Error::InvalidValue)?)?
                }
                [false, false] => gpu.copy(to, from, width),
            }
        }
        if !is_pageable[1] {
            self.machine.note_write(self.number, to, extent);
        }
        Ok(())
    }
}

fn engine_copy(transfer: Transfer, sides: [Side; 2]) -> Option<Copy> {
    let direction = match sides {
        [Side::Pageable, _] | [_, Side::Pageable] | [Side::Pinned, Side::Pinned] => return None,
        [Side::Pinned, _] => Direction::HostToDevice,
        [_, Side::Pinned] => Direction::DeviceToHost,
        _ => Direction::DeviceToDevice,
    };
    let name = if transfer.is_set() { "memset" } else { direction.name() };
    Some(Copy {
        name,
        direction,
        extent: transfer.extent,
        ends: Some((transfer.to, transfer.from)),
    })
}
