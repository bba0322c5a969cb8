//! `printf` and `assert`, which the driver supplies.

use super::asynchronous::Errand;
use super::execute::Fault;
use super::global::{context_of, region_start};
use super::memory::Memories;
use super::printf::format;
use super::registers::lanes_of;
use crate::ptx::op::Space;
use crate::ptx::special::Service;

const MAX_TEXT_BYTES: usize = 1 << 16;

/// One thread's view of memory.
pub struct Reader<'m, 'a> {
    memories: &'m mut Memories<'a>,
    lane: usize,
}

impl Reader<'_, '_> {
    /// What there is from a generic address on.
    fn from(&mut self, address: u64) -> Result<&[u8], String> {
        let Memories { warp, block, launch, global } = &mut *self.memories;
        let memory = match global.space_of(address) {
            Space::Shared => Some(&block.shared[..]),
            Space::Parameter => Some(&launch.parameters[..]),
            Space::Local => {
                let size = warp.stacks.size(self.lane) as usize;
                Some(&warp.stacks.bytes(self.lane, size)[..size])
            }
            _ => global
                .nearest(address)
                .filter(|_| context_of(address) == launch.context)
                .map(|it| &it.bytes[..]),
        };
        let rest =
            memory.and_then(|it| it.get(address.wrapping_sub(region_start(address)) as usize..));
        rest.ok_or_else(|| format!("an argument at {address:#x} is out of bounds"))
    }

    pub fn number(&mut self, address: u64, bytes: usize) -> Result<u64, String> {
        let found = self
            .from(address)?
            .get(..bytes)
            .ok_or("it has fewer arguments than its format needs")?;
        Ok(found.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    pub fn text(&mut self, address: u64) -> Result<String, String> {
        if address == 0 {
            return Ok("(null)".into());
        }
        let bytes: Vec<u8> = self
            .from(address)?
            .iter()
            .copied()
            .take_while(|&it| it != 0)
            .take(MAX_TEXT_BYTES)
            .collect();
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    fn frame(&self, offset: u32) -> u32 {
        self.memories.warp.stacks.frame_starts()[self.lane] + offset
    }

    fn parameter(&mut self, offset: u32, bytes: usize) -> Result<u64, String> {
        self.number(super::window(Space::Local) + u64::from(self.frame(offset)), bytes)
    }

    fn text_at(&mut self, offset: u32) -> Result<String, String> {
        self.parameter(offset, 8).and_then(|address| self.text(address))
    }

    fn serve(&mut self, service: &Service) -> Result<(), String> {
        match *service {
            Service::Print { format: text, arguments, result } => {
                let (text, arguments) = (self.text_at(text)?, self.parameter(arguments, 8)?);
                let (printed, count) = format(&text, arguments, self)
                    .map_err(|cause| format!("`printf` fails: {cause}"))?;
                self.memories.block.errands.push(Errand::Print(printed));
                if let Some(at) = result.map(|it| self.frame(it) as usize) {
                    self.memories.warp.stacks.bytes(self.lane, at + 4)[at..][..4]
                        .copy_from_slice(&count.to_le_bytes());
                }
                Ok(())
            }
            Service::AssertionFailed { text, file, line, function } => {
                let (text, file, function) =
                    (self.text_at(text)?, self.text_at(file)?, self.text_at(function)?);
                let [text, file, function] =
                    [text, file, function].map(|it| it.replace(char::is_control, " "));
                Err(format!(
                    "the assertion `{text}` fails at {file}:{} in `{function}`",
                    self.parameter(line, 4)?
                ))
            }
        }
    }
}

pub fn call(service: &Service, mut memories: Memories, lanes: u32) -> Result<(), Fault> {
    lanes_of(lanes).try_for_each(|lane| {
        Reader { memories: &mut memories, lane }
            .serve(service)
            .map_err(|cause| Fault { lane, cause })
    })
}
