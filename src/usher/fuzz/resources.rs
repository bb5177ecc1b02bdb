//! The small languages inside resources, and the embedded store's API.

use bytes::Bytes;
use serde_json::{Value, json};
use usher_api::{
    Endpoint, GameServer, Quantity, SchedulePolicy, State,
    claim_window::Signal,
    demand::{ARRIVALS, Announcement, Arrivals, Demand, WAITING},
    receipt::{Fingerprint, Ledger},
    syntax,
};

use super::{GAME_SERVER, Target, as_text, block_on, seeds};
use crate::dev::store::{Store, answer_buffered};

pub const TARGETS: &[Target] = &[
    Target { name: "quantity", run: quantity, seeds: || seeds(["250m", "-1.5Gi", "+.1e-3", "2E"]) },
    Target {
        name: "name",
        run: name,
        seeds: || seeds(["agones.dev/fleet", "counter:rooms", "label:joined"]),
    },
    Target { name: "receipts", run: receipts, seeds: || seeds([stored_receipts()]) },
    Target {
        name: "schedule",
        run: schedule,
        seeds: || {
            seeds([
                "5/15 18-23 * JAN-DEC 1,5\n1h30m\nEurope/Berlin\n2020-01-31T18:00:00Z\n2040-01-01T00:00:00+01:00",
                "@every 90s\n10s",
                "@midnight",
            ])
        },
    },
    Target { name: "webhook-url", run: webhook_url, seeds: || seeds(["https://a:b@[::1]:8000/scale?x=1"]) },
    Target {
        name: "demand",
        run: demand,
        seeds: || {
            seeds([
                r#"{"a": {"servers": 2, "counters": {"rooms": 9}, "lists": {"players": 4}, "rate": 2.5}}"#,
            ])
        },
    },
    Target { name: "store", run: store, seeds: store_calls },
];

fn quantity(input: &[u8]) -> bool {
    as_text(input, |text| {
        let read = text.parse::<Quantity>();
        read.inspect(|read| assert_eq!(format!("{}n", read.billionths()).parse(), Ok(*read))).is_ok()
    })
}

fn name(input: &[u8]) -> bool {
    as_text(input, |text| {
        assert!(syntax::dns_label(text).is_err() || syntax::dns_subdomain(text).is_ok());
        assert!(syntax::label_key(text).is_err() || syntax::annotation_key(text).is_ok());
        syntax::label_key(text).is_ok() | text.parse::<Signal>().is_ok()
    })
}

fn stored_receipts() -> String {
    let server: Value = serde_json::from_str(GAME_SERVER).expect("a sample");
    server["metadata"]["annotations"]["usher.dev/receipts"].as_str().expect("its receipts").to_owned()
}

fn receipts(input: &[u8]) -> bool {
    let last_allocated = "2030-01-01T00:00:00Z";
    let server = Fingerprint { generation: 2, last_allocated, state: State::Allocated, deleting: false };
    as_text(input, |text| {
        let Ok(ledger) = Ledger::read(text, server) else { return false };
        usher_api::receipt::eviction::trim(&mut ledger.clone(), 0, jiff::Timestamp::UNIX_EPOCH);
        let again = ledger.write(server).map(|written| Ledger::read(&written, server));
        assert_eq!(again.unwrap_or(Ok(Ledger::default())), Ok(ledger));
        true
    })
}

/// A line each for the cron expression, the duration, the time zone, the start and the end.
fn schedule(input: &[u8]) -> bool {
    as_text(input, |text| {
        let line = |number| text.lines().nth(number).unwrap_or_default();
        let schedule = json!({
            "activePeriod": {"startCron": line(0), "duration": line(1), "timezone": line(2)},
            "between": {"start": line(3), "end": line(4)},
        });
        let schedule: SchedulePolicy = serde_json::from_value(schedule).expect("any text fits");
        schedule.timetable().map(|timetable| timetable.is_active(1_900_000_000)).is_ok()
    })
}

fn webhook_url(input: &[u8]) -> bool {
    as_text(input, |text| {
        let endpoint: Endpoint =
            serde_json::from_value(json!({"url": text, "caBundle": text})).expect("any text fits");
        endpoint.ca_pem().is_ok() | endpoint.uri().is_ok()
    })
}

fn demand(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input).into_owned();
    let announcement =
        Announcement::read(&[WAITING, ARRIVALS].map(|key| (key.to_owned(), text.clone())).into());
    let server = serde_json::from_str::<GameServer>(GAME_SERVER).expect("a sample");
    let (mut waiting, mut arrivals) = (Demand::default(), Arrivals::default());
    announcement.waiting.values().for_each(|demand| waiting.add(demand, 2));
    announcement.arrivals.values().for_each(|announced| arrivals.add(announced));
    assert!(waiting.in_servers(&server.spec) >= 0 && (arrivals.rate + arrivals.trend).is_finite());
    !announcement.is_empty()
}

const SERVERS: &str = "/apis/agones.dev/v1/namespaces/default/gameservers";

fn store_calls() -> Vec<Vec<u8>> {
    seeds([
        format!(
            "GET {SERVERS}?labelSelector=a+in+(b,c),!d,e!=f&fieldSelector=metadata.name==arena&limit=1 -\n"
        ),
        format!("GET {SERVERS}?watch=1&resourceVersion=1&timeoutSeconds=5 -\n"),
        format!("GET {SERVERS}/arena application/json;as=Table;v=v1;g=meta.k8s.io\n"),
        format!(
            r#"PATCH {SERVERS}/arena application/merge-patch+json{}{{"status":{{"state":"Ready"}}}}"#,
            '\n'
        ),
        format!(
            r#"PATCH {SERVERS}/arena application/json-patch+json{}[{{"op":"remove","path":"/status"}}]"#,
            '\n'
        ),
        format!(r#"DELETE {SERVERS}/arena application/json{}{{"gracePeriodSeconds":5}}"#, '\n'),
        format!("POST {SERVERS} application/json\n{}", server_named("other")),
        "GET /apis/agones.dev/v1 -\n".to_owned(),
    ])
}

fn server_named(name: &str) -> Value {
    let mut server: Value = serde_json::from_str(GAME_SERVER).expect("a sample");
    server["metadata"] = json!({"name": name, "namespace": "default"});
    server
}

/// A line with the method, the path and the media type, and then the body.
fn store(input: &[u8]) -> bool {
    let read = || {
        let (head, body) = str::from_utf8(input).ok()?.split_once('\n')?;
        let [method, path, media] = head.split(' ').collect::<Vec<_>>().try_into().ok()?;
        let request = http::Request::builder().method(method).uri(path);
        request.header("content-type", media).header("accept", media).body(Bytes::from(body.to_owned())).ok()
    };
    let Some(request) = read() else { return false };
    block_on(async {
        let store = Store::seeded(1);
        store
            .ensure_namespace("default")
            .and_then(|()| store.create(server_named("arena")))
            .expect("a sample");
        answer_buffered(&store, &request).status().is_success()
    })
}
