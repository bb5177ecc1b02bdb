use super::*;

fn options() -> Options {
    Options {
        namespace: "games".into(),
        endpoints: vec!["us.example".parse().unwrap()],
        days: 1,
        ..Options::default()
    }
}

fn unjoined(uid: &str) -> Snapshot {
    let caller =
        Caller { name: "eu".into(), namespace_uid: uid.into(), all_can_read: true, ..Caller::default() };
    Snapshot { caller, callee: Callee { name: "us".into(), ..Callee::default() } }
}

/// `snapshot` once the manifests of `plan` have been applied.
fn after(mut snapshot: Snapshot, plan: &Plan) -> Snapshot {
    let of_kind =
        |kind: &'static str| plan.route.iter().map(Object::manifest).filter(move |o| o["kind"] == kind);
    snapshot.caller.secret = of_kind("Secret").next();
    snapshot.caller.policies = of_kind("GameServerAllocationPolicy").collect();
    snapshot.callee.trust = Some(plan.whole_trust());
    snapshot
}

fn pins(plan: &Plan) -> BTreeSet<String> {
    plan.whole_trust()["data"].as_object().unwrap().keys().cloned().collect()
}

#[test]
fn a_printed_renewal_keeps_the_certificate_in_use_pinned_until_it_has_been_replaced() {
    let first = Plan::new(&unjoined("1"), &options()).unwrap();
    let joined = after(unjoined("1"), &first);

    let renewal = Plan::new(&joined, &Options { renew: true, ..options() }).unwrap();
    assert_eq!(pins(&renewal), [first.pin, renewal.pin.clone()].into());

    let tidying = Plan::new(&after(joined, &renewal), &options()).unwrap();
    assert_eq!(pins(&tidying), [renewal.pin].into());
    assert!(tidying.route.iter().all(Object::is_current));
}

#[test]
fn an_exported_renewal_is_kept_until_it_has_been_applied() {
    let first = Plan::new(&unjoined("1"), &options()).unwrap();
    let mut snapshot = after(unjoined("1"), &first);
    let renewal = Plan::new(&snapshot, &Options { renew: true, priority: Some(7), ..options() }).unwrap();
    let route: Vec<_> = renewal.route.iter().map(Object::manifest).collect();
    snapshot.caller.add_exported(&route, &ObjectKey::new("games", "usher-join-us"));
    snapshot.callee.add_exported(&[renewal.whole_trust()]);

    let again = Plan::new(&snapshot, &options()).unwrap();

    assert_eq!(again.whole_trust(), renewal.whole_trust());
    assert_eq!(again.route.iter().map(Object::manifest).collect::<Vec<_>>(), route);
}

#[test]
fn exported_pins_are_laid_over_the_clusters_and_nothing_else_is() {
    const OLD: &str = "join.eu.1.old.crt";
    const NEW: &str = "join.eu.1.new.crt";
    const OTHER: &str = "join.asia.2.any.crt";
    let secret = |keys: &[&str]| {
        let certificate = |key: &str| {
            let mut params = rcgen::CertificateParams::default();
            params.not_before = rcgen::date_time_ymd(if key == NEW { 2021 } else { 2020 }, 1, 1);
            STANDARD.encode(params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().pem())
        };
        Some(json!({"data": keys.iter().map(|&key| (key, certificate(key))).collect::<Value>()}))
    };
    for (case, stored, exported, expected) in [
        ("a join that is not applied", &["ca.crt"][..], &[OTHER][..], &["ca.crt", OTHER][..]),
        ("a renewal that is not applied", &[OLD], &[OLD, NEW], &[NEW, OLD]),
        ("a removal that is not applied", &[OLD, NEW, OTHER], &[NEW], &[OTHER, NEW]),
        ("a renewal made in the cluster", &[OLD, NEW], &[OLD], &[NEW, OLD]),
        ("a renewal finished in the cluster", &[NEW], &[OLD], &[NEW]),
        ("a successor that the cluster lacks", &[OLD], &[NEW], &[NEW, OLD]),
        ("a retired CA", &[], &["ca.crt"], &[]),
    ] {
        let callee = Callee { trust: secret(stored), exported_trust: secret(exported), ..Callee::default() };
        let keys: BTreeSet<_> = callee.pending_trust().into_iter().map(|(key, _)| key).collect();
        assert_eq!(keys, expected.iter().map(|&key| key.to_owned()).collect(), "{case}");
    }
}

#[test]
fn a_later_run_copies_the_callees_ca_unless_one_was_given() {
    for (given, expected) in [(None, "changed"), (Some("given"), "given")] {
        let first =
            Plan::new(&unjoined("1"), &Options { server_ca: given.map(Vec::from), ..options() }).unwrap();
        let mut joined = after(unjoined("1"), &first);
        joined.callee.server_ca = STANDARD.encode("changed");

        assert_eq!(Plan::new(&joined, &options()).unwrap().credentials.secret_ca, expected.as_bytes());
    }
}

#[test]
fn another_cluster_of_the_same_name_keeps_its_pin() {
    let first = Plan::new(&unjoined("1"), &options()).unwrap();
    let mut namesake = unjoined("2");
    namesake.callee.trust = Some(first.whole_trust());

    let second = Plan::new(&namesake, &options()).unwrap();

    assert_eq!(second.stale_pins, [] as [String; 0]);
    assert_eq!(pins(&second).len(), 2);
}

#[test]
fn only_a_namespaces_first_policy_brings_one_for_home() {
    let names = |snapshot: &Snapshot, options: &Options| {
        let planned = after(Snapshot::default(), &Plan::new(snapshot, options).unwrap()).caller.policies;
        planned.iter().map(|policy| text(policy, "/metadata/name").to_owned()).collect::<Vec<_>>()
    };
    let mut snapshot = unjoined("1");
    assert_eq!(names(&snapshot, &options()), ["eu", "us"]);
    assert_eq!(names(&snapshot, &Options { front_door: true, ..options() }), ["us"]);
    snapshot.caller.policies.push(json!({"metadata": {"name": "asia"}}));
    assert_eq!(names(&snapshot, &options()), ["us"]);
}

#[test]
fn a_load_balancer_is_called_on_its_grpc_port() {
    let (rest, grpc) = (json!({"name": "https", "port": 443}), json!({"name": "grpc", "port": 8443}));
    for (ports, ingress, expected) in [
        (json!([rest]), json!([{"ip": "192.0.2.1"}]), &["192.0.2.1:443"][..]),
        (json!([rest, grpc]), json!([{"hostname": "us.example"}]), &["us.example:8443"]),
        (json!([rest]), json!([{"ip": "2001:db8::1"}, {}]), &["[2001:db8::1]:443"]),
        (json!([rest]), json!(null), &[]),
    ] {
        let service = json!({"spec": {"ports": ports}, "status": {"loadBalancer": {"ingress": ingress}}});
        assert_eq!(load_balancers(&service), expected);
    }
}
