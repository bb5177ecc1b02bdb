//! What only this store promises. Its likeness to a real API server is tested in `tests/dev`.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, StatusCode};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use strum::IntoEnumIterator as _;
use tonic::body::Body;

use super::{Kind, Status, Store, defaults, rules::meta, schema};

const SERVERS: &str = "/apis/agones.dev/v1/gameservers";

fn server(metadata: &Value) -> Value {
    json!({"kind": "GameServer", "metadata": metadata, "status": {"state": "Ready"}})
}

fn owned_by(kind: &str, name: &str, owner: &Value) -> Value {
    let owner = json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"],
        "name": meta(owner, "name"), "uid": meta(owner, "uid"),
    });
    json!({"kind": kind, "metadata": {"name": name, "ownerReferences": [owner]}})
}

fn watch(store: &Store, query: &str) -> Body {
    super::answer_buffered(
        store,
        &Request::get(format!("{SERVERS}?watch=1&{query}")).body(Bytes::new()).unwrap(),
    )
    .into_body()
}

async fn next_event(watch: &mut Body) -> Option<Value> {
    Some(serde_json::from_slice(&watch.frame().await?.unwrap().into_data().unwrap()).unwrap())
}

#[test]
fn a_seed_decides_names_uids_and_versions() {
    let run = |seed| {
        let store = Store::seeded(seed);
        let made = [(); 3].map(|()| store.create(server(&json!({"generateName": "arena-"}))).unwrap());
        made.map(|server| ["name", "uid", "resourceVersion"].map(|field| meta(&server, field).to_owned()))
    };
    assert_eq!(run(7), run(7));
    assert_ne!(run(7), run(8));
}

#[test]
fn an_observer_sees_each_stored_change_and_nothing_else() {
    let (store, seen) = (Store::seeded(0), Arc::new(Mutex::new(Vec::new())));
    let log = seen.clone();
    store.on_change(move |_, old, new| {
        log.lock().push(json!([old, new].map(|s| s.map(|s| &s["status"]["state"]))));
    });

    store.create(server(&json!({"name": "a"}))).unwrap();
    for _ in 0..2 {
        store
            .update(Kind::GameServer, "default", "a", |a| a["status"]["state"] = "Allocated".into())
            .unwrap();
    }
    store.create(server(&json!({"name": "a"}))).unwrap_err();
    store.delete(Kind::GameServer, "default", "a").unwrap();

    assert_eq!(json!(*seen.lock()), json!([[null, "Ready"], ["Ready", "Allocated"], ["Allocated", null]]));
}

#[test]
fn admission_edits_or_refuses_before_anything_is_stored() {
    let store = Store::seeded(0);
    store.admit_with(|_, old, new| {
        new["metadata"]["labels"] = json!({"admitted": "yes"});
        old.map_or(Ok(()), |_| Err(Status::bad_request("no updates")))
    });

    let stored = store.create(server(&json!({"name": "a"}))).unwrap();
    store.update(Kind::GameServer, "default", "a", |a| a["status"]["state"] = "Shutdown".into()).unwrap_err();

    assert_eq!(stored["metadata"]["labels"]["admitted"], "yes");
    assert_eq!(store.list(Kind::GameServer), [stored]);
}

#[test]
fn a_dependent_created_after_its_owner_has_gone_is_collected() {
    let store = Store::seeded(0);
    let owner = store.create(server(&json!({"name": "a"}))).unwrap();
    store.delete(Kind::GameServer, "default", "a").unwrap();

    store.create(owned_by("Pod", "late", &owner)).unwrap();

    assert_eq!(store.list(Kind::Pod), []);
}

#[test]
fn only_the_newest_events_are_kept() {
    let store = Store::seeded(0);
    for index in 0..3000 {
        store.create(json!({"kind": "Event", "metadata": {"name": format!("e{index}")}})).unwrap();
    }
    assert_eq!(store.list(Kind::Event).len(), 2048);
    assert!(
        store.get(Kind::Event, "default", "e2999").is_some()
            && store.get(Kind::Event, "default", "e0").is_none()
    );
}

