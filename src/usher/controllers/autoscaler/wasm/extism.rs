//! The `extism:host/env` imports: blocks of memory outside the module, through which all data passes.

use std::collections::BTreeMap;

use wasmi::Error;

use super::{HostFunction, WasmError, span};

const MAX_BLOCK_BYTES: u64 = 16 << 20;
const MAX_VARIABLE_BYTES: usize = 1 << 20;
/// What keeping track of a block or a variable is taken to cost, so that tiny ones are bounded too.
const OVERHEAD: usize = 64;
const MAX_MESSAGE_CHARS: usize = 500;

#[derive(Default)]
pub struct Kernel {
    config: BTreeMap<String, String>,
    /// These outlive a call; blocks do not.
    variables: BTreeMap<Vec<u8>, Vec<u8>>,
    arena: Vec<u8>,
    /// The length of each block, by its offset in the arena. Offset 0 means none.
    blocks: BTreeMap<u64, u64>,
    input: (u64, u64),
    output: Vec<u8>,
    error: Option<String>,
}

impl Kernel {
    pub fn new(config: BTreeMap<String, String>) -> Self {
        Self { config, ..Self::default() }
    }

    pub fn begin(&mut self, input: &[u8]) -> Result<(), Error> {
        (self.arena, self.blocks, self.output, self.error) = Default::default();
        self.input = (self.put(input)?, input.len() as u64);
        Ok(())
    }

    pub fn outcome(&self) -> Result<Vec<u8>, WasmError> {
        self.error
            .clone()
            .map_or_else(|| Ok(self.output.clone()), |message| Err(WasmError::Reported(message)))
    }

    fn allocate(&mut self, length: u64) -> Result<u64, Error> {
        if length == 0 {
            return Ok(0);
        }
        let offset = (self.arena.len() + OVERHEAD) as u64;
        // Some kits write whole words, past the end of a block.
        let end = offset.saturating_add(length).saturating_add(8);
        if end > MAX_BLOCK_BYTES {
            return Err(Error::new("it asked for more than 16 MiB of Extism memory in one call"));
        }
        self.arena.resize(end as usize, 0);
        self.blocks.insert(offset, length);
        Ok(offset)
    }

    fn put(&mut self, bytes: &[u8]) -> Result<u64, Error> {
        let offset = self.allocate(bytes.len() as u64)?;
        self.store(offset, bytes).map(|_| offset)
    }

    fn length(&self, offset: u64) -> u64 {
        self.blocks.get(&offset).copied().unwrap_or(0)
    }

    fn block(&mut self, offset: u64) -> Result<Vec<u8>, Error> {
        let length = self.length(offset);
        span(&mut self.arena, offset, length).map(|bytes| bytes.to_vec())
    }

    fn text(&mut self, offset: u64) -> Result<String, Error> {
        Ok(String::from_utf8_lossy(&self.block(offset)?).into_owned())
    }

    fn message(&mut self, offset: u64) -> Result<String, Error> {
        Ok(self.text(offset)?.chars().take(MAX_MESSAGE_CHARS).collect())
    }

    /// A little-endian integer of `width` bytes.
    fn load(&mut self, offset: u64, width: u64) -> Result<u64, Error> {
        Ok(span(&mut self.arena, offset, width)?
            .iter()
            .rev()
            .fold(0, |sum, byte| sum << 8 | u64::from(*byte)))
    }

    fn load_input(&mut self, index: u64, width: u64) -> Result<u64, Error> {
        self.load(self.input.0.saturating_add(index), width)
    }

    fn store(&mut self, offset: u64, bytes: &[u8]) -> Result<u64, Error> {
        span(&mut self.arena, offset, bytes.len() as u64)?.copy_from_slice(bytes);
        Ok(0)
    }

    fn set_variable(&mut self, name: u64, value: u64) -> Result<u64, Error> {
        let name = self.block(name)?;
        self.variables.remove(&name);
        if value != 0 {
            let value = self.block(value)?;
            let sizes =
                self.variables.iter().chain([(&name, &value)]).map(|(k, v)| k.len() + v.len() + OVERHEAD);
            if sizes.sum::<usize>() > MAX_VARIABLE_BYTES {
                return Err(Error::new("its variables exceed 1 MiB"));
            }
            self.variables.insert(name, value);
        }
        Ok(0)
    }
}

pub fn function(name: &str) -> Option<HostFunction> {
    Some(match name {
        "alloc" => |host, _, [length, ..]| host.kernel.allocate(length),
        // The space itself comes back when the call ends.
        "free" => |host, _, [offset, ..]| Ok(host.kernel.blocks.remove(&offset).map_or(0, |_| 0)),
        "length" | "length_unsafe" => |host, _, [offset, ..]| Ok(host.kernel.length(offset)),
        "load_u8" => |host, _, [offset, ..]| host.kernel.load(offset, 1),
        "load_u64" => |host, _, [offset, ..]| host.kernel.load(offset, 8),
        "store_u8" => |host, _, [offset, value, ..]| host.kernel.store(offset, &[value as u8]),
        "store_u64" => |host, _, [offset, value, ..]| host.kernel.store(offset, &value.to_le_bytes()),
        "input_offset" => |host, _, _| Ok(host.kernel.input.0),
        "input_length" => |host, _, _| Ok(host.kernel.input.1),
        "input_load_u8" => |host, _, [index, ..]| host.kernel.load_input(index, 1),
        "input_load_u64" => |host, _, [index, ..]| host.kernel.load_input(index, 8),
        "output_set" => |host, _, [offset, length, ..]| {
            host.kernel.output = span(&mut host.kernel.arena, offset, length)?.to_vec();
            Ok(0)
        },
        "error_set" => |host, _, [offset, ..]| {
            host.kernel.error = Some(host.kernel.message(offset)?).filter(|message| !message.is_empty());
            Ok(0)
        },
        "config_get" => |host, _, [key, ..]| {
            let key = host.kernel.text(key)?;
            host.kernel.put(host.kernel.config.get(&key).cloned().unwrap_or_default().as_bytes())
        },
        "var_get" => |host, _, [name, ..]| {
            let name = host.kernel.block(name)?;
            host.kernel.put(&host.kernel.variables.get(&name).cloned().unwrap_or_default())
        },
        "var_set" => |host, _, [name, value, ..]| host.kernel.set_variable(name, value),
        "log_trace" | "log_debug" | "log_info" | "log_warn" | "log_error" => |host, _, [offset, ..]| {
            let text = host.kernel.message(offset)?;
            tracing::debug!(text, "a Wasm module logged");
            Ok(0)
        },
        "http_request" => |_, _, _| Err(Error::new("modules may not make HTTP requests")),
        "get_log_level" | "http_status_code" | "http_headers" => |_, _, _| Ok(0),
        _ => return None,
    })
}
