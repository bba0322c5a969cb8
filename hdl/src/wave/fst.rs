//! GTKWave's compressed format.

use std::io::{self, Seek, Write};

use wavefst::{FstWriter, GeomEntry, Header, ScopeType, SignalValue, VarDir, VarType};

use super::sink::{CLOCK, Declaration, Item, Sample, Sink, digits, hierarchy};
use crate::sim::Direction;

const PICOSECONDS: i8 = -12;

/// Writes FST.
pub struct Fst<W: Write + Seek> {
    out: FstWriter<W>,
    /// By variable: its handle and its width.
    handles: Vec<(u32, usize)>,
    now: u64,
    digits: String,
}

impl<W: Write + Seek> Fst<W> {
    /// `out` must be at its start.
    pub fn new(out: W) -> io::Result<Self> {
        let out = FstWriter::builder(out).timescale_exponent(PICOSECONDS).build().map_err(to_io)?;
        Ok(Self { out, handles: Vec::new(), now: 0, digits: String::new() })
    }
}

fn to_io(error: wavefst::Error) -> io::Error {
    match error {
        wavefst::Error::Io(cause) => cause,
        other => io::Error::other(other),
    }
}

impl<W: Write + Seek> Sink for Fst<W> {
    fn declare(&mut self, variables: &[Declaration]) -> io::Result<()> {
        self.handles = vec![(0, 0); variables.len()];
        for item in hierarchy(variables) {
            match item {
                Item::Scope(name) => {
                    self.out.begin_scope(ScopeType::VcdModule, name, None).map(drop)
                }
                Item::EndOfScope => self.out.end_scope(),
                Item::Variable(number, name) => {
                    let Declaration { width, direction, .. } = variables[number];
                    let direction = match direction {
                        Some(Direction::Input) => VarDir::Input,
                        Some(Direction::Output) => VarDir::Output,
                        None => VarDir::Implicit,
                    };
                    let (kind, geometry) = match width {
                        Some(width) => (VarType::VcdWire, GeomEntry::Fixed(width as u32)),
                        None => (VarType::GenString, GeomEntry::Variable),
                    };
                    let name = match width {
                        Some(width @ 2..) => format!("{name} [{}:0]", width - 1),
                        _ => name.into(),
                    };
                    let added = self.out.add_variable(kind, direction, name, geometry);
                    added.map(|handle| self.handles[number] = (handle, width.unwrap_or(0)))
                }
            }
            .map_err(to_io)?;
        }
        self.out
            .write_header(Header { version: "Warpwright".into(), ..Header::default() })
            .map_err(to_io)
    }

    fn advance(&mut self, picoseconds: u64) -> io::Result<()> {
        self.now = picoseconds;
        Ok(())
    }

    fn change(&mut self, variable: usize, sample: Sample) -> io::Result<()> {
        let (handle, width) = self.handles[variable];
        self.digits.clear();
        match sample {
            Sample::Bits(words) => self.digits.extend(digits(words, width).map(char::from)),
            Sample::Unknown => self.digits.extend(std::iter::repeat_n('x', width)),
            Sample::Text(_) => {}
        }
        let value = match (sample, self.digits.as_bytes()) {
            (Sample::Text(text), _) => SignalValue::Bytes(text.as_bytes().into()),
            (_, &[digit]) => SignalValue::Bit(digit.into()),
            _ => SignalValue::Vector(self.digits.as_str().into()),
        };
        self.out.emit_change(self.now, handle, value).map_err(to_io)
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        // An FST ends with its last change, and the last cycle would have no width.
        self.change(CLOCK, Sample::Unknown)?;
        self.out.finish().map_err(to_io)?.flush()
    }
}
