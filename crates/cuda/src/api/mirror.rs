//! Registered memory. It is the program's own, so the GPU works on a copy, and the two exchange the
//! bytes that have changed wherever CUDA lets either side rely on the other's writes.

use std::ops::Range;

use warpwright_device::Pitched;

use super::allocation::{Block, Kind};
use super::{Call, has_work, require};
use crate::error::{Error, Result};

/// Memory is compared this many bytes at a time, and byte by byte only where it differs.
const CHUNK_BYTES: usize = 4096;

pub struct Mirror {
    pub host: u64,
    pub device: u64,
    /// What both sides held when they last agreed.
    agreed: Vec<u8>,
    /// A kernel may access any of it, at any time.
    is_mapped: bool,
    /// The parts that unfinished copies may access.
    in_flight: Vec<Range<usize>>,
}

impl Mirror {
    fn exposed(&self) -> Vec<Range<usize>> {
        if self.is_mapped {
            std::iter::once(0..self.agreed.len()).collect()
        } else {
            self.in_flight.clone()
        }
    }
}

/// The runs of bytes in which `new` differs from `old`.
fn changes(old: &[u8], new: &[u8]) -> Vec<Range<usize>> {
    let chunks = old
        .chunks(CHUNK_BYTES)
        .zip(new.chunks(CHUNK_BYTES))
        .enumerate()
        .filter(|(_, (old, new))| old != new);
    let mut runs = Vec::<Range<usize>>::new();
    for (chunk, (old, new)) in chunks {
        for at in (0..new.len()).filter(|&at| old[at] != new[at]).map(|at| chunk * CHUNK_BYTES + at)
        {
            match runs.last_mut() {
                Some(run) if run.end == at => run.end += 1,
                _ => runs.push(at..at + 1),
            }
        }
    }
    runs
}

impl Call<'_> {
    pub(super) fn register(&mut self, host: u64, bytes: u64, flags: u32) -> Result {
        let end = host.checked_add(bytes).filter(|_| bytes > 0).ok_or(Error::InvalidValue)?;
        if let Some((_, other)) = self
            .process
            .blocks
            .range(..end)
            .next_back()
            .filter(|(start, it)| **start + it.bytes > host)
        {
            return Err(if other.kind == Kind::Registered {
                Error::HostMemoryAlreadyRegistered
            } else {
                Error::InvalidValue
            });
        }
        let (gpu, memory) = (self.thread.gpu, &self.process.memory);
        require(
            memory.get::<u8>(host).and(memory.get::<u8>(end - 1)).is_ok(),
            Error::InvalidValue,
        )?;
        let mut buffer = self.device_buffer("registered", bytes, gpu)?;
        (buffer.is_on_host, buffer.contexts) = (true, self.all_contexts());
        let agreed =
            bytemuck::try_zeroed_vec(bytes as usize).map_err(|()| Error::MemoryAllocation)?;
        let device = self.add_block(Kind::Mirror, buffer, gpu, flags);
        self.process
            .blocks
            .insert(host, Block { kind: Kind::Registered, bytes, gpu, flags, buffer: device });
        self.process.mirrors.push(Mirror {
            host,
            device,
            agreed,
            is_mapped: false,
            in_flight: Vec::new(),
        });
        Ok(())
    }

    fn mirror_at(&self, device: u64) -> usize {
        self.process
            .mirrors
            .iter()
            .position(|it| it.device == device)
            .expect("a registered block has a mirror")
    }

    /// Readies the mirror at `device` for a copy of `part`, or else for any kernel.
    pub(super) fn expose(&mut self, device: u64, part: Option<Range<usize>>) {
        let index = self.mirror_at(device);
        let mirror = &mut self.process.mirrors[index];
        match part {
            None => mirror.is_mapped = true,
            Some(part) => {
                mirror.in_flight.extend((!mirror.in_flight.contains(&part)).then(|| part.clone()));
                self.update_mirror(index, part);
            }
        }
    }

    /// Takes the host's changes to the mirrors that kernels may access.
    pub(super) fn update_mapped_mirrors(&mut self) {
        for index in 0..self.process.mirrors.len() {
            let bytes = self.process.mirrors[index].agreed.len();
            self.update_mirror(
                index,
                0..if self.process.mirrors[index].is_mapped { bytes } else { 0 },
            );
        }
    }

    /// Takes the host's changes to every part of a mirror that the GPU may access.
    pub(super) fn update_exposed_mirrors(&mut self) {
        for index in 0..self.process.mirrors.len() {
            for part in self.process.mirrors[index].exposed() {
                self.update_mirror(index, part);
            }
        }
    }

    fn update_mirror(&mut self, index: usize, part: Range<usize>) {
        let Mirror { host, device, ref mut agreed, .. } = self.process.mirrors[index];
        // The program may have freed the memory without unregistering it.
        let Ok(new) = self.process.memory.read(host + part.start as u64, part.len()) else {
            return;
        };
        let (runs, start) = (changes(&agreed[part.clone()], &new), device + part.start as u64);
        for run in &runs {
            self.machine.memory().write(start + run.start as u64, &new[run.clone()]);
        }
        agreed[part].copy_from_slice(&new);
        if let Some((first, last)) = runs.first().zip(runs.last()) {
            let rows = Pitched::linear(start + first.start as u64);
            self.machine.note_write(self.number, rows, [(last.end - first.start) as u64, 1, 1]);
        }
    }

    /// Gives the host the GPU's changes.
    pub(super) fn update_host_from_mirrors(&mut self) {
        if self.process.mirrors.is_empty() {
            return;
        }
        let is_idle = !has_work(self.machine, &self.process.contexts);
        for mirror in &mut self.process.mirrors {
            for part in mirror.exposed() {
                let (host, new) = (
                    mirror.host + part.start as u64,
                    &self.machine.memory().bytes(mirror.device)[part.clone()],
                );
                let runs = changes(&mirror.agreed[part.clone()], new);
                let Some(whole) =
                    runs.first().zip(runs.last()).map(|(first, last)| first.start..last.end)
                else {
                    continue;
                };
                // One write for all the runs, with the host's own bytes between them.
                let Ok(mut merged) =
                    self.process.memory.read(host + whole.start as u64, whole.len())
                else {
                    continue;
                };
                for run in runs {
                    merged[run.start - whole.start..run.end - whole.start]
                        .copy_from_slice(&new[run]);
                }
                _ = self.process.memory.write(host + whole.start as u64, &merged);
                mirror.agreed[part].copy_from_slice(new);
            }
            if is_idle {
                mirror.in_flight.clear();
            }
        }
    }
}
