//! A waveform's files: the VCD or FST, its GTKWave save file, and the filter that colours its rows.

use std::io::Write;
use std::path::{Path, PathBuf};

use warpwright_hdl::wave::{Fst, SaveFile, Sink, Vcd};
use warpwright_io::InputError;
use warpwright_io::output::{Output, defer_error};

use super::warp_notes::colour_filter;

/// The path of a VCD or, if it ends in `.fst`, of an FST.
#[derive(Clone)]
pub struct WaveFiles(pub PathBuf);

impl WaveFiles {
    fn is_fst(&self) -> bool {
        self.0.extension().is_some_and(|it| it == "fst")
    }

    /// `None` if the waveform goes to a device such as `/dev/stdout`, or a shell's `/dev/fd/63`.
    fn beside(&self, extension: &str) -> Option<PathBuf> {
        let is_device = self.0.starts_with("/dev") && self.0.extension().is_none();
        (!is_device).then(|| self.0.with_extension(extension))
    }

    /// Each file that may be written, after the extension of its format.
    pub fn paths(&self) -> [(&'static str, Option<PathBuf>); 3] {
        let format = if self.is_fst() { "fst" } else { "vcd" };
        [
            ("gtkw", self.beside("gtkw")),
            ("filter", self.beside("filter")),
            (format, Some(self.0.clone())),
        ]
    }

    /// The names by which the save file refers to the waveform and to the filter.
    pub fn names(&self) -> [String; 2] {
        let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into();
        [name(&self.0), name(&self.0.with_extension("filter"))]
    }

    pub fn create(&self) -> Result<(Output, Box<dyn Sink>), InputError> {
        let (output, file) = Output::create(&self.0)?;
        let sink: Box<dyn Sink> = match self.is_fst() {
            true => Box::new(output.check(Fst::new(file))?),
            false => Box::new(Vcd::new(file)),
        };
        Ok((output, sink))
    }

    /// Writes the save file, and the filter if that `has_warps`. Returns what to tell the user.
    pub fn write_save_file(&self, save: &SaveFile, has_warps: bool) -> Option<String> {
        if let Some(path) = self.beside("filter").filter(|_| has_warps) {
            defer_error(Output::write(&path, |file| file.write_all(colour_filter().as_bytes())));
        }
        let path = self.beside("gtkw")?;
        defer_error(Output::write(&path, |file| write!(file, "{save}")))?;
        Some(format!("waveform: open {} in GTKWave", path.display()))
    }
}
