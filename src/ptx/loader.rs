//! Finds kernels by name and links each with its own copy of the functions it reaches.
//!
//! The copies make every shared-memory offset and scoreboard entry a constant of the instruction.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::allocate::allocate;
use super::blocks::Blocks;
use super::body::Symbol;
use super::company::{Need, always_binds};
use super::decode::{Routine, Storage, decode};
use super::module::{Function, Module};
use super::op::{Action, Call, Class, Passed, Register};
use super::program::{
    Entry, Flow, Instruction, Kernel, KernelId, MAX_ENTRIES, NO_JOIN, Parameter, ParameterKind,
    Program,
};
use super::reconverge::{components, place_joins, shorten_exits};
use super::variables::{Globals, SharedLayout};
use crate::lanes::GlobalMemory;
use crate::source::{InputError, Source};

/// Finding dominators takes quadratic time at worst.
const MAX_BLOCKS: usize = 1 << 14;

pub struct Loader {
    modules: Vec<Module>,
    globals: Vec<Globals>,
    program: Program,
    /// The first kernel of the context that is being loaded.
    first_kernel: usize,
}

impl Loader {
    pub fn new(sources: &[Source]) -> Result<Self, InputError> {
        Ok(Self {
            modules: sources.iter().map(Module::parse).collect::<Result<_, _>>()?,
            globals: sources.iter().map(|_| Globals::default()).collect(),
            program: Program::default(),
            first_kernel: 0,
        })
    }

    /// Goes on to another context, which gets its own copies of kernels and variables.
    pub fn next_context(&mut self) {
        self.globals.fill_with(Globals::default);
        self.first_kernel = self.program.kernels.len();
    }

    /// Loads a kernel, unless it is loaded already. `memory` must be the same in every call.
    pub fn kernel(
        &mut self,
        name: &str,
        memory: &mut GlobalMemory,
    ) -> Result<KernelId, InputError> {
        let (file, function) = find_kernel(&self.modules, name)?;
        let Program { instructions, kernels } = &mut self.program;
        if let Some(id) =
            (self.first_kernel..kernels.len()).find(|&id| kernels[id].name == function.name.text())
        {
            return Ok(id);
        }
        let globals = &mut self.globals[file];
        let mut storage = Storage { globals, memory, shared: SharedLayout::default() };
        let entry = instructions.len() as u32;
        let mut linker = Linker::reach(&self.modules[file], function, &mut storage, entry)?;
        let (registers, read_before_written) = linker.analyse()?;
        let static_shared_bytes = storage.shared.static_bytes();
        linker.relocate(static_shared_bytes)?;

        let body = &linker.routines[0].body;
        let parameters = body.symbols[..function.parameters.len()].iter().map(parameter);
        kernels.push(Kernel {
            name: function.name.text().into(),
            entry,
            parameters: parameters.collect::<Result<_, _>>()?,
            parameter_bytes: body.parameter_bytes,
            static_shared_bytes,
            local_bytes: body.frame.bytes,
            max_threads: function.max_threads.map(|n| n.into_iter().fold(1, u32::saturating_mul)),
            required_threads: function.required_threads,
            registers,
            read_before_written,
        });
        instructions.extend(linker.routines.into_iter().flat_map(|routine| routine.code));
        Ok(kernels.len() - 1)
    }

    /// What has been loaded so far.
    pub fn program(&self) -> &Program {
        &self.program
    }

    pub fn finish(self) -> Program {
        self.program
    }
}

/// Returns the kernel with the index of its file.
fn find_kernel<'a>(modules: &'a [Module], name: &str) -> Result<(usize, &'a Function), InputError> {
    let files = modules.iter().enumerate();
    let kernels: Vec<(usize, &Function)> = files
        .flat_map(|(file, module)| module.functions.values().map(move |found| (file, found)))
        .filter(|(_, function)| function.is_kernel)
        .collect();
    let having = |test: &dyn Fn(&str) -> bool| -> Vec<_> {
        kernels.iter().copied().filter(|(_, kernel)| test(kernel.name.text())).collect()
    };
    let mut found = having(&|spelled| spelled == name);
    if found.is_empty() {
        let wanted: Vec<&str> = name.split("::").collect();
        found = having(&|spelled| cpp_path(spelled).ends_with(&wanted));
    }
    match found[..] {
        [only] => Ok(only),
        [] => {
            let names = kernels.iter().map(|(_, kernel)| kernel.name.text());
            Err(InputError::unknown("kernel", name, names))
        }
        [(_, first), (_, second), ..] if first.name.text() == second.name.text() => {
            Err(second.name.error(format!("kernel `{name}` is also defined at {}", first.name)))
        }
        _ => {
            let names: Vec<_> = found.iter().take(12).map(|(_, found)| found.name.text()).collect();
            let error = InputError::new(format!("{} kernels are called `{name}`", found.len()));
            Err(error.help(format!("give the full name, such as {}", names.join(", "))))
        }
    }
}

