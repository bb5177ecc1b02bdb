//! Create, replace, patch, bind and delete.

use http::StatusCode;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::DeleteOptions;
use serde_json::{Value, json};

use super::{Call, Reply, Subresource, json, read::show, view};
use crate::dev::store::{
    Kind, Status, Store, error,
    objects::{Collector, key_of},
    rules::{self, Part, meta},
};

pub fn create(store: &Store, call: &Call<'_>) -> Reply {
    let mut object = rules::decode(call.kind, call.json()?)?;
    if call.kind.is_namespaced() {
        let namespace = call.key.0.as_str();
        if !["", namespace].contains(&meta(&object, "namespace")) {
            return Err(Status::bad_request("the namespace of the object does not match the URL"));
        }
        store.read(|objects| objects.get(Kind::Namespace, &(String::new(), namespace.to_owned())))?;
        object["metadata"]["namespace"] = namespace.into();
    }
    let stored = store.write(|objects| objects.create(call.kind, Part::Main, object))?;
    Ok(show(call, StatusCode::CREATED, &stored))
}

pub fn replace(store: &Store, call: &Call<'_>) -> Reply {
    let sent: Value = call.json()?;
    update(store, call, |old| {
        // Here a UID is a precondition; in a patch it is only an immutable field.
        let uid = Some(meta(&sent, "uid")).filter(|uid| !uid.is_empty());
        rules::check_precondition(call.kind, &old, "uid", uid)?;
        Ok(sent)
    })
}

pub fn patch(store: &Store, call: &Call<'_>) -> Reply {
    if call.content_type == "application/json-patch+json" {
        let patch: json_patch::Patch = call.json()?;
        return update(store, call, |mut object| match json_patch::patch(&mut object, &patch) {
            Ok(()) => Ok(object),
            Err(error) => Err(Status::new(StatusCode::UNPROCESSABLE_ENTITY, error)),
        });
    }
    let patch: Value = call.json()?;
    match call.content_type {
        "application/merge-patch+json" => {}
        "application/strategic-merge-patch+json" if !call.kind.is_custom() && is_plain_merge(&patch) => {}
        _ => return Err(call.unsupported_type()),
    }
    update(store, call, |mut object| {
        json_patch::merge(&mut object, &patch);
        Ok(object)
    })
}

/// A strategic merge patch differs from a plain one only in its lists and its `$` directives.
fn is_plain_merge(patch: &Value) -> bool {
    match patch {
        Value::Array(_) => false,
        Value::Object(fields) => {
            fields.iter().all(|(key, value)| !key.starts_with('$') && is_plain_merge(value))
        }
        _ => true,
    }
}

/// Lets `edit` change the object, or the subresource that the call names.
fn update(store: &Store, call: &Call<'_>, edit: impl FnOnce(Value) -> Result<Value, Status>) -> Reply {
    let part = if call.subresource == Some(Subresource::Status) { Part::Status } else { Part::Main };
    let edit = |old: &Value| match call.kind.scale_field() {
        Some(field) if call.subresource == Some(Subresource::Scale) => {
            scaled(call.kind, old, field, &edit(view::scale_of(old, field))?)
        }
        _ => edit(old.clone()),
    };
    let stored = store.write(|objects| objects.update(call.kind, &call.key, part, edit))?;
    Ok(show(call, StatusCode::OK, &stored))
}

fn scaled(kind: Kind, old: &Value, field: &str, scale: &Value) -> Result<Value, Status> {
    let replicas = match &scale["spec"]["replicas"] {
        Value::Null => Some(0),
        replicas => replicas.as_u64().and_then(|replicas| i32::try_from(replicas).ok()),
    };
    let message = "Invalid value: must be a non-negative integer";
    let replicas = replicas.ok_or_else(|| error::invalid_field(kind, old, "spec.replicas", message))?;
    let mut new = old.clone();
    json_patch::merge(&mut new, &json!({"spec": {field: replicas}}));
    if !meta(scale, "resourceVersion").is_empty() {
        new["metadata"]["resourceVersion"] = meta(scale, "resourceVersion").into();
    }
    Ok(new)
}

/// Puts a Pod on a node, as a scheduler does.
pub fn bind(store: &Store, call: &Call<'_>) -> Reply {
    let binding: Value = call.json()?;
    let node = binding["target"]["name"].as_str();
    let node = node.ok_or_else(|| Status::bad_request("target.name is required"))?;
    let bound = |old: &Value| {
        if let Some(node) = old["spec"]["nodeName"].as_str().filter(|node| !node.is_empty()) {
            let why = format!("the Pod is already assigned to node {node:?}");
            return Err(error::conflict(Kind::Pod, meta(old, "name"), why));
        }
        let mut new = old.clone();
        json_patch::merge(&mut new, &json!({"spec": {"nodeName": node}}));
        Ok(new)
    };
    store.write(|objects| objects.update(Kind::Pod, &call.key, Part::Main, bound))?;
    Ok(json(StatusCode::CREATED, &success(&json!({}))))
}

pub fn delete(store: &Store, call: &Call<'_>) -> Reply {
    let options = delete_options(call)?;
    let object = store.write(|objects| Collector(objects).delete(call.kind, &call.key, &options))?;
    if rules::is_finished(&object) && !matches!(call.kind, Kind::Pod | Kind::Namespace) {
        let (name, uid) = (meta(&object, "name"), meta(&object, "uid"));
        let details =
            json!({"group": call.kind.group(), "kind": call.kind.plural(), "name": name, "uid": uid});
        return Ok(json(StatusCode::OK, &success(&details)));
    }
    Ok(show(call, StatusCode::OK, &object))
}

pub fn delete_all(store: &Store, call: &Call<'_>) -> Reply {
    let (options, selector) = (delete_options(call)?, call.selector()?);
    let deleted: Vec<_> = store.write(|objects| {
        let selected = objects.list(call.kind, &selector).into_iter();
        selected
            .filter_map(|object| Collector(objects).delete(call.kind, &key_of(&object), &options).ok())
            .collect()
    });
    Ok(json(StatusCode::OK, &call.view.many(call.kind, &json!({}), &deleted)))
}

fn delete_options(call: &Call<'_>) -> Result<DeleteOptions, Status> {
    let options: DeleteOptions = if call.body.is_empty() {
        DeleteOptions {
            grace_period_seconds: call.option("gracePeriodSeconds").parse().ok(),
            propagation_policy: Some(call.option("propagationPolicy").to_owned()).filter(|p| !p.is_empty()),
            ..DeleteOptions::default()
        }
    } else {
        call.json()?
    };
    if options.dry_run.iter().flatten().next().is_some() {
        return Err(Status::bad_request("the embedded store does not support dryRun"));
    }
    Ok(options)
}

fn success(details: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Success", "details": details})
}
