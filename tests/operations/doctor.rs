//! `usher doctor` finds each fault while it is there, and not before or after. Where its fix is a command, that
//! command is what mends the fault here.

use base64::{Engine, prelude::BASE64_STANDARD};
use rig::{Calls, Context, Fault, HttpProxy, Kind, Pki, Port, Result, Value, eventually, fixtures, json};

use crate::regions::{Regions, SYSTEM};

crate::in_two_regions!(
    a_joined_installation_of_the_chart_is_healthy,
    missing_and_outdated_crds_are_found,
    missing_permissions_are_found,
    certificates_near_or_past_their_end_are_found,
    a_ca_that_the_access_rules_do_not_let_vouch_is_found,
    leftovers_of_agones_and_hooks_that_reach_no_one_are_found,
    each_way_that_a_policy_leads_nowhere_is_found,
);

const PROBLEM: &str = "problem";
const WARNING: &str = "warning";

/// The findings that are not `ok`.
async fn complaints(regions: &Regions, flags: &str) -> Result<Vec<Value>> {
    let output = regions.shell(&format!("usher doctor --output json {flags}")).await?;
    let mut findings: Vec<Value> =
        serde_json::from_str(&output.stdout).with_context(|| format!("{output:?}"))?;
    findings.retain(|finding| finding["verdict"] != "ok");
    let has_problem = findings.iter().any(|finding| finding["verdict"] == PROBLEM);
    assert_eq!(output.status.code(), Some(has_problem.into()), "{findings:#?}");
    assert!(findings.iter().all(|finding| finding["fix"].is_string()), "{findings:#?}");
    Ok(findings)
}

/// Waits until the complaints are just these: a verdict, and part of the subject and of the message. Returns
/// their fixes. Permissions take a moment to apply.
async fn finds(regions: &Regions, flags: &str, expected: &[(&str, &str, &str)]) -> Result<Vec<String>> {
    eventually("the doctor finds what it should", || async {
        let mut left = complaints(regions, flags).await?;
        let mut fixes = Vec::new();
        for (verdict, subject, message) in expected {
            let has = |finding: &Value, field: &str, part| {
                finding[field].as_str().is_some_and(|text| text.contains(part))
            };
            let fits = |f: &Value| {
                f["verdict"] == *verdict && has(f, "subject", subject) && has(f, "message", message)
            };
            let at = left
                .iter()
                .position(fits)
                .with_context(|| format!("no {subject}: {message} in {left:#?}"))?;
            fixes.push(left.remove(at)["fix"].as_str().unwrap_or_default().to_owned());
        }
        rig::ensure!(left.is_empty(), "it also finds {left:#?}");
        Ok(fixes)
    })
    .await
}

async fn is_healthy(regions: &Regions) -> Result {
    finds(regions, "", &[]).await.map(drop)
}

async fn fleet_in(regions: &Regions, namespace: &str) -> Result {
    let fleet = fixtures::merged(fixtures::fleet("arena", 0), &json!({"metadata": {"namespace": namespace}}));
    regions.eu.system.api().create(&fleet).await.map(drop)
}

async fn a_joined_installation_of_the_chart_is_healthy(regions: &Regions) -> Result {
    regions.join("").await?;
    fleet_in(regions, "default").await?;
    let extra_ca = format!("certificates.clientCAs.extra={}", rig::Pki::shared().ca.pem);
    regions.eu.helm(&["extensions.register=true", "sidecar.serviceAccount.name=games", &extra_ca]).await?;
    let report = regions.run("usher doctor --context eu").await;
    regions.eu.helm(&[]).await?;

    let report = report?;
    for line in [
        "gameservers.agones.dev: is served",
        "usher-controllers: has the permissions of the controllers",
        "default/games: has the permissions of a game's sidecar",
        "allocator-tls tls.crt: lasts until",
        "allocator-client.default tls.crt: lasts until",
        "usher-client-cas values-extra.crt: lasts until",
        "agones-mutation-webhook caBundle: lasts until",
        "apiservice/v1.allocation.agones.dev: calls deployment/agones-system/usher-extensions",
        "usher answers, and accepts the certificate",
        "Found no problems and no warnings.",
    ] {
        assert!(report.contains(line), "{line:?} is not in\n{report}");
    }

    // Who may not look is not told that all is well.
    let account = regions.eu.system.plane().kubeconfig_for(SYSTEM, "usher-ping").await?;
    let refused = regions.shell(&format!("usher doctor --kubeconfig {}", account.display())).await?;
    assert!(!refused.status.success() && refused.stderr.contains("cannot list Deployments"), "{refused:?}");
    Ok(())
}