/// The namespaces and name in a mangled C++ name; empty for any other.
fn cpp_path(mangled: &str) -> Vec<&str> {
    let nested = mangled.starts_with("_ZN");
    let mut rest = mangled.strip_prefix(if nested { "_ZN" } else { "_Z" }).unwrap_or_default();
    let mut path = Vec::new();
    while nested || path.is_empty() {
        rest = rest.strip_prefix('L').unwrap_or(rest);
        let (digits, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        let split = digits.parse().ok().and_then(|length| after.split_at_checked(length));
        let Some((name, after)) = split else { break };
        path.push(name);
        rest = after;
    }
    path
}

fn parameter(Symbol { declaration, offset }: &Symbol) -> Result<Parameter, InputError> {
    let kind = match declaration.element()?.class {
        _ if !declaration.dimensions.is_empty() => ParameterKind::Bytes,
        Class::Float => ParameterKind::Float,
        Class::Signed => ParameterKind::Signed,
        Class::Unsigned => ParameterKind::Unsigned,
        Class::Bits | Class::Predicate => ParameterKind::Bits,
    };
    Ok(Parameter { offset: *offset, size: declaration.bytes()? as u32, kind })
}

/// A kernel and the functions it reaches. Each vector has an item for each routine.
#[derive(Default)]
struct Linker<'a> {
    routines: Vec<Routine<'a>>,
    starts: Vec<u32>,
    /// The routine that each of its call sites enters.
    callees: Vec<Vec<usize>>,
    /// Its entries if it is recursive, since a call must then save them.
    saved: Vec<Range<usize>>,
}

impl<'a> Linker<'a> {
    fn reach(
        module: &'a Module,
        kernel: &'a Function,
        storage: &mut Storage,
        mut pc: u32,
    ) -> Result<Self, InputError> {
        let mut linker = Self::default();
        let mut functions = vec![kernel];
        let mut numbers = FxHashMap::default();
        while let Some(&function) = functions.get(linker.routines.len()) {
            let routine = decode(module, function, storage)?;
            linker.starts.push(pc);
            pc += routine.code.len() as u32;
            if pc >= NO_JOIN {
                let cause = format!("the kernels launched have {NO_JOIN} instructions or more");
                return Err(kernel.name.error(cause));
            }
            let callees = routine.calls.iter().map(|site| {
                *numbers.entry(site.callee.name.text()).or_insert_with(|| {
                    functions.push(site.callee);
                    functions.len() - 1
                })
            });
            linker.callees.push(callees.collect());
            linker.routines.push(routine);
            linker.saved.push(0..0);
        }
        Ok(linker)
    }

    /// Places joins and registers. Returns the number of entries, and those to clear at launch.
    fn analyse(&mut self) -> Result<(usize, Vec<Entry>), InputError> {
        let cycles = components(&self.callees);
        let mut summaries = vec![Need::default(); self.routines.len()];
        for members in &cycles {
            let needs: Vec<_> = members.iter().map(|&m| self.needs(m, &summaries)).collect();
            let sum = Need::sum(needs.iter().flatten().copied());
            for (&member, needs) in members.iter().zip(&needs) {
                let binding = always_binds(&self.routines[member].code, needs);
                summaries[member] = Need { binding, ..sum };
            }
        }

        let mut first_free = vec![0; self.routines.len()];
        let (mut registers, mut read_before_written) = (0, Vec::new());
        for members in cycles.iter().rev() {
            let first = members.iter().map(|&member| first_free[member]).max().unwrap_or(0);
            let mut end = first;
            for &member in members {
                let blocks = self.place_joins(member, &summaries)?;
                let Routine { code, registers, function, .. } = &mut self.routines[member];
                let allocation = allocate(code, &blocks, *registers, first).ok_or_else(|| {
                    let cause = format!("more than {MAX_ENTRIES} values are live in this function");
                    function.name.error(cause)
                })?;
                if members.len() > 1 || self.callees[member].contains(&member) {
                    self.saved[member] = first..allocation.end;
                }
                end = end.max(allocation.end);
                read_before_written.extend(allocation.read_before_written);
            }
            for &callee in members.iter().flat_map(|&member| &self.callees[member]) {
                first_free[callee] = first_free[callee].max(end);
            }
            registers = registers.max(end);
        }
        read_before_written.sort_unstable();
        read_before_written.dedup();
        Ok((registers, read_before_written))
    }