#[tokio::test(start_paused = true)]
async fn a_quiet_watch_gets_bookmarks_and_ends_on_time() {
    let (store, began) = (Store::seeded(0), tokio::time::Instant::now());
    let mut watch = watch(&store, "allowWatchBookmarks=true&timeoutSeconds=90");
    let other = store.create(json!({"kind": "Secret", "metadata": {"name": "other"}})).unwrap();

    for seconds in [60, 90] {
        let event = next_event(&mut watch).await.unwrap();
        assert_eq!((&event["type"], began.elapsed()), (&json!("BOOKMARK"), Duration::from_secs(seconds)));
        assert_eq!(meta(&event["object"], "resourceVersion"), meta(&other, "resourceVersion"));
    }
    assert_eq!(next_event(&mut watch).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_history_has_left_behind_ends_with_410() {
    let overflow = |store: &Store| {
        for count in 0..5000 {
            store
                .update(Kind::GameServer, "default", "a", |a| a["status"]["address"] = count.into())
                .unwrap();
        }
    };
    for lose_history in [Store::expire_history as fn(&Store), overflow] {
        let store = Store::seeded(0);
        let first = store.create(server(&json!({"name": "a"}))).unwrap();
        let from_first = format!("resourceVersion={}", meta(&first, "resourceVersion"));
        let open = watch(&store, &from_first);
        lose_history(&store);

        for mut watch in [open, watch(&store, &from_first)] {
            let event = next_event(&mut watch).await.unwrap();
            assert_eq!((&event["type"], &event["object"]["code"]), (&json!("ERROR"), &json!(410)));
            assert_eq!(next_event(&mut watch).await, None);
        }
        assert_eq!(next_event(&mut watch(&store, "")).await.unwrap()["type"], "ADDED");
    }
}

#[test]
fn what_is_not_implemented_is_refused_and_changes_nothing() {
    let store = Store::seeded(0);
    let before = store.create(json!({"kind": "Pod", "metadata": {"name": "a"}})).unwrap();
    for (query, content_type, code) in [
        ("?dryRun=All", "application/merge-patch+json", StatusCode::BAD_REQUEST),
        ("", "application/apply-patch+yaml", StatusCode::UNSUPPORTED_MEDIA_TYPE),
        ("", "application/strategic-merge-patch+json", StatusCode::UNSUPPORTED_MEDIA_TYPE),
        ("/eviction", "application/merge-patch+json", StatusCode::NOT_FOUND),
    ] {
        let request = Request::patch(format!("/api/v1/namespaces/default/pods/a{query}"))
            .header("content-type", content_type)
            .body(Bytes::from(r#"{"metadata": {"finalizers": ["a"]}}"#));
        assert_eq!(
            super::answer_buffered(&store, &request.unwrap()).status(),
            code,
            "{query} {content_type}"
        );
    }
    assert_eq!(store.list(Kind::Pod), [before]);
}

/// An object with every field that could have a default below it, and the same with those defaults filled in.
fn with_and_without_defaults(schema: &Value) -> Option<(Value, Value)> {
    if let Some(properties) = schema["properties"].as_object() {
        let (mut bare, mut filled) = (json!({}), json!({}));
        for (name, property) in properties {
            if let Some(default) = property.get("default") {
                filled[name] = default.clone();
            } else if let Some(pair) = with_and_without_defaults(property) {
                (bare[name], filled[name]) = pair;
            }
        }
        return Some((bare, filled));
    }
    if let Some(item) = schema.get("items") {
        return with_and_without_defaults(item).map(|(bare, filled)| (json!([bare]), json!([filled])));
    }
    let (bare, filled) = with_and_without_defaults(schema.get("additionalProperties")?)?;
    Some((json!({"any": bare}), json!({"any": filled})))
}

#[test]
fn the_listed_defaults_are_those_of_the_crds() {
    for kind in Kind::iter().filter(|kind| kind.is_custom()) {
        let (mut object, expected) =
            with_and_without_defaults(usher_api::schema_of(kind.name()).unwrap()).unwrap();
        defaults::apply(kind, &mut object);
        assert_eq!(json_patch::diff(&object, &expected).0, [], "{kind:?}");
    }
}

#[test]
fn the_schema_check_names_each_faulty_field() {
    let template = json!({"spec": {"containers": [{"name": "game", "imagee": "x"}]}});
    let server = json!({"metadata": {"name": "a"}, "spec": {
        "template": template, "scheduling": "packed", "ports": [{"containerPort": 70000}, {"name": 1}],
        "lists": {"players": {"values": ["a", "a"]}}, "players": null,
    }});
    let found = |server: &Value| {
        schema::violations(Kind::GameServer, server).iter().map(ToString::to_string).collect()
    };
    let (faults, empty): (Vec<_>, Vec<_>) = (found(&server), found(&json!({"spec": {}})));
    assert_eq!(
        faults,
        [
            r#"spec.lists.players.values[1]: Duplicate value: "a""#,
            "spec.ports[0].containerPort: Invalid value: 70000: must be at most 65535",
            "spec.ports[1].name: Invalid value: 1: must be a string",
            r#"spec.scheduling: Unsupported value: "packed": supported values: "Packed", "Distributed""#,
            "spec.template.spec.containers[0].imagee: unknown field",
        ]
    );
    assert_eq!(empty, ["spec.template: Required value"]);
}
