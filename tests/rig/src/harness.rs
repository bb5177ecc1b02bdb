//! Declaring tests: the stores that they run on, the tools that they need, and what they share.

use std::{
    collections::HashMap,
    env,
    io::Write,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use parking_lot::Mutex;
use tokio::{runtime::Runtime, sync::OnceCell};

use crate::{ControlPlane, Namespace, Result, Store, anyhow};

/// Runs each named `async fn(Namespace)` as two tests, `name::embedded` and `name::real`.
#[macro_export]
macro_rules! on_both {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            $crate::on_store!($test, embedded, Embedded);
            $crate::on_store!($test, real, Real);
        }
    )+};
}

/// Runs each named `async fn(Namespace)` on a real API server only, as `name::real`.
#[macro_export]
macro_rules! on_real {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            $crate::on_store!($test, real, Real);
        }
    )+};
}

#[doc(hidden)]
#[macro_export]
macro_rules! on_store {
    ($test:ident, $name:ident, $store:ident) => {
        #[test]
        fn $name() {
            $crate::run_test($crate::Store::$store, env!("CARGO_BIN_EXE_usher"), super::$test);
        }
    };
}

/// What a test may return: `()` or [`Result`].
pub trait Outcome {
    fn into_result(self) -> Result;
}

impl Outcome for () {
    fn into_result(self) -> Result {
        Ok(())
    }
}

impl Outcome for Result {
    fn into_result(self) -> Result {
        self
    }
}

/// One runtime for the whole binary, so that what tests share outlives the test that made it.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("a Tokio runtime"));

/// Runs `test` in a new namespace of the shared control plane, and panics if it fails.
pub fn run_test<F: Future<Output: Outcome>>(store: Store, usher: &str, test: impl FnOnce(Namespace) -> F) {
    if store == Store::Real && !have(&["etcd", "kube-apiserver"]) {
        return;
    }
    block_on(async {
        let plane = ControlPlane::shared(store, usher, 0).await?;
        test(plane.namespace().await?).await.into_result()
    });
}

/// Runs a test that brings its own control planes, and panics if it fails.
pub fn block_on(test: impl Future<Output = Result>) {
    if let Err(error) = RUNTIME.block_on(test) {
        panic!("{error:?}");
    }
}

/// The one `T` called `name` in this process, made by `make` on first use and never dropped. A failure is
/// remembered too, so that a broken set-up fails every test quickly.
pub async fn shared<T: Send + Sync + 'static>(
    name: &str,
    make: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<Arc<T>> {
    type Slot = Arc<OnceCell<Result<Arc<dyn std::any::Any + Send + Sync>, String>>>;
    static SLOTS: LazyLock<Mutex<HashMap<String, Slot>>> = LazyLock::new(Mutex::default);

    let slot = SLOTS.lock().entry(name.to_owned()).or_default().clone();
    let made = RUNTIME.spawn(async move {
        let make = || async { Ok(Arc::new(make.await.map_err(|error| format!("{error:#}"))?) as _) };
        slot.get_or_init(make).await.clone()
    });
    let value = made.await?.map_err(|error| anyhow!("cannot set up {name}: {error}"))?;
    value.downcast().map_err(|_| anyhow!("{name} was first made with another type"))
}

/// Where `tool` is on `PATH`.
pub fn find_tool(tool: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(tool)).find(|path| Path::is_file(path))
}

/// Whether all `tools` are on `PATH`. If not, says that the running test is skipped, or panics if `CI` is set.
pub fn have(tools: &[&str]) -> bool {
    let missing: Vec<_> = tools.iter().copied().filter(|tool| find_tool(tool).is_none()).collect();
    if missing.is_empty() {
        return true;
    }
    let reason = format!(
        "{} not on PATH; tests/run installs the tools once micromamba, mamba, conda or pixi is present",
        missing.join(", ")
    );
    assert!(env::var_os("CI").is_none_or(|ci| ci.is_empty()), "no test may be skipped under CI: {reason}");
    // Straight to the stream: the harness would swallow `eprintln!` from a test that passes.
    let line = format!("SKIPPED {}: {reason}\n", std::thread::current().name().unwrap_or("a test"));
    let _ = std::io::stderr().write_all(line.as_bytes());
    false
}
