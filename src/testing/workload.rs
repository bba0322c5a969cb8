//! A random workload, which fits any chip and shrinks field by field.

use std::fmt::Write;

use arbitrary::Unstructured;
use quickcheck::{Arbitrary, Gen};
use warpwright_chip::Chip;
use warpwright_chip::occupancy::Occupancy;

pub const PTX_FILE: &str = "kernel.ptx";
pub const PTX: &str = include_str!("kernel.ptx");

const STREAMS: u8 = 4;
const EVENTS: u8 = 3;
/// More than any command reads of its random bytes.
const COMMAND_BYTES: usize = 16;
const MAX_COMMANDS: usize = 24;
const REGISTERS: u32 = 16;

/// The calls of one host thread to four streams, of which the last two have a higher priority.
#[derive(Clone, Debug, PartialEq, Eq, arbitrary::Arbitrary)]
pub struct RandomWorkload {
    /// Command number `i` is the op number `i` of the report.
    pub commands: Vec<Command>,
}

/// One call. A number that is out of range wraps around.
#[derive(Clone, Copy, Debug, PartialEq, Eq, arbitrary::Arbitrary)]
pub struct Command {
    /// From 0 to 3, for the streams `s0` to `s3`.
    pub stream: u8,
    /// What is asked of the stream.
    pub action: Action,
}

/// What a [`Command`] asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, arbitrary::Arbitrary)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Action {
    /// One to 16 blocks of one to 256 threads, or of as many as fit. Zero stands for one.
    Launch { blocks: u8, threads: u8, kernel: Kernel },
    /// A copy of this many words and one more, to or from the device.
    Copy { words: u8, to_device: bool },
    /// Records one of three events.
    Record { event: u8 },
    /// Waits for one of them.
    Wait { event: u8 },
    /// The host waits for the stream.
    Synchronize,
}

/// What each block of a launch does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, arbitrary::Arbitrary)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Kernel {
    /// It stays resident for ten times this many nanoseconds.
    Timed { tens_of_ns: u8 },
    /// Its threads loop up to 8 times, and up to 7 more in the lanes that `diverges` selects. Each turn may
    /// load and store, and a barrier may follow the loop.
    Loop { trips: u8, diverges: u8, loads: bool, synchronizes: bool },
}

/// Each smaller value of one of `fields`, put together by `make`.
fn smaller<T: Arbitrary, U>(fields: T, make: impl Fn(T) -> U) -> Vec<U> {
    fields.shrink().map(make).collect()
}

impl Kernel {
    fn smaller(self) -> Vec<Self> {
        match self {
            Self::Timed { tens_of_ns } => {
                smaller(tens_of_ns, |tens_of_ns| Self::Timed { tens_of_ns })
            }
            Self::Loop { trips, diverges, loads, synchronizes } => {
                let make = |(trips, diverges, loads, synchronizes)| Self::Loop {
                    trips,
                    diverges,
                    loads,
                    synchronizes,
                };
                smaller((trips % 8, diverges % 8, loads, synchronizes), make)
            }
        }
    }
}

impl Action {
    fn smaller(self) -> Vec<Self> {
        match self {
            Self::Launch { blocks, threads, kernel } => {
                let shapes = smaller((blocks % 16, threads), |(blocks, threads)| Self::Launch {
                    blocks,
                    threads,
                    kernel,
                });
                let kernels = kernel.smaller().into_iter().map(|kernel| Self::Launch {
                    blocks,
                    threads,
                    kernel,
                });
                shapes.into_iter().chain(kernels).collect()
            }
            Self::Copy { words, to_device } => {
                smaller(words, |words| Self::Copy { words, to_device })
            }
            Self::Record { event } => smaller(event % EVENTS, |event| Self::Record { event }),
            Self::Wait { event } => smaller(event % EVENTS, |event| Self::Wait { event }),
            Self::Synchronize => Vec::new(),
        }
    }
}

impl Arbitrary for Command {
    fn arbitrary(random: &mut Gen) -> Self {
        let bytes = <[u8; COMMAND_BYTES]>::arbitrary(random);
        let mut bytes = Unstructured::new(&bytes);
        let (stream, is_launch): (u8, bool) = bytes.arbitrary().expect("any bytes will do");
        // Launches are what a scheduler works on, so more than half of the commands are.
        let action = match is_launch {
            true => bytes.arbitrary().map(|(blocks, threads, kernel)| Action::Launch {
                blocks,
                threads,
                kernel,
            }),
            false => bytes.arbitrary(),
        };
        Self { stream: stream % STREAMS, action: action.expect("any bytes will do") }
    }

    fn shrink(&self) -> Box<dyn Iterator<Item = Self>> {
        let Self { stream, action } = *self;
        let actions = action.smaller().into_iter().map(move |action| Self { stream, action });
        Box::new(actions.chain(smaller(stream % STREAMS, |stream| Self { stream, action })))
    }
}

impl Arbitrary for RandomWorkload {
    fn arbitrary(random: &mut Gen) -> Self {
        let count = 1 + usize::from(u8::arbitrary(random)) % random.size().clamp(1, MAX_COMMANDS);
        Self { commands: (0..count).map(|_| Command::arbitrary(random)).collect() }
    }

    fn shrink(&self) -> Box<dyn Iterator<Item = Self>> {
        Box::new(self.commands.shrink().map(|commands| Self { commands }))
    }
}

impl RandomWorkload {
    pub(super) fn to_toml(&self, chip: &Chip) -> String {
        let mut text =
            format!("ptx = [\"{PTX_FILE}\"]\nbuffers.cells = {{ type = \"u32\", len = 256 }}\n");
        for stream in 0..STREAMS {
            _ = writeln!(text, "streams.s{stream} = {{ priority = {} }}", -i32::from(stream / 2));
        }
        text += "commands = [\n";
        for Command { stream, action } in &self.commands {
            let stream = format!("\"s{}\"", stream % STREAMS);
            let keys = match *action {
                Action::Launch { blocks, threads, kernel } => {
                    let fits =
                        |&it: &u32| Occupancy::of(chip, it, REGISTERS, 0).never_fits.is_none();
                    let block = (1..=u32::from(threads) + 1).rfind(fits).unwrap_or(1);
                    let work = match kernel {
                        Kernel::Timed { tens_of_ns } => format!(
                            "launch = \"timed\", duration = \"{}ns\"",
                            10 * u32::from(tens_of_ns)
                        ),
                        Kernel::Loop { trips, diverges, loads, synchronizes } => {
                            let args =
                                [1 + trips % 8, diverges % 8, loads.into(), synchronizes.into()]
                                    .map(|it| it.to_string());
                            format!("launch = \"work\", args = [\"cells\", {}]", args.join(", "))
                        }
                    };
                    format!(
                        "{work}, grid = {}, block = {block}, registers = {REGISTERS}, stream",
                        1 + blocks % 16
                    )
                }
                Action::Copy { words, to_device } => {
                    format!(
                        "copy = \"{}\", bytes = {}, stream",
                        if to_device { "h2d" } else { "d2h" },
                        4 * (u32::from(words) + 1)
                    )
                }
                Action::Record { event } => format!("record = \"e{}\", stream", event % EVENTS),
                Action::Wait { event } => format!("wait = \"e{}\", stream", event % EVENTS),
                Action::Synchronize => "sync".into(),
            };
            _ = writeln!(text, "    {{ {keys} = {stream} }},");
        }
        text + "]\n"
    }
}
