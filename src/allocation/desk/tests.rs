use serde_json::{Value, json};

use super::*;
use crate::{
    allocation::{CounterAction, Request, Selector, ValidRequest, bench::read, task::Ticket},
    resources::{
        keys,
        receipt::{self, Ledger},
    },
};

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

fn object(name: &str, version: Version, capacity: i64) -> Value {
    json!({
        "metadata": { "namespace": "games", "name": name, "resourceVersion": version.to_string(), "generation": 1 },
        "status": { "state": "Ready", "counters": { "rooms": { "count": 0, "capacity": capacity } } },
    })
}

fn desk_with(objects: impl IntoIterator<Item = Value>) -> Desk {
    let mut desk = Desk::new(1, false);
    desk.listed(objects.into_iter().map(read), NOW);
    desk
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

fn ticket(number: usize) -> Option<Ticket> {
    let digest = Digest::of(&[&number.to_be_bytes()]);
    Some(Ticket { key: digest, request: digest, attempt: digest, lifetime: 600, is_unkeyed: false })
}

fn select(desk: &mut Desk, request: &ValidRequest, ticket: Option<Ticket>) -> Selection {
    desk.select(&mut Search::new("games", request, ticket), 0, NOW)
}

fn claim(desk: &mut Desk, request: &ValidRequest, ticket: Option<Ticket>) -> (Id, oneshot::Receiver<Reply>) {
    match select(desk, request, ticket) {
        Selection::Claimed(server, reply) => (server, reply),
        _ => panic!("expected a claim"),
    }
}

#[test]
fn a_write_is_conditional_and_names_only_what_changes() {
    let mut desk = desk_with([object("a", 7, 4)]);
    let (server, _reply) = claim(&mut desk, &shared(Some("m1")), None);
    let expected = json!({
        "metadata": {
            "resourceVersion": "7",
            "labels": { "match": "m1" },
            "annotations": { keys::LAST_ALLOCATED: "2027-01-15T08:00:00.000000002Z" },
        },
        "status": { "state": "Allocated", "counters": { "rooms": { "count": 1, "capacity": 4 } } },
    });
    assert_eq!(desk.begin_write(server, NOW).unwrap().patch, expected);
}

#[test]
fn requests_fill_one_server_and_share_its_next_write_unless_their_metadata_differs() {
    let mut desk = desk_with([object("a", 1, 5), object("b", 2, 5)]);
    let (server, _first) = claim(&mut desk, &shared(None), None);
    assert_eq!(desk.begin_write(server, NOW).unwrap().tasks, 1);
    let labels = [None, None, None, Some("m"), None];
    let behind = labels.map(|label| claim(&mut desk, &shared(label), None));
    assert_eq!(behind.each_ref().map(|(id, _)| *id == server), [true, true, true, true, false]);

    for (version, tasks) in [(3, 3), (4, 1)] {
        desk.settle(server, WriteOutcome::Stored(version), NOW);
        assert_eq!(desk.begin_write(server, NOW).unwrap().tasks, tasks);
    }
}

#[test]
fn none_waits_for_a_claim_that_could_still_fail() {
    for (outcome, is_freed) in [(WriteOutcome::Stored(2), false), (WriteOutcome::Failed(Error::Full), true)] {
        let (mut desk, request) = (desk_with([object("a", 1, 1)]), exclusive());
        let (server, _reply) = claim(&mut desk, &request, None);
        desk.begin_write(server, NOW);
        assert!(matches!(select(&mut desk, &request, None), Selection::Unsettled));
        desk.settle(server, outcome, NOW);
        match select(&mut desk, &request, None) {
            Selection::Claimed(..) => assert!(is_freed),
            Selection::None => assert!(!is_freed),
            _ => panic!("nothing is in flight"),
        }
    }
}

#[test]
fn a_server_whose_write_is_rejected_is_chosen_only_when_there_is_no_other() {
    let (mut desk, request) = (desk_with([object("a", 1, 1), object("b", 2, 1)]), exclusive());
    let (broken, _reply) = claim(&mut desk, &request, None);
    desk.begin_write(broken, NOW);
    desk.settle(broken, WriteOutcome::Rejected("invalid".into()), NOW);
    let next = [(); 2].map(|()| claim(&mut desk, &request, None));
    assert_eq!(next.each_ref().map(|(id, _)| *id == broken), [false, true]);
}

#[test]
fn a_server_takes_over_a_thousand_receipts_and_is_then_not_called_full() {
    let (mut desk, request) = (desk_with([object("a", 1, 100_000)]), shared(None));
    let mut held = Vec::new();
    while let Selection::Claimed(server, reply) = select(&mut desk, &request, ticket(held.len())) {
        held.push((server, reply));
    }
    assert!(held.len() > 1000);
    assert!(matches!(
        select(&mut desk, &request, ticket(usize::MAX)),
        Selection::Blocked(Obstacle::NoRoomForReceipt)
    ));
    assert!(matches!(select(&mut desk, &request, None), Selection::Claimed(..)));

    let write = desk.begin_write(held[0].0, NOW).unwrap();
    let stored = write.patch["metadata"]["annotations"][receipt::ANNOTATION].as_str().unwrap();
    let witness = desk.index.get(held[0].0).unwrap().witness();
    assert_eq!(Ledger::read(stored, witness).unwrap().receipts.len(), held.len());
}

#[test]
fn receipts_from_a_newer_usher_are_left_whole_and_damaged_ones_are_replaced() {
    for (annotation, takes_keys) in [(r#"{"v":2}"#, false), ("{damaged", true)] {
        let mut in_use = object("a", 1, 4);
        in_use["status"]["state"] = "Allocated".into();
        in_use["metadata"]["annotations"] = json!({ receipt::ANNOTATION: annotation });
        let (mut desk, request) = (desk_with([in_use]), shared(None));
        let (server, _reply) = claim(&mut desk, &request, None);
        let patch = desk.begin_write(server, NOW).unwrap().patch;
        assert!(patch["metadata"]["annotations"].get(receipt::ANNOTATION).is_none());
        assert_eq!(matches!(select(&mut desk, &request, ticket(1)), Selection::Claimed(..)), takes_keys);
    }
}

#[test]
fn a_receipt_is_forgotten_after_its_lifetime() {
    let (mut desk, mut stored) = (desk_with([object("a", 1, 4)]), object("a", 2, 4));
    let (server, _reply) = claim(&mut desk, &exclusive(), ticket(1));
    json_patch::merge(&mut stored, &desk.begin_write(server, NOW).unwrap().patch);
    (stored["metadata"]["resourceVersion"], stored["metadata"]["generation"]) = (json!("2"), json!(2));
    desk.applied(&read(stored), NOW);

    let after =
        |seconds| desk.first_receipt(ticket(1).unwrap().key, NOW + SignedDuration::from_secs(seconds));
    assert!(matches!(after(599), First::Is(..)));
    assert!(matches!(after(600), First::None));
}
