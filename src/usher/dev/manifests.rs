//! Reads manifests, and puts them in a region's store through the same admission as a cluster's.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use serde_json::{Value, json};
use usher_api::{DEFAULT_PORT_RANGE, Gates, coerce};
use usher_kube::{clock, random};

use super::topology::Name;
use crate::{
    config::{manifest_documents, read_text},
    dev::store::{Kind, Store, error, schema},
    extensions::admission::{self, Rules},
    wire::status::Status,
};

const EXAMPLE: &str = include_str!("../../../config/dev/fleets.yaml");
const DEFAULT: &str = "default";

/// A file or directory, and the one region that it is for, if not all.
#[derive(Clone, Debug)]
pub struct Source {
    region: Option<Name>,
    path: PathBuf,
}

impl Source {
    pub fn parse(text: &str) -> Result<Self, String> {
        match text.split_once('=').filter(|_| !Path::new(text).exists()) {
            Some((region, path)) => Ok(Self { region: Some(region.parse()?), path: path.into() }),
            None => Ok(Self { region: None, path: text.into() }),
        }
    }

    /// As for kubectl, a directory means its YAML and JSON files, and not its subdirectories.
    fn files(&self) -> anyhow::Result<Vec<PathBuf>> {
        if !self.path.is_dir() {
            return Ok(vec![self.path.clone()]);
        }
        let entries =
            fs::read_dir(&self.path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut files: Vec<PathBuf> =
            entries.with_context(|| format!("cannot list {}", self.path.display()))?;
        files.retain(|file| {
            let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            let is_manifest = [".yaml", ".yml", ".json"].iter().any(|end| name.ends_with(end));
            file.is_file() && is_manifest && !name.starts_with('.')
        });
        files.sort();
        Ok(files)
    }
}

struct Manifest {
    /// Its file and document, for errors.
    place: String,
    region: Option<Name>,
    kind: Kind,
    object: Value,
}

impl Manifest {
    fn name(&self) -> &str {
        self.object["metadata"]["name"].as_str().unwrap_or_default()
    }

    fn namespace(&self) -> &str {
        self.object["metadata"]["namespace"].as_str().filter(|name| !name.is_empty()).unwrap_or(DEFAULT)
    }
}

#[derive(Default)]
pub struct Manifests {
    loaded: Vec<Manifest>,
    /// A line for each document of a kind that only a real cluster can use.
    pub skipped: Vec<String>,
}

impl Manifests {
    /// With no sources, the example Fleets.
    pub fn read(sources: &[Source]) -> anyhow::Result<Self> {
        let mut manifests = Self::default();
        if sources.is_empty() {
            manifests.add_text("the example Fleets", None, EXAMPLE)?;
        }
        for source in sources {
            let before = manifests.loaded.len() + manifests.skipped.len();
            for file in source.files()? {
                manifests.add_text(&file.display().to_string(), source.region, &read_text(&file)?)?;
            }
            let after = manifests.loaded.len() + manifests.skipped.len();
            ensure!(after > before, "{} holds no manifest", source.path.display());
        }
        Ok(manifests)
    }

    fn add_text(&mut self, file: &str, region: Option<Name>, text: &str) -> anyhow::Result<()> {
        for (number, document) in (1..).zip(manifest_documents(text).with_context(|| file.to_owned())?) {
            self.add(format!("{file}, document {number}"), region, document)?;
        }
        Ok(())
    }

