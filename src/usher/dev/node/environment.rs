//! A game's variables: its container's `envFrom` and `env`, resolved as the kubelet does, and the node's own.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine as _, engine::general_purpose::STANDARD};
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use serde_json::Value;
use usher_api::Quantity;
use usher_kube::{ApiError, Cluster, ObjectKey, ObjectPath};

use super::ADDRESS;

/// The controller sets these in every Pod, so replacing them overrides nothing of the user's.
const SDK_PREFIX: &str = "AGONES_SDK_";
/// Linux passes no longer variable to a program. It also bounds values that refer to each other.
const MAX_VALUE_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum SourceKind {
    ConfigMap,
    Secret,
}

impl SourceKind {
    /// Each with its field in `envFrom`, and in `valueFrom`.
    const ALL: [(Self, &str, &str); 2] =
        [(Self::ConfigMap, "configMapRef", "configMapKeyRef"), (Self::Secret, "secretRef", "secretKeyRef")];
}

/// The data of the ConfigMaps and Secrets that a container names and that exist.
type Sources = BTreeMap<(SourceKind, String), BTreeMap<String, String>>;

#[derive(Debug, Default)]
pub struct Environment {
    variables: BTreeMap<String, String>,
    omissions: Vec<String>,
}

impl Environment {
    /// For one container of the Pod at `key`. The variables in `own` override the container's.
    pub async fn read(
        cluster: &Cluster,
        key: &ObjectKey,
        container: &str,
        own: &[(&str, String)],
    ) -> Result<Self, ApiError> {
        let pod: Value = cluster.get(&ObjectPath::of::<Pod>(key)).await?;
        let container = container_named(&pod, container);
        let mut sources = Sources::new();
        for (kind, whole, one) in SourceKind::ALL {
            let wholes = items(&container["envFrom"]).map(|source| &source[whole]);
            let ones = items(&container["env"]).map(|variable| &variable["valueFrom"][one]);
            let names: BTreeSet<_> =
                wholes.chain(ones).filter_map(|source| source["name"].as_str()).collect();
            for name in names {
                if let Some(data) = read_source(cluster, kind, &ObjectKey::new(&key.namespace, name)).await? {
                    sources.insert((kind, name.to_owned()), data);
                }
            }
        }
        Ok(Self::resolve(&pod, container, &sources, own))
    }

    fn resolve(pod: &Value, container: &Value, sources: &Sources, own: &[(&str, String)]) -> Self {
        let mut this = Self::default();
        this.variables.extend(own.iter().map(|(name, value)| ((*name).to_owned(), value.clone())));
        for source in items(&container["envFrom"]) {
            for (kind, field, _) in SourceKind::ALL {
                let Some(name) = source[field]["name"].as_str() else { continue };
                let data = sources.get(&(kind, name.to_owned()));
                if data.is_none() && source[field]["optional"] != true {
                    this.omissions.push(format!("the variables of the {kind:?} {name:?}: it is not loaded"));
                }
                for (key, value) in data.into_iter().flatten() {
                    this.set(format!("{}{key}", text(&source["prefix"])), Ok(value.clone()), own);
                }
            }
        }
        for variable in items(&container["env"]) {
            let value = match (text(&variable["value"]), &variable["valueFrom"]) {
                ("", from @ Value::Object(_)) => value_from(pod, container, sources, from),
                (value, _) => Some(Ok(this.expand(value, true))),
            };
            if let Some(value) = value {
                this.set(text(&variable["name"]).to_owned(), value, own);
            }
        }
        this
    }

    fn set(&mut self, name: String, value: Result<String, String>, own: &[(&str, String)]) {
        let fixed = own.iter().find(|(fixed, _)| *fixed == name).map(|(_, value)| value);
        let cause = match (value, fixed) {
            (value, Some(fixed)) if name.starts_with(SDK_PREFIX) || value.as_ref() == Ok(fixed) => return,
            (_, Some(_)) => "usher dev sets that variable itself".to_owned(),
            (Err(cause), None) => cause,
            (Ok(value), None) if value.contains('\0') => "it holds a NUL byte".to_owned(),
            (Ok(value), None) if name.len() + value.len() + 2 > MAX_VALUE_BYTES => {
                "it is longer than 128 KiB".to_owned()
            }
            (Ok(value), None) => {
                self.variables.insert(name, value);
                return;
            }
        };
        self.omissions.push(format!("its template's {name}: {cause}"));
    }

