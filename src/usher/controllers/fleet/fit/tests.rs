use serde_json::{Value, from_value, json};

use super::*;

/// A Pod with one container, and `more` merged into its spec.
fn pod(uid: &str, cpu: &str, port: u16, more: &Value) -> Pod {
    let resources = json!({"requests": {"cpu": cpu}, "limits": {"memory": "1Gi"}});
    let ports = json!([{"containerPort": 1, "hostPort": port, "protocol": "UDP"}]);
    let mut spec = json!({"containers": [{"name": "game", "resources": resources, "ports": ports}]});
    json_patch::merge(&mut spec, more);
    from_value(json!({"metadata": {"uid": uid, "labels": {"app": uid}}, "spec": spec})).unwrap()
}

/// Whether the old Pod is in the way, on a node of 4 CPUs of which it has 2, and another Pod 1.
fn preempts(new: &Pod, change_to_node: &Value) -> bool {
    let mut node = json!({
        "metadata": {"name": "a", "labels": {"pool": "games", "size": "4"}},
        "status": {"allocatable": {"cpu": "4", "pods": "9"}},
    });
    json_patch::merge(&mut node, change_to_node);
    let mut ended = pod("ended", "4", 0, &json!({}));
    ended.status = from_value(json!({"phase": "Succeeded"})).ok();
    let pods = [pod("old", "2", 7000, &json!({})), pod("other", "1", 7001, &json!({})), ended];
    makes_room(&pods[0], new, &from_value(node).unwrap(), &pods)
}

#[test]
fn an_old_pod_goes_only_if_it_alone_is_in_the_way() {
    let init = |policy: Value| json!({"initContainers": [{"name": "a", "restartPolicy": policy, "resources": {"requests": {"cpu": "2"}}}]});
    let apart = |app: &str| {
        let term =
            json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": app}}});
        json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
    };
    for (cpu, port, more, expected) in [
        ("1", 0, json!({}), false),
        ("1", 7000, json!({}), true),
        ("1", 7001, json!({}), false),
        ("3", 0, json!({}), true),
        ("3001m", 7000, json!({}), false),
        ("2", 0, init(Value::Null), true),
        ("2", 0, init("Always".into()), false),
        ("3", 0, json!({"overhead": {"cpu": "1m"}}), false),
        ("1", 7000, json!({"resources": {"requests": {"memory": "1"}}}), false),
        ("1", 0, apart("old"), true),
        ("1", 7000, apart("other"), false),
    ] {
        assert_eq!(preempts(&pod("new", cpu, port, &more), &json!({})), expected, "{cpu} {port} {more}");
    }
    assert!(preempts(&pod("new", "1", 0, &json!({})), &json!({"status": {"allocatable": {"pods": "2"}}})));
}

#[test]
fn no_pod_goes_from_a_node_that_the_new_one_may_not_use() {
    let needs = |key: &str, operator: &str, value: &str| {
        let terms =
            json!([{}, {"matchExpressions": [{"key": key, "operator": operator, "values": [value]}]}]);
        json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}})
    };
    let tainted =
        |effect: &str| json!({"spec": {"taints": [{"key": "gpu", "value": "yes", "effect": effect}]}});
    for (more, node, expected) in [
        (json!({"nodeSelector": {"pool": "games"}}), json!({}), true),
        (json!({"nodeSelector": {"pool": "gmaes"}}), json!({}), false),
        (needs("pool", "In", "games"), json!({}), true),
        (needs("pool", "NotIn", "games"), json!({}), false),
        (needs("size", "Gt", "3"), json!({}), true),
        (needs("size", "Lt", "3"), json!({}), false),
        (json!({}), json!({"spec": {"unschedulable": true}}), false),
        (json!({}), tainted("NoSchedule"), false),
        (json!({}), tainted("PreferNoSchedule"), true),
        (json!({"tolerations": [{"operator": "Exists"}]}), tainted("NoExecute"), true),
        (json!({"tolerations": [{"key": "gpu", "value": "yes"}]}), tainted("NoSchedule"), true),
        (json!({"tolerations": [{"key": "gpu", "value": "no"}]}), tainted("NoSchedule"), false),
    ] {
        assert_eq!(preempts(&pod("new", "1", 7000, &more), &node), expected, "{more} on {node}");
    }
}

#[test]
fn an_unbound_pod_is_a_rival_if_it_could_take_the_freed_room_first() {
    let node = from_value(json!({"status": {"allocatable": {"cpu": "4", "pods": "9"}}})).unwrap();
    let pods = [pod("old", "3", 7000, &json!({})), pod("other", "1", 7001, &json!({}))];
    let new = pod("new", "2", 7000, &json!({"priority": 5}));
    for (cpu, port, more, why, expected) in [
        ("2", 0, json!({}), "1 Insufficient cpu", true),
        ("2", 0, json!({"priority": 9}), "1 Insufficient cpu", true),
        ("2", 0, json!({"priority": -1}), "1 Insufficient cpu", false),
        ("0", 7000, json!({}), "didn't have free ports", true),
        ("0", 7001, json!({}), "didn't have free ports", false),
        // There is room for both, or not for this one.
        ("1", 0, json!({}), "1 Insufficient cpu", false),
        ("4", 0, json!({}), "1 Insufficient cpu", false),
        ("2", 0, json!({"nodeSelector": {"pool": "other"}}), "1 Insufficient cpu", false),
        ("2", 0, json!({}), "pod has unbound immediate PersistentVolumeClaims", false),
    ] {
        let condition = json!({"type": "PodScheduled", "status": "False", "message": why});
        let status = from_value(json!({"conditions": [condition]})).unwrap();
        let unbound = [Pod { status, ..pod("unbound", cpu, port, &more) }];
        assert_eq!(
            rival(&pods[0], &new, &node, &pods, &unbound).is_some(),
            expected,
            "{cpu} {port} {more} {why}"
        );
    }
    let together = ["a", "b"].map(|uid| pod(uid, "1", 0, &json!({})));
    assert!(rival(&pods[0], &new, &node, &pods, &together).is_some());
}

#[test]
fn an_old_pod_frees_a_quota_only_if_it_uses_what_is_lacking() {
    for (requested, used, limited, expected) in [
        ("pods=1", "pods=1", "pods=1", true),
        ("pods=1", "pods=2", "pods=1", false),
        (
            "limits.memory=1Gi,requests.cpu=3",
            "limits.memory=1Gi,requests.cpu=2",
            "limits.memory=1Gi,requests.cpu=3",
            true,
        ),
        ("cpu=3500m,pods=1", "cpu=2,pods=1", "cpu=3,pods=1", false),
        ("requests.nvidia.com/gpu=1", "requests.nvidia.com/gpu=0", "requests.nvidia.com/gpu=0", false),
        ("", "", "", false),
    ] {
        let refusal =
            format!("exceeded quota: games, requested: {requested}, used: {used}, limited: {limited}");
        assert_eq!(frees_quota(&pod("old", "2", 0, &json!({})), &refusal), expected, "{refusal}");
    }
}
