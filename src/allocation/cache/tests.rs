use serde_json::{Value, json};
use usher_api::{
    keys,
    receipt::{self, Ledger},
};

use super::*;
use crate::{CounterAction, Request, Selector, ValidRequest, bench::read, write::NewReceipt};

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

fn object(name: &str, version: Version, capacity: i64) -> Value {
    json!({
        "metadata": { "namespace": "games", "name": name, "resourceVersion": version.to_string(), "generation": 1 },
        "status": { "state": "Ready", "counters": { "rooms": { "count": 0, "capacity": capacity } } },
    })
}

fn cache_with(objects: impl IntoIterator<Item = Value>) -> Cache {
    let mut cache = Cache::new(1, false);
    cache.observe(Change::Listed(objects.into_iter().map(read).map(Watched).collect()), NOW);
    cache
}

fn exclusive() -> ValidRequest {
    Request::default().validate().unwrap()
}

fn shared(label: Option<&str>) -> ValidRequest {
    let mut request =
        Request::new([Selector::default().allocated().with_room("rooms", 1), Selector::default()]);
    request.counters.insert("rooms".into(), CounterAction::increment(1));
    request.metadata.labels.extend(label.map(|label| ("match".to_owned(), label.to_owned())));
    request.validate().unwrap()
}

fn keyed(number: usize) -> Option<NewReceipt> {
    let digest = Digest::of(&[&number.to_be_bytes()]);
    Some(NewReceipt { key: digest, request: digest, attempt: digest, lifetime: 600, is_unkeyed: false })
}

fn select(cache: &mut Cache, request: &ValidRequest, keyed: Option<NewReceipt>) -> Selected {
    cache.select(&mut Query::new("games", request, keyed), 0, NOW)
}

fn claim(
    cache: &mut Cache,
    request: &ValidRequest,
    keyed: Option<NewReceipt>,
) -> (Id, oneshot::Receiver<Reply>) {
    match select(cache, request, keyed) {
        Ok((server, reply)) => (server, reply),
        _ => panic!("expected a claim"),
    }
}

#[test]
fn a_write_is_conditional_and_names_only_what_changes() {
    let mut cache = cache_with([object("a", 7, 4)]);
    let (server, _reply) = claim(&mut cache, &shared(Some("m1")), None);
    let expected = json!({
        "metadata": {
            "resourceVersion": "7",
            "labels": { "match": "m1" },
            "annotations": { keys::LAST_ALLOCATED: "2027-01-15T08:00:00.000374002Z" },
        },
        "status": { "state": "Allocated", "counters": { "rooms": { "count": 1, "capacity": 4 } } },
    });
    assert_eq!(cache.begin_write(server, NOW).unwrap().patch, expected);
}

#[test]
fn a_list_overrules_a_stored_write_only_if_it_began_after_that_was_answered() {
    for is_restored in [true, false] {
        let mut cache = cache_with([object("a", 7, 4)]);
        let (server, _reply) = claim(&mut cache, &exclusive(), None);
        cache.begin_write(server, NOW).unwrap();
        cache.list_begins();
        cache.settle(server, WriteOutcome::Stored(900), NOW);
        if is_restored {
            cache.list_begins();
        }
        cache.observe(Change::Listed(vec![Watched(read(object("a", 7, 4)))]), NOW);
        assert_eq!(cache.awaits_watch(), !is_restored);
        assert_eq!(select(&mut cache, &exclusive(), None).is_ok(), is_restored);
    }
}

#[test]
fn requests_fill_one_server_and_share_its_next_write_unless_their_metadata_differs() {
    let mut cache = cache_with([object("a", 1, 5), object("b", 2, 5)]);
    let (server, _first) = claim(&mut cache, &shared(None), None);
    assert_eq!(cache.begin_write(server, NOW).unwrap().ops, 1);
    let labels = [None, None, None, Some("m"), None];
    let behind = labels.map(|label| claim(&mut cache, &shared(label), None));
    assert_eq!(behind.each_ref().map(|(id, _)| *id == server), [true, true, true, true, false]);

    for (version, ops) in [(3, 3), (4, 1)] {
        cache.settle(server, WriteOutcome::Stored(version), NOW);
        assert_eq!(cache.begin_write(server, NOW).unwrap().ops, ops);
    }
}

