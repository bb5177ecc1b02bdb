use serde_json::{Value, json};

use super::*;

const PORTS_TAKEN: &str =
    "0/1 nodes are available: 1 node(s) didn't have free ports for the requested pod ports.";

fn merged(mut base: Value, change: &Value) -> String {
    json_patch::merge(&mut base, change);
    base.to_string()
}

fn owner(kind: &str) -> Value {
    json!([{"kind": kind, "name": "a", "uid": "1", "controller": true}])
}

/// A member of a set. From Scheduled on, it has its addresses.
fn server(state: State, change: &Value) -> Server {
    let mut base = json!({
        "metadata": {"uid": "1", "finalizers": [keys::FINALIZER], "ownerReferences": owner("GameServerSet")},
        "status": {"state": state},
    });
    if state >= State::Scheduled {
        let addresses = json!([{"type": "ExternalIP", "address": "192.0.2.1"}]);
        base["status"] =
            json!({"state": state, "nodeName": "n", "address": "192.0.2.1", "addresses": addresses});
    }
    Server::read(&merged(base, change)).unwrap()
}

/// A scheduled Pod in native mode.
fn pod(change: &Value) -> Pod {
    let base = json!({
        "metadata": {"annotations": {keys::CONTAINER: "game"}, "ownerReferences": owner("GameServer")},
        "spec": {"nodeName": "n", "restartPolicy": "Never", "initContainers": [{"name": keys::SIDECAR_CONTAINER}]},
    });
    serde_json::from_str(&merged(base, change)).unwrap()
}

fn game(state: &Value) -> Value {
    json!({"status": {"containerStatuses": [{"name": "game", "containerID": "first", "state": state}]}})
}

fn exited(code: i32) -> Value {
    json!({"terminated": {"exitCode": code}})
}

fn plain(pod: Pod) -> Pod {
    Pod { native_sidecar: false, restarts: true, ..pod }
}

fn node(address: &str) -> Node {
    Node {
        addresses: vec![Address { kind: "ExternalIP".into(), address: address.into() }],
        ..Node::default()
    }
}

fn step_on(server: &Server, pod: &Pod, node: Option<&Node>, seconds_later: u64) -> Step {
    next_step(
        server,
        &PodView::Owned(Arc::new(pod.clone())),
        node,
        pod.seen + Duration::from_secs(seconds_later),
    )
}

fn step(server: &Server, pod: &Pod) -> Step {
    step_on(server, pod, Some(&node("192.0.2.1")).filter(|_| !pod.node.is_empty()), 0)
}

fn without_pod(server: &Server, view: &PodView) -> Step {
    next_step(server, view, None, server.entered)
}

fn update(step: Step) -> Update {
    let Step::Update(update) = step else { panic!("{step:?} is no update") };
    update
}

fn new_state(step: Step) -> Option<State> {
    if let Step::Update(update) = step { update.state } else { None }
}

#[test]
fn a_server_is_prepared_until_it_is_admitted_and_has_plain_ports() {
    let split = json!({"spec": {"ports": [{"protocol": "TCPUDP"}]}});
    let unadmitted = json!({"metadata": {"finalizers": null}});
    for (state, change) in [
        (State::New, &json!({})),
        (State::PortAllocation, &json!({})),
        (State::Creating, &split),
        (State::Creating, &unadmitted),
    ] {
        assert_eq!(without_pod(&server(state, change), &PodView::Unseen), Step::Prepare);
    }
    assert_eq!(without_pod(&server(State::Creating, &json!({})), &PodView::Unseen), Step::CreatePod);
}

#[test]
fn a_member_skips_starting_unless_its_pod_has_to_wait() {
    let (member, unbound) = (server(State::Creating, &json!({})), pod(&json!({"spec": {"nodeName": null}})));
    assert!(matches!(step(&member, &unbound), Step::Wait(Some(_))));
    assert_eq!(new_state(step_on(&member, &unbound, None, 16)), Some(State::Starting));
    assert_eq!(new_state(step(&Server { set: None, ..member.clone() }, &unbound)), Some(State::Starting));
    let scheduled = update(step(&member, &pod(&json!({}))));
    assert_eq!(
        (scheduled.state, scheduled.place.unwrap().address),
        (Some(State::Scheduled), "192.0.2.1".into())
    );
}

#[test]
fn a_game_that_is_quicker_than_the_controller_still_gets_its_address() {
    for (state, next) in [(State::RequestReady, Some(State::Ready)), (State::Allocated, None)] {
        let unplaced = json!({"status": {"nodeName": "", "address": "", "addresses": null}});
        let update = update(step(&server(state, &unplaced), &pod(&json!({}))));
        assert_eq!((update.state, update.place.unwrap().node), (next, "n".into()));
    }
}

