//! Pinned and managed memory, which a program and the GPU reach through the same pointer.
//!
//! The program and this process map the same pages, at an address that is valid for both the host
//! and the GPU. So a pointer needs no translation, wherever it is stored.

use std::collections::BTreeSet;
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsFd;

use memmap2::MmapMut;
use rustix::fs::{MemfdFlags, memfd_create};
use warpwright_isa::address_space::{Bytes, MAX_ALLOCATION_BYTES, REGION_BITS};

use super::allocation::{Block, Kind};
use super::{Call, require};
use crate::error::{Error, Result};
use crate::link::Command;
use crate::{Buffer, Variable};

/// The regions of the GPU's address space in which Linux maps nothing of its own accord.
pub const HOST_REGIONS: Range<u64> = 16..1344;
/// The regions from here on are for managed variables, and none is used twice.
const FIRST_FOR_VARIABLES: u64 = 1024;
/// With this many regions in use, small blocks share arenas, and are not checked one by one.
const MOST_SEPARATE_BLOCKS: usize = 768;
const ARENA_BYTES: u64 = 64 << 20;
const ALIGNMENT: u64 = 256;

#[derive(Default)]
pub struct HostRegions {
    in_use: BTreeSet<u64>,
    /// Regions are taken in turn, so that a stale pointer is not valid again soon.
    last: u64,
    variables: u64,
}

impl HostRegions {
    fn take(&mut self, is_for_variable: bool) -> Result<u64> {
        let mut region = FIRST_FOR_VARIABLES + self.variables;
        if is_for_variable && region < HOST_REGIONS.end {
            self.variables += 1;
        } else {
            let mut in_turn = (self.last + 1..FIRST_FOR_VARIABLES).chain(0..=self.last);
            region = in_turn
                .find(|it| HOST_REGIONS.contains(it) && !self.in_use.contains(it))
                .ok_or(Error::MemoryAllocation)?;
            self.last = region;
        }
        self.in_use.insert(region);
        Ok(region << REGION_BITS)
    }

    /// Returns whether `address` is in one of these regions.
    pub fn give_back(&mut self, address: u64) -> bool {
        self.in_use.remove(&(address >> REGION_BITS))
    }
}

pub struct Arena {
    kind: Kind,
    address: u64,
    used_bytes: u64,
    blocks: usize,
}

#[allow(unsafe_code, reason = "the edge between this process and a C program")]
fn map(bytes: u64) -> std::io::Result<(File, MmapMut)> {
    let file = File::from(memfd_create("warpwright", MemfdFlags::CLOEXEC)?);
    file.set_len(bytes)?;
    // SAFETY: the file has no name, and nothing that holds it changes its length. The program writes
    // these bytes while it is not being simulated. If it races with its own kernel, that kernel reads
    // old or new plain bytes, as on a GPU, and no address in this process is formed from them unchecked.
    let mapping = unsafe { MmapMut::map_mut(&file)? };
    Ok((file, mapping))
}

impl Call<'_> {
    /// A bit for each of the process's contexts.
    pub(super) fn all_contexts(&self) -> u64 {
        self.process.contexts.iter().map(|context| 1 << context).sum()
    }

    fn shared_buffer(
        &mut self,
        kind: Kind,
        bytes: u64,
        variable: Option<Variable>,
    ) -> Result<Buffer> {
        require(bytes <= MAX_ALLOCATION_BYTES, Error::MemoryAllocation)?;
        let (file, mapping) = map(bytes).map_err(|_| Error::MemoryAllocation)?;
        let (link, address) = (
            self.link.ok_or(Error::OperatingSystem)?,
            self.system.host_regions.take(variable.is_some())?,
        );
        if link.ask(Command::Map, &[address, bytes], Some(file.as_fd())) != Ok(address) {
            self.system.host_regions.give_back(address);
            return Err(Error::MemoryAllocation);
        }
        let name = if kind == Kind::Pinned { "pinned" } else { "managed" };
        Ok(Buffer {
            name: variable.as_ref().map_or(name, |it| &it.name).into(),
            context: self.context(),
            address: Some(address),
            bytes: Bytes::Shared(mapping),
            contexts: self.all_contexts(),
            is_on_host: kind == Kind::Pinned,
            variable,
        })
    }

    pub(super) fn allocate_shared(
        &mut self,
        kind: Kind,
        bytes: u64,
        flags: u32,
        variable: Option<Variable>,
    ) -> Result<u64> {
        let gpu = self.thread.gpu;
        if self.system.host_regions.in_use.len() < MOST_SEPARATE_BLOCKS
            || bytes > ARENA_BYTES / 4
            || variable.is_some()
        {
            let buffer = self.shared_buffer(kind, bytes, variable)?;
            return Ok(self.add_block(kind, buffer, gpu, flags));
        }
        let has_room = |it: &Arena| it.kind == kind && it.used_bytes + bytes <= ARENA_BYTES;
        if !self.process.arenas.iter().any(has_room) {
            let buffer = self.shared_buffer(kind, ARENA_BYTES, None)?;
            let address = self.machine.allocate(self.number, buffer);
            self.process.arenas.push(Arena { kind, address, used_bytes: 0, blocks: 0 });
        }
        let arena = self.process.arenas.iter_mut().find(|it| has_room(it)).expect("one has room");
        let address = arena.address + arena.used_bytes;
        (arena.used_bytes, arena.blocks) =
            (arena.used_bytes + bytes.next_multiple_of(ALIGNMENT), arena.blocks + 1);
        self.process
            .blocks
            .insert(address, Block { kind, bytes, gpu, flags, buffer: arena.address });
        Ok(address)
    }

    pub(super) fn release_shared(&mut self, Block { buffer, mut bytes, .. }: Block) {
        if let Some(index) = self.process.arenas.iter().position(|it| it.address == buffer) {
            self.process.arenas[index].blocks -= 1;
            if self.process.arenas[index].blocks > 0 {
                return;
            }
            self.process.arenas.remove(index);
            bytes = ARENA_BYTES;
        }
        _ = self.ask(Command::Unmap, &[buffer, bytes]);
        self.free_buffer(buffer);
    }
}
