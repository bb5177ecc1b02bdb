//! The decisions, as one gateway's callers see them.

use rcgen::{CertificateParams, KeyPair, SanType};
use rig::{
    Calls, Code, Fault, HttpProxy, Identity, Namespace, Protocol, Request, Result, Usher, ensure, eventually,
    fixtures::merged,
    json,
    pb::usher::v1::{FindRequest, receipts_client::ReceiptsClient},
    scratch_dir, scratch_file,
};

use crate::world::{Guarded, entry};

rig::on_real!(
    a_client_may_do_only_what_its_rule_says,
    a_client_is_known_by_a_dns_name_or_a_uri,
    a_client_over_its_rate_is_told_to_wait_and_not_that_there_is_no_server,
    an_allocation_is_audited_even_if_its_caller_has_left,
    rules_that_are_broken_or_have_no_certificates_to_go_by_stop_start_up,
);

async fn a_client_may_do_only_what_its_rule_says(ns: Namespace) -> Result {
    let clients = [
        merged(entry("ranked", &ns, &["allocate"]), &json!({"maySetLabels": ["tier"]})),
        entry("casual", &ns, &["allocate"]),
        entry("viewer", &ns, &["regions"]),
    ];
    let gateway = Guarded::start(&ns, 5, &json!({"protectedLabels": ["tier"], "clients": clients})).await?;
    let plain = Request::fleet(ns.name(), "arena");
    let labelled =
        |field: &str| Request::new(&json!({"namespace": ns.name(), field: {"labels": {"tier": "gold"}}}));
    let selecting =
        json!({"namespace": ns.name(), "gameServerSelectors": [{"matchLabels": {"tier": "none"}}]});
    for protocol in [Protocol::Grpc, Protocol::Rest] {
        for (name, request, cause) in [
            ("stranger", &plain, "client \"stranger\" is in no access rule"),
            ("viewer", &plain, "may not use the operation allocate"),
            ("casual", &Request::fleet("other", "arena"), "may not use the namespace \"other\""),
            ("casual", &labelled("metadata"), "may not set the protected label \"tier\""),
            ("casual", &labelled("metaPatch"), "may not set the protected label \"tier\""),
            ("casual", &plain.header("usher-attempt", &"a".repeat(32)), "needs the operation receipts"),
        ] {
            let refusal = gateway.client(protocol, name)?.allocate(request).await.unwrap_err();
            assert_eq!(refusal.code, Code::PermissionDenied, "{refusal}");
            assert!(
                refusal.message.contains(cause) && refusal.http.is_none_or(|http| http == 403),
                "{refusal}"
            );
        }
        let unmatched = gateway.client(protocol, "casual")?.allocate(&Request::new(&selecting)).await;
        assert_eq!(unmatched.unwrap_err().code, Code::ResourceExhausted);
    }
    let (http, origin) = gateway.client(Protocol::Grpc, "casual")?.transport();
    let find = FindRequest { namespace: ns.name().into(), key: "k".into() };
    let found = ReceiptsClient::with_origin(http, origin).find(find).await;
    assert_eq!(found.unwrap_err().code(), Code::PermissionDenied);
    assert!(gateway.client(Protocol::Grpc, "stranger")?.is_serving("").await?);
    assert_eq!((ns.servers_in("Ready").await?.len(), gateway.audit().len()), (5, 0));
    assert_eq!(
        gateway.usher.metrics().await?.sum("usher_access_refusals_total", &[("reason", "label")]),
        4.0
    );

    let server = gateway.client(Protocol::Rest, "ranked")?.allocate(&labelled("metadata")).await?;
    let [line] = &gateway.audit()[..] else { panic!("{:?}", gateway.audit()) };
    let said = ["client", "operation", "cluster", "namespace", "game_server"].map(|field| &line[field]);
    assert_eq!(said, ["ranked", "allocate", "local", ns.name(), &server.name]);
    Ok(())
}

