//! Has the linker put the functions that each role runs next to each other.
//!
//! Linux maps a program in blocks of 64 KiB, so a role that runs a fifth of the code, scattered, keeps nearly all
//! of it resident, and each call finds fewer of its pages in the TLB.
//! `hot-functions.txt` only affects the order: a line that is stale or missing costs some memory.

use std::{env, fs, io, path::Path, process::Command};

const HOT_FUNCTIONS: &str = include_str!("hot-functions.txt");

pub fn arrange(out_dir: &Path) -> io::Result<()> {
    if !(setting("PROFILE") == "release" && has_usual_linux_linker()) {
        return Ok(());
    }
    let mut script = String::from("SECTIONS {\n  .text.hot : {\n");
    // Each comment begins a group. One rule for a group keeps its functions in the compiler's order.
    for group in HOT_FUNCTIONS.split('#') {
        let prefixes = group.lines().skip(1).map(str::trim).filter(|prefix| !prefix.is_empty());
        let sections: Vec<_> =
            prefixes.map(|prefix| format!(".text.{prefix}* .text.unlikely.{prefix}*")).collect();
        if !sections.is_empty() {
            script += &format!("    *({})\n", sections.join("\n      "));
        }
    }
    script += "  }\n} INSERT BEFORE .text;\n";
    let path = out_dir.join("layout.ld");
    fs::write(&path, script)?;
    println!("cargo::rustc-link-arg-bins=-T{}", path.display());
    // The loader reads every relocation, which is 700 kB when they are not packed.
    if setting("HOST") == setting("TARGET") && glibc_version().is_some_and(|version| version >= (2, 36)) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    Ok(())
}

fn glibc_version() -> Option<(u32, u32)> {
    let output = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?;
    let mut numbers = str::from_utf8(&output.stdout).ok()?.trim().strip_prefix("glibc ")?.split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

/// LLD and GNU ld can add to their own layout. Other linkers, such as gold and mold, refuse to.
fn has_usual_linux_linker() -> bool {
    let flags = setting("CARGO_ENCODED_RUSTFLAGS");
    setting("CARGO_CFG_TARGET_OS") == "linux"
        && setting("RUSTC_LINKER").is_empty()
        && !["linker", "-fuse-ld", "--ld-path"].iter().any(|choice| flags.contains(choice))
        && !setting("LD_PRELOAD").contains("mold")
}

fn setting(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
