//! The value change dump of IEEE 1364, with GTKWave's extension for text.

use std::io::{self, Write};

use vcd::{IdCode, ReferenceIndex, SimulationCommand, TimescaleUnit, VarType, Writer};

use super::sink::{Declaration, Item, Sample, Sink, digits, hierarchy};

/// Writes VCD.
pub struct Vcd<W: Write> {
    out: Writer<W>,
    /// By variable: its code, and whether it is one bit.
    codes: Vec<(String, bool)>,
    timestamps: u64,
    line: Vec<u8>,
}

impl<W: Write> Vcd<W> {
    /// `out` should be buffered.
    pub fn new(out: W) -> Self {
        Self { out: Writer::new(out), codes: Vec::new(), timestamps: 0, line: Vec::new() }
    }
}

impl<W: Write> Sink for Vcd<W> {
    fn declare(&mut self, variables: &[Declaration]) -> io::Result<()> {
        let code = |variable: usize| IdCode::from(variable as u64);
        let codes = variables.iter().enumerate();
        self.codes = codes.map(|(at, it)| (code(at).to_string(), it.width == Some(1))).collect();
        self.out.version("Warpwright")?;
        self.out.timescale(1, TimescaleUnit::PS)?;
        for item in hierarchy(variables) {
            match item {
                Item::Scope(name) => self.out.add_module(name)?,
                Item::EndOfScope => self.out.upscope()?,
                Item::Variable(number, name) => {
                    let width = variables[number].width;
                    let range = width
                        .filter(|&it| it > 1)
                        .map(|it| ReferenceIndex::Range(it as i32 - 1, 0));
                    let kind = if width.is_some() { VarType::Wire } else { VarType::String };
                    self.out.var_def(kind, width.unwrap_or(1) as u32, code(number), name, range)?;
                }
            }
        }
        self.out.enddefinitions()
    }

    fn advance(&mut self, picoseconds: u64) -> io::Result<()> {
        self.timestamps += 1;
        if self.timestamps == 2 {
            self.out.end()?;
        }
        self.out.timestamp(picoseconds)?;
        if self.timestamps == 1 { self.out.begin(SimulationCommand::Dumpvars) } else { Ok(()) }
    }

    // Values are formatted here because the `vcd` crate's `change_vector` writes a bit at a time.
    fn change(&mut self, variable: usize, sample: Sample) -> io::Result<()> {
        let ((code, is_scalar), line) = (&self.codes[variable], &mut self.line);
        line.clear();
        match sample {
            Sample::Bits(words) if *is_scalar => line.extend(digits(words, 1)),
            Sample::Unknown if *is_scalar => line.push(b'x'),
            Sample::Unknown => line.extend(b"bx "),
            Sample::Bits(words) => {
                let top = words.iter().rposition(|&word| word != 0).unwrap_or(0);
                line.push(b'b');
                line.extend(digits(words, 64 * top + (words[top] | 1).ilog2() as usize + 1));
                line.push(b' ');
            }
            Sample::Text(text) => push_text(line, text),
        }
        line.extend(code.as_bytes());
        line.push(b'\n');
        self.out.writer().write_all(line)
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.out.flush()
    }
}

/// A value ends at a space, so text has the octal escapes that GTKWave reads.
fn push_text(line: &mut Vec<u8>, text: &str) {
    line.push(b's');
    for byte in text.bytes() {
        match byte {
            b'!'..=b'~' if byte != b'\\' => line.push(byte),
            _ => {
                line.extend([b'\\', b'0' + (byte >> 6), b'0' + (byte >> 3 & 7), b'0' + (byte & 7)])
            }
        }
    }
    line.push(b' ');
}
