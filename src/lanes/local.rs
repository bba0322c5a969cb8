//! Each thread's local memory, which is also its stack of call frames.

use std::ops::Range;

use super::execute::Fault;
use super::registers::{LANES, Lanes, Registers, lanes_of};
use crate::ptx::MAX_LOCAL_BYTES;
use crate::ptx::op::{Call, Passed, Register};

/// What a call costs besides its frame, so that endless recursion always meets the limit.
const LINK_BYTES: u32 = 16;
const SAVED_REGISTER_BYTES: u32 = 8;

#[derive(Clone, Default, PartialEq)]
pub struct Stacks {
    /// Empty until a lane uses local memory or calls.
    threads: Vec<Stack>,
    kernel_bytes: u32,
    used: bool,
}

#[derive(Clone, Default, PartialEq)]
struct Stack {
    /// Grows as it is touched, so a large array that is little used costs little.
    bytes: Vec<u8>,
    calls: Vec<Activation>,
    saved: Vec<[u32; 3]>,
}

#[derive(Clone)]
struct Activation {
    frame: Range<u32>,
    result: Passed,
    saved: Range<Register>,
    returns_to: u32,
}

/// What a call returns and saves follows from where it was made.
impl PartialEq for Activation {
    fn eq(&self, other: &Self) -> bool {
        self.frame == other.frame && self.returns_to == other.returns_to
    }
}

impl Stack {
    fn frame_start(&self) -> u32 {
        self.calls.last().map_or(0, |call| call.frame.start)
    }

    fn touch(&mut self, end: usize) -> &mut [u8] {
        if end > self.bytes.len() {
            self.bytes.resize(end, 0);
        }
        &mut self.bytes
    }

    fn copy(&mut self, from: u32, to: u32, bytes: u32) {
        let (from, to, bytes) = (from as usize, to as usize, bytes as usize);
        self.touch(from.max(to) + bytes).copy_within(from..from + bytes, to);
    }
}

impl Stacks {
    pub fn reset(&mut self, kernel_bytes: u32) {
        self.kernel_bytes = kernel_bytes;
        if std::mem::take(&mut self.used) {
            for Stack { bytes, calls, saved } in &mut self.threads {
                bytes.clear();
                calls.clear();
                saved.clear();
            }
        }
    }

    fn stack(&mut self, lane: usize) -> &mut Stack {
        if !std::mem::replace(&mut self.used, true) {
            self.threads.resize_with(LANES, Stack::default);
        }
        &mut self.threads[lane]
    }

    pub fn frame_starts(&self) -> Lanes<u32> {
        std::array::from_fn(|lane| self.threads.get(lane).map_or(0, Stack::frame_start))
    }

    pub fn return_addresses(&self) -> Lanes<u32> {
        std::array::from_fn(|lane| {
            self.threads.get(lane).and_then(|it| it.calls.last()).map_or(0, |it| it.returns_to)
        })
    }

    /// Where the lane's innermost frame ends.
    pub fn size(&self, lane: usize) -> u32 {
        let call = self.threads.get(lane).and_then(|stack| stack.calls.last());
        call.map_or(self.kernel_bytes, |call| call.frame.end)
    }

    /// The lane's memory, up to `end` at least.
    pub fn bytes(&mut self, lane: usize, end: usize) -> &mut [u8] {
        self.stack(lane).touch(end)
    }

    pub fn enter(&mut self, call: &Call, registers: &Registers, lanes: u32) -> Result<(), Fault> {
        let overhead = LINK_BYTES + SAVED_REGISTER_BYTES * call.saved.len() as u32;
        for lane in lanes_of(lanes) {
            let start = (self.size(lane) + overhead).next_multiple_of(call.frame.align.max(16));
            let frame = start..start + call.frame.bytes;
            if frame.end > MAX_LOCAL_BYTES {
                let cause = format!("calls need more than {MAX_LOCAL_BYTES} bytes of local memory");
                return Err(Fault { lane, cause });
            }
            let stack = self.stack(lane);
            let outer = stack.frame_start();
            for argument in &call.arguments {
                stack.copy(outer + argument.caller, start + argument.callee, argument.bytes);
            }
            stack.saved.extend(call.saved.clone().map(|register| registers.cell(register, lane)));
            stack.calls.push(Activation {
                frame,
                result: call.result,
                saved: call.saved.clone(),
                returns_to: call.returns_to,
            });
        }
        Ok(())
    }

    pub fn leave(&mut self, registers: &mut Registers, lanes: u32) -> Result<(), Fault> {
        for lane in lanes_of(lanes) {
            let stack = self.stack(lane);
            let Some(Activation { frame, result, saved, .. }) = stack.calls.pop() else {
                return Err(Fault { lane, cause: "a return without a call".into() });
            };
            let outer = stack.frame_start();
            stack.copy(frame.start + result.callee, outer + result.caller, result.bytes);
            let cells = stack.saved.drain(stack.saved.len() - saved.len()..);
            saved.zip(cells).for_each(|(register, cell)| registers.set_cell(register, lane, cell));
        }
        Ok(())
    }
}
