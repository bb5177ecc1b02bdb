use rig::{Value, fixtures::merged, json};

use super::*;

const EXCLUSIVE: usize = 0;
const ONE_ROOM: usize = 1;

fn requests() -> [Request; 2] {
    let one_room = json!({
        "gameServerSelectors": [{"gameServerState": "ALLOCATED"}, {}],
        "counters": {"rooms": {"action": "Increment", "amount": 1}},
    });
    [Request::new(&json!({})), Request::new(&one_room)]
}

fn server(name: &str, state: &str, run: Option<&str>, rooms: i64) -> Value {
    let labels = run.map(|run| json!({RUN_LABEL: run}));
    json!({
        "metadata": {"name": name, "uid": name, "resourceVersion": "9", "labels": labels},
        "status": {"state": state, "counters": {"rooms": {"count": rooms, "capacity": 10}}},
    })
}

fn parse<const N: usize>(objects: [Value; N]) -> [Server; N] {
    objects.map(|object| Server::deserialize(object).expect("a server"))
}

fn answers<const N: usize>(given: [(&str, usize); N]) -> [Answer; N] {
    given.map(|(server, request)| Answer { server: server.into(), request, ..Answer::default() })
}

#[test]
fn each_kind_of_fault_is_found_and_nothing_else() {
    let requests = requests();
    let answers = answers([
        ("fine", EXCLUSIVE),
        ("twice", EXCLUSIVE),
        ("twice", EXCLUSIVE),
        ("shared", ONE_ROOM),
        ("shared", ONE_ROOM),
        ("short", ONE_ROOM),
        ("unwritten", EXCLUSIVE),
        ("ended", EXCLUSIVE),
    ]);
    let before = parse([server("shared", "Allocated", None, 3)]);
    let after = parse([
        server("fine", "Allocated", Some("run"), 0),
        server("twice", "Allocated", Some("run"), 0),
        server("shared", "Allocated", Some("run"), 5),
        server("short", "Allocated", Some("run"), 0),
        server("unwritten", "Ready", None, 0),
        server("stray", "Allocated", Some("run"), 0),
        server("revoked", "Shutdown", Some("run"), 0),
        server("theirs", "Allocated", Some("another run"), 0),
    ]);

    let found = Claims::new("run", &requests, &answers.each_ref(), &before).compare(&after);

    let one = |name: &str| vec![name.to_owned()];
    let expected = Findings {
        duplicates: one("twice"),
        leaked: one("stray"),
        unrecorded: one("unwritten"),
        miscounted: one("short"),
        gone: one("ended"),
    };
    assert_eq!(found, expected);
}

#[test]
fn giving_back_never_ends_a_match_that_is_not_the_runs_own() {
    let requests = requests();
    let answers =
        answers([("ours", ONE_ROOM), ("busy", ONE_ROOM), ("joined", ONE_ROOM), ("played", ONE_ROOM)]);
    let before = parse([server("ours", "Ready", None, 0), server("busy", "Allocated", None, 3)]);
    let claims = Claims::new("run", &requests, &answers.each_ref(), &before);
    let [ours, busy, joined, played] = parse([
        server("ours", "Allocated", Some("run"), 1),
        server("busy", "Allocated", Some("run"), 4),
        server("joined", "Allocated", Some("run"), 2),
        merged(server("played", "Allocated", Some("run"), 1), &json!({"status": {"players": {"count": 1}}})),
    ])
    .map(|server| claims.give_back(&server, GiveBack::Shutdown));

    let ours = ours.expect("only this run used it");
    assert_eq!(
        (&ours["status"]["state"], &ours["metadata"]["resourceVersion"]),
        (&json!("Shutdown"), &json!("9"))
    );
    assert_eq!(
        busy.expect("our room is freed")["status"],
        json!({"counters": {"rooms": {"count": 3, "capacity": 10}}})
    );
    assert_eq!((joined, played), (None, None));
}

#[test]
fn a_match_that_began_during_the_run_and_was_joined_without_counting_is_left_alone() {
    let requests = [
        Request::new(&json!({})),
        Request::new(&json!({"gameServerSelectors": [{"gameServerState": "ALLOCATED"}]})),
    ];
    let answers = answers([("opened", 0), ("opened", 1), ("joined", 1)]);
    let before = parse(["opened", "joined", "unanswered"].map(|name| server(name, "Ready", None, 0)));
    let claims = Claims::new("run", &requests, &answers.each_ref(), &before);
    let after =
        parse(["opened", "joined", "unanswered"].map(|name| server(name, "Allocated", Some("run"), 0)));

    for how in [GiveBack::Shutdown, GiveBack::Ready] {
        assert_eq!(
            after.each_ref().map(|server| claims.give_back(server, how).is_some()),
            [true, false, false]
        );
    }
}

#[test]
fn a_duplicate_is_one_server_through_any_endpoints_but_not_a_namesake_elsewhere() {
    let answers = [
        ("one", "10.0.0.1", "a:443"),
        ("one", "10.0.0.1", "b:443"),
        ("two", "10.0.0.1", "a:443"),
        ("two", "10.9.0.1", "c:443"),
    ]
    .map(|(server, address, source)| Answer {
        server: server.into(),
        address: address.into(),
        source: source.into(),
        ..Answer::default()
    });

    assert_eq!(Claims::new("run", &requests(), &answers.each_ref(), &[]).duplicates(), ["one"]);
}

#[test]
fn an_audit_of_the_wrong_cluster_is_told_from_one_whose_matches_have_ended() {
    let (requests, answers) = (requests(), answers([("ours", EXCLUSIVE)]));
    for (listed_before, is_wrong) in [("another", true), ("ours", false)] {
        let before = parse([server(listed_before, "Ready", None, 0)]);
        let claims = Claims::new("run", &requests, &answers.each_ref(), &before);
        assert_eq!(claims.are_all_elsewhere(&claims.compare(&[])), is_wrong);
    }
}
