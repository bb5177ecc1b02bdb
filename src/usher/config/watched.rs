//! Files that are followed while the process runs.
//!
//! They are polled: that follows Kubernetes' symlink swaps on any file system, and they are few and small.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
    time::Duration,
};

pub const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// The contents of a file or directory at one moment, cheap to compare with the last.
pub trait Snapshot: PartialEq + Sized {
    /// What log lines call it.
    const NAME: &str;
    type Loaded;
    type Error: Display;

    fn read(path: &Path) -> Result<Self, Self::Error>;
    fn load(&self) -> Result<Self::Loaded, Self::Error>;
}

/// A path, and what was last seen there.
pub struct Watched<S> {
    path: PathBuf,
    seen: Result<S, String>,
    settled: bool,
    is_broken: bool,
}

impl<S: Snapshot> Watched<S> {
    pub fn open(path: &Path) -> Result<(Self, S::Loaded), S::Error> {
        let snapshot = S::read(path)?;
        let loaded = snapshot.load()?;
        Ok((Self { path: path.to_owned(), seen: Ok(snapshot), settled: true, is_broken: false }, loaded))
    }

    /// New material, once a change has read the same twice: a copy in progress is not acted on.
    pub fn poll(&mut self) -> Option<S::Loaded> {
        let snapshot = S::read(&self.path).map_err(|error| error.to_string());
        if snapshot != self.seen {
            (self.seen, self.settled) = (snapshot, false);
            return None;
        }
        if std::mem::replace(&mut self.settled, true) {
            return None;
        }
        let path = self.path.display();
        let seen = self.seen.as_ref().map_err(String::clone);
        let loaded = seen.and_then(|snapshot| snapshot.load().map_err(|error| error.to_string()));
        self.is_broken = loaded.is_err();
        loaded
            .inspect(|_| tracing::info!(%path, "reloaded {}", S::NAME))
            .inspect_err(|error| tracing::error!(%path, error, "keeping the previous {}", S::NAME))
            .ok()
    }

    /// Whether what is there now could not be loaded.
    pub fn is_broken(&self) -> bool {
        self.is_broken
    }
}
