//! libFuzzer's way into the target that `FUZZ_TARGET` names. `tests/fuzz/run` builds and starts it.

#![no_main]

use std::{env, fs, path::Path, process, sync::LazyLock};

use usher::fuzz::{Target, targets};

/// With no name, it lists them.
static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    targets().find(|target| target.name == name).unwrap_or_else(|| {
        targets().for_each(|target| println!("{}", target.name));
        process::exit((!name.is_empty()).into())
    })
});

fn plant_seeds() {
    let (seeds, corpus) = ((TARGET.seeds)(), env::var_os("FUZZ_CORPUS"));
    let Some(corpus) = corpus else { return };
    for (number, seed) in seeds.iter().enumerate() {
        fs::write(Path::new(&corpus).join(format!("seed-{number}")), seed).expect("a writable corpus");
    }
}

libfuzzer_sys::fuzz_target!(init: plant_seeds(), |input: &[u8]| {
    (TARGET.run)(input);
});