async fn a_ca_that_the_access_rules_do_not_let_vouch_is_found(regions: &Regions) -> Result {
    let mut values = Vec::new();
    for name in ["home-made", "qa"] {
        let mut params = rcgen::CertificateParams::default();
        params.distinguished_name.push(rcgen::DnType::CommonName, name);
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        let pem = params.self_signed(&rcgen::KeyPair::generate()?)?.pem();
        values.push(format!("certificates.clientCAs.{name}={pem}"));
    }
    for field in ["commonName=qa", "namespaces={qa}", "operations={allocate}"] {
        values.push(format!("gateway.accessRules.clients[0].{field}"));
    }
    let values: Vec<_> = values.iter().map(String::as_str).collect();
    let examine = async {
        // The chart's own CA and the pinned client are no fault.
        regions.eu.helm(&values).await?;
        let fixes = finds(regions, "", &[(WARNING, "values-home-made.crt", "keyCertSign")]).await?;
        let fingerprint = fixes[0].split('"').nth(1).context("no fingerprint")?;
        let listed = format!("gateway.accessRules.issuers={{{fingerprint}}}");
        regions.eu.helm(&[&values[..], &[&listed]].concat()).await?;
        is_healthy(regions).await?;

        let broken = json!({"data": {"rules.yaml": "issuers: [home-made]\nclients: []"}});
        regions.eu.system.patch(Kind("v1", "configmaps"), "usher-access-rules", &broken).await?;
        finds(regions, "", &[(PROBLEM, "usher-access-rules", "is not a SHA-256 fingerprint")]).await
    };
    let outcome = examine.await;
    regions.eu.helm(&[]).await?;
    outcome.map(drop)
}

async fn missing_and_outdated_crds_are_found(regions: &Regions) -> Result {
    const DOOMED: &str = "fleetautoscalers.autoscaling.agones.dev";
    regions
        .run(&format!(
            r#"patch() {{ kubectl patch crd "$1" --type json -p "[$2]"; }}
            patch gameserversets.agones.dev '{{"op": "replace", "path": "/spec/versions/0/served", "value": false}}'
            patch gameservers.agones.dev '{{"op": "remove", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/lists"}}'
            patch {DOOMED} '{{"op": "add", "path": "/metadata/finalizers", "value": ["example.com/hold"]}}'
            kubectl delete crd {DOOMED} --wait=false"#
        ))
        .await?;
    let mut expected = [
        (PROBLEM, DOOMED, "is being deleted"),
        (PROBLEM, "gameserversets", "does not serve version v1"),
        (WARNING, "gameservers.", "has no counters or lists"),
    ];
    finds(regions, "", &expected).await?;

    regions
        .run(&format!(
            r#"kubectl patch crd {DOOMED} --type merge -p '{{"metadata": {{"finalizers": null}}}}'"#
        ))
        .await?;
    expected[0].2 = "is missing";
    regions.run(&finds(regions, "", &expected).await?[0]).await?;
    is_healthy(regions).await
}

async fn missing_permissions_are_found(regions: &Regions) -> Result {
    // The chart was not told of this namespace.
    fleet_in(regions, regions.namespace()).await?;
    regions.run("kubectl -n kube-system delete rolebinding usher-extensions").await?;
    let leases = "may not create,list,patch,delete leases.coordination.k8s.io in games-";
    let mut expected = [
        (PROBLEM, "/agones-sdk", "does not exist"),
        (PROBLEM, "usher-controllers", "may not create,patch,delete pods in games-"),
        (PROBLEM, "usher-extensions", "may not list,watch configmaps in kube-system"),
        (WARNING, "usher-gateway", leases),
        (WARNING, "usher-extensions", leases),
    ];
    finds(regions, "", &expected).await?;

    regions.run("kubectl -n $games create serviceaccount agones-sdk").await?;
    expected[0].2 = "may not list,watch,patch gameservers.agones.dev";
    regions.run(&finds(regions, "", &expected).await?.join("\n")).await?;
    is_healthy(regions).await?;

    let binding = "kubectl get clusterrolebinding usher-controllers -o json >saved.json";
    regions.run(&format!("{binding}; kubectl delete -f saved.json")).await?;
    let found = eventually("the controllers lack their role", || async {
        Some(complaints(regions, "").await?).filter(|found| found.len() > 10).context("not yet")
    });
    let fixes: Vec<_> =
        found.await?.iter().filter_map(|finding| finding["fix"].as_str().map(String::from)).collect();
    regions.run(&fixes.join("\n")).await?;
    is_healthy(regions).await?;
    regions.run("kubectl create -f saved.json").await.map(drop)
}

