//! The functions that a module imports, with the offsets and lengths that it chooses.

use std::time::Instant;

use wasmi::StoreLimits;

use super::{Host, Kernel, extism, wasi};

pub const CALLS: [&str; 2] = [
    "alloc 8\nstore_u64 143 7\nload_u8 143\nvar_set 64 143\nvar_get 64\nconfig_get 64\ninput_load_u64 0\noutput_set 64 4\nlog_info 64\nerror_set 64\nfree 143",
    "fd_write 1 0 2 16\npoll_oneoff 0 128 2 16\nrandom_get 0 64\nclock_time_get 0 0 8\nfd_fdstat_get 1 8\nfd_read 0 0 0 4\nargs_sizes_get 0 4",
];

/// Each line is a function's name and its arguments.
pub fn calls(lines: &str) -> bool {
    let (kernel, now) = (Kernel::new([("a input".into(), "12".into())].into()), Instant::now());
    let (mut host, mut memory) =
        (Host { kernel, limits: StoreLimits::default(), born: now, deadline: now }, [0; 256]);
    host.kernel.begin(b"a input").expect("room for it");
    lines.lines().all(|line| {
        let mut words = line.split(' ');
        let name = words.next().unwrap_or_default();
        let number = |word: &str| word.parse().map_or(0, i64::cast_unsigned);
        let arguments = [(); 4].map(|()| words.next().map_or(0, number));
        extism::function(name).unwrap_or_else(|| wasi::function(name))(&mut host, &mut memory, arguments)
            .is_ok()
    })
}