    fn add(&mut self, place: String, region: Option<Name>, mut object: Value) -> anyhow::Result<()> {
        let text =
            |field| object[field].as_str().with_context(|| format!("{place}: {field}: Required value"));
        let (name, version) = (text("kind")?, text("apiVersion")?);
        if let Some(items) = object["items"].as_array().filter(|_| name.ends_with("List")) {
            let mut items = (1..).zip(items);
            return items.try_for_each(|(number, item)| {
                self.add(format!("{place}, item {number}"), region, item.clone())
            });
        }
        match name.parse::<Kind>().ok() {
            Some(kind)
                if kind.is_custom() || matches!(kind, Kind::Namespace | Kind::Secret | Kind::ConfigMap) =>
            {
                // What `kubectl get -o yaml` adds would not survive `kubectl apply` either.
                if let Some(metadata) = object["metadata"].as_object_mut() {
                    metadata.remove("resourceVersion");
                }
                if let Some(fields) = object.as_object_mut().filter(|_| kind.has_status_subresource()) {
                    fields.remove("status");
                }
                self.loaded.push(Manifest { place, region, kind, object });
            }
            None if version.contains("agones.dev/") && name != "GameServerAllocation" => {
                bail!("{place}: kind: {version} has no {name:?}")
            }
            _ => self.skipped.push(format!("skipped {place}: usher dev has no use for a {name}")),
        }
        Ok(())
    }

    /// The namespace and name of the first Fleet.
    pub fn first_fleet(&self) -> Option<(&str, &str)> {
        let fleet = self.loaded.iter().find(|manifest| manifest.kind == Kind::Fleet)?;
        Some((fleet.namespace(), fleet.name()))
    }

    /// The namespaces in use in any region.
    pub fn namespaces(&self) -> BTreeSet<&str> {
        self.loaded.iter().map(Manifest::namespace).chain([DEFAULT]).collect()
    }

    /// The names of the host port ranges in use.
    pub fn port_ranges(&self) -> BTreeSet<String> {
        let lists = self.loaded.iter().flat_map(|manifest| {
            ["/spec/ports", "/spec/template/spec/ports"].map(|path| manifest.object.pointer(path)?.as_array())
        });
        let named = lists.flatten().flatten().filter_map(|port| port["range"].as_str());
        named.filter(|name| !name.is_empty()).chain([DEFAULT_PORT_RANGE]).map(String::from).collect()
    }

    /// A new store with the objects of `region`, which admits every later write by the same rules.
    pub fn new_store(&self, region: Name, gates: Gates) -> anyhow::Result<Store> {
        let store = Store::seeded(random::draw());
        let rules = Rules { gates, port_ranges: Some(self.port_ranges()) };
        store.admit_with(move |kind, old, new| admit(&rules, kind, old, new));
        for manifest in &self.loaded {
            let create = || match manifest.kind {
                Kind::Namespace => store.ensure_namespace(manifest.name()),
                _ if manifest.region.is_some_and(|only| only != region) => Ok(()),
                _ => store.create(manifest.object.clone()).map(drop),
            };
            let created = store.ensure_namespace(manifest.namespace()).and_then(|()| create());
            created.context(manifest.place.clone())?;
        }
        Ok(store)
    }
}

/// Games share one address here, so a port with no host port would be the same for every server of a Fleet.
fn give_host_ports(kind: Kind, object: &mut Value) {
    let path = match kind {
        Kind::GameServer => "/spec/ports",
        Kind::GameServerSet | Kind::Fleet => "/spec/template/spec/ports",
        _ => return,
    };
    for port in object.pointer_mut(path).and_then(Value::as_array_mut).into_iter().flatten() {
        if port["portPolicy"] == "None" {
            json_patch::merge(port, &json!({"portPolicy": "Dynamic", "hostPort": null}));
        }
    }
}

/// In the API server's order: the mutating webhook, the schema, then the validating webhook.
fn admit(rules: &Rules, kind: Kind, old: Option<&Value>, new: &mut Value) -> Result<(), Status> {
    coerce(kind.name(), new);
    give_host_ports(kind, new);
    let hooked = admission::Kind::find(kind.group(), kind.name());
    if let Some(kind) = hooked {
        rules.mutate(kind, new, old.is_some());
    }
    let mut violations = schema::violations(kind, new);
    if let Some(kind) = hooked.filter(|_| violations.is_empty()) {
        violations = rules.validate(kind, new, old, clock::now());
    }
    if violations.is_empty() { Ok(()) } else { Err(error::invalid(kind, new, &violations)) }
}