    pub fn variables(&self) -> &BTreeMap<String, String> {
        &self.variables
    }

    /// What the container asks for and cannot have, each with the reason.
    pub fn omissions(&self) -> &[String] {
        &self.omissions
    }

    /// An argument was typed at a shell and may be meant for another, so its `$$` is left alone.
    pub fn expand_argument(&self, argument: &str) -> String {
        self.expand(argument, false)
    }

    /// Replaces each `$(NAME)` that is known so far. With `unescapes`, `$$` stands for one `$`.
    fn expand(&self, mut rest: &str, unescapes: bool) -> String {
        let mut expanded = String::new();
        while let Some((before, after)) = rest.split_once('$').filter(|_| expanded.len() <= MAX_VALUE_BYTES) {
            let reference = after.strip_prefix('(').and_then(|inner| inner.split_once(')'));
            let known = reference.and_then(|(name, tail)| Some((self.variables.get(name)?.as_str(), tail)));
            let escape = after.strip_prefix('$').filter(|_| unescapes);
            let (replacement, tail) = known.unwrap_or(("$", escape.unwrap_or(after)));
            expanded.extend([before, replacement]);
            rest = tail;
        }
        expanded + rest
    }
}

async fn read_source(
    cluster: &Cluster,
    kind: SourceKind,
    key: &ObjectKey,
) -> Result<Option<BTreeMap<String, String>>, ApiError> {
    let object: Option<Value> = match kind {
        SourceKind::ConfigMap => cluster.find::<ConfigMap, _>(key).await?,
        SourceKind::Secret => cluster.find::<Secret, _>(key).await?,
    };
    let Some(object) = object else { return Ok(None) };
    let decode = |value: &str| match kind {
        SourceKind::ConfigMap => value.to_owned(),
        SourceKind::Secret => {
            String::from_utf8_lossy(&STANDARD.decode(value).unwrap_or_default()).into_owned()
        }
    };
    let data = object["data"].as_object().into_iter().flatten();
    Ok(Some(data.map(|(key, value)| (key.clone(), decode(text(value)))).collect()))
}

/// The value, or why there is none. `None` is an optional key that is absent.
fn value_from(
    pod: &Value,
    container: &Value,
    sources: &Sources,
    from: &Value,
) -> Option<Result<String, String>> {
    if let Some((kind, _, field)) = SourceKind::ALL.into_iter().find(|(.., field)| from[field].is_object()) {
        let (name, key) = (text(&from[field]["name"]), text(&from[field]["key"]));
        let value = match sources.get(&(kind, name.to_owned())) {
            Some(data) => {
                data.get(key).cloned().ok_or_else(|| format!("the {kind:?} {name:?} has no key {key:?}"))
            }
            None => Err(format!("the {kind:?} {name:?} is not loaded")),
        };
        return (value.is_ok() || from[field]["optional"] != true).then_some(value);
    }
    Some(if let Some(path) = from["fieldRef"]["fieldPath"].as_str() {
        pod_field(pod, path).map(str::to_owned).ok_or_else(|| format!("fieldRef cannot name {path:?}"))
    } else if from["resourceFieldRef"].is_object() {
        resource(pod, container, &from["resourceFieldRef"])
    } else {
        let fields: Vec<_> =
            from.as_object().into_iter().flatten().map(|(field, _)| field.as_str()).collect();
        Err(format!("usher dev cannot read valueFrom.{}", fields.join(", ")))
    })
}

/// The fields that the downward API offers to variables.
fn pod_field<'a>(pod: &'a Value, path: &str) -> Option<&'a str> {
    let (part, field) = path.split_once('.')?;
    match (part, field) {
        ("metadata", "name" | "namespace" | "uid") | ("spec", "nodeName" | "serviceAccountName") => {
            Some(text(&pod[part][field]))
        }
        ("status", "hostIP" | "hostIPs" | "podIP" | "podIPs") => Some(ADDRESS),
        _ => {
            let (map, key) = field.strip_suffix("']")?.split_once("['")?;
            matches!((part, map), ("metadata", "labels" | "annotations")).then(|| text(&pod[part][map][key]))
        }
    }
}

