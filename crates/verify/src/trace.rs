//! What a unit did in one case, for a user's property to read.

use warpwright_hdl::Bench;

/// The signals of a unit in each cycle of a case. Where the stimulus holds its inputs for many cycles, as
/// for a timer, those count as one.
pub struct Trace<'a> {
    pub(crate) bench: &'a Bench,
    pub(crate) cycles: &'a [u64],
}

impl Trace<'_> {
    /// The values of a signal, by its path from the unit.
    ///
    /// # Panics
    /// If there is no such signal, or it has more than 64 bits.
    #[track_caller]
    pub fn signal(&self, name: &str) -> Vec<u64> {
        let values = self.wide_signal(name);
        assert!(values.iter().all(|it| it.len() == 1), "`{name}` needs `wide_signal`");
        values.concat()
    }

    /// As [`Self::signal`], with each value as 64-bit words from the least significant.
    #[track_caller]
    pub fn wide_signal(&self, name: &str) -> Vec<Vec<u64>> {
        self.bench.values(name, self.cycles.iter().copied())
    }
}
