//! The driver API's contexts, and its functions for finding functions.
//!
//! All the contexts that a process makes on one GPU are one context of the machine.

use warpwright_io::InputError;

use super::{Call, require};
use crate::error::{Error, Result};
use crate::link::Command;

/// The handle of GPU 0's primary context. Each further GPU's is 16 more.
const PRIMARY: u64 = 1 << 61;
const API_VERSION: u32 = 3020;
/// In `cuGetProcAddress`, the flag for the functions that use each thread's own default stream.
const PER_THREAD: u64 = 2;

/// The functions whose arguments have changed, each with the version of CUDA that brought a new form.
const NEWER_FORMS: [(&str, u32, &str); 10] = [
    ("cuCtxCreate", 11_040, "_v3"),
    ("cuCtxCreate", 12_050, "_v4"),
    ("cuCtxGetDevice", 13_000, "_v2"),
    ("cuCtxSynchronize", 13_000, "_v2"),
    ("cuGetProcAddress", 12_000, "_v2"),
    ("cuGraphAddDependencies", 12_030, "_v2"),
    ("cuGraphExecUpdate", 12_000, "_v2"),
    ("cuGraphGetEdges", 12_030, "_v2"),
    ("cuStreamGetCaptureInfo", 11_030, "_v2"),
    ("cuStreamGetCaptureInfo", 12_030, "_v3"),
];

pub fn primary(gpu: usize) -> u64 {
    PRIMARY + 16 * gpu as u64
}

pub fn call(call: &mut Call, name: &str) -> Option<Result> {
    let [a, b, c, d, e, ..] = call.thread.words;
    let (memory, version) = (&call.process.memory, call.thread.version);
    Some(match name {
        "Init" => {
            require(a as u32 == 0, Error::InvalidValue).map(|()| call.process.is_initialised = true)
        }
        "DevicePrimaryCtxRetain" => call.gpu(b).and_then(|gpu| {
            call.process.uses_primary_context = true;
            memory.put(a, primary(gpu))
        }),
        "DevicePrimaryCtxRelease" | "DevicePrimaryCtxSetFlags" => call.gpu(a).map(drop),
        "DevicePrimaryCtxReset" => call.gpu(a).and_then(|gpu| call.reset(gpu)),
        "DevicePrimaryCtxGetState" => {
            call.gpu(a).and(memory.put_if_wanted(b, 0_u32)).and(memory.put_if_wanted(c, 1_u32))
        }
        "CtxCreate" => call.create_context(
            a,
            if version == 3 {
                e
            } else if version == 4 {
                d
            } else {
                c
            },
        ),
        "CtxDestroy" => call.destroy_context(a),
        "CtxGetCurrent" => memory.put(a, call.thread.contexts.last().copied().unwrap_or(0)),
        "CtxSetCurrent" => (if a == 0 { Ok(0) } else { call.gpu_of(a) }).and_then(|_| {
            call.thread.contexts.pop();
            call.push_context(Some(a).filter(|&it| it != 0))
        }),
        "CtxPushCurrent" => call.push_context(Some(a)),
        "CtxPopCurrent" => (call.thread.contexts.pop().ok_or(Error::DeviceUninitialized))
            .and_then(|context| memory.put_if_wanted(a, context))
            .and_then(|()| call.push_context(None)),
        "CtxGetDevice" => {
            call.gpu_of(if version >= 2 { b } else { 0 }).and_then(|gpu| memory.put(a, gpu as u32))
        }
        "CtxGetId" => call.gpu_of(a).and_then(|gpu| memory.put(b, gpu as u64 + 1)),
        "CtxGetApiVersion" => call.gpu_of(a).and(memory.put(b, API_VERSION)),
        "CtxEnablePeerAccess" => call.gpu_of(a).and_then(|peer| call.set_peer_access(peer, true)),
        "CtxDisablePeerAccess" => call.gpu_of(a).and_then(|peer| call.set_peer_access(peer, false)),
        "GetProcAddress" => {
            call.find_function([a, b, d], c as u32, if version >= 2 { e } else { 0 })
        }
        "GetDriverEntryPoint" => call.find_function([a, b, c], 1000 * call.thread.major, d),
        "GetDriverEntryPointByVersion" => call.find_function([a, b, d], c as u32, e),
        "GetExportTable" if !call.is_runtime() => {
            let cause = format!(
                "`{}` has NVIDIA's static runtime in it, which runs only on NVIDIA's driver",
                call.process.name
            );
            let help = "link it again with `nvcc -cudart shared`, or set NVCC_APPEND_FLAGS='-cudart shared' for its \
                makefile; a library such as cuBLAS always has that runtime, and cannot be run";
            Err(call.give_up(InputError::new(cause).help(help)))
        }
        _ => return None,
    })
}