/// In units of the divisor, rounded up. A request defaults to the limit, and then to 0.
fn resource(pod: &Value, own: &Value, reference: &Value) -> Result<String, String> {
    let container = match text(&reference["containerName"]) {
        "" => own,
        name => container_named(pod, name),
    };
    let path = text(&reference["resource"]);
    let billionths = |quantity: &Value| u128::try_from(Quantity::from_json(quantity).ok()?.billionths()).ok();
    let stated = |part: &str, name: &str| billionths(&container["resources"][part][name]);
    let amount = match path.split_once('.') {
        Some(("limits", name)) => stated("limits", name),
        Some(("requests", name)) => stated("requests", name).or_else(|| stated("limits", name)).or(Some(0)),
        _ => None,
    };
    let divisor = billionths(&reference["divisor"]).filter(|&divisor| divisor > 0).unwrap_or(1_000_000_000);
    let amount = amount.ok_or_else(|| format!("the container states no {path}"))?;
    Ok(amount.div_ceil(divisor).to_string())
}

fn container_named<'a>(pod: &'a Value, name: &str) -> &'a Value {
    items(&pod["spec"]["containers"]).find(|container| container["name"] == name).unwrap_or(&Value::Null)
}

fn items(list: &Value) -> std::slice::Iter<'_, Value> {
    list.as_array().map_or(&[][..], Vec::as_slice).iter()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn resolve(env: &Value) -> Environment {
        let pod = json!({"metadata": {"name": "arena-1", "labels": {"a.b/c": "d"}}});
        let container = json!({"env": env, "resources": {"limits": {"cpu": "1500m", "memory": "64Mi"}}});
        let sources = [((SourceKind::Secret, "keys".into()), [("token".into(), "$(PORT)".into())].into())];
        Environment::resolve(&pod, &container, &sources.into(), &[("PORT", "7001".into())])
    }

    #[test]
    fn references_expand_as_in_a_pod() {
        for (value, expected) in [
            ("$(A):$(PORT)", "a:7001"),
            ("$(LATER) $(UNKNOWN)", "$(LATER) $(UNKNOWN)"),
            ("$$(A) $$$(A)", "$(A) $a"),
            ("$A $(A é$", "$A $(A é$"),
        ] {
            let env = json!([{"name": "A", "value": "a"}, {"name": "X", "value": value}, {"name": "LATER"}]);
            assert_eq!(resolve(&env).variables["X"], expected);
        }
        assert_eq!(resolve(&json!([])).expand_argument("$$ $(PORT) $(date)"), "$$ 7001 $(date)");
    }

    #[test]
    fn each_source_gives_its_value_or_a_reason() {
        let resource =
            |name: &str, divisor: Value| json!({"resourceFieldRef": {"resource": name, "divisor": divisor}});
        for (from, value, omission) in [
            (json!({"fieldRef": {"fieldPath": "metadata.labels['a.b/c']"}}), Some("d"), None),
            (json!({"fieldRef": {"fieldPath": "status.podIP"}}), Some(ADDRESS), None),
            (json!({"fieldRef": {"fieldPath": "spec.hostname"}}), None, Some("spec.hostname")),
            (json!({"secretKeyRef": {"name": "keys", "key": "token"}}), Some("$(PORT)"), None),
            (json!({"secretKeyRef": {"name": "keys", "key": "other"}}), None, Some("no key \"other\"")),
            (json!({"configMapKeyRef": {"name": "keys", "key": "token"}}), None, Some("is not loaded")),
            (json!({"configMapKeyRef": {"name": "keys", "key": "token", "optional": true}}), None, None),
            (resource("limits.cpu", Value::Null), Some("2"), None),
            (resource("requests.memory", json!("1Mi")), Some("64"), None),
            (resource("limits.ephemeral-storage", json!("0")), None, Some("states no limits.")),
            (json!({"fileKeyRef": {"key": "a"}}), None, Some("valueFrom.fileKeyRef")),
        ] {
            let found = resolve(&json!([{"name": "X", "valueFrom": from}]));
            assert_eq!(found.variables.get("X").map(String::as_str), value, "{from}");
            assert_eq!(found.omissions.len(), usize::from(omission.is_some()), "{found:?}");
            assert!(found.omissions.concat().contains(omission.unwrap_or_default()), "{found:?}");
        }
    }

    #[test]
    fn a_value_that_keeps_doubling_is_cut_off() {
        let doublings = vec![json!({"name": "X", "value": "$(X)$(X)"}); 64];
        assert!(resolve(&doublings.into()).omissions[0].ends_with("X: it is longer than 128 KiB"));
    }
}
