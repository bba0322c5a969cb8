//! Modules and their variables. A module is unpacked only when something in it is first used.

use rustc_hash::FxHashMap;
use warpwright_device::Pitched;
use warpwright_io::{InputError, Source, terminal};
use warpwright_ptx::merge;

use super::Call;
use super::allocation::Kind;
use super::function::Function;
use crate::Variable;
use crate::error::{Error, Result};
use crate::image::{self, Refusal};

/// `CU_MODULE_LAZY_LOADING`
const LAZY_LOADING: u32 = 2;

#[derive(Default)]
pub struct Module {
    /// The address of nvcc's wrapper, for a module that the program registered before `main`.
    wrapper: Option<u64>,
    /// Each `__managed__` variable's name, and the address of the pointer through which the host uses it.
    managed: Vec<(String, u64)>,
    /// The module's number in the machine, once it is loaded.
    number: Option<usize>,
    /// By kernel: its registers for each thread, if a cubin gives them.
    pub registers: FxHashMap<String, u32>,
    /// By GPU.
    instances: FxHashMap<usize, Instance>,
}

/// A module's variables on one GPU.
#[derive(Default)]
struct Instance {
    /// Each variable's name, its address, and its first value unless that is all zeros.
    variables: Vec<(String, u64, Option<Vec<u8>>)>,
    /// The device has been reset, so the variables must get their first values again.
    is_stale: bool,
}

/// A variable that the runtime knows by its address on the host.
#[derive(Clone)]
pub struct Symbol {
    module: u64,
    name: String,
}

impl Module {
    /// The module as it was before anything in it was used, if the program registered it.
    pub fn as_registered(&self) -> Option<Self> {
        Some(Self {
            wrapper: Some(self.wrapper?),
            managed: self.managed.clone(),
            ..Self::default()
        })
    }
}

/// The calls that nvcc's generated code makes before `main`.
pub fn register(call: &mut Call, name: &str) -> Option<Result> {
    let [a, b, _, d, ..] = call.thread.words;
    let process = &mut *call.process;
    Some(match name {
        "__cudaRegisterFatBinary" => {
            let handle = process.new_handle();
            process.modules.insert(handle, Module { wrapper: Some(a), ..Module::default() });
            call.returns(handle)
        }
        "__cudaRegisterFunction" => process
            .memory
            .name(d)
            .map(|name| _ = process.functions.insert(b, Function::new(a, name))),
        "__cudaRegisterVar" => process
            .memory
            .name(d)
            .map(|name| _ = process.symbols.insert(b, Symbol { module: a, name })),
        "__cudaRegisterManagedVar" => process.memory.name(d).and_then(|name| {
            process
                .modules
                .get_mut(&a)
                .ok_or(Error::InvalidResourceHandle)?
                .managed
                .push((name, b));
            Ok(())
        }),
        "__cudaInitModule" => call.instantiate(a, call.thread.gpu).and_then(|_| call.returns(1)),
        // At exit. What the kernels have printed since the last wait would otherwise be lost.
        "__cudaUnregisterFatBinary" => {
            call.thread.has_synchronised = true;
            Ok(())
        }
        "__cudaRegisterFatBinaryEnd" | "__cudaRegisterHostVar" | "__cudaRegisterUnifiedTable" => {
            Ok(())
        }
        _ => return None,
    })
}

pub fn call(call: &mut Call, name: &str) -> Option<Result> {
    let [a, b, c, d, ..] = call.thread.words;
    let memory = &call.process.memory;
    Some(match name {
        "ModuleLoadData" | "ModuleLoadDataEx" | "ModuleLoadFatBinary" | "LibraryLoadData" => {
            call.load_module(a, image::fetch(memory, b))
        }
        "ModuleLoad" | "LibraryLoadFromFile" => {
            call.file(b).and_then(|it| call.load_module(a, Ok(vec![it])))
        }
        "ModuleUnload" | "LibraryUnload" => {
            call.process.modules.remove(&a).map(drop).ok_or(Error::InvalidResourceHandle)
        }
        "ModuleGetLoadingMode" => memory.put(a, LAZY_LOADING),
        "LibraryGetModule" | "KernelGetFunction" => memory.put(a, b),
        "ModuleGetFunction" | "LibraryGetKernel" => {
            memory.name(c).and_then(|name| call.get_function(a, b, name))
        }
        "ModuleGetGlobal" | "LibraryGetGlobal" => memory.name(d).and_then(|name| {
            let (address, bytes) = call.variable(&Symbol { module: c, name })?;
            call.process
                .memory
                .put_if_wanted(a, address)
                .and(call.process.memory.put_if_wanted(b, bytes))
        }),
        "GetSymbolAddress" => {
            call.symbol(b).and_then(|(address, _)| call.process.memory.put(a, address))
        }
        "GetSymbolSize" => call.symbol(b).and_then(|(_, bytes)| call.process.memory.put(a, bytes)),
        _ => return None,
    })
}

