use super::*;

fn at(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

#[test]
fn a_percentile_is_within_a_tenth_of_the_true_one() {
    for micros in [300, 1_000, 7_300, 123_456, 29_000_000] {
        let mut journal = Journal::default();
        for times in [1; 98].into_iter().chain([2; 2]) {
            journal.request(Verdict::Allocated, false, Some(Duration::from_micros(micros * times)), at(0));
        }
        let (summary, usual) = (journal.last_minute(at(1)), micros as f64 / 1000.0);
        for (read, expected) in [(summary.p50_ms, usual), (summary.p99_ms, usual * 2.0)] {
            assert!((read.unwrap() / expected - 1.0).abs() < 0.1, "{read:?} for {expected}");
        }
    }
    assert_eq!(Journal::default().last_minute(at(1)).p50_ms, None);
}

#[test]
fn the_plot_has_quiet_steps_too_and_leaves_out_the_unfinished_one() {
    let mut journal = Journal::default();
    for second in [0, 1, 4, 6] {
        journal.request(Verdict::Full, true, None, at(second));
    }
    let full: Vec<_> = journal.plot(at(7)).iter().map(|step| step.tally.full).collect();
    assert_eq!(full, [2, 0, 1]);
    assert_eq!(journal.last_minute(at(7)).tally.full, 4);
    assert_eq!(journal.last_minute(at(63)).tally.full, 2);
    assert!(journal.plot(at(1000)).iter().all(|step| step.tally.total() == 0));
}

#[test]
fn an_hour_of_requests_and_policies_takes_no_more_room_than_five_minutes() {
    let mut journal = Journal::default();
    for second in 0..3600 {
        journal.request(Verdict::Allocated, false, Some(at(1)), at(second));
        journal.call(&ObjectKey::new("games", &second.to_string()), Verdict::Allocated, at(second));
    }
    assert_eq!((journal.requests.0.len(), journal.routes.len()), (151, 60));
}

#[test]
fn a_flood_of_successes_does_not_hide_a_failure() {
    let mut journal = Journal::default();
    let wanted = (0..1000).filter(|_| journal.request(Verdict::Allocated, false, None, at(0))).count();
    assert_eq!(wanted, 20);
    assert!(journal.request(Verdict::Failed, true, None, at(0)));
}

#[test]
fn a_policys_failure_is_forgotten_at_its_next_answer() {
    let (mut journal, policy) = (Journal::default(), ObjectKey::new("games", "eu"));
    assert!(journal.call(&policy, Verdict::Failed, at(0)));
    journal.describe_failure(&policy, "forbidden".into());
    assert_eq!(journal.calls(&policy, at(0)).failure.as_deref(), Some("forbidden"));

    journal.call(&policy, Verdict::Full, at(20));
    let lately = Tally { full: 1, ..Tally::default() };
    let expected = Calls { last_minute: Tally { failed: 1, ..lately }, lately, ..Calls::default() };
    assert_eq!(journal.calls(&policy, at(20)), expected);
}

#[test]
fn a_policy_is_declining_after_five_in_a_row_until_it_answers_or_is_left_alone() {
    let (mut journal, policy) = (Journal::default(), ObjectKey::new("games", "eu"));
    for _ in 0..MANY_DECLINED * 2 {
        journal.call(&policy, Verdict::Refused, at(0));
    }
    for _ in 0..MANY_DECLINED {
        assert_eq!(journal.calls(&policy, at(0)).declining, None);
        journal.declined(&policy, || Some("forbidden".into()));
    }
    assert_eq!(journal.calls(&policy, at(0)).declining.as_deref(), Some("forbidden"));
    assert_eq!(journal.calls(&policy, at(20)).declining, None);
    journal.call(&policy, Verdict::Allocated, at(0));
    assert_eq!(journal.calls(&policy, at(0)).declining, None);
}