async fn certificates_near_or_past_their_end_are_found(regions: &Regions) -> Result {
    regions.join("--days 10").await?;
    let soon = (WARNING, "usher-join-us tls.crt", "CN=gateway.eu expires on");
    assert!(finds(regions, "", &[soon]).await?[0].contains("usher join --renew"));
    finds(regions, "--warn-days 9", &[]).await?;
    finds(regions, "--context us", &[(WARNING, "allocator-client-ca join.eu.", "in under 10 days")]).await?;

    let expired = BASE64_STANDARD.encode(Pki::shared().ca.expired_client("veteran")?.certificate);
    let trust = async |data: Value| {
        regions.eu.system.patch(Kind::SECRET, "allocator-client-ca", &json!({"data": data})).await
    };
    let server_ca = async |ca: Value| {
        regions.games[0]
            .patch(Kind::POLICY, "us", &json!({"spec": {"connectionInfo": {"serverCa": ca}}}))
            .await
    };
    trust(json!({"old.crt": expired, "junk.pem": BASE64_STANDARD.encode("junk")})).await?;
    server_ca(json!(expired)).await?;
    regions.run("kubectl -n agones-system get secret usher-extensions-tls -o json >saved.json; kubectl delete -f saved.json").await?;
    let expected = [
        soon,
        (PROBLEM, "allocator-client-ca old.crt", "CN=veteran expired on 2001-01-01"),
        (PROBLEM, "allocator-client-ca junk.pem", "holds no certificate"),
        (PROBLEM, "/us serverCa", "expired on 2001-01-01"),
        (PROBLEM, "usher-extensions-tls", "is mounted but missing"),
    ];
    finds(regions, "", &expected).await?;

    trust(json!({"old.crt": null, "junk.pem": null})).await?;
    server_ca(Value::Null).await?;
    regions.run("kubectl create -f saved.json").await?;
    regions.join("--renew").await?;
    is_healthy(regions).await
}

fn deployment(name: &str, label: &str, role: &str) -> Value {
    let pod = json!({"containers": [{"name": name, "image": format!("example.com/{name}:1.60.0")}]});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": {label: role}}, "template": {"metadata": {"labels": {label: role}}, "spec": pod}},
    })
}

async fn leftovers_of_agones_and_hooks_that_reach_no_one_are_found(regions: &Regions) -> Result {
    const HOOK: &str = "validatingwebhookconfiguration/left-over";
    let system = &regions.eu.system;
    system.create(&deployment("agones-controller", "agones.dev/role", "controller")).await?;
    system.create(&deployment("agones-extensions", "agones.dev/role", "extensions")).await?;
    system.create(&deployment("agones-allocator", "multicluster.agones.dev/role", "allocator")).await?;
    let spec = json!({"selector": {"agones.dev/role": "extensions"}, "ports": [{"port": 443}]});
    system
        .create(&json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "hooks"}, "spec": spec}))
        .await?;
    let webhook = json!({
        "name": "validations.agones.dev", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"service": {"namespace": SYSTEM, "name": "hooks"}},
    });
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "left-over"}, "webhooks": [webhook],
    });
    system.api().create(&configuration).await?;
    fleet_in(regions, "default").await?;
    let expected = [
        (PROBLEM, "agones-controller", "beside usher's"),
        (WARNING, "agones-extensions", "beside usher's"),
        (WARNING, "agones-allocator", "beside usher's"),
    ];
    let stop_agones = finds(regions, "", &expected).await?.join("\n");

    // With usher's stopped, they are no leftovers. With both stopped, no one does the work.
    let scale = "kubectl -n agones-system scale deployment usher-gateway usher-controllers usher-extensions --replicas";
    regions.run(&format!("{scale} 0")).await?;
    is_healthy(regions).await?;
    regions.run(&stop_agones).await?;
    let idle = (PROBLEM, HOOK, "behind which nothing runs");
    finds(
        regions,
        "",
        &[idle, (PROBLEM, "controllers", "not restocked"), (WARNING, "gateway", "no Deployment")],
    )
    .await?;

    regions.run(&format!("{scale} 2; kubectl -n agones-system delete service hooks")).await?;
    let fix = &finds(regions, "", &[(PROBLEM, HOOK, "which does not exist")]).await?[0];
    regions.run(fix.rsplit(": ").next().unwrap_or_default()).await?;
    // Helm expects the number of replicas that it set.
    regions.run("kubectl -n agones-system scale deployment usher-gateway --replicas 3").await?;
    is_healthy(regions).await
}

