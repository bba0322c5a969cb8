//! Finds what programs have written to the memory that they share with the GPU.

use std::collections::BTreeMap;
use std::ops::Range;

use warpwright_isa::address_space::GlobalMemory;

/// Changes that are closer than this become one write.
const CHUNK_BYTES: usize = 256;
/// With more writes than this to one buffer, a single one covers them all.
const MOST_WRITES: usize = 64;

/// By index: each shared buffer's address, and what a replay would have in it by now.
#[derive(Default)]
pub struct SharedWrites(BTreeMap<usize, (u64, Vec<u8>)>);

impl SharedWrites {
    /// Takes a buffer's present contents as known.
    pub fn watch(&mut self, buffer: usize, address: u64, memory: &GlobalMemory) {
        self.0.insert(buffer, (address, memory.bytes(address).to_vec()));
    }

    pub fn is_watched(&self, buffer: usize) -> bool {
        self.0.contains_key(&buffer)
    }

    pub fn forget(&mut self, buffer: usize) {
        self.0.remove(&buffer);
    }

    /// Takes what the GPU has written as known.
    pub fn catch_up(&mut self, memory: &GlobalMemory) {
        for (address, known) in self.0.values_mut() {
            known.copy_from_slice(memory.bytes(*address));
        }
    }

    /// The parts of each buffer that have changed, which are then known.
    pub fn take(&mut self, memory: &GlobalMemory) -> Vec<(usize, Range<usize>)> {
        let mut writes = Vec::new();
        for (&buffer, (address, known)) in &mut self.0 {
            let (now, mut parts) = (memory.bytes(*address), Vec::<Range<usize>>::new());
            let chunks = known.chunks(CHUNK_BYTES).zip(now.chunks(CHUNK_BYTES)).enumerate();
            for (index, (old, new)) in chunks.filter(|(_, (old, new))| old != new) {
                let mut differing = (0..new.len())
                    .filter(|&at| old[at] != new[at])
                    .map(|at| index * CHUNK_BYTES + at);
                let first = differing.next().expect("the chunks differ");
                let (end, is_full) =
                    (differing.next_back().unwrap_or(first) + 1, parts.len() == MOST_WRITES);
                match parts.last_mut() {
                    Some(part) if is_full || first - part.end < CHUNK_BYTES => part.end = end,
                    _ => parts.push(first..end),
                }
            }
            for part in parts {
                known[part.clone()].copy_from_slice(&now[part.clone()]);
                writes.push((buffer, part));
            }
        }
        writes
    }
}