#[test]
fn none_waits_for_a_claim_that_could_still_fail() {
    for (outcome, is_freed) in
        [(WriteOutcome::Stored(2), false), (WriteOutcome::Failed(Failure::unavailable("down")), true)]
    {
        let (mut cache, request) = (cache_with([object("a", 1, 1)]), exclusive());
        let (server, _reply) = claim(&mut cache, &request, None);
        cache.begin_write(server, NOW);
        assert!(matches!(select(&mut cache, &request, None), Err(Miss::Unsettled(_))));
        cache.settle(server, outcome, NOW);
        match select(&mut cache, &request, None) {
            Ok(_) => assert!(is_freed),
            Err(Miss::None) => assert!(!is_freed),
            _ => panic!("nothing is in flight"),
        }
    }
}

fn of_fleet(fleet: &str, name: &str, version: Version, state: &str) -> Value {
    let mut server = object(name, version, 1);
    (server["metadata"]["labels"], server["status"]["state"]) = (json!({ keys::FLEET: fleet }), state.into());
    server
}

fn in_fleet(fleet: &str) -> ValidRequest {
    Request::new([Selector::fleet(fleet)]).validate().unwrap()
}

#[test]
fn a_change_wakes_only_the_blocked_requests_that_it_concerns() {
    type Step = fn(&mut Cache, [Id; 2]);
    fn show(cache: &mut Cache, fleet: &str, name: &str, state: &str) {
        cache.observe(Change::Applied(Watched(read(of_fleet(fleet, name, 9, state)))), NOW);
    }
    let cases: [(&str, Step, [bool; 3]); 8] = [
        ("another Fleet's server", |cache, _| show(cache, "lobby", "new", "Ready"), [false; 3]),
        ("one that cannot be taken", |cache, _| show(cache, "arena", "new", "Allocated"), [false; 3]),
        ("one that can", |cache, _| show(cache, "arena", "new", "Ready"), [true, false, false]),
        ("the watch shows a claim", |cache, _| show(cache, "duel", "d", "Allocated"), [false, true, false]),
        (
            "an earlier claim is stored",
            |cache, [first, _]| cache.settle(first, WriteOutcome::Stored(9), NOW),
            [false, false, true],
        ),
        (
            "it fails",
            |cache, [first, _]| cache.settle(first, WriteOutcome::Conflict, NOW),
            [true, false, true],
        ),
        (
            "the last is stored",
            |cache, [_, last]| cache.settle(last, WriteOutcome::Stored(9), NOW),
            [true, false, false],
        ),
        ("the watch is given up", |cache, _| cache.stop_awaiting_watch(), [true; 3]),
    ];
    for (name, step, expected) in cases {
        let servers = [("arena", "a"), ("arena", "b"), ("duel", "d")];
        let mut cache = cache_with(servers.map(|(fleet, name)| of_fleet(fleet, name, 1, "Ready")));
        let claims = servers.map(|(fleet, _)| claim(&mut cache, &in_fleet(fleet), None));
        claims.iter().for_each(|(server, _)| drop(cache.begin_write(*server, NOW)));
        let [arena, duel] = ["arena", "duel"].map(in_fleet).map(|request| {
            let mut query = Query::new("games", &request, None);
            let Err(Miss::Unsettled(topic)) = cache.select(&mut query, 0, NOW) else { panic!("not blocked") };
            cache.wakeup_for(&query, topic)
        });
        let for_its_write = cache.wakeup_on(claims[0].0);

        step(&mut cache, [claims[0].0, claims[1].0]);

        assert_eq!([arena, duel, for_its_write].map(|wakeup| wakeup.is_due()), expected, "{name}");
    }
}

#[test]
fn a_request_that_needs_more_views_than_are_kept_still_ends() {
    let counters: Value = (0..100).map(|name| (name.to_string(), json!({ "capacity": 1 }))).collect();
    let mut cache = cache_with((0..20).map(|name| {
        let mut server = object(&name.to_string(), 1, 1);
        server["status"]["counters"] = counters.clone();
        server
    }));
    let request = Request::new((0..100).map(|name| Selector::default().with_room(name.to_string(), 2)));
    let request = request.validate().unwrap();
    let mut query = Query::new("games", &request, None);
    let end = (0..50).map(|_| cache.select(&mut query, 0, NOW)).find(|it| !matches!(it, Err(Miss::Indexing)));
    assert!(matches!(end, Some(Err(Miss::None))));
}