async fn each_way_that_a_policy_leads_nowhere_is_found(regions: &Regions) -> Result {
    regions.join("").await?;
    let (games, us, closed) = (&regions.games[0], regions.us.balancer.address(), Port::reserve()?);
    let proxy = HttpProxy::gateway(us).await?;
    proxy.inject(Calls::All, Fault::Status(503));
    let secret = |name: &str, data: Value| {
        fixtures::merged(
            fixtures::client_secret(Pki::shared()),
            &json!({"metadata": {"name": name}, "data": data}),
        )
    };
    let ca_of_us = games.get(Kind::SECRET, "usher-join-us").await?["data"]["ca.crt"].take();
    let wrong_key = BASE64_STANDARD.encode(&Pki::shared().server.key);
    games.create(&secret("foreign", json!({}))).await?;
    games.create(&secret("stranger", json!({"ca.crt": ca_of_us}))).await?;
    games.create(&secret("keyless", json!({"tls.key": null}))).await?;
    games.create(&secret("mismatched", json!({"tls.key": wrong_key}))).await?;

    let to = |endpoint: String| json!({"allocationEndpoints": [endpoint]});
    let faults = [
        ("nameless", json!({"namespace": ""}), "has no connectionInfo.namespace"),
        (
            "lost",
            json!({"allocationEndpoints": null, "namespace": "nowhere"}),
            "nowhere, which does not exist",
        ),
        ("secretless", json!({"secretName": ""}), "no valid connectionInfo.secretName"),
        ("absent", json!({"secretName": "absent"}), "Secret absent does not exist"),
        ("keyless", json!({"secretName": "keyless"}), "has no tls.key"),
        ("mismatched", json!({"secretName": "mismatched"}), "does not belong to the certificate"),
        ("malformed", to("us:https".into()), "is not HOST or HOST:PORT"),
        ("closed", to(closed.address().to_string()), "cannot be reached from here"),
        ("misnamed", to(format!("localhost:{}", us.port())), "is for other names"),
        ("foreign", json!({"secretName": "foreign"}), "its certificate is not trusted"),
        ("stranger", json!({"secretName": "stranger"}), "does not accept the client certificate"),
        (
            "unwell",
            json!({"secretName": "foreign", "allocationEndpoints": [proxy.address()]}),
            "it answers, but",
        ),
    ];
    let policy = |name: &str, weight, change: &Value| {
        let mut policy = fixtures::remote_policy(name, 1, weight, "default", &[us]);
        policy["spec"]["connectionInfo"]["secretName"] = "usher-join-us".into();
        fixtures::merged(policy, &json!({"spec": {"connectionInfo": change}}))
    };
    games.create(&policy("unused", 0, &json!({}))).await?;
    games.create(&policy("unreadable", 1, &json!({"secretName": "absent"}))).await?;
    let unread = [
        (PROBLEM, "/unreadable", "usher-gateway may not read"),
        (PROBLEM, "/unreadable", "usher-extensions may not read"),
    ];
    let others = [(PROBLEM, "/unreadable", "does not exist"), (WARNING, "/unused", "has weight 0")];
    regions.run(&finds(regions, "", &[unread, others].concat()).await?[..2].join("\n")).await?;
    finds(regions, "", &others).await?;

    regions
        .run(
            "kubectl -n $games delete gameserverallocationpolicies unreadable unused
            kubectl -n $games create role secrets --verb list,watch --resource secrets
            kubectl -n $games create rolebinding secrets --role secrets --group system:serviceaccounts",
        )
        .await?;
    games.create_all(faults.iter().map(|(name, change, _)| policy(name, 1, change)).collect()).await?;
    let expected = faults.each_ref().map(|(name, _, message)| (PROBLEM, *name, *message));
    finds(regions, "", &expected).await?;
    finds(regions, "--no-verify", &expected[..7]).await?;

    for (name, ..) in &faults {
        games.patch(Kind::POLICY, name, &policy(name, 1, &json!({}))).await?;
    }
    is_healthy(regions).await
}