#[test]
fn a_pod_ip_waits_briefly_to_share_the_ready_write_and_is_written_once() {
    let with_ip = pod(&json!({"status": {"podIPs": [{"ip": "10.0.0.9"}]}}));
    let (scheduled, home) = (server(State::Scheduled, &json!({})), node("192.0.2.1"));
    assert_eq!(step(&scheduled, &with_ip), Step::Wait(Some(POD_IP_DELAY)));
    assert!(update(step_on(&scheduled, &with_ip, Some(&home), 2)).place.is_some());

    let addresses = update(step(&server(State::RequestReady, &json!({})), &with_ip)).place.unwrap().addresses;
    assert_eq!(json!(addresses[1..]), json!([{"type": "PodIP", "address": "10.0.0.9"}]));
    assert_eq!(
        step(&Server { addresses, ..server(State::Allocated, &json!({})) }, &with_ip),
        Step::Wait(None)
    );
}

#[test]
fn only_a_live_read_can_show_that_a_pod_is_gone() {
    for state in [State::Starting, State::Scheduled, State::Ready, State::Allocated] {
        assert_eq!(without_pod(&server(state, &json!({})), &PodView::Unseen), Step::ReadPod);
        assert_eq!(
            new_state(without_pod(&server(state, &json!({})), &PodView::Missing)),
            Some(State::Unhealthy)
        );
    }
}

#[test]
fn a_foreign_pod_of_the_same_name_is_an_error_unless_it_is_leaving() {
    let beside =
        |leaving| new_state(without_pod(&server(State::Creating, &json!({})), &PodView::Foreign { leaving }));
    assert_eq!([beside(false), beside(true)], [Some(State::Error), None]);
}

#[test]
fn in_native_mode_the_game_container_decides_even_while_the_pod_runs_on() {
    let evicted = json!({"status": {"reason": "Evicted"}});
    for (change, expected) in [
        (game(&exited(0)), State::Shutdown),
        (game(&exited(137)), State::Unhealthy),
        (json!({"status": {"phase": "Succeeded"}}), State::Shutdown),
        (json!({"status": {"phase": "Failed"}}), State::Unhealthy),
        (evicted, State::Unhealthy),
    ] {
        for state in [State::Scheduled, State::Allocated] {
            assert_eq!(
                new_state(step(&server(state, &json!({})), &pod(&change))),
                Some(expected),
                "{change}"
            );
        }
    }
}

#[test]
fn in_plain_mode_a_crash_is_fatal_only_to_the_container_that_was_ready() {
    let (crashed, running) = (plain(pod(&game(&exited(0)))), plain(pod(&game(&json!({"running": {}})))));
    let asking = server(State::RequestReady, &json!({}));
    assert_eq!(step(&asking, &crashed), Step::Wait(None));
    assert!(matches!(step(&asking, &running), Step::RecordReadyContainer(_, id) if id == "first"));

    let noted = |pod: Pod| Pod { ready_container: Some("first".into()), ..pod };
    let restarted_before_ready = noted(Pod { earlier_exit: crashed.exit.clone(), ..running });
    let ready_container = update(step(&asking, &restarted_before_ready)).ready_container;
    let in_play = Server { ready_container, ..server(State::Allocated, &json!({})) };
    assert_eq!(step(&in_play, &restarted_before_ready), Step::Wait(None));
    assert_eq!(step(&in_play, &crashed), Step::Wait(None), "this view of the Pod is from before Ready");
    assert_eq!(new_state(step(&in_play, &noted(crashed))), Some(State::Unhealthy));
    let restarted_since = Pod { running: Some("second".into()), ..restarted_before_ready };
    assert_eq!(new_state(step(&in_play, &restarted_since)), Some(State::Unhealthy));
}

#[test]
fn doubt_about_the_node_or_pod_ends_a_ready_server_but_never_a_match() {
    let (moved, terminating) = (node("192.0.2.2"), Pod { deleting: true, ..pod(&json!({})) });
    for (state, expected) in
        [(State::Ready, Some(State::Unhealthy)), (State::Allocated, None), (State::Reserved, None)]
    {
        assert_eq!(
            new_state(step_on(&server(state, &json!({})), &pod(&json!({})), Some(&moved), 0)),
            expected
        );
        assert_eq!(new_state(step(&server(state, &json!({})), &terminating)), expected);
    }
    assert_eq!(
        step_on(&server(State::Ready, &json!({})), &pod(&json!({})), Some(&Node::default()), 0),
        Step::Wait(None)
    );
    let refreshed = update(step_on(&server(State::Scheduled, &json!({})), &pod(&json!({})), Some(&moved), 0));
    assert_eq!(refreshed.place.unwrap().address, "192.0.2.2");
}