async fn a_client_is_known_by_a_dns_name_or_a_uri(ns: Namespace) -> Result {
    let pool = scratch_dir("pins")?;
    let pinned = |file: &str, name: SanType| {
        let (mut params, key) = (CertificateParams::default(), KeyPair::generate()?);
        params.subject_alt_names = vec![name];
        let certificate = params.self_signed(&key)?.pem();
        std::fs::write(pool.join(file), &certificate)?;
        Identity::from_pem(certificate, key.serialize_pem())
    };
    let by_dns = pinned("dns.crt", SanType::DnsName("EU.mm.example".try_into()?))?;
    let by_uri = pinned("uri.crt", SanType::URI("spiffe://example/mm".try_into()?))?;
    let of_another_kind = pinned("other.crt", SanType::URI("us.mm.example".try_into()?))?;
    let named =
        |field: &str, name: &str| json!({field: name, "namespaces": ["*"], "operations": ["allocate"]});
    let rules = json!({"clients": [named("dnsName", "*.mm.example"), named("uri", "spiffe://example/mm")]});
    let launch = Usher::gateway(ns.plane()).flag("--client-ca-dir", &pool);
    let (gateway, request) =
        (Guarded::launch(launch, &ns, 3, &rules).await?, Request::fleet(ns.name(), "arena"));

    for identity in [by_dns, by_uri] {
        gateway.client_with(Protocol::Grpc, &identity)?.allocate(&request).await?;
    }
    let refusal =
        gateway.client_with(Protocol::Grpc, &of_another_kind)?.allocate(&request).await.unwrap_err();
    assert_eq!(refusal.code, Code::PermissionDenied);
    let clients: Vec<_> = gateway.audit().iter().map(|line| line["client"].clone()).collect();
    assert_eq!(clients, ["eu.mm.example", "spiffe://example/mm"]);
    Ok(())
}

async fn a_client_over_its_rate_is_told_to_wait_and_not_that_there_is_no_server(ns: Namespace) -> Result {
    let limited = json!({"rateLimit": {"perSecond": 0.001, "burst": 2}});
    let clients = [merged(entry("eager", &ns, &["allocate"]), &limited), entry("calm", &ns, &["allocate"])];
    let gateway = Guarded::start(&ns, 4, &json!({"clients": clients})).await?;
    let request = Request::fleet(ns.name(), "arena");
    let eager = [gateway.client(Protocol::Grpc, "eager")?, gateway.client(Protocol::Rest, "eager")?];
    for client in &eager {
        client.allocate(&request).await?;
    }
    for (client, http) in eager.iter().zip([None, Some(503)]) {
        let refusal = client.allocate(&request).await.unwrap_err();
        assert_eq!((refusal.code, refusal.http), (Code::Unavailable, http), "{refusal}");
        let pause: u32 = refusal.headers["retry-after"].to_str()?.parse()?;
        assert!(
            refusal.message.contains("rate limit") && (800..=1001).contains(&pause),
            "{refusal}: {pause}"
        );
    }
    gateway.client(Protocol::Grpc, "calm")?.allocate(&request).await?;
    Ok(())
}

async fn an_allocation_is_audited_even_if_its_caller_has_left(ns: Namespace) -> Result {
    let api = HttpProxy::api_server(ns.plane(), "gateway").await?;
    let launch = Usher::gateway(ns.plane()).flag("--kubeconfig", api.kubeconfig());
    let gateway =
        Guarded::launch(launch, &ns, 1, &json!({"clients": [entry("mm", &ns, &["allocate"])]})).await?;
    api.inject(Calls::Writes, Fault::Delay(std::time::Duration::from_secs(1)));
    let (client, request) =
        (gateway.client(Protocol::Grpc, "mm")?, Request::fleet(ns.name(), "arena").key("k"));
    let writing = eventually("the write is on its way", || async {
        ensure!(api.count("PATCH gameservers") > 0, "not yet");
        Ok(())
    });
    tokio::select! {
        _ = client.allocate(&request) => {}
        seen = writing => seen?,
    }
    assert!(gateway.usher.logged("usher::audit").await?.contains("arena-00000"));
    Ok(())
}

async fn rules_that_are_broken_or_have_no_certificates_to_go_by_stop_start_up(ns: Namespace) -> Result {
    for (rules, flags, cause) in [
        ("clients: [{comonName: a}]", &[][..], "unknown field `comonName`"),
        ("", &[], "it is empty"),
        ("clients: []", &["--disable-mtls"], "cannot go with --disable-mtls"),
        ("clients: []", &["--disable-tls"], "cannot go with --disable-mtls or --disable-tls"),
    ] {
        let launch = Usher::gateway(ns.plane()).flag("--access-rules", scratch_file("rules.yaml", rules)?);
        let usher = launch.args(flags).spawn()?;
        assert!(!usher.exited().await?.success());
        assert!(usher.log().contains(cause) && !usher.log().contains("listening"), "{}", usher.log());
    }
    Ok(())
}
