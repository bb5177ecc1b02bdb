//! What commands read: flags, settings, manifests and requests.

use std::{io::Write as _, path::Path};

use clap::CommandFactory as _;

use super::{Command, allocate::file};
use crate::{
    config::layers,
    dev::{
        control::LinkCommand,
        manifests::{Manifests, Source},
    },
    fuzz::{FLEETS, GAME_SERVER, REQUEST, Target, as_text, seeds},
    sdk::local,
};

pub const TARGETS: &[Target] = &[
    Target {
        name: "settings-file",
        run: |input| as_file(input, settings),
        seeds: || {
            seeds([include_str!("../../../config/region.yaml"), "roles: [gateway]\nfeature-gates: {A: true}"])
        },
    },
    Target {
        name: "manifests",
        run: |input| as_file(input, manifests),
        seeds: || seeds([FLEETS, include_str!("../../../config/policies.yaml")]),
    },
    Target {
        name: "request-file",
        run: |input| as_file(input, |path| file::read(path).is_ok()),
        seeds: || seeds([REQUEST, include_str!("../../../config/allocation.yaml")]),
    },
    Target {
        name: "local-game-server",
        run: |input| as_text(input, |text| local::parse(text).is_ok()),
        seeds: || seeds([GAME_SERVER]),
    },
    Target { name: "flags", run: |input| as_text(input, flags), seeds: || seeds(FLAGS) },
    Target {
        name: "dev-order",
        run: |input| as_text(input, |line| line.parse::<LinkCommand>().is_ok()),
        seeds: || seeds(["Cut us", "usher dev heal eu"]),
    },
];

const FLAGS: [&str; 4] = [
    "allocate --endpoint https://[::1]:8443/ --set-label map=docks --increment rooms=2 --wait 1m30s",
    "explain --player eu=20,us=95 --max-latency 80 --counter-room rooms",
    "status localhost:8080/status.json --timeout 1s",
    "strays --remote-kubeconfig a --attempt usher.dev/attempt=0a1b",
];

/// Nothing is run, and none of these commands looks an address up while it reads its flags.
fn flags(line: &str) -> bool {
    ["allocate ", "explain ", "status ", "strays "].iter().any(|command| line.starts_with(command))
        && Command::command().try_get_matches_from(["usher"].into_iter().chain(line.split(' '))).is_ok()
}

fn as_file(input: &[u8], run: fn(&Path) -> bool) -> bool {
    let mut file = tempfile::NamedTempFile::new().expect("a scratch file");
    file.write_all(input).expect("room for it");
    run(file.path())
}

fn settings(path: &Path) -> bool {
    // Checking an address looks its host up, which a fuzzer's inventions must not cause.
    let without_lookup = |flag: clap::Arg| match flag.get_value_names() {
        Some([name]) if name == "ADDR" => flag.value_parser(clap::value_parser!(String)),
        _ => flag,
    };
    let serve = Command::command().find_subcommand("serve").expect("usher serve").clone();
    layers::with_file(serve.mut_args(without_lookup), path).is_ok()
}

fn manifests(path: &Path) -> bool {
    Source::parse(&path.to_string_lossy()).is_ok_and(|source| Manifests::read(&[source]).is_ok())
}