#[test]
fn a_server_whose_write_is_rejected_is_chosen_only_when_there_is_no_other() {
    let (mut cache, request) = (cache_with([object("a", 1, 1), object("b", 2, 1)]), exclusive());
    let (broken, _reply) = claim(&mut cache, &request, None);
    cache.begin_write(broken, NOW);
    cache.settle(broken, WriteOutcome::Rejected("invalid".into()), NOW);
    let next = [(); 2].map(|()| claim(&mut cache, &request, None));
    assert_eq!(next.each_ref().map(|(id, _)| *id == broken), [false, true]);
}

#[test]
fn a_server_takes_over_a_thousand_receipts_and_is_then_not_called_full() {
    let (mut cache, request) = (cache_with([object("a", 1, 100_000)]), shared(None));
    let mut held = Vec::new();
    while let Ok((server, reply)) = select(&mut cache, &request, keyed(held.len())) {
        held.push((server, reply));
    }
    assert!(held.len() > 1000);
    assert!(matches!(
        select(&mut cache, &request, keyed(usize::MAX)),
        Err(Miss::Blocked(Obstacle::NoRoomForReceipt))
    ));
    assert!(select(&mut cache, &request, None).is_ok());

    let write = cache.begin_write(held[0].0, NOW).unwrap();
    let stored = write.patch["metadata"]["annotations"][receipt::ANNOTATION].as_str().unwrap();
    let fingerprint = cache.index.get(held[0].0).unwrap().fingerprint();
    assert_eq!(Ledger::read(stored, fingerprint).unwrap().receipts.len(), held.len());
}

#[test]
fn receipts_from_a_newer_format_are_left_whole_and_damaged_ones_are_replaced() {
    for (annotation, takes_keys) in [(r#"{"v":2}"#, false), ("{damaged", true)] {
        let mut in_use = object("a", 1, 4);
        in_use["status"]["state"] = "Allocated".into();
        in_use["metadata"]["annotations"] = json!({ receipt::ANNOTATION: annotation });
        let (mut cache, request) = (cache_with([in_use]), shared(None));
        let (server, _reply) = claim(&mut cache, &request, None);
        let patch = cache.begin_write(server, NOW).unwrap().patch;
        assert!(patch["metadata"]["annotations"].get(receipt::ANNOTATION).is_none());
        assert_eq!(select(&mut cache, &request, keyed(1)).is_ok(), takes_keys);
    }
}

#[test]
fn a_receipt_is_forgotten_after_its_lifetime() {
    let (mut cache, mut stored) = (cache_with([object("a", 1, 4)]), object("a", 2, 4));
    let (server, _reply) = claim(&mut cache, &exclusive(), keyed(1));
    json_patch::merge(&mut stored, &cache.begin_write(server, NOW).unwrap().patch);
    (stored["metadata"]["resourceVersion"], stored["metadata"]["generation"]) = (json!("2"), json!(2));
    cache.observe(Change::Applied(Watched(read(stored))), NOW);

    let after =
        |seconds| cache.receipts().first(keyed(1).unwrap().key, NOW + SignedDuration::from_secs(seconds));
    assert!(matches!(after(599), First::Is(..)));
    assert!(matches!(after(600), First::None));
}

/// A proxy or client sends a stored write again, and the second copy conflicts with the first.
#[test]
fn a_conflict_with_our_own_write_is_an_allocation_or_else_is_taken_back() {
    for watch_comes_first in [true, false] {
        let (mut cache, mut stored) = (cache_with([object("a", 1, 4)]), object("a", 2, 4));
        let (server, mut reply) = claim(&mut cache, &exclusive(), None);
        json_patch::merge(&mut stored, &cache.begin_write(server, NOW).unwrap().patch);
        (stored["metadata"]["resourceVersion"], stored["metadata"]["generation"]) = (json!("2"), json!(2));
        let shown = || Change::Applied(Watched(read(stored.clone())));

        if watch_comes_first {
            cache.observe(shown(), NOW);
        }
        cache.settle(server, WriteOutcome::Conflict, NOW);
        cache.observe(shown(), NOW);

        assert_eq!(matches!(reply.try_recv(), Ok(Some(Reply::Stored { .. }))), watch_comes_first);
        let undo = cache.begin_write(server, NOW).map(|write| write.patch["status"]["state"].clone());
        assert_eq!(undo, (!watch_comes_first).then(|| json!("Shutdown")));
    }
}
