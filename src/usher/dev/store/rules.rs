//! What one write makes of one object: which fields the server owns, and when it refuses.
//!
//! Every object that leaves this file is a JSON object with an object for `metadata`, so the rest of the
//! store can index into both.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};
use usher_api::{
    Cause, Violation,
    json::blank_null_metadata,
    syntax::{self, MAX_ANNOTATIONS_SIZE},
};
use usher_kube::clock;

use super::{Kind, Status, defaults, error};

/// The part of an object that a write may change, for kinds that have a status subresource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Main,
    Status,
    /// Both at once, which the API does not offer.
    Whole,
}

/// A text field of `metadata`; empty if unset.
pub fn meta<'a>(object: &'a Value, field: &str) -> &'a str {
    object["metadata"][field].as_str().unwrap_or_default()
}

/// A list field of `metadata`; empty if unset.
pub fn meta_list<'a>(object: &'a Value, field: &str) -> &'a [Value] {
    object["metadata"][field].as_array().map_or(&[], Vec::as_slice)
}

/// Sets a field of a JSON object, or removes it.
pub fn put(object: &mut Value, field: &str, value: Option<&Value>) {
    let Some(fields) = object.as_object_mut() else { return };
    match value {
        Some(value) => fields.insert(field.to_owned(), value.clone()),
        None => fields.remove(field),
    };
}

/// Checks the shape of what a client sent, and spells its metadata as the API server would.
pub fn decode(kind: Kind, mut object: Value) -> Result<Value, Status> {
    let Some(fields) = object.as_object_mut() else {
        return Err(Status::bad_request("the body is not a JSON object"));
    };
    for (field, wanted) in [("apiVersion", kind.api_version()), ("kind", kind.name())] {
        let found = fields.entry(field).or_insert_with(|| wanted.into());
        if found != wanted {
            return Err(Status::bad_request(format_args!("{field} is {found}, but must be {wanted:?}")));
        }
    }
    blank_null_metadata(&mut object);
    let metadata: Option<ObjectMeta> = serde_path_to_error::deserialize(&object["metadata"])
        .map_err(|error| Status::bad_request(format_args!("metadata.{error}")))?;
    let mut metadata = metadata.unwrap_or_default();
    metadata.labels.take_if(|labels| labels.is_empty());
    metadata.annotations.take_if(|annotations| annotations.is_empty());
    metadata.finalizers.take_if(|finalizers| finalizers.is_empty());
    metadata.owner_references.take_if(|owners| owners.is_empty());
    metadata.namespace.take_if(|_| !kind.is_namespaced());
    metadata.managed_fields = None;
    object["metadata"] = json!(metadata);
    defaults::apply(kind, &mut object);
    Ok(object)
}

/// Refuses metadata that no kind allows.
pub fn check(kind: Kind, object: &Value) -> Result<(), Status> {
    let mut found = Vec::new();
    let mut require = |field: &str, text: &str, rule: fn(&str) -> Result<(), String>| {
        let message = rule(text).err().map(|rule| format!("Invalid value: {text:?}: {rule}"));
        found.extend(message.map(|message| Violation::new(field, Cause::Invalid, message)));
    };
    let entries = |field| {
        let map = object["metadata"][field].as_object().into_iter().flatten();
        map.map(|(key, value)| (key, value.as_str().unwrap_or_default()))
    };
    let name_rule = if kind == Kind::Namespace { syntax::dns_label } else { syntax::dns_subdomain };
    require("metadata.name", meta(object, "name"), name_rule);
    for (key, value) in entries("labels") {
        require("metadata.labels", key, syntax::label_key);
        require("metadata.labels", value, syntax::label_value);
    }
    for (key, _) in entries("annotations") {
        require("metadata.annotations", key, syntax::annotation_key);
    }
    let size: usize = entries("annotations").map(|(key, value)| key.len() + value.len()).sum();
    if size > MAX_ANNOTATIONS_SIZE {
        let message = format!("Too long: may not be more than {MAX_ANNOTATIONS_SIZE} bytes");
        found.push(Violation::new("metadata.annotations", Cause::TooLong, message));
    }
    if found.is_empty() { Ok(()) } else { Err(error::invalid(kind, object, &found)) }
}

/// Fails if a precondition on a field of `metadata` is given, and does not hold.
pub fn check_precondition(
    kind: Kind,
    object: &Value,
    field: &str,
    wanted: Option<&str>,
) -> Result<(), Status> {
    let found = meta(object, field);
    let Some(wanted) = wanted.filter(|wanted| *wanted != found) else { return Ok(()) };
    let why = format!("Precondition failed: {field} is {found}, not {wanted}");
    Err(error::conflict(kind, meta(object, "name"), why))
}

