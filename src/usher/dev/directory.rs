//! The directory that holds a run's certificates, kubeconfigs, logs and socket, and is emptied afterwards.

use std::{
    env,
    fs::{self, DirBuilder, File, Permissions, TryLockError},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{self, Path, PathBuf},
};

use anyhow::{Context, bail, ensure};

use super::topology::Name;

/// The environment variable that chooses it.
pub const VARIABLE: &str = "USHER_DEV_DIR";
pub const SOCKET: &str = "control";
pub const AUTHORITY: &str = "ca.crt";
pub const CLIENT_CERTIFICATE: &str = "client.crt";
pub const CLIENT_KEY: &str = "client.key";
/// Locked while a run lasts. It also marks what a killed run left as ours to remove.
const LOCK: &str = "usher-dev.lock";

/// The default is the same in every terminal, so that `usher dev cut` finds the running one.
pub fn locate(chosen: Option<&Path>) -> anyhow::Result<PathBuf> {
    match chosen {
        Some(path) => path::absolute(path).context("--dir"),
        None => Ok(env::temp_dir().join(format!("usher-dev-{}", user_id()?))),
    }
}

fn user_id() -> anyhow::Result<u32> {
    let probe = tempfile::tempfile().and_then(|file| file.metadata());
    Ok(probe.with_context(|| format!("cannot write in {}", env::temp_dir().display()))?.uid())
}

pub struct Directory {
    path: PathBuf,
    /// False for an empty directory that the user made, which stays.
    is_ours: bool,
    _lock: File,
}

impl Directory {
    pub fn claim(path: &Path) -> anyhow::Result<Self> {
        let is_ours = !path.exists() || path.join(LOCK).exists();
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        // The default has a predictable name in a shared place, where someone else could have got there first.
        ensure!(fs::symlink_metadata(path)?.uid() == user_id()?, "it belongs to another user; pass --dir");
        ensure!(
            is_ours || fs::read_dir(path)?.next().is_none(),
            "it is not empty; give --dir a new directory"
        );
        fs::set_permissions(path, Permissions::from_mode(0o700))?;

        let lock = File::create(path.join(LOCK))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                bail!("another `usher dev` is running there; stop it, or pass --dir")
            }
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
        let directory = Self { path: path.to_owned(), is_ours, _lock: lock };
        directory.clear();
        Ok(directory)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn of_region(&self, region: Name) -> PathBuf {
        self.path.join(region.as_str())
    }

    /// Removes what a run makes, and nothing that the user has put beside it.
    fn clear(&self) {
        for file in [SOCKET, AUTHORITY, CLIENT_CERTIFICATE, CLIENT_KEY] {
            report(fs::remove_file(self.path.join(file)));
        }
        for region in Name::ALL {
            report(fs::remove_dir_all(self.of_region(region)));
        }
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        self.clear();
        report(fs::remove_file(self.path.join(LOCK)));
        if self.is_ours {
            report(fs::remove_dir(&self.path));
        }
    }
}

fn report(removal: io::Result<()>) {
    if let Some(error) = removal.err().filter(|error| error.kind() != io::ErrorKind::NotFound) {
        tracing::warn!(%error, "could not remove all of the working directory");
    }
}