impl Call<'_> {
    /// The GPU of a context, or of the current one if `handle` is null.
    pub(super) fn gpu_of(&self, handle: u64) -> Result<usize> {
        let handle =
            if handle == 0 { self.thread.contexts.last().copied().unwrap_or(0) } else { handle };
        let primary = (0..self.process.contexts.len()).find(|&gpu| primary(gpu) == handle);
        primary
            .or(self.process.driver_contexts.get(&handle).copied())
            .ok_or(Error::DeviceUninitialized)
    }

    /// Makes a GPU's primary context current, as the runtime does.
    pub(super) fn make_current(&mut self, gpu: usize) {
        self.thread.contexts.pop();
        self.thread.contexts.push(primary(gpu));
        (self.thread.gpu, self.process.is_initialised, self.process.uses_primary_context) =
            (gpu, true, true);
    }

    /// The runtime makes a context current by itself. In the driver API, only a call with a handle of
    /// its own to go by works without one.
    pub(super) fn require_context(&mut self, name: &str) -> Result {
        let needs_one =
            ["Mem", "Module", "Launch", "StreamCreate", "EventCreate", "CtxSynchronize"];
        if self.is_runtime() && self.thread.contexts.is_empty() {
            self.make_current(self.thread.gpu);
        }
        require(self.process.is_initialised, Error::InitializationError)?;
        let is_missing =
            self.thread.contexts.is_empty() && needs_one.iter().any(|it| name.starts_with(it));
        require(!is_missing, Error::DeviceUninitialized)
    }

    /// Pushes `handle`, if there is one, and makes the GPU of the top context current.
    fn push_context(&mut self, handle: Option<u64>) -> Result {
        handle
            .map(|it| require(it != 0, Error::DeviceUninitialized).and(self.gpu_of(it)))
            .transpose()?;
        self.thread.contexts.extend(handle);
        self.thread.gpu = self.gpu_of(0).unwrap_or(0);
        Ok(())
    }

    fn create_context(&mut self, result: u64, device: u64) -> Result {
        require(self.process.is_initialised, Error::InitializationError)?;
        let (gpu, handle) = (self.gpu(device)?, self.process.new_handle());
        self.process.memory.put(result, handle)?;
        self.process.driver_contexts.insert(handle, gpu);
        self.push_context(Some(handle))
    }

    /// The GPU is reset with its last context, unless the runtime or a primary context may be using it.
    fn destroy_context(&mut self, handle: u64) -> Result {
        let gpu = self.process.driver_contexts.remove(&handle).ok_or(Error::DeviceUninitialized)?;
        self.thread.contexts.retain(|&it| it != handle);
        self.push_context(None)?;
        let is_in_use = self.process.driver_contexts.values().any(|&it| it == gpu)
            || self.process.uses_primary_context;
        if is_in_use { Ok(()) } else { self.reset(gpu) }
    }

    /// `status` gets 1 if there is no such function, which is then not an error.
    fn find_function(
        &mut self,
        [name, result, flags]: [u64; 3],
        version: u32,
        status: u64,
    ) -> Result {
        let name = self.process.memory.name(name)?;
        let form =
            NEWER_FORMS.iter().rfind(|it| it.0 == name && it.1 <= version).map_or("", |it| it.2);
        let is_per_thread = flags & PER_THREAD != 0 || flags == 0 && self.thread.is_per_thread;
        let streams = if is_per_thread { &["_ptsz", "_ptds", ""][..] } else { &[""] };
        let forms = if form.is_empty() && NEWER_FORMS.iter().all(|it| it.0 != name) {
            &["_v2", ""][..]
        } else {
            &[form]
        };
        let mut found = 0;
        for symbol in streams.iter().flat_map(|stream| {
            forms.iter().map(|form| format!("{name}{form}{stream}")).collect::<Vec<_>>()
        }) {
            if found == 0 && symbol.starts_with("cu") {
                let symbol = self.string(&symbol)?;
                found = self.ask(Command::FindSymbol, &[symbol])?;
            }
        }
        self.process.memory.put(result, found)?;
        self.process.memory.put_if_wanted(status, u32::from(found == 0))?;
        require(found != 0 || status != 0, Error::SymbolNotFound)
    }
}
