//! The process's own tasks and, on Linux and under Prometheus' usual names, its CPU, memory and file descriptors.

use std::fs;

use opentelemetry::metrics::Meter;
use tokio::runtime::Handle;

/// `USER_HZ`, which is part of Linux's interface and does not vary with the kernel's tick.
const TICKS_PER_SECOND: f64 = 100.0;

/// Counts the tasks of the runtime that it is called on.
pub fn observe_process(meter: &Meter) {
    let runtime = Handle::current().metrics();
    meter
        .u64_observable_gauge("usher_tasks")
        .with_description("Async tasks that are alive")
        .with_callback(move |gauge| gauge.observe(runtime.num_alive_tasks() as u64, &[]))
        .build();
    meter
        .f64_observable_counter("process_cpu_seconds_total")
        .with_description("CPU time used, in user and system mode")
        .with_callback(|counter| cpu_seconds().into_iter().for_each(|seconds| counter.observe(seconds, &[])))
        .build();
    meter
        .u64_observable_gauge("process_resident_memory_bytes")
        .with_description("Resident memory")
        .with_callback(|gauge| resident_bytes().into_iter().for_each(|bytes| gauge.observe(bytes, &[])))
        .build();
    meter
        .u64_observable_gauge("process_open_fds")
        .with_description("Open file descriptors")
        .with_callback(|gauge| {
            if let Ok(descriptors) = fs::read_dir("/proc/self/fd") {
                gauge.observe(descriptors.count() as u64, &[]);
            }
        })
        .build();
}

fn cpu_seconds() -> Option<f64> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    // The program's name, in parentheses, may hold blanks. `utime` and `stime` are the 12th and 13th after it.
    let fields = stat.rsplit_once(')')?.1.split_whitespace();
    let ticks: Option<f64> = fields.skip(11).take(2).map(|field| field.parse::<f64>().ok()).sum();
    Some(ticks? / TICKS_PER_SECOND)
}

fn resident_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?.split_whitespace().next()?;
    kib.parse::<u64>().ok()?.checked_mul(1024)
}
