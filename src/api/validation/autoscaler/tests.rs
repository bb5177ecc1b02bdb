use serde_json::{Value, json};

use super::*;

fn autoscaler(policy: &Value) -> FleetAutoscaler {
    let mut autoscaler: FleetAutoscaler =
        serde_json::from_value(json!({"spec": {"policy": policy}})).unwrap();
    autoscaler.apply_defaults();
    autoscaler
}

fn faults(new: &FleetAutoscaler, old: Option<&FleetAutoscaler>) -> String {
    let found = new.validate(old, Gates::default(), "2030-01-01T00:00:00Z".parse().unwrap(), |_| {
        Err("it is not PEM".into())
    });
    let brief = |v: &Violation| format!("{} {:?}", v.field.trim_start_matches("spec.policy."), v.cause);
    found.iter().map(brief).collect::<Vec<_>>().join(", ")
}

fn buffer(size: impl Into<Value>, min: i32, max: i32) -> Value {
    json!({"type": "Buffer", "buffer": {"bufferSize": size.into(), "minReplicas": min, "maxReplicas": max}})
}

fn schedule(mut times: Value) -> Value {
    times["policy"] = buffer(1, 0, 1);
    json!({"type": "Schedule", "schedule": times})
}

#[test]
fn each_broken_rule_is_reported_at_its_field() {
    let webhook = |endpoint: Value| json!({"type": "Webhook", "webhook": endpoint});
    for (policy, expected) in [
        (buffer(5, 0, 5), ""),
        (buffer("99%", 1, 1), ""),
        (buffer(0, 0, 5), "buffer.bufferSize Invalid"),
        (buffer(5, 2, 4), "buffer.maxReplicas Invalid, buffer.minReplicas Invalid"),
        (buffer(1, 9, 4), "buffer.minReplicas Invalid"),
        (buffer("100%", 0, 4), "buffer.bufferSize Invalid, buffer.minReplicas Invalid"),
        (buffer("5", 1, 9), "buffer.bufferSize Invalid"),
        (json!({"type": "Buffer"}), "buffer Required"),
        (
            json!({"type": "List", "list": {"key": "k", "bufferSize": 9, "maxCapacity": 8}}),
            "list.maxCapacity Invalid",
        ),
        (json!({"type": "Wasm", "wasm": {}}), "wasm Forbidden"),
        (webhook(json!({"url": "https://scale.example"})), ""),
        (webhook(json!({})), "webhook Required"),
        (webhook(json!({"url": "http://a", "service": {"name": "a"}})), "webhook.url Duplicate"),
        (webhook(json!({"url": "a b", "caBundle": "eA=="})), "webhook.url Invalid, webhook.caBundle Invalid"),
        (schedule(json!({"between": {"end": "2029-01-01T00:00:00Z"}})), "schedule.between.end Invalid"),
        (
            schedule(json!({"between": {"start": "2032-01-01T00:00:00Z", "end": "2031-01-01T00:00:00Z"}})),
            "schedule.between Invalid",
        ),
        (
            schedule(
                json!({"activePeriod": {"timezone": "Mars", "startCron": "TZ=UTC 0 * * * *", "duration": "1d"}}),
            ),
            "schedule.activePeriod.timezone Invalid, schedule.activePeriod.startCron Invalid, \
             schedule.activePeriod.duration Invalid",
        ),
        (
            json!({"type": "Schedule", "schedule": {"policy": {"type": "Buffer"}}}),
            "schedule.policy.buffer Required",
        ),
        (json!({"type": "Schedule", "schedule": {"policy": buffer(4, 3, 7)}}), ""),
        (json!({"type": "Schedule", "schedule": {"policy": buffer(0, 0, 7)}}), ""),
        (
            json!({"type": "Schedule", "schedule": {"policy": buffer(4, 9, 7)}}),
            "schedule.policy.buffer.minReplicas Invalid",
        ),
        (json!({"type": "Chain", "chain": []}), "chain Required"),
        (json!({"type": "Chain", "chain": [buffer(1, 0, 1), buffer(2, 0, 2)]}), ""),
        (
            json!({"type": "Chain", "chain": [buffer(2, 0, 1), {"id": "0", "type": "Buffer"}]}),
            "chain[0].policy.buffer.maxReplicas Invalid, chain Invalid, chain[1] Required",
        ),
    ] {
        assert_eq!(faults(&autoscaler(&policy), None), expected, "{policy}");
    }
}

#[test]
fn a_schedule_that_has_ended_blocks_no_update_but_a_new_past_end_does() {
    let ended = |year: u32| schedule(json!({"between": {"end": format!("{year}-01-01T00:00:00Z")}}));
    let chain = |entries: Value| autoscaler(&json!({"type": "Chain", "chain": entries}));
    let old = chain(json!([ended(2029)]));
    assert_eq!(faults(&chain(json!([buffer(1, 0, 1), ended(2029)])), Some(&old)), "");
    assert_eq!(
        faults(&chain(json!([ended(2028)])), Some(&old)),
        "chain[0].policy.schedule.between.end Invalid"
    );
}

#[test]
fn the_interval_and_annotations_are_checked() {
    let mut autoscaler = autoscaler(&buffer(1, 0, 1));
    assert_eq!(autoscaler.interval().as_secs(), 30);
    autoscaler.spec.sync.as_mut().unwrap().fixed_interval.seconds = -1;
    autoscaler.metadata.annotations = Some([(crate::SCALE_DOWN_WINDOW.into(), "300".into())].into());
    assert_eq!(
        faults(&autoscaler, None),
        "spec.sync.fixedInterval.seconds Invalid, metadata.annotations.usher.dev/scale-down-window Invalid"
    );
}

#[test]
fn an_annotation_about_demand_is_read_as_people_write_it_or_refused_by_name() {
    use crate::{FAILOVER_HEADROOM, FOLLOW_DEMAND, SERVICE_LEVEL};
    for (key, value, is_sound) in [
        (SERVICE_LEVEL, "99.9%", true),
        (SERVICE_LEVEL, " 95 % ", true),
        (SERVICE_LEVEL, "0.999", false),
        (SERVICE_LEVEL, "99,9%", false),
        (SERVICE_LEVEL, "100%", false),
        (SERVICE_LEVEL, "NaN%", false),
        (FOLLOW_DEMAND, "False", true),
        (FOLLOW_DEMAND, "never", false),
        (FAILOVER_HEADROOM, "50%", false),
    ] {
        let mut autoscaler = FleetAutoscaler::default();
        autoscaler.metadata.annotations = Some([(key.into(), value.into())].into());
        let faults: Vec<_> = autoscaler.annotation_faults().map(|(key, _)| key).collect();
        assert_eq!(faults, Vec::from_iter((!is_sound).then_some(key)), "{value}");
    }
}
