//! The Cranelift engine: one native function for each island, called on each instance's block.

mod emit;
mod odds;
mod regions;
mod schedule;
mod words;

use std::sync::Mutex;

use cranelift_codegen::ir::{AbiParam, types};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};

use crate::flat::Program;

type StepFn = unsafe extern "C" fn(block: *mut u64, now: u64) -> u64;

pub struct Compiled {
    step: StepFn,
    /// The step touches no word of a block at or past this one.
    words: usize,
    /// Owns the code. The mutex is only there to share it among threads.
    module: Mutex<Option<JITModule>>,
}

#[allow(unsafe_code, reason = "the edge between Rust and generated code")]
impl Compiled {
    pub fn new(program: &Program) -> Self {
        let verify = if cfg!(debug_assertions) { "true" } else { "false" };
        let flags = [("opt_level", "speed"), ("enable_verifier", verify)];
        let builder = JITBuilder::with_flags(&flags, default_libcall_names());
        let mut module = JITModule::new(builder.expect("the flags are valid"));
        let mut context = module.make_context();
        let signature = &mut context.func.signature;
        signature.params = vec![AbiParam::new(types::I64); 2];
        signature.returns = vec![AbiParam::new(types::I64)];
        let id = module.declare_anonymous_function(signature).expect("the module is empty");

        let mut scratch = FunctionBuilderContext::new();
        let mut function = FunctionBuilder::new(&mut context.func, &mut scratch);
        emit::step(program, &schedule::Schedule::of(program), &mut function);
        function.finalize(module.target_config());
        module.define_function(id, &mut context).expect("the generated code is valid");
        module.finalize_definitions().expect("the system allows executable memory");

        // SAFETY: the function has this signature and the host's calling convention.
        let step =
            unsafe { std::mem::transmute::<*const u8, StepFn>(module.get_finalized_function(id)) };
        let words = program.cells.iter().map(|cell| cell.offset + cell.words()).max().unwrap_or(0);
        Self { step, words, module: Mutex::new(Some(module)) }
    }

    /// Steps one island, and returns its effects.
    #[inline]
    pub fn step(&self, block: &mut [u64], now: u64) -> u64 {
        let block = &mut block[..self.words];
        // SAFETY: the code lives as long as `self`. It touches only the program's cells, which lie
        // within `block`, and it checks or masks every memory address against its cell's depth.
        unsafe { (self.step)(block.as_mut_ptr(), now) }
    }
}

#[allow(unsafe_code, reason = "Cranelift leaks its code unless told to free it")]
impl Drop for Compiled {
    fn drop(&mut self) {
        if let Ok(Some(module)) = self.module.get_mut().map(Option::take) {
            // SAFETY: the only pointer into the code is `self.step`, which goes with `self`.
            unsafe { module.free_memory() }
        }
    }
}