    /// What each instruction of a routine needs, given what a call to each routine does.
    fn needs(&self, index: usize, summaries: &[Need]) -> Vec<Need> {
        let Routine { code, calls, registers, .. } = &self.routines[index];
        let mut needs = Need::of_each(code, *registers);
        for (site, &callee) in calls.iter().zip(&self.callees[index]) {
            needs[site.pc] = summaries[callee];
            needs[site.pc].binding &= !code[site.pc].is_guarded();
        }
        needs
    }

    fn place_joins(&mut self, index: usize, summaries: &[Need]) -> Result<Blocks, InputError> {
        let needs = self.needs(index, summaries);
        let Routine { code, function, .. } = &mut self.routines[index];
        shorten_exits(code);
        let blocks = Blocks::new(code);
        if blocks.end() > MAX_BLOCKS {
            let cause = format!("this function has more than {MAX_BLOCKS} basic blocks");
            return Err(function.name.error(cause));
        }
        place_joins(code, &blocks, &needs);
        Ok(blocks)
    }

    /// Fills in what depends on other routines: pcs, calls and the start of dynamic shared memory.
    fn relocate(&mut self, static_shared_bytes: u32) -> Result<(), InputError> {
        for index in 0..self.routines.len() {
            for (site, &callee) in self.callees[index].iter().enumerate() {
                let call = self.call(index, site, callee)?;
                let routine = &mut self.routines[index];
                let instruction = &mut routine.code[routine.calls[site].pc];
                instruction.flow = Flow::Call { target: self.starts[callee] };
                instruction.op.action = Action::Call(Box::new(call));
                also_read(instruction, self.saved[callee].clone());
            }
            let Routine { code, dynamic_shared_uses, .. } = &mut self.routines[index];
            for &pc in dynamic_shared_uses.iter() {
                code[pc].op.offset = code[pc].op.offset.wrapping_add(static_shared_bytes.into());
            }
            for instruction in code {
                if let Flow::Branch { target, reconverge } = &mut instruction.flow {
                    for pc in [target, reconverge].into_iter().filter(|pc| **pc != NO_JOIN) {
                        *pc += self.starts[index];
                    }
                }
                if let Action::Return = instruction.op.action {
                    also_read(instruction, self.saved[index].clone());
                }
            }
        }
        Ok(())
    }

    fn call(&self, caller: usize, site: usize, callee: usize) -> Result<Call, InputError> {
        let saved = self.saved[callee].start as Register..self.saved[callee].end as Register;
        let (caller, callee) = (&self.routines[caller], &self.routines[callee]);
        let (site, Function { name, parameters, results, .. }) =
            (&caller.calls[site], callee.function);
        let mismatch = || {
            let cause = format!("this call does not match the parameters of `{}`", name.text());
            caller.code[site.pc].place.error(cause)
        };
        let result_count = usize::from(site.result.is_some());
        if (site.arguments.len(), result_count) != (parameters.len(), results.len()) {
            return Err(mismatch());
        }
        let mut passed = Vec::new();
        for (&actual, formal) in site.arguments.iter().chain(&site.result).zip(&callee.body.symbols)
        {
            let (actual, bytes) = (&caller.body.symbols[actual], formal.declaration.bytes()?);
            if actual.declaration.bytes()? != bytes {
                return Err(mismatch());
            }
            passed.push(Passed {
                caller: actual.offset,
                callee: formal.offset,
                bytes: bytes as u32,
            });
        }
        let result = site.result.and_then(|_| passed.pop()).unwrap_or_default();
        Ok(Call { arguments: passed, result, frame: callee.body.frame, saved })
    }
}

/// Saving or restoring a register must wait for any load into it that is under way.
fn also_read(instruction: &mut Instruction, entries: Range<usize>) {
    instruction.reads.extend(entries.map(|entry| entry as Entry));
    instruction.reads.sort_unstable();
    instruction.reads.dedup();
}
