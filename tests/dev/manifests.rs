//! `usher dev -f`.

use rig::{
    Kind, Result, Value,
    fixtures::{fleet, merged},
    json, scratch_dir,
};

use crate::running::*;

#[tokio::test]
async fn manifests_load_as_people_keep_them() -> Result {
    let ports =
        json!({"spec": {"template": {"spec": {"ports": [{"containerPort": 7654, "range": "voice"}]}}}});
    let exported =
        json!({"metadata": {"namespace": "games", "resourceVersion": "7"}, "status": {"replicas": 9}});
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [merged(merged(fleet("duel", 1), &ports), &exported)]});
    let windows = format!("\u{feff}---\r\napiVersion: v1\r\nkind: Service\r\n---\r\n{list}\r\n---\r\n");
    let everywhere = directory_of(&[("Game.YML", &windows), ("notes.txt", "{"), (".draft.yaml", "{")])?;
    let asia_only = format!("asia={}", one_server()?);

    let dev = Dev::start(&["-f", &everywhere, "-f", &asia_only]).await?;

    dev.logged("Game.YML, document 1: usher dev has no use for a Service").await?;
    let duel = dev.server("").await?;
    assert_eq!(duel["metadata"]["labels"]["agones.dev/fleet"], "duel");
    assert!(play(&duel, "hello").await?.starts_with("ACK"));
    assert_eq!(region_of(&dev.server("--namespace default --fleet arena").await?), "asia");
    let stored = dev.api("eu").await?.get(&Kind::FLEET.object("games", "duel")).await?;
    assert_eq!(stored["spec"]["strategy"]["type"], "RollingUpdate");
    Ok(())
}

#[tokio::test]
async fn what_a_chart_renders_for_unset_values_is_taken() -> Result {
    let rendered = include_str!("../extensions/rendered.yaml");
    let dev = Dev::start(&["-f", &directory_of(&[("game.yaml", rendered)])?]).await?;

    assert!(play(&dev.server("").await?, "hello").await?.starts_with("ACK"));
    let stored = dev.api("eu").await?.get(&Kind::FLEET.object("default", "arena")).await?;
    let pod = &stored["spec"]["template"]["spec"]["template"]["spec"];
    assert_eq!(pod["containers"][0]["resources"]["limits"], json!({"cpu": "0.5", "memory": 1_000_000_000}));
    assert_eq!(stored["metadata"]["labels"], json!({"team": ""}));
    Ok(())
}

#[tokio::test]
async fn a_manifest_means_what_it_means_to_kubectl() -> Result {
    const FLEET: &str = r#"
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: arena
  labels: &labels {team: red, team: blue, quoted: "yes", octal: '0555', day: 2030-01-31}
spec:
  replicas: 1.0
  template:
    metadata:
      labels: {<<: *labels, team: green}
    spec:
      ports: [{name: default, containerPort: 7_654}]
      health: {disabled: yes, periodSeconds: 08, failureThreshold: 0x10}
      counters: {rooms: {capacity: 1e3}}
      template:
        spec:
          enableServiceLinks: Off
          containers: [{name: game, image: game, tty: n, stdin: ON}]
          volumes: [{name: scripts, configMap: {name: scripts, defaultMode: 0555}}]
"#;
    if !rig::have(&["kubectl"]) {
        return Ok(());
    }
    let file = directory_of(&[("fleet.yaml", FLEET)])? + "/fleet.yaml";
    let dev = Dev::start(&["-f", &format!("eu={file}")]).await?;
    let mut kubectl = std::process::Command::new("kubectl");
    kubectl.env("KUBECONFIG", dev.directory.join("us/kubeconfig")).env("KUBECACHEDIR", scratch_dir("cache")?);
    rig::run(kubectl.args(["create", "-f", &file]), "").await?.success()?;

    let path = Kind::FLEET.object("default", "arena");
    let (loaded, created) = (dev.api("eu").await?.get(&path).await?, dev.api("us").await?.get(&path).await?);
    assert_eq!(loaded["spec"], created["spec"]);
    assert_eq!(loaded["metadata"]["labels"], created["metadata"]["labels"]);
    let server = &loaded["spec"]["template"]["spec"];
    assert_eq!(server["health"]["disabled"], true);
    assert_eq!(server["template"]["spec"]["volumes"][0]["configMap"]["defaultMode"], 365);
    Ok(())
}

#[tokio::test]
async fn a_bad_manifest_is_named_by_file_document_and_field() -> Result {
    let second = |patch: Value| format!("{}\n---\n{}", fleet("good", 1), merged(fleet("bad", 1), &patch));
    let port = |port: Value| second(json!({"spec": {"template": {"spec": {"ports": [port]}}}}));
    for (text, mentions) in [
        (
            port(json!({"name": "game"})),
            ["document 2", "spec.template.spec.ports[0].containerPort: Required"],
        ),
        (port(json!({"containerPort": "7654"})), ["document 2", "ports[0].containerPort: Invalid value"]),
        (second(json!({"spec": {"replica": 2}})), ["document 2", "spec.replica: unknown field"]),
        (
            second(json!({"spec": {"scheduling": "packed"}})),
            ["document 2", "spec.scheduling: Unsupported value"],
        ),
        (second(json!({"metadata": {"name": "Bad"}})), ["document 2", "metadata.name"]),
        (second(json!({"metadata": {"labels": {"version": 2}}})), ["document 2", "metadata.labels.version"]),
        (second(json!({"metadata": {"name": "good"}})), ["document 2", "already exists"]),
        (second(json!({"kind": "fleet"})), ["document 2", r#"has no "fleet""#]),
        (second(json!({"apiVersion": "agones.dev/v2"})), ["document 2", "apiVersion"]),
        (
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {country: no}}}".into(),
            ["document 1", "metadata.labels.country"],
        ),
        ("- just\n- a list".into(), ["document 1", "kind: Required"]),
        ("kind: Fleet\nspec: [".into(), ["line 2", ""]),
        ("# nothing".into(), ["holds no manifest", ""]),
    ] {
        let (file, run) = (directory_of(&[("game.yaml", &text)])? + "/game.yaml", scratch_dir("dev")?);
        let outcome = usher(["dev", "--port=0", "--dir", run.to_str().unwrap(), "-f", &file]).await?;

        let said = &outcome.stderr;
        assert_eq!(outcome.status.code(), Some(1), "{text}");
        assert!(
            said.contains(&file) && mentions.iter().all(|mention| said.contains(mention)),
            "{mentions:?}: {said}"
        );
    }
    Ok(())
}