impl Call<'_> {
    fn module(&mut self, handle: u64) -> Result<&mut Module> {
        self.process.modules.get_mut(&handle).ok_or(Error::InvalidResourceHandle)
    }

    /// Loads an image that the program gives, and may refuse it as CUDA would.
    fn load_module(
        &mut self,
        result: u64,
        image: std::result::Result<Vec<Vec<u8>>, String>,
    ) -> Result {
        let mut module = Module::default();
        self.load_image(&mut module, image).map_err(|(code, error)| {
            terminal::note(error.to_string().trim_start_matches("error: ").into());
            code
        })?;
        let handle = self.process.new_handle();
        self.process.modules.insert(handle, module);
        self.process.memory.put(result, handle)
    }

    fn load_image(
        &mut self,
        module: &mut Module,
        image: std::result::Result<Vec<Vec<u8>>, String>,
    ) -> std::result::Result<(), (Error, InputError)> {
        let (program, capability) = (&self.process.name, self.chip().compute_capability);
        let code =
            image.map_err(Refusal::Damaged).and_then(|parts| image::read(&parts, capability));
        let code = code.map_err(|refusal| match refusal {
            Refusal::Damaged(cause) => {
                (Error::InvalidKernelImage, InputError::new(format!("the device code of `{program}` is damaged: {cause}")))
            }
            Refusal::NoPtx(architecture) => {
                let number = architecture.unwrap_or(capability);
                let help = format!("compile it with `-arch=sm_{number}`, or add `-gencode arch=compute_{number},code=compute_{number}`");
                let error = InputError::new(format!("the device code of `{program}` has no PTX, and machine code cannot be run"));
                (Error::NoKernelImageForDevice, error.help(help))
            }
        })?;
        let is_new = |name: &String| !self.system.module_names.contains(name);
        let numbered = (2..).map(|number| format!("{program}.{number}.ptx"));
        let name = std::iter::once(format!("{program}.ptx"))
            .chain(numbered)
            .find(is_new)
            .expect("the names have no end");
        self.system.module_names.insert(name.clone());
        let source = match &code.ptx[..] {
            [only] => Ok(Source::new(&name, only)),
            files => merge(&Vec::from_iter(files.iter().map(|it| Source::new(&name, it))))
                .map(|it| Source::new(&name, &it)),
        };
        module.number = Some(
            source
                .and_then(|it| self.machine.load(it))
                .map_err(|error| (Error::InvalidPtx, error))?,
        );
        module.registers = code.registers;
        Ok(())
    }

    /// The module's number in the machine.
    pub(super) fn loaded(&mut self, handle: u64) -> Result<usize> {
        if let Module { number: None, wrapper: Some(wrapper), .. } = *self.module(handle)? {
            let (mut module, image) =
                (std::mem::take(self.module(handle)?), image::fetch(&self.process.memory, wrapper));
            let loaded = self.load_image(&mut module, image);
            *self.module(handle)? = module;
            loaded.map_err(|(_, error)| self.give_up(error))?;
        }
        self.module(handle)?.number.ok_or(Error::InvalidResourceHandle)
    }

    /// Gives the module its variables on a GPU, unless it has them. Returns its number in the machine.
    pub(super) fn instantiate(&mut self, handle: u64, gpu: usize) -> Result<usize> {
        let number = self.loaded(handle)?;
        let instance = match self.module(handle)?.instances.remove(&gpu) {
            Some(instance) if instance.is_stale => self.restore(instance),
            Some(instance) => instance,
            None => self.allocate_variables(handle, number, gpu)?,
        };
        self.module(handle)?.instances.insert(gpu, instance);
        Ok(number)
    }

    fn allocate_variables(&mut self, handle: u64, module: usize, gpu: usize) -> Result<Instance> {
        let Module { managed, instances, .. } = self.module(handle)?;
        let (managed, is_first, mut addresses) =
            (managed.clone(), instances.is_empty(), Vec::new());
        for warpwright_ptx::Variable { name, bytes, .. } in self.machine.loader().variables(module)
        {
            let pointer = managed.iter().find(|it| it.0 == name).map(|it| it.1);
            let variable =
                Some(Variable { module, name: name.clone(), is_managed: pointer.is_some() });
            let address = match pointer {
                Some(_) if !is_first => continue,
                Some(pointer) => {
                    let address =
                        self.allocate_shared(Kind::ManagedVariable, bytes, 0, variable)?;
                    self.process.memory.put(pointer, address)?;
                    self.process.has_managed_variables = true;
                    address
                }
                None => {
                    let buffer =
                        crate::Buffer { variable, ..self.device_buffer(&name, bytes, gpu)? };
                    self.add_block(Kind::Variable, buffer, gpu, 0)
                }
            };
            addresses.push((name, address));
        }
        self.machine.initialise_variables().map_err(|error| self.give_up(error))?;
        let with_value = |(name, address)| {
            let value = self.machine.memory().bytes(address);
            (name, address, value.iter().any(|&byte| byte != 0).then(|| value.to_vec()))
        };
        Ok(Instance { variables: addresses.into_iter().map(with_value).collect(), is_stale: false })
    }

    fn restore(&mut self, instance: Instance) -> Instance {
        for &(_, address, ref first) in &instance.variables {
            let bytes = self.machine.memory().bytes_mut(address);
            match first {
                Some(first) => bytes.copy_from_slice(first),
                None => bytes.fill(0),
            }
            let extent = [bytes.len() as u64, 1, 1];
            self.machine.note_write(self.number, Pitched::linear(address), extent);
        }
        Instance { is_stale: false, ..instance }
    }

    pub(super) fn reset_modules(&mut self, gpu: usize) {
        for function in self.process.functions.values_mut() {
            function.settings.remove(&gpu);
        }
        for instance in
            self.process.modules.values_mut().filter_map(|it| it.instances.get_mut(&gpu))
        {
            instance.is_stale = true;
        }
    }

    /// The address and the size of the variable that the program names by `key`.
    pub(super) fn symbol(&mut self, key: u64) -> Result<(u64, u64)> {
        // The host knows a managed variable by its own address.
        if let Some(block) =
            self.process.blocks.get(&key).filter(|it| it.kind == Kind::ManagedVariable)
        {
            return Ok((key, block.bytes));
        }
        let symbol = self.process.symbols.get(&key).cloned().ok_or(Error::InvalidSymbol)?;
        self.variable(&symbol)
    }

    fn variable(&mut self, Symbol { module, name }: &Symbol) -> Result<(u64, u64)> {
        let gpu = self.thread.gpu;
        self.instantiate(*module, gpu)?;
        let variables = &self.module(*module)?.instances[&gpu].variables;
        let address = variables.iter().find(|it| it.0 == *name).ok_or(Error::InvalidSymbol)?.1;
        Ok((address, self.machine.memory().bytes(address).len() as u64))
    }

    fn get_function(&mut self, result: u64, module: u64, name: String) -> Result {
        let known =
            self.process.functions.iter().find(|(_, it)| it.module == module && it.name == name);
        if let Some((&handle, _)) = known {
            return self.process.memory.put(result, handle);
        }
        let number = self.loaded(module)?;
        super::require(self.machine.loader().has_kernel(number, &name), Error::SymbolNotFound)?;
        let handle = self.process.new_handle();
        self.process.functions.insert(handle, Function::new(module, name));
        self.process.memory.put(result, handle)
    }
}
