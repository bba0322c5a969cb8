//! A generated function on an island's block: the edge between Rust and Cranelift's code.

use std::sync::Mutex;

use cranelift_codegen::ir::{AbiParam, InstBuilder, Value, types};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};

use crate::flat::Program;

type Entry = unsafe extern "C" fn(block: *mut u64, now: u64) -> u64;

pub struct Native {
    entry: Entry,
    /// It touches no word of a block at or past this one.
    words: usize,
    /// Owns the code. The mutex is only there to share it among threads.
    module: Box<Mutex<Option<JITModule>>>,
}

#[allow(unsafe_code, reason = "the edge between Rust and generated code")]
impl Native {
    /// `body` gets the block and the cycle, touches only `program`'s cells, and gives the result.
    pub fn new(
        program: &Program,
        body: impl FnOnce(&mut FunctionBuilder, [Value; 2]) -> Value,
    ) -> Self {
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
        let first = function.create_block();
        function.append_block_params_for_function_params(first);
        function.switch_to_block(first);
        function.seal_block(first);
        let parameters = function.block_params(first).try_into().expect("it takes two words");
        let result = body(&mut function, parameters);
        function.ins().return_(&[result]);
        function.finalize(module.target_config());
        module.define_function(id, &mut context).expect("the generated code is valid");
        module.finalize_definitions().expect("the system allows executable memory");

        // SAFETY: the function has this signature and the host's calling convention.
        let entry =
            unsafe { std::mem::transmute::<*const u8, Entry>(module.get_finalized_function(id)) };
        let words = program.cells.iter().map(|cell| cell.offset + cell.words()).max().unwrap_or(0);
        Self { entry, words, module: Mutex::new(Some(module)).into() }
    }

    #[inline(always)]
    pub fn call(&self, block: &mut [u64], now: u64) -> u64 {
        let block = &mut block[..self.words];
        // SAFETY: the code lives as long as `self`. It touches only the program's cells, which lie
        // within `block`, and it checks or masks every memory address against its cell's depth.
        unsafe { (self.entry)(block.as_mut_ptr(), now) }
    }
}

#[allow(unsafe_code, reason = "Cranelift leaks its code unless told to free it")]
impl Drop for Native {
    fn drop(&mut self) {
        if let Ok(Some(module)) = self.module.get_mut().map(Option::take) {
            // SAFETY: the only pointer into the code is `self.entry`, which goes with `self`.
            unsafe { module.free_memory() }
        }
    }
}
