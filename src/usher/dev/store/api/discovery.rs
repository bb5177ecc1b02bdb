//! The documents from which kubectl learns what the store serves.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use strum::IntoEnumIterator as _;

use crate::dev::store::{Kind, kind::VERSION};

/// The document at `path`, if there is one.
pub fn document(path: &str) -> Option<Value> {
    let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
    match segments[..] {
        ["healthz" | "livez" | "readyz"] => Some("ok".into()),
        ["version"] => Some(json!({
            "major": "1", "minor": "34", "gitVersion": "v1.34.0+usher", "gitCommit": "", "gitTreeState": "",
            "buildDate": "", "goVersion": "", "compiler": "", "platform": "",
        })),
        ["api"] => {
            Some(json!({"kind": "APIVersions", "versions": [VERSION], "serverAddressByClientCIDRs": []}))
        }
        ["apis"] => {
            let names: BTreeSet<_> = Kind::iter().map(Kind::group).collect();
            let groups: Value = names.into_iter().filter(|name| !name.is_empty()).filter_map(group).collect();
            Some(json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": groups}))
        }
        ["apis", name] => group(name),
        ["api", VERSION] => resources(""),
        ["apis", name, VERSION] => resources(name),
        ["openapi", "v3"] => {
            let entry =
                |kind| (root(kind), json!({"serverRelativeURL": format!("/openapi/v3/{}", root(kind))}));
            Some(json!({"paths": Kind::iter().map(entry).collect::<Value>()}))
        }
        ["openapi", "v3", "api", VERSION] => Some(open_api("")),
        ["openapi", "v3", "apis", name, VERSION] => Some(open_api(name)),
        _ => None,
    }
}

fn kinds_in(group: &str) -> impl Iterator<Item = Kind> {
    Kind::iter().filter(move |kind| kind.group() == group)
}

fn root(kind: Kind) -> String {
    format!("{}/{}", if kind.group().is_empty() { "api" } else { "apis" }, kind.api_version())
}

fn group(name: &str) -> Option<Value> {
    let version = json!({"groupVersion": kinds_in(name).next()?.api_version(), "version": VERSION});
    Some(json!({
        "apiVersion": "v1", "kind": "APIGroup", "name": name, "versions": [version], "preferredVersion": version,
    }))
}

fn resources(group: &str) -> Option<Value> {
    let version = kinds_in(group).next()?.api_version();
    let resources: Value = kinds_in(group).flat_map(entries).collect();
    Some(
        json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": version, "resources": resources}),
    )
}

/// A kind's resource, then its subresources.
fn entries(kind: Kind) -> impl Iterator<Item = Value> {
    let resource = json!({
        "name": kind.plural(), "singularName": kind.name().to_lowercase(), "shortNames": kind.short_names(),
        "kind": kind.name(), "namespaced": kind.is_namespaced(),
        "verbs": ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"],
    });
    let subresource = |name: &str, group: &str, served_as: &str| {
        json!({
            "name": format!("{}/{name}", kind.plural()), "singularName": "", "namespaced": kind.is_namespaced(),
            "group": group, "version": VERSION, "kind": served_as, "verbs": ["get", "patch", "update"],
        })
    };
    let status = kind.has_status_subresource().then(|| subresource("status", kind.group(), kind.name()));
    let scale = kind.scale_field().map(|_| subresource("scale", "autoscaling", "Scale"));
    [resource].into_iter().chain(status).chain(scale)
}

/// No schemas: only the parameter that tells `kubectl apply` to leave validation to the server.
fn open_api(group: &str) -> Value {
    let path = |kind: Kind| {
        let patch = json!({
            "x-kubernetes-group-version-kind": {"group": group, "version": VERSION, "kind": kind.name()},
            "parameters": [{"name": "fieldValidation", "in": "query", "schema": {"type": "string"}}],
            "requestBody": {"content": {"application/merge-patch+json": {}}},
        });
        (format!("/{}/{}/{{name}}", root(kind), kind.plural()), json!({"patch": patch}))
    };
    let paths: Value = kinds_in(group).map(path).collect();
    json!({"openapi": "3.0.0", "info": {"title": "usher", "version": VERSION}, "paths": paths, "components": {}})
}
