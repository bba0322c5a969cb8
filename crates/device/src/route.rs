//! The bytes that a copy moves: rows in layers, as `cudaMemcpy3D` has them.

use std::ops::Range;
use std::sync::Arc;

use warpwright_isa::address_space::GlobalMemory;

/// Where the rows of one end of a copy are.
#[derive(Clone, Copy, Debug)]
pub struct Pitched {
    pub address: u64,
    /// The bytes from one row to the next, and from one layer to the next.
    pub pitches: [u64; 2],
}

impl Pitched {
    pub fn linear(address: u64) -> Self {
        Self { address, pitches: [0; 2] }
    }

    /// The address of row number `row`, if each layer has `rows`.
    pub fn row(self, row: u64, rows: u64) -> u64 {
        self.address + row % rows * self.pitches[0] + row / rows * self.pitches[1]
    }

    /// The bytes from the start of the first row of `extent` to the end of the last. It saturates.
    pub fn span(self, [width, rows, layers]: [u64; 3]) -> u64 {
        let steps = [rows, layers].into_iter().zip(self.pitches);
        steps
            .map(|(count, pitch)| count.saturating_sub(1).saturating_mul(pitch))
            .fold(width, u64::saturating_add)
    }
}

#[derive(Clone, Debug)]
pub enum Origin {
    Memory(Pitched),
    /// Each row is filled with repeats of these bytes.
    Pattern(Arc<[u8]>),
}

#[derive(Clone, Debug)]
pub struct Route {
    pub to: Pitched,
    pub from: Origin,
    /// The bytes of a row, the rows of a layer, and the layers.
    pub extent: [u64; 3],
}

impl Route {
    pub fn bytes(&self) -> u64 {
        self.extent.iter().product()
    }

    /// Moves a range of the bytes, which are counted row after row.
    pub fn transfer(&self, Range { mut start, end }: Range<u64>, memory: &mut GlobalMemory) {
        let [width, rows, _] = self.extent;
        while start < end {
            let (row, column) = (start / width, start % width);
            let (to, bytes) = (self.to.row(row, rows) + column, (width - column).min(end - start));
            match (&self.from, memory.get_mut(to, bytes as usize)) {
                (Origin::Pattern(pattern), Some(target)) if pattern.len() == 1 => {
                    target.fill(pattern[0])
                }
                (Origin::Pattern(pattern), Some(target)) => {
                    let repeats = pattern.iter().cycle().skip(column as usize % pattern.len());
                    for (byte, &value) in target.iter_mut().zip(repeats) {
                        *byte = value;
                    }
                }
                (Origin::Pattern(_), None) => _ = memory.first_missing.get_or_insert(to),
                (Origin::Memory(from), _) => {
                    memory.copy(to, from.row(row, rows) + column, bytes as usize)
                }
            }
            start += bytes;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_in_pieces_fills_its_rows_and_nothing_between_them() {
        for cut in 0..=12 {
            let mut memory = GlobalMemory::default();
            let (from, to) =
                (memory.allocate("from", (1..=12).collect()), memory.allocate("to", vec![0; 18]));
            let to = Pitched { address: to, pitches: [4, 10] };
            let from = Origin::Memory(Pitched { address: from, pitches: [3, 6] });
            let cases = [
                (from, [1, 2, 3, 0, 4, 5, 6, 0, 0, 0, 7, 8, 9, 0, 10, 11, 12, 0]),
                (
                    Origin::Pattern([8, 9].into()),
                    [8, 9, 8, 0, 8, 9, 8, 0, 0, 0, 8, 9, 8, 0, 8, 9, 8, 0],
                ),
            ];
            for (from, expected) in cases {
                let route = Route { to, from, extent: [3, 2, 2] };
                route.transfer(0..cut, &mut memory);
                route.transfer(cut..12, &mut memory);
                assert_eq!(memory.bytes(to.address), expected);
            }
        }
    }
}
