//! A request from a JSON or YAML file.

use std::path::Path;

use anyhow::{Context, bail};
use serde_json::Value;

use crate::{
    config::{manifest_documents, read_text, yaml_documents},
    wire::{json, pb::allocation::AllocationRequest},
};

/// Reads the body of a REST call, or a GameServerAllocation manifest. `-` is standard input.
pub fn read(path: &Path) -> anyhow::Result<AllocationRequest> {
    let text = read_text(if path == Path::new("-") { Path::new("/dev/stdin") } else { path })?;
    parse(&text).with_context(|| path.display().to_string())
}

fn parse(text: &str) -> anyhow::Result<AllocationRequest> {
    let manifest = only(manifest_documents(text)?)?;
    let document = match &manifest["kind"] {
        // A REST body is no manifest, so kubectl's reading of YAML does not apply.
        Value::Null => only(yaml_documents(text)?)?,
        kind if kind == "GameServerAllocation" => from_manifest(&manifest)?,
        kind => bail!("kind is {kind}, but must be \"GameServerAllocation\""),
    };
    let request = json::decode(document.to_string().as_bytes())?;
    // A gateway ignores unknown fields, so a misspelt selector would match any server. Here we can say so.
    let understood = serde_json::from_slice(&json::encode(&request))?;
    match unknown_field(&document, &understood) {
        Some(path) => bail!("unknown field {}", path.trim_start_matches('.')),
        None => Ok(request),
    }
}

fn only(documents: Vec<Value>) -> anyhow::Result<Value> {
    match <[Value; 1]>::try_from(documents) {
        Ok([document]) => Ok(document),
        Err(documents) => bail!("expected one request, but found {}", documents.len()),
    }
}

fn from_manifest(manifest: &Value) -> anyhow::Result<Value> {
    let spec = manifest["spec"].as_object().context("spec: a GameServerAllocation needs one")?;
    let fields = spec.iter().map(|(name, value)| {
        let name = match name.as_str() {
            "selectors" => "gameServerSelectors",
            "required" => "requiredGameServerSelector",
            "preferred" => "preferredGameServerSelectors",
            name => name,
        };
        (name, value.clone())
    });
    Ok(fields.chain([("namespace", manifest["metadata"]["namespace"].clone())]).collect())
}

/// The path of the first field of `given` that did not survive being read and written again.
fn unknown_field(given: &Value, understood: &Value) -> Option<String> {
    match (given, understood) {
        (Value::Object(given), Value::Object(understood)) => {
            given.iter().filter(|(_, value)| !value.is_null()).find_map(|(name, value)| {
                let respelt = || understood.iter().find(|(known, _)| json::same_name(known, name));
                match understood.get(name).or_else(|| respelt().map(|(_, value)| value)) {
                    Some(known) => unknown_field(value, known).map(|rest| format!(".{name}{rest}")),
                    None => Some(format!(".{name}")),
                }
            })
        }
        (Value::Array(given), Value::Array(understood)) => {
            let mut items = given.iter().zip(understood).enumerate();
            items.find_map(|(at, (given, known))| {
                unknown_field(given, known).map(|rest| format!("[{at}]{rest}"))
            })
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifest_and_a_rest_body_give_the_same_request() {
        let body = r#"{"namespace": "eu", "game_server_selectors": [{"gameServerState": "ALLOCATED"}]}"#;
        let manifest = "kind: GameServerAllocation\nmetadata: {namespace: eu}\n\
                        spec: {selectors: [{gameServerState: Allocated}]}";
        assert_eq!(parse(manifest).unwrap(), parse(body).unwrap());
        assert_eq!(parse(body).unwrap().game_server_selectors[0].game_server_state, 1);
    }

    #[test]
    fn only_a_manifest_is_read_as_kubectl_would() {
        let manifest = parse("kind: GameServerAllocation\nspec: {multiClusterSetting: {enabled: yes}}");
        assert!(manifest.unwrap().multi_cluster_setting.unwrap().enabled);
        assert_eq!(parse("namespace: no").unwrap().namespace, "no");
    }

    #[test]
    fn a_file_that_would_ask_for_any_server_by_mistake_is_refused() {
        for (text, expected) in [
            (
                "gameServerSelectors: [{}, {matchLabel: {a: b}}]",
                "unknown field gameServerSelectors[1].matchLabel",
            ),
            ("kind: Fleet", r#"kind is "Fleet", but must be "GameServerAllocation""#),
            ("kind: GameServerAllocation\nselectors: []", "spec: a GameServerAllocation needs one"),
            ("# nothing", "expected one request, but found 0"),
            ("namespace: a\n---\nnamespace: b", "expected one request, but found 2"),
        ] {
            assert_eq!(parse(text).unwrap_err().to_string(), expected);
        }
    }
}
