//! The CRDs, as a user meets them: through kubectl and a real API server, with no webhook.

use std::process::Command;

use rig::{ControlPlane, Kind, Namespace, Result, Tuning, Value, ensure, eventually, fixtures, json};

rig::on_real!(
    plain_kubectl_apply_installs_the_crds_and_then_changes_nothing,
    kubectl_explain_describes_every_kind,
    the_schema_refuses_a_bad_field_by_its_path,
    the_schema_fills_in_its_defaults,
    the_pod_fields_of_newer_kubernetes_versions_are_stored_in_every_kind,
    a_field_that_is_newer_still_or_misspelt_is_named_to_the_client,
    kubectl_knows_the_short_names_columns_scale_and_field_selectors,
);

async fn plain_kubectl_apply_installs_the_crds_and_then_changes_nothing(ns: Namespace) -> Result {
    if !rig::have(&["kubectl"]) {
        return Ok(());
    }
    let plane = ControlPlane::bare(ns.plane().usher(), Tuning::Cheap).await?;
    let apply = async |flags: &[&str]| {
        let crds = rig::run(Command::new(plane.usher()).arg("crds").args(flags), "").await?.success()?;
        plane.kubectl(&["apply", "-f", "-"], &crds).await?.success()
    };
    assert_eq!(apply(&[]).await?.matches(" created").count(), 5);
    assert_eq!(apply(&[]).await?.matches(" unchanged").count(), 5);

    apply(&["--preserve-unknown-pod-fields"]).await?;
    let mut fleet = fixtures::fleet("arena", 1);
    fleet["spec"]["template"]["spec"]["template"]["spec"]["future"] = json!(1);
    let path = format!("{}?dryRun=All", Kind::FLEET.collection(Some("default")));
    eventually("an unknown Pod field is kept", || async {
        ensure!(
            plane.api().post(&path, &fleet).await?["spec"]["template"]["spec"]["template"]["spec"]["future"]
                == 1
        );
        Ok(())
    })
    .await
}

async fn kubectl_explain_describes_every_kind(ns: Namespace) -> Result {
    if !rig::have(&["kubectl"]) {
        return Ok(());
    }
    for (subject, words) in [
        ("gameserver", "one dedicated game server process"),
        ("gameserver.spec.ports.portPolicy", "How the host port is chosen"),
        ("gameserverset.status", "Totals over the set's game servers"),
        ("fleet.spec.template.spec.health", "How many periods in a row may be missed"),
        ("fleetautoscaler.spec.policy.chain.schedule.activePeriod", "The IANA time zone"),
        ("gameserverallocationpolicy.spec", "Lower is tried first"),
    ] {
        // The API server publishes a new schema a moment after it starts to serve it.
        let text =
            eventually(subject, || async { ns.kubectl(&["explain", subject], "").await?.success() }).await?;
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(text.contains(words) && !text.contains("<no description>"), "{subject}: {text}");
    }
    Ok(())
}

fn fleet_with(server_spec: &Value) -> Value {
    fixtures::merged(fixtures::fleet("arena", 2), &json!({"spec": {"template": {"spec": server_spec}}}))
}

async fn the_schema_refuses_a_bad_field_by_its_path(ns: Namespace) -> Result {
    let pod = json!({"spec": {"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": "x"}}}});
    let autoscaler = json!({
        "apiVersion": "autoscaling.agones.dev/v1", "kind": "FleetAutoscaler", "metadata": {"name": "a"},
        "spec": {"fleetName": "arena", "policy": {"type": "Chain", "chain": [{"type": "Chain"}]}},
    });
    for (object, path) in [
        (
            fleet_with(&json!({"ports": [{"containerPort": 65536}]})),
            "spec.template.spec.ports[0].containerPort",
        ),
        (
            fleet_with(&json!({"ports": [{"portPolicy": "dynamic"}]})),
            "spec.template.spec.ports[0].portPolicy",
        ),
        (
            fleet_with(&json!({"health": {"periodSeconds": 1u32 << 31}})),
            "spec.template.spec.health.periodSeconds",
        ),
        (fleet_with(&json!({"lists": {"a": {"values": ["x", "x"]}}})), "lists[a].values[1]"),
        (fleet_with(&json!({"template": null})), "spec.template.spec.template"),
        (fleet_with(&json!({"template": pod})), "affinity.nodeAffinity.preferredDuringScheduling"),
        (fixtures::merged(fixtures::fleet("arena", 0), &json!({"spec": {"replicas": -1}})), "spec.replicas"),
        (
            fixtures::merged(fixtures::local_policy("a", 1, 1, "b"), &json!({"spec": {"weight": null}})),
            "spec.weight",
        ),
        (autoscaler, "spec.policy.chain[0].type"),
    ] {
        let refusal = format!("{:#}", ns.create(&object).await.unwrap_err());
        assert!(refusal.contains(path), "{path}: {refusal}");
    }
    Ok(())
}

