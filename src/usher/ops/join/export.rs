//! The files of `--out-dir`. An earlier run's may not have been applied yet, so each is read and added to.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use base64::{Engine as _, engine::general_purpose::STANDARD};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{object::is_same, plan::Plan};
use crate::{
    config::{manifest_documents, read_text},
    ops::installation::text,
    terminal::{print, printable},
};

/// Keeps other runs out of `folder` until the result is dropped.
pub fn lock(folder: &Path) -> anyhow::Result<File> {
    let lock = || {
        fs::create_dir_all(folder)?;
        let handle = File::open(folder)?;
        handle.lock().map(|()| handle)
    };
    lock().with_context(|| format!("cannot write in {}", folder.display()))
}

/// The two files of one direction. With no folder they start empty, and are printed.
pub struct Export {
    trust: ManifestFile,
    route: ManifestFile,
}

impl Export {
    pub fn open(folder: Option<&Path>, from: &str, to: &str) -> anyhow::Result<Self> {
        Ok(Self {
            trust: ManifestFile::open(folder, to, "trust.yaml")?,
            route: ManifestFile::open(folder, from, &format!("route-to-{to}.yaml"))?,
        })
    }

    pub fn trust(&self) -> &[Value] {
        &self.trust.manifests
    }

    pub fn route(&self) -> &[Value] {
        &self.route.manifests
    }

    /// Trust comes first, which is also the order in which to apply them.
    pub fn write(mut self, plan: &Plan) -> anyhow::Result<()> {
        let trust = plan.whole_trust();
        let secret = self.trust.entry(&trust);
        let earlier = secret.as_object_mut().and_then(|fields| fields.remove("data")).unwrap_or_default();
        json_patch::merge(secret, &trust);
        for object in &plan.route {
            json_patch::merge(self.route.entry(&object.wanted), &object.wanted);
        }
        self.trust.write()?;
        let keys = earlier.as_object().into_iter().flat_map(serde_json::Map::keys);
        for key in keys.filter(|key| trust["data"][key].is_null()) {
            print(format_args!("{}: trust.yaml no longer has {}", self.trust.cluster, printable(key)))?;
        }
        self.route.write()
    }
}

struct ManifestFile {
    cluster: String,
    path: Option<PathBuf>,
    manifests: Vec<Value>,
}

impl ManifestFile {
    fn open(folder: Option<&Path>, cluster: &str, name: &str) -> anyhow::Result<Self> {
        let path = folder.map(|folder| folder.join(cluster).join(name));
        let manifests = match path.as_deref().filter(|path| path.exists()) {
            None => Vec::new(),
            Some(path) => read(path).with_context(|| {
                format!(
                    "nothing was written, because {} cannot be added to. Decrypt or mend it, or remove it once \
                     it has been applied",
                    path.display()
                )
            })?,
        };
        Ok(Self { cluster: cluster.to_owned(), path, manifests })
    }

    /// The manifest of the same object as `like`, which is added empty if there is none.
    fn entry(&mut self, like: &Value) -> &mut Value {
        let at = self.manifests.iter().position(|manifest| is_same(manifest, like)).unwrap_or_else(|| {
            self.manifests.push(Value::Null);
            self.manifests.len() - 1
        });
        &mut self.manifests[at]
    }

    fn write(&self) -> anyhow::Result<()> {
        let mut yaml = String::new();
        for manifest in &self.manifests {
            let document = serde_saphyr::to_string(manifest)?;
            yaml += &format!("---\n# For the cluster {}\n{}\n", self.cluster, document.trim_end());
        }
        let Some(path) = &self.path else { return print(yaml.trim_end()) };
        write_private(path, &yaml).with_context(|| format!("cannot write {}", path.display()))?;
        print(format_args!("wrote {}", path.display()))
    }
}

fn read(path: &Path) -> anyhow::Result<Vec<Value>> {
    let manifests = manifest_documents(&read_text(path)?)?;
    for (number, manifest) in (1..).zip(&manifests) {
        ensure!(!text(manifest, "/metadata/name").is_empty(), "document {number} is not a manifest");
        let data = manifest["data"].as_object().filter(|_| manifest["kind"] == "Secret");
        for (key, value) in data.into_iter().flatten() {
            let is_plain = value.as_str().is_some_and(|value| STANDARD.decode(value).is_ok());
            ensure!(is_plain, "document {number}: the value of {key:?} is not base64");
        }
    }
    Ok(manifests)
}

/// Replaces the file with a new one of mode 0600, so that a key never inherits an old one's wider mode.
fn write_private(path: &Path, content: &str) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut staged = NamedTempFile::new_in(folder)?;
    staged.write_all(content.as_bytes())?;
    Ok(staged.persist(path).map(drop)?)
}
