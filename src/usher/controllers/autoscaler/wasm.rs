//! Runs an Extism plug-in in an interpreter, within limits on time and memory.
//!
//! A module sees its input, its configuration, its own variables, the clock and random bytes. It has no files and
//! no network. Calls block, so they belong on a thread of their own.

mod extism;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod wasi;

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use aws_lc_rs::digest::{SHA256, digest};
use usher_api::WasmPolicy;
use wasmi::{
    Caller, CompilationMode, Config, Engine, Extern, Instance, Linker, Module, ResumableCall, Store,
    StoreLimits, StoreLimitsBuilder, Val, ValType,
};

use self::extism::Kernel;

pub const MAX_MODULE_MIB: usize = 32;
pub const TIME_LIMIT: Duration = Duration::from_secs(5);
const MAX_MEMORY_BYTES: usize = 64 << 20;
const MAX_TABLE_ELEMENTS: usize = 1 << 20;
/// About this many instructions run between looks at the clock.
const FUEL_SLICE: u64 = 200_000;
/// A module's `start` function cannot be paused, so it gets a fixed allowance in place of a time limit.
const START_FUEL: u64 = 10_000_000;

#[derive(Debug, thiserror::Error)]
pub enum WasmError {
    #[error("the download is not a Wasm module")]
    NotWasm,
    #[error("the module's SHA-256 is {0}, which is not the policy's hash")]
    WrongHash(String),
    #[error("the module imports {0}, which neither Extism nor WASI provides")]
    UnknownImport(String),
    #[error("the module exports no function {0:?}")]
    NoFunction(String),
    #[error("the module ran for longer than {0:?}")]
    TimedOut(Duration),
    #[error("the module reported an error: {0}")]
    Reported(String),
    #[error("the module failed: {0}")]
    Failed(#[from] wasmi::Error),
}

/// A function that modules import. It gets the module's memory, and its arguments as integers padded with zeros.
type HostFunction = fn(&mut Host, &mut [u8], [u64; 4]) -> Result<u64, wasmi::Error>;

struct Host {
    kernel: Kernel,
    limits: StoreLimits,
    born: Instant,
    deadline: Instant,
}

pub struct Plugin {
    module: Module,
    linker: Linker<Host>,
    function: String,
    config: BTreeMap<String, String>,
    time_limit: Duration,
    /// Kept between calls, since a module may remember things. A crash discards it.
    running: Option<(Store<Host>, Instance)>,
}

impl Plugin {
    pub fn load(wasm: &[u8], policy: &WasmPolicy, time_limit: Duration) -> Result<Self, WasmError> {
        if !wasm.starts_with(b"\0asm") {
            return Err(WasmError::NotWasm);
        }
        let hash: String = digest(&SHA256, wasm).as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        if !policy.hash.is_empty() && !policy.hash.eq_ignore_ascii_case(&hash) {
            return Err(WasmError::WrongHash(hash));
        }
        let mut config = Config::default();
        // Lazy compilation draws on the fuel of a call, and cannot be resumed when that runs out.
        config.consume_fuel(true).compilation_mode(CompilationMode::Eager).ignore_custom_sections(true);
        let module = Module::new(&Engine::new(&config), wasm)?;
        let function = if policy.function.is_empty() { "scale" } else { &policy.function }.to_owned();
        let linker = link(&module)?;
        Ok(Self { module, linker, function, config: policy.config.clone(), time_limit, running: None })
    }

    pub fn call(&mut self, input: &[u8]) -> Result<Vec<u8>, WasmError> {
        let deadline = Instant::now() + self.time_limit;
        self.call_until(input, deadline).map_err(|error| match error {
            WasmError::Failed(_) if Instant::now() >= deadline => WasmError::TimedOut(self.time_limit),
            error => error,
        })
    }

    fn call_until(&mut self, input: &[u8], deadline: Instant) -> Result<Vec<u8>, WasmError> {
        if self.module.get_export(&self.function).is_none() {
            return Err(WasmError::NoFunction(self.function.clone()));
        }
        let (mut store, instance) = self.running.take().map_or_else(|| self.start(deadline), Ok)?;
        store.data_mut().deadline = deadline;
        store.data_mut().kernel.begin(input)?;
        let ended = run(&mut store, instance, &self.function);
        let outcome = store.data().kernel.outcome();
        match ended {
            // A module that has exited cannot be entered again.
            Err(WasmError::Failed(exit)) if exit.i32_exit_status() == Some(0) => outcome,
            Err(error) => Err(error),
            Ok(code) => {
                self.running = Some((store, instance));
                outcome.and_then(|output| match code {
                    0 => Ok(output),
                    code => Err(WasmError::Reported(format!("it returned {code}"))),
                })
            }
        }
    }