async fn the_schema_fills_in_its_defaults(ns: Namespace) -> Result {
    let mut fleet = fleet_with(&json!({"counters": {"rooms": {}}, "lists": {"players": {}}}));
    fleet["spec"]["priorities"] = json!([{"type": "List", "key": "players"}]);
    let spec = ns.create(&fleet).await?["spec"].take();
    assert_eq!(spec["priorities"][0]["order"], "Ascending");
    assert_eq!(spec["template"]["spec"]["counters"]["rooms"], json!({"count": 0, "capacity": 1000}));
    assert_eq!(spec["template"]["spec"]["lists"]["players"], json!({"values": [], "capacity": 1000}));
    Ok(())
}

async fn the_pod_fields_of_newer_kubernetes_versions_are_stored_in_every_kind(ns: Namespace) -> Result {
    let certificate =
        json!({"signerName": "a/b", "keyType": "ED25519", "userAnnotations": {"a/b": "c"}, "user": 7});
    let pod = json!({"spec": {
        "workloadRef": {"name": "match", "podGroup": "servers", "podGroupReplicaKey": "1"},
        "schedulingGroup": {"podGroupName": "servers"},
        "evictionResponders": [{"name": "example.com/drain", "priority": 1}],
        "containers": [{"name": "game", "readinessProbe": {"httpGet": {"port": 80, "protocol": "HTTP2"}}}],
        "volumes": [
            {"name": "a", "projected": {"defaultUser": 7, "sources": [{"podCertificate": certificate}]}},
            {"name": "b", "secret": {"defaultUser": 7, "items": [{"key": "a", "path": "a", "user": 7}]}},
        ],
    }});
    let fleet = fleet_with(&json!({"template": pod}));
    for kind in ["Fleet", "GameServerSet"] {
        let stored = ns.create(&fixtures::merged(fleet.clone(), &json!({"kind": kind}))).await?;
        assert_eq!(stored["spec"]["template"]["spec"]["template"], pod, "{kind}");
    }
    let server = fixtures::merged(fixtures::fleet_server("arena", 0), &json!({"spec": {"template": null}}));
    let stored = ns.create(&fixtures::merged(server, &json!({"spec": {"template": pod}}))).await?;
    assert_eq!(stored["spec"]["template"], pod);
    Ok(())
}

async fn a_field_that_is_newer_still_or_misspelt_is_named_to_the_client(ns: Namespace) -> Result {
    if !rig::have(&["kubectl"]) {
        return Ok(());
    }
    let fleet = fleet_with(&json!({"template": {"spec": {"hostNetwrok": true}}})).to_string();
    // The API server warns a client that asks for no mode, as Helm and client-go do.
    for (mode, is_created) in [("--validate=strict", false), ("--validate=warn", true)] {
        let output = ns.kubectl(&["create", mode, "-f", "-"], &fleet).await?;
        assert_eq!(output.status.success(), is_created, "{}", output.stderr);
        assert!(output.stderr.contains("hostNetwrok"), "{}", output.stderr);
    }
    Ok(())
}

async fn kubectl_knows_the_short_names_columns_scale_and_field_selectors(ns: Namespace) -> Result {
    if !rig::have(&["kubectl"]) {
        return Ok(());
    }
    let words = async |command: &str| -> Result<String> {
        let printed = ns.kubectl(&command.split(' ').collect::<Vec<_>>(), "").await?.success()?;
        Ok(printed.split_whitespace().collect::<Vec<_>>().join(" "))
    };
    ns.create(&fixtures::fleet("arena", 2)).await?;
    ns.create_all(fixtures::fleet_servers("arena", 2)).await?;
    ns.patch(Kind::GAME_SERVER, "arena-00001", &json!({"status": {"state": "Allocated"}})).await?;

    let servers = words("get gs --field-selector status.state=Allocated,status.nodeName=node-0").await?;
    assert!(
        servers.starts_with("NAME STATE ADDRESS PORT NODE AGE arena-00001 Allocated 10.0.0.1 7001 node-0"),
        "{servers}"
    );
    words("scale flt arena --replicas 7").await?;
    let fleets = words("get flt").await?;
    assert!(fleets.starts_with("NAME SCHEDULING DESIRED CURRENT ALLOCATED READY AGE arena 7"), "{fleets}");
    words("get gss,gsset,fas,gsap").await?;
    assert_eq!(ns.get(Kind::GAME_SERVER, "arena-00000/scale").await?["spec"]["replicas"], 1);
    Ok(())
}
