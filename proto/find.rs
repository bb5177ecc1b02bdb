//! Finds the proto files, for usher's build script and for the test rig's.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

/// Every `.proto` file under `directory`, sorted so that the generated code is the same on every machine.
pub fn find(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        if path.is_dir() {
            found.extend(find(&path)?);
        } else if path.extension().is_some_and(|extension| extension == "proto") {
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}
