//! The GameServerAllocation object: reading one, and sending it back with its status. Nothing is stored.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use usher_allocation::{Cause, Request, Selector, Violation};

use crate::{
    routing::Routed,
    wire::allocation::{Envelope, MultiClusterSetting},
    wire::status::Status,
};

pub const GROUP: &str = "allocation.agones.dev";
pub const API_VERSION: &str = "allocation.agones.dev/v1";
pub const KIND: &str = "GameServerAllocation";

/// A key is repeated in the path of every unknown field below it.
const LONGEST_KEY: usize = 80;

/// Dropping a field that is named like one of these, in another case or in gRPC's spelling, would silently make a
/// request match more servers than its author meant.
const NARROWING: &str = "containsvalue counters gameserverselectors gameserverstate labelselector lists \
    matchexpressions matchlabels maxavailable maxcount minavailable mincount players policyselector required \
    requiredgameserverselector selector selectors spec";

#[derive(Debug)]
pub struct Document {
    metadata: Map<String, Value>,
    pub envelope: Envelope,
    /// The paths of the fields that were dropped.
    pub unknown: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Sent {
    api_version: Option<String>,
    kind: Option<String>,
    metadata: Option<Map<String, Value>>,
    spec: Option<Map<String, Value>>,
    #[serde(rename = "status")]
    _status: Option<Value>,
}

/// How the request ended.
pub enum Outcome {
    Allocated(Box<Routed>),
    Full,
    DryRun,
}

impl Document {
    /// `namespace` is the URL's, which overrides the object's.
    pub fn read(namespace: &str, object: Value) -> Result<Self, Status> {
        if !object.is_object() {
            return Err(Status::bad_request(format!("the body must be a {KIND} object")));
        }
        let mut reader = Reader::default();
        let sent: Sent = reader.read("", object)?;
        for (field, given, wanted) in
            [("apiVersion", sent.api_version, API_VERSION), ("kind", sent.kind, KIND)]
        {
            if let Some(given) = given.filter(|given| !given.is_empty() && given != wanted) {
                return Err(Status::bad_request(format!("{field} must be {wanted}, not {given:?}")));
            }
        }
        let (metadata, mut spec) = (sent.metadata.unwrap_or_default(), sent.spec.unwrap_or_default());
        reader.name = name(&metadata).to_owned();

        let setting = spec.remove("multiClusterSetting").unwrap_or_default();
        let is_explicit = setting.get("enabled").is_some_and(Value::is_boolean);
        let setting: Option<MultiClusterSetting> = reader.read("spec.multiClusterSetting.", setting)?;
        // Go clients always send an empty setting, which must not count as a choice.
        let multi_cluster =
            setting.filter(|setting| is_explicit || *setting != MultiClusterSetting::default());
        let request = reader.read("spec.", spec.into())?;

        let rule = "unknown field; ignoring it would let more servers match than was meant";
        let misspelt = reader.unknown.iter().filter(|path| is_narrowing(path));
        let misspelt: Vec<_> = misspelt.map(|path| Violation::new(path, Cause::Invalid, rule)).collect();
        let envelope = Envelope { namespace: namespace.to_owned(), multi_cluster, request };
        let document = Self { metadata, envelope, unknown: reader.unknown };
        if misspelt.is_empty() { Ok(document) } else { Err(document.invalid(&misspelt)) }
    }

    pub fn invalid(&self, violations: &[Violation]) -> Status {
        Status::invalid(GROUP, KIND, name(&self.metadata), violations)
    }

    /// The first field that needs the gate `CountsAndLists`.
    pub fn field_with_counters_or_lists(&self) -> Option<&'static str> {
        let Request { selectors, preferred, required, priorities, counters, lists, .. } =
            &self.envelope.request;
        let any = |selectors: &[_]| {
            selectors.iter().any(|s: &Selector| !(s.counters.is_empty() && s.lists.is_empty()))
        };
        let uses = [
            ("spec.selectors", any(selectors)),
            ("spec.preferred", any(preferred)),
            ("spec.required", any(std::slice::from_ref(required))),
            ("spec.priorities", !priorities.is_empty()),
            ("spec.counters", !counters.is_empty()),
            ("spec.lists", !lists.is_empty()),
        ];
        uses.into_iter().find(|(_, is_used)| *is_used).map(|(field, _)| field)
    }

