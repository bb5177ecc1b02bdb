//! Manifests as charts render them, with zeros, empty strings and nulls for what is not set.

use rig::{Kind, Namespace, Result, Value, fixtures, json};

use crate::extensions;

rig::on_real!(
    a_rendered_chart_is_created_and_applying_it_again_changes_nothing,
    a_rendered_server_gets_its_defaults,
    a_missing_pod_field_is_a_warning_in_a_new_fleet_and_a_refusal_in_an_update,
);

const RENDERED: &str = include_str!("rendered.yaml");

async fn a_rendered_chart_is_created_and_applying_it_again_changes_nothing(ns: Namespace) -> Result {
    if !rig::have(&["kubectl"]) {
        return Ok(());
    }
    extensions(&ns).await?;
    for (ns, side) in [(ns.plane().namespace().await?, "--server-side=true"), (ns, "--server-side=false")] {
        let apply = async || ns.kubectl(&["apply", side, "-f", "-"], RENDERED).await?.success();
        apply().await?;
        let created = ns.get(Kind::FLEET, "arena").await?;
        let server = &created["spec"]["template"]["spec"];
        assert_eq!(server["ports"], json!([{"name": "default", "portPolicy": "Passthrough", "range": ""}]));
        assert_eq!(server["counters"], json!({"rooms": {"count": 0, "capacity": 0}}));
        let pod = &server["template"]["spec"];
        assert_eq!(pod["imagePullSecrets"], json!([{}]));
        assert_eq!(pod["terminationGracePeriodSeconds"], 0);
        assert_eq!(
            pod["containers"][0]["resources"]["limits"],
            json!({"cpu": "0.5", "memory": 1_000_000_000})
        );
        assert_eq!(pod["containers"][0]["securityContext"], json!({"runAsUser": 0}));

        apply().await?;
        assert_eq!(ns.get(Kind::FLEET, "arena").await?["spec"], created["spec"], "{side}");
        assert_eq!(ns.get(Kind::AUTOSCALER, "arena").await?["metadata"]["generation"], 1, "{side}");
    }
    Ok(())
}

async fn a_rendered_server_gets_its_defaults(ns: Namespace) -> Result {
    extensions(&ns).await?;
    let fleet: Value = serde_saphyr::from_str(RENDERED.split("\n---\n").next().unwrap())?;
    let spec = &fleet["spec"]["template"]["spec"];
    let server =
        json!({"apiVersion": "agones.dev/v1", "kind": "GameServer", "metadata": {"name": "a"}, "spec": spec});

    let stored = ns.create(&server).await?["spec"].take();
    assert_eq!(stored["ports"][0]["protocol"], "UDP");
    assert_eq!(stored["ports"][0].get("containerPort"), None);
    assert_eq!(stored["health"]["failureThreshold"], 3);
    assert_eq!(stored["eviction"]["safe"], "Never");
    assert_eq!(stored["template"]["spec"]["containers"][0]["resources"]["limits"]["cpu"], "0.5");
    Ok(())
}

async fn a_missing_pod_field_is_a_warning_in_a_new_fleet_and_a_refusal_in_an_update(ns: Namespace) -> Result {
    if !rig::have(&["kubectl"]) {
        return Ok(());
    }
    extensions(&ns).await?;
    let pod = json!({"spec": {"schedulingGates": [{"name": null}]}});
    let change = json!({"spec": {"template": {"spec": {"template": pod}}}});
    let fleet = fixtures::merged(fixtures::fleet("arena", 0), &change);

    let output = ns.kubectl(&["create", "-f", "-"], &fleet.to_string()).await?;
    assert!(output.stderr.contains("schedulingGates[0].name is required"), "{}", output.stderr);
    output.success()?;
    let refusal = format!("{:#}", ns.patch(Kind::FLEET, "arena", &change).await.unwrap_err());
    assert!(refusal.contains("schedulingGates[0].name: Required value"), "{refusal}");
    Ok(())
}
