//! Waveforms: VCD and FST files, GTKWave save files, and text for tests.

mod capture;
mod divergence;
mod fst;
mod names;
mod save_file;
mod sink;
pub(crate) mod text;
mod vcd;
mod waveform;

pub use capture::Capture;
pub use divergence::{Divergence, Lockstep};
pub use fst::Fst;
pub use save_file::SaveFile;
pub use sink::{Declaration, Note, Sample, Sink};
pub use vcd::Vcd;
pub use waveform::{NoteValue, Waveform, Window, Written};

/// Longer vectors of bits are shown in hexadecimal.
const MAX_BINARY_WIDTH: usize = 8;
