//! The forms in which a client can ask for objects: whole, metadata only, or as the table that kubectl prints.

use std::{borrow::Cow, sync::Arc};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::dev::store::{Kind, rules::meta};

const META: &str = "meta.k8s.io/v1";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Whole,
    Metadata,
    Table,
}

impl View {
    /// The first JSON form in an `Accept` header.
    pub fn accepted(accept: &str) -> Self {
        match accept.split(',').find(|choice| choice.contains("json")) {
            Some(choice) if choice.contains("as=PartialObjectMetadata") => Self::Metadata,
            Some(choice) if choice.contains("as=Table") => Self::Table,
            _ => Self::Whole,
        }
    }

    pub fn one(self, kind: Kind, object: &Value) -> Cow<'_, Value> {
        match self {
            Self::Whole => Cow::Borrowed(object),
            Self::Metadata => Cow::Owned(metadata_of(object)),
            Self::Table => {
                let metadata = json!({"resourceVersion": meta(object, "resourceVersion")});
                Cow::Owned(table(kind, &metadata, [object].into_iter()))
            }
        }
    }

    pub fn many(self, kind: Kind, metadata: &Value, objects: &[Arc<Value>]) -> Value {
        let (api_version, name, items) = match self {
            Self::Whole => (kind.api_version(), kind.name(), json!(objects)),
            Self::Metadata => {
                (META, "PartialObjectMetadata", objects.iter().map(|o| metadata_of(o)).collect())
            }
            Self::Table => return table(kind, metadata, objects.iter().map(AsRef::as_ref)),
        };
        let mut list =
            json!({"apiVersion": api_version, "kind": format!("{name}List"), "metadata": metadata});
        list["items"] = items;
        list
    }
}

/// The scale subresource of an object whose replicas are in `field`.
pub fn scale_of(object: &Value, field: &str) -> Value {
    let replicas = |part: &str| object[part][field].as_i64().unwrap_or(0);
    let kept = ["name", "namespace", "uid", "resourceVersion", "creationTimestamp"];
    let mut scale = json!({
        "apiVersion": "autoscaling/v1", "kind": "Scale",
        "metadata": kept.into_iter().map(|field| (field, meta(object, field))).collect::<Value>(),
        "spec": {"replicas": replicas("spec")}, "status": {"replicas": replicas("status")},
    });
    if let Some(selector) = object["status"]["labelSelector"].as_str() {
        scale["status"]["selector"] = selector.into();
    }
    scale
}

fn metadata_of(object: &Value) -> Value {
    json!({"apiVersion": META, "kind": "PartialObjectMetadata", "metadata": object["metadata"]})
}

/// The headings between Name and Age, each with a JSON pointer to its value.
fn columns(kind: Kind) -> &'static [(&'static str, &'static str)] {
    match kind {
        Kind::GameServer => &[
            ("State", "/status/state"),
            ("Address", "/status/address"),
            ("Port", "/status/ports/0/port"),
            ("Node", "/status/nodeName"),
        ],
        Kind::GameServerSet | Kind::Fleet => &[
            ("Scheduling", "/spec/scheduling"),
            ("Desired", "/spec/replicas"),
            ("Current", "/status/replicas"),
            ("Allocated", "/status/allocatedReplicas"),
            ("Ready", "/status/readyReplicas"),
        ],
        Kind::GameServerAllocationPolicy => &[
            ("Cluster", "/spec/connectionInfo/clusterName"),
            ("Priority", "/spec/priority"),
            ("Weight", "/spec/weight"),
        ],
        Kind::Pod => &[("Status", "/status/phase"), ("Node", "/spec/nodeName")],
        Kind::Event => &[("Type", "/type"), ("Reason", "/reason"), ("Message", "/message")],
        _ => &[],
    }
}

fn table<'a>(kind: Kind, metadata: &Value, objects: impl Iterator<Item = &'a Value>) -> Value {
    let columns = || [("Name", "/metadata/name")].iter().chain(columns(kind));
    let definition =
        |name| json!({"name": name, "type": "string", "format": if name == "Name" { "name" } else { "" }});
    let definitions: Value = columns().map(|(name, _)| *name).chain(["Age"]).map(definition).collect();
    let row = |object: &Value| {
        let cells =
            columns().map(|(_, pointer)| object.pointer(pointer).cloned().unwrap_or_else(|| "".into()));
        json!({"cells": cells.chain([age(object).into()]).collect::<Value>(), "object": metadata_of(object)})
    };
    let rows: Value = objects.map(row).collect();
    json!({"apiVersion": META, "kind": "Table", "metadata": metadata, "columnDefinitions": definitions, "rows": rows})
}

fn age(object: &Value) -> String {
    let created = meta(object, "creationTimestamp").parse().unwrap_or_default();
    match Timestamp::now().duration_since(created).as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ 120..7200 => format!("{}m", seconds / 60),
        seconds => format!("{}h", seconds / 3600),
    }
}
