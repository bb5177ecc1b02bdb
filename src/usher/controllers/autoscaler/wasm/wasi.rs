//! As much of WASI as language runtimes need to start: clocks, random bytes, and standard streams that discard output.

use usher_kube::clock;
use wasmi::Error;

use super::{Host, HostFunction, span};

const SUCCESS: u64 = 0;
const BAD_DESCRIPTOR: u64 = 8;
const NOT_IMPLEMENTED: u64 = 52;

const LAST_STANDARD_STREAM: u64 = 2;
const REAL_TIME_CLOCK: u64 = 0;
const CHARACTER_DEVICE: u8 = 2;

pub fn function(name: &str) -> HostFunction {
    match name {
        "args_get" | "environ_get" | "sched_yield" => |_, _, _| Ok(SUCCESS),
        "args_sizes_get" | "environ_sizes_get" => |_, memory, [count, size, ..]| {
            write(memory, count, &[0; 4])?;
            write(memory, size, &[0; 4])
        },
        "clock_res_get" => |_, memory, [_, result, ..]| write(memory, result, &1000u64.to_le_bytes()),
        "clock_time_get" => clock_time_get,
        "random_get" => |_, memory, [offset, length, ..]| {
            rand::fill(span(memory, offset, length)?);
            Ok(SUCCESS)
        },
        "poll_oneoff" => poll_oneoff,
        "proc_exit" => |_, _, [code, ..]| Err(Error::i32_exit(code as i32)),
        "fd_write" => fd_write,
        "fd_read" => |_, memory, [descriptor, _, _, read]| match descriptor {
            0 => write(memory, read, &[0; 4]),
            _ => Ok(BAD_DESCRIPTOR),
        },
        "fd_fdstat_get" => |_, memory, [descriptor, result, ..]| {
            if descriptor > LAST_STANDARD_STREAM {
                return Ok(BAD_DESCRIPTOR);
            }
            write(memory, result, &[0; 24])?;
            write(memory, result, &[CHARACTER_DEVICE])
        },
        // Runtimes look for directories by asking about each descriptor until they get this.
        _ if name.starts_with("fd_") || name.starts_with("path_") => |_, _, _| Ok(BAD_DESCRIPTOR),
        _ => |_, _, _| Ok(NOT_IMPLEMENTED),
    }
}

fn write(memory: &mut [u8], offset: u64, bytes: &[u8]) -> Result<u64, Error> {
    span(memory, offset, bytes.len() as u64)?.copy_from_slice(bytes);
    Ok(SUCCESS)
}

fn clock_time_get(host: &mut Host, memory: &mut [u8], [clock, _, result, _]: [u64; 4]) -> Result<u64, Error> {
    let nanoseconds = match clock {
        REAL_TIME_CLOCK => clock::now().as_nanosecond() as u64,
        // Go takes a reading of zero for a broken clock.
        _ => host.born.elapsed().as_nanos() as u64 + 1,
    };
    write(memory, result, &nanoseconds.to_le_bytes())
}

/// Takes everything, and keeps nothing.
fn fd_write(
    _: &mut Host,
    memory: &mut [u8],
    [descriptor, vectors, count, written]: [u64; 4],
) -> Result<u64, Error> {
    if descriptor > LAST_STANDARD_STREAM {
        return Ok(BAD_DESCRIPTOR);
    }
    let (vectors, _) = span(memory, vectors, count.saturating_mul(8))?.as_chunks::<8>();
    let total = vectors
        .iter()
        .fold(0u32, |sum, &[_, _, _, _, length @ ..]| sum.saturating_add(u32::from_le_bytes(length)));
    write(memory, written, &total.to_le_bytes())
}

/// Reports each subscription as having happened, so a sleep returns at once.
fn poll_oneoff(
    _: &mut Host,
    memory: &mut [u8],
    [wanted, events, count, reported]: [u64; 4],
) -> Result<u64, Error> {
    for index in 0..count {
        // A subscription of 48 bytes starts with its user data and kind. An event of 32 has them at 0 and 10.
        let head = span(memory, wanted.saturating_add(index * 48), 9)?;
        let mut event = [0; 32];
        event[..8].copy_from_slice(&head[..8]);
        event[10] = head[8];
        write(memory, events.saturating_add(index * 32), &event)?;
    }
    write(memory, reported, &(count as u32).to_le_bytes())
}
