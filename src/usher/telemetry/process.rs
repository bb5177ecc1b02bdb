//! The process's own tasks and, on Linux and under Prometheus' usual names, its CPU, memory and file descriptors.

use std::fs;

use opentelemetry::metrics::Meter;
use tokio::runtime::Handle;

/// `USER_HZ`, which is part of Linux's interface and does not vary with the kernel's tick.
const TICKS_PER_SECOND: f64 = 100.0;

/// Counts the tasks of the runtime that it is called on.
pub fn observe_process(meter: &Meter) {
    let gauge = |name, help, read: Box<dyn Fn() -> Option<u64> + Send + Sync>| {
        let gauge = meter.u64_observable_gauge(name).with_description(help);
        gauge.with_callback(move |gauge| read().into_iter().for_each(|it| gauge.observe(it, &[]))).build();
    };
    let runtime = Handle::current().metrics();
    let tasks = move || Some(runtime.num_alive_tasks() as u64);
    let descriptors = || Some(fs::read_dir("/proc/self/fd").ok()?.count() as u64);
    gauge("usher_tasks", "Async tasks that are alive", Box::new(tasks));
    gauge("process_resident_memory_bytes", "Resident memory", Box::new(resident_bytes));
    gauge("process_open_fds", "Open file descriptors", Box::new(descriptors));
    meter
        .f64_observable_counter("process_cpu_seconds_total")
        .with_description("CPU time used, in user and system mode")
        .with_callback(|counter| cpu_seconds().into_iter().for_each(|seconds| counter.observe(seconds, &[])))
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