/// Fills in what the server owns on a new object.
pub fn created(kind: Kind, part: Part, object: &mut Value, uid: &str) {
    let metadata = &mut object["metadata"];
    metadata["uid"] = uid.into();
    metadata["creationTimestamp"] = time_in(0);
    put(metadata, "generation", kind.has_generation().then_some(&1.into()));
    put(metadata, "deletionTimestamp", None);
    put(metadata, "deletionGracePeriodSeconds", None);
    match kind {
        Kind::Namespace => object["status"] = json!({"phase": "Active"}),
        Kind::Pod if part == Part::Main => object["status"] = json!({"phase": "Pending"}),
        // A kubelet registers its Node with a status.
        Kind::Node => {}
        _ if part == Part::Main && kind.has_status_subresource() => put(object, "status", None),
        _ => {}
    }
}

/// What is stored when `sent` is written over `old`. It still carries the old version.
pub fn updated(kind: Kind, part: Part, old: &Value, sent: Value) -> Result<Value, Status> {
    let name = meta(old, "name");
    let invalid = |field, message| Err(error::invalid_field(kind, old, field, message));
    let differs = |field| !meta(&sent, field).is_empty() && meta(&sent, field) != meta(old, field);
    if meta(&sent, "name") != name || differs("namespace") {
        return Err(Status::bad_request("the name or namespace of the object does not match the URL"));
    }
    if differs("resourceVersion") {
        let why =
            "the object has been modified; please apply your changes to the latest version and try again";
        return Err(error::conflict(kind, name, why));
    }
    if meta(&sent, "resourceVersion").is_empty() && kind.requires_version() {
        return invalid("metadata.resourceVersion", "Invalid value: 0: must be specified for an update");
    }
    if differs("uid") {
        return invalid("metadata.uid", "Invalid value: field is immutable");
    }

    let mut new = restricted(kind, part, old, sent);
    let is_new = |finalizer| !meta_list(old, "finalizers").contains(finalizer);
    if is_deleting(old) && meta_list(&new, "finalizers").iter().any(is_new) {
        return invalid("metadata.finalizers", "Forbidden: no new finalizers can be added while deleting");
    }
    let owned = ["namespace", "uid", "resourceVersion", "generation", "creationTimestamp"];
    for field in owned.into_iter().chain(["deletionTimestamp", "deletionGracePeriodSeconds"]) {
        put(&mut new["metadata"], field, old["metadata"].get(field));
    }
    if !content(kind, old).eq(content(kind, &new)) {
        raise_generation(&mut new);
    }
    Ok(new)
}

/// Takes from `sent` only what a write to `part` may change.
fn restricted(kind: Kind, part: Part, old: &Value, mut sent: Value) -> Value {
    match part {
        Part::Main if kind.has_status_subresource() => put(&mut sent, "status", old.get("status")),
        Part::Status if kind.is_custom() => {
            let mut new = old.clone();
            put(&mut new, "status", sent.get("status"));
            return new;
        }
        Part::Status => put(&mut sent, "spec", old.get("spec")),
        Part::Main | Part::Whole => {}
    }
    sent
}

/// The fields whose change makes a new generation.
fn content(kind: Kind, object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let counts =
        move |field: &str| field != "metadata" && (field != "status" || !kind.has_status_subresource());
    object.as_object().into_iter().flatten().filter(move |(field, _)| counts(field))
}

fn raise_generation(object: &mut Value) {
    if let Some(generation) = object["metadata"]["generation"].as_i64() {
        object["metadata"]["generation"] = (generation + 1).into();
    }
}

pub fn is_deleting(object: &Value) -> bool {
    !meta(object, "deletionTimestamp").is_empty()
}

/// Whether nothing holds back a deletion that was asked for.
pub fn is_finished(object: &Value) -> bool {
    is_deleting(object)
        && meta_list(object, "finalizers").is_empty()
        && object["metadata"]["deletionGracePeriodSeconds"] == 0
}

/// `old`, marked for deletion. Only a Pod that may be running gets a grace period, and a later request can
/// only shorten it.
pub fn deleting(kind: Kind, old: &Value, grace_seconds: Option<i64>) -> Value {
    let may_be_running = kind == Kind::Pod
        && old["spec"]["nodeName"].as_str().is_some_and(|node| !node.is_empty())
        && !matches!(old["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
    let grace = grace_seconds.or_else(|| old["spec"]["terminationGracePeriodSeconds"].as_i64());
    let grace = grace.filter(|_| may_be_running).unwrap_or(0).max(0);

    let mut new = old.clone();
    if !is_deleting(old) {
        raise_generation(&mut new);
    }
    if old["metadata"]["deletionGracePeriodSeconds"].as_i64().is_none_or(|before| grace < before) {
        new["metadata"]["deletionGracePeriodSeconds"] = grace.into();
        new["metadata"]["deletionTimestamp"] = time_in(grace);
    }
    new
}

fn time_in(seconds: i64) -> Value {
    let time = clock::now().checked_add(SignedDuration::from_secs(seconds)).unwrap_or(Timestamp::MAX);
    format!("{time:.0}").into()
}
