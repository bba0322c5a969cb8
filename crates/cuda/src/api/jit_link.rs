//! The driver API's linker. What it gives for a cubin is the PTX of its inputs, as one file.

use warpwright_io::{Source, terminal};
use warpwright_ptx::merge;

use super::Call;
use crate::error::{Error, Result};
use crate::image;

pub fn call(call: &mut Call, name: &str) -> Option<Result> {
    let [a, b, c, d, ..] = call.thread.words;
    Some(match name {
        "LinkCreate" => {
            let handle = call.process.new_handle();
            call.process.linkers.insert(handle, Vec::new());
            call.process.memory.put(d, handle)
        }
        "LinkAddData" => {
            call.process.memory.read(c, d as usize).and_then(|it| call.add_input(a, it))
        }
        "LinkAddFile" => call.file(c).and_then(|it| call.add_input(a, it)),
        "LinkComplete" => call.complete_link(a, [b, c]),
        "LinkDestroy" => {
            call.process.linkers.remove(&a).map(drop).ok_or(Error::InvalidResourceHandle)
        }
        _ => return None,
    })
}

impl Call<'_> {
    fn linker(&mut self, handle: u64) -> Result<&mut Vec<String>> {
        self.process.linkers.get_mut(&handle).ok_or(Error::InvalidResourceHandle)
    }

    fn add_input(&mut self, handle: u64, input: Vec<u8>) -> Result {
        let code =
            image::read(&[input], self.chip().compute_capability).map_err(|it| match it {
                image::Refusal::Damaged(_) => Error::InvalidKernelImage,
                image::Refusal::NoPtx(_) => Error::NoKernelImageForDevice,
            })?;
        self.linker(handle).map(|inputs| inputs.extend(code.ptx))
    }

    fn complete_link(&mut self, handle: u64, [result, size]: [u64; 2]) -> Result {
        let inputs =
            Vec::from_iter(self.linker(handle)?.iter().map(|it| Source::new("input.ptx", it)));
        let text = merge(&inputs).map_err(|error| {
            terminal::note(error.in_brief());
            Error::InvalidPtx
        })?;
        let (address, memory) = (self.string(&text)?, &self.process.memory);
        memory.put(result, address).and(memory.put_if_wanted(size, text.len() + 1))
    }
}
