//! Which cluster to use, found as kubectl finds it.
//!
//! kube's own search falls back to the Pod's account when a file is malformed, and so could act on the wrong cluster.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, bail};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};

/// Gives `build` the settings of `context` in `file`, or else in the usual files, or else those of the Pod.
pub async fn with_settings<T>(
    file: Option<&Path>,
    context: Option<&str>,
    build: impl FnOnce(&Config) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let files = file.map_or_else(usual_files, |file| vec![file.to_owned()]);
    let names = files.iter().map(|file| file.display().to_string()).collect::<Vec<_>>().join(", ");
    let mut merged = Kubeconfig::default();
    for path in files.iter().filter(|path| file.is_some() || path.exists()) {
        let read = Kubeconfig::read_from(path).and_then(|next| merged.merge(next));
        merged = read.with_context(|| format!("cannot use kubeconfig {}", path.display()))?;
    }
    let known: Vec<_> = merged.contexts.iter().map(|context| context.name.clone()).collect();
    if let Some(wanted) = context.map(str::to_owned).filter(|wanted| !known.contains(wanted)) {
        bail!("the kubeconfig has no context {wanted:?}; it has {known:?}");
    }
    let finish = |mut config: Config| {
        config.apply_debug_overrides();
        build(&config)
    };
    if file.is_none() && known.is_empty() && merged.current_context.is_none() {
        let built = Config::incluster().map_err(anyhow::Error::from).and_then(finish);
        return built
            .context(format!("found no cluster to use in {names}: pass --kubeconfig, or run in a Pod"));
    }
    let options = KubeConfigOptions { context: context.map(str::to_owned), ..KubeConfigOptions::default() };
    let config = Config::from_custom_kubeconfig(merged, &options).await;
    config.map_err(anyhow::Error::from).and_then(finish).context(format!("cannot use kubeconfig {names}"))
}

fn usual_files() -> Vec<PathBuf> {
    let listed = env::var_os("KUBECONFIG").unwrap_or_default();
    let listed: Vec<_> = env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty()).collect();
    if listed.is_empty() {
        Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config")))
    } else {
        listed
    }
}