    /// The request with its defaults and its effective selectors, and the outcome as its status.
    pub fn answer(self, outcome: Outcome, now: Timestamp) -> Value {
        let Self { mut metadata, envelope: Envelope { mut namespace, multi_cluster, mut request }, .. } =
            self;
        if request.selectors.is_empty() {
            request.selectors = request.preferred.iter().chain([&request.required]).cloned().collect();
        }
        let mut spec = json!(request);
        if let Some(setting) = multi_cluster {
            spec["multiClusterSetting"] = json!(setting);
        }
        let without_server = |state: &str| json!({"state": state, "gameServerName": "", "source": ""});
        let status = match outcome {
            Outcome::Full => without_server("UnAllocated"),
            Outcome::DryRun => without_server(""),
            Outcome::Allocated(routed) => {
                metadata.insert("name".into(), json!(routed.allocation.name));
                namespace.clone_from(&routed.namespace);
                allocated(&routed)
            }
        };
        metadata.insert("namespace".into(), json!(namespace));
        metadata.insert("creationTimestamp".into(), json!(format!("{now:.0}")));
        json!({"apiVersion": API_VERSION, "kind": KIND, "metadata": metadata, "spec": spec, "status": status})
    }
}

fn name(metadata: &Map<String, Value>) -> &str {
    metadata.get("name").and_then(Value::as_str).unwrap_or_default()
}

fn is_narrowing(path: &str) -> bool {
    let field = path.rsplit('.').next().unwrap_or(path);
    let folded = field.trim().replace(['_', '-'], "");
    NARROWING.split(' ').any(|name| name.eq_ignore_ascii_case(&folded))
}

fn allocated(Routed { allocation: server, source, .. }: &Routed) -> Value {
    let mut status = json!({"state": "Allocated", "gameServerName": server.name, "source": source});
    for (field, value) in [
        ("address", json!(server.address)),
        ("addresses", json!(server.addresses)),
        ("ports", json!(server.ports)),
        ("nodeName", json!(server.node_name)),
        ("metadata", json!(server.metadata)),
        ("counters", json!(server.counters)),
        ("lists", json!(server.lists)),
    ] {
        if ![json!(""), json!([]), json!({})].contains(&value) {
            status[field] = value;
        }
    }
    status
}

/// Decodes parts of an object, recording the unknown fields.
#[derive(Default)]
struct Reader {
    name: String,
    unknown: Vec<String>,
}

impl Reader {
    fn read<T: for<'de> Deserialize<'de>>(&mut self, prefix: &str, part: Value) -> Result<T, Status> {
        let mut note =
            |path: serde_ignored::Path<'_>| self.unknown.push(format!("{prefix}{}", format_path(&path)));
        let decoded = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(part, &mut note));
        decoded.map_err(|error| {
            let field = format!("{prefix}{}", error.path()).trim_end_matches('.').to_owned();
            let message = error.inner().to_string();
            // To Kubernetes, a wrong type is a malformed request, and a wrong word is an invalid object.
            if !message.starts_with("unknown variant") && !message.starts_with("missing field") {
                return Status::bad_request(format!("{field}: {message}"));
            }
            let cause = if field == "spec.scheduling" { Cause::NotSupported } else { Cause::Invalid };
            Status::invalid(GROUP, KIND, &self.name, &[Violation::new(field, cause, message)])
        })
    }
}

fn format_path(path: &serde_ignored::Path<'_>) -> String {
    use serde_ignored::Path;
    match path {
        Path::Root => String::new(),
        Path::Seq { parent, index } => format!("{}[{index}]", format_path(parent)),
        Path::Map { parent, key } => {
            let key = &key[..key.floor_char_boundary(LONGEST_KEY)];
            format!("{}.{key}", format_path(parent)).trim_start_matches('.').to_owned()
        }
        Path::Some { parent } | Path::NewtypeStruct { parent } | Path::NewtypeVariant { parent } => {
            format_path(parent)
        }
    }
}

#[cfg(test)]
mod tests;