    fn start(&self, deadline: Instant) -> Result<(Store<Host>, Instance), WasmError> {
        let limits = StoreLimitsBuilder::new().memories(1).memory_size(MAX_MEMORY_BYTES);
        let limits = limits.tables(4).table_elements(MAX_TABLE_ELEMENTS).trap_on_grow_failure(true).build();
        let host = Host { kernel: Kernel::new(self.config.clone()), limits, born: Instant::now(), deadline };
        let mut store = Store::new(self.module.engine(), host);
        store.limiter(|host| &mut host.limits);
        store.set_fuel(START_FUEL)?;
        let instance = self.linker.instantiate_and_start(&mut store, &self.module)?;
        // What Extism runs to set up a WASI reactor or command, and then Haskell's runtime.
        let is_exported = |name: &&str| self.module.get_export(name).is_some();
        let set_up = ["_initialize", "__wasm_call_ctors"].into_iter().find(is_exported);
        for function in set_up.into_iter().chain(Some("hs_init").filter(is_exported)) {
            run(&mut store, instance, function)?;
        }
        Ok((store, instance))
    }
}

/// Calls an export with zeros for any arguments, and gives its return code.
fn run(store: &mut Store<Host>, instance: Instance, name: &str) -> Result<i32, WasmError> {
    let function = instance.get_func(&*store, name).ok_or_else(|| WasmError::NoFunction(name.to_owned()))?;
    let signature = function.ty(&*store);
    let zeros = |types: &[ValType]| types.iter().copied().map(Val::default_for_ty).collect::<Vec<_>>();
    let mut results = zeros(signature.results());
    store.set_fuel(FUEL_SLICE)?;
    let mut call = function.call_resumable(&mut *store, &zeros(signature.params()), &mut results)?;
    loop {
        call = match call {
            ResumableCall::Finished => return Ok(results.first().and_then(Val::i32).unwrap_or(0)),
            ResumableCall::HostTrap(trap) => return Err(trap.into_host_error().into()),
            ResumableCall::OutOfFuel(paused) => {
                store.data().check_clock()?;
                store.set_fuel(FUEL_SLICE.saturating_add(paused.required_fuel()))?;
                paused.resume(&mut *store, &mut results)?
            }
        };
    }
}

impl Host {
    fn check_clock(&self) -> Result<(), wasmi::Error> {
        if Instant::now() < self.deadline { Ok(()) } else { Err(wasmi::Error::new("out of time")) }
    }
}

/// Supplies each import under the signature that the module declares for it.
fn link(module: &Module) -> Result<Linker<Host>, WasmError> {
    let mut linker = Linker::new(module.engine());
    // Go imports some functions twice.
    linker.allow_shadowing(true);
    for import in module.imports() {
        let (space, name) = (import.module(), import.name());
        let function = match space {
            "extism:host/env" => extism::function(name),
            "wasi_snapshot_preview1" => Some(wasi::function(name)),
            _ => None,
        };
        let (function, signature) = function
            .zip(import.ty().func())
            .ok_or_else(|| WasmError::UnknownImport(format!("{space}.{name}")))?;
        let bridge = move |caller: Caller<'_, Host>, given: &[Val], results: &mut [Val]| {
            call_host(function, caller, given, results)
        };
        linker.func_new(space, name, signature.clone(), bridge).map_err(wasmi::Error::from)?;
    }
    Ok(linker)
}

fn call_host(
    function: HostFunction,
    mut caller: Caller<'_, Host>,
    given: &[Val],
    results: &mut [Val],
) -> Result<(), wasmi::Error> {
    // Our own work burns no fuel, so a loop around it would otherwise outrun the limit.
    caller.data().check_clock()?;
    let arguments = std::array::from_fn(|index| match given.get(index) {
        Some(Val::I32(value)) => value.cast_unsigned().into(),
        Some(Val::I64(value)) => value.cast_unsigned(),
        _ => 0,
    });
    let (memory, host) = match caller.get_export("memory").and_then(Extern::into_memory) {
        Some(memory) => memory.data_and_store_mut(&mut caller),
        None => (&mut [][..], caller.data_mut()),
    };
    let value = function(host, memory, arguments)?;
    match results.first_mut() {
        Some(Val::I32(result)) => *result = value as i32,
        Some(Val::I64(result)) => *result = value.cast_signed(),
        _ => {}
    }
    Ok(())
}

/// The part of `memory` that a module has named.
fn span(memory: &mut [u8], offset: u64, length: u64) -> Result<&mut [u8], wasmi::Error> {
    let range = || Some(usize::try_from(offset).ok()?..usize::try_from(offset.checked_add(length)?).ok()?);
    range()
        .and_then(|range| memory.get_mut(range))
        .ok_or_else(|| wasmi::Error::new("an address is out of bounds"))
}

#[cfg(test)]
mod tests;