#[test]
fn a_server_in_use_follows_its_nodes_address() {
    for state in [State::Allocated, State::Reserved] {
        let (server, pod) = (server(state, &json!({})), pod(&json!({})));
        let moved = update(step_on(&server, &pod, Some(&node("192.0.2.2")), 0));
        assert_eq!((moved.state, moved.place.unwrap().address), (None, "192.0.2.2".into()));
        assert_eq!(step_on(&server, &pod, Some(&Node::default()), 0), Step::Wait(None));
    }
}

#[test]
fn nobody_is_given_the_internal_address_until_the_external_one_has_been_gone_for_ten_seconds() {
    let pod = pod(&json!({}));
    let addresses = vec![Address { kind: "InternalIP".into(), address: "10.0.0.1".into() }];
    let found_so = Node { addresses, first_seen: pod.seen, ..Node::default() };
    let missing = vec![(node("192.0.2.1").addresses.remove(0), pod.seen)];
    let seen_to_lose_it = Node { missing, ..found_so.clone() };
    for (state, node) in [
        (State::Ready, &found_so),
        (State::Allocated, &found_so),
        (State::Creating, &seen_to_lose_it),
        (State::Starting, &seen_to_lose_it),
    ] {
        let server = server(state, &json!({}));
        assert_eq!(
            step_on(&server, &pod, Some(node), 2),
            Step::Wait(Some(Duration::from_secs(8))),
            "{state}"
        );
        assert_eq!(update(step_on(&server, &pod, Some(node), 10)).place.unwrap().address, "10.0.0.1");
    }
    assert!(update(step_on(&server(State::Starting, &json!({})), &pod, Some(&found_so), 0)).place.is_some());
}

#[test]
fn a_port_clash_replaces_a_member_after_a_grace_and_fails_a_plain_loner_at_once() {
    let condition = json!({"reason": "Unschedulable", "message": PORTS_TAKEN});
    let clashing = pod(&json!({"spec": {"nodeName": null}, "status": {"conditions": [condition]}}));
    let member = server(State::Starting, &json!({}));
    assert_eq!(step(&member, &clashing), Step::Wait(Some(Duration::from_secs(30))));
    assert_eq!(new_state(step_on(&member, &clashing, None, 30)), Some(State::Unhealthy));

    let loner = Server { set: None, ..member };
    assert_eq!(step_on(&loner, &clashing, None, 3600), Step::Wait(None));
    assert_eq!(new_state(step(&loner, &plain(clashing))), Some(State::Unhealthy));
}

#[test]
fn both_spellings_of_the_finalizer_go_once_the_pod_has() {
    let finalizers = [keys::LEGACY_FINALIZER, "example.com/other", keys::FINALIZER];
    let deleted =
        server(State::Ready, &json!({"metadata": {"deletionTimestamp": "now", "finalizers": finalizers}}));
    assert!(matches!(step(&deleted, &pod(&json!({}))), Step::DeletePod(_)));
    assert_eq!(step(&deleted, &Pod { deleting: true, ..pod(&json!({})) }), Step::Wait(None));
    assert_eq!(without_pod(&deleted, &PodView::Unseen), Step::ReadPod);
    assert_eq!(
        without_pod(&deleted, &PodView::Missing),
        Step::KeepFinalizers(vec!["example.com/other".into()])
    );
}

#[test]
fn a_server_in_use_is_marked_once_when_its_pod_starts_to_terminate() {
    let terminating = Pod { deleting: true, ..pod(&json!({})) };
    let marked = json!({"metadata": {"annotations": {keys::POD_TERMINATING: "true"}}});
    for state in [State::Allocated, State::Reserved] {
        assert_eq!(step(&server(state, &json!({})), &terminating), Step::MarkPodTerminating);
        assert_eq!(step(&server(state, &marked), &terminating), Step::Wait(None));
    }
}

#[test]
fn a_pod_is_deleted_by_force_only_on_a_dead_node_and_for_a_server_that_was_given_up() {
    for (displaced, failure, forced) in [
        (Some(NodeHealth::Dead), Some("why"), true),
        (Some(NodeHealth::Dead), None, false),
        (Some(NodeHealth::Leaving), Some("why"), false),
        (None, Some("why"), false),
    ] {
        let failure = failure.map(SmolStr::from);
        let deleted = Server { deleting: true, displaced, failure, ..server(State::Shutdown, &json!({})) };
        assert_eq!(
            matches!(step(&deleted, &pod(&json!({}))), Step::ForceDeletePod(_)),
            forced,
            "{deleted:?}"
        );
    }
}
