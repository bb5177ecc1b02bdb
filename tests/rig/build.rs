//! Compiles the repository's proto files, as any client of usher would.

#[path = "../../proto/find.rs"]
mod protos;

use std::{
    error::Error,
    fs,
    path::{Path, PathBuf},
};

use prost::Message;

const PROTO: &str = "../../proto";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={PROTO}");
    let files = protos::find(Path::new(PROTO))?;

    let descriptors = protox::compile(files, [PROTO])?;
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    fs::write(out.join("descriptors.bin"), descriptors.encode_to_vec())?;
    tonic_prost_build::configure().btree_map(".").include_file("pb.rs").compile_fds(descriptors)?;
    Ok(())
}
